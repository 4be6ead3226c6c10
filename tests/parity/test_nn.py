"""Every layer and loss against PyTorch's: values, gradients, parameter names and first values."""

import math

import numpy as np
import pytest

import typedtensor as tt
from tests.nn.cases import ATTENTION, LAYERS, LOSSES, ROTARY, tensors_in
from tests.parity.harness import assert_same, compare, to_torch, torch, torch_dtype
from typedtensor import nn

F = torch.nn.functional
DTYPES = pytest.mark.parametrize("dtype", [tt.float32, tt.float64])


def over(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.id)


class Implicit(torch.nn.Module):
    """PyTorch has no implicit layers, so these are their definitions."""

    def __init__(self, name, filters, atoms=1):
        super().__init__()
        self.name = name
        centre = 1.0 if name == "ImplicitMul" else 0.0
        self.weight = torch.nn.Parameter(torch.empty(filters, atoms).uniform_(centre - 0.2, centre + 0.2))

    def forward(self, x):
        tiled = self.weight.repeat(len(x), 1, 1)
        if self.name == "Implicit":
            return tiled
        return x + tiled[..., None] if self.name == "ImplicitAdd" else x * tiled[..., None]


class Hardsigmoid(torch.nn.Module):
    """PyTorch's own layer rounds its slope of 1/6 to float32, even in float64."""

    def forward(self, x):
        return torch.nn.functional.relu6(x + 3) / 6


def twin_of(name, args, options):
    if name == "Hardsigmoid":
        return Hardsigmoid()
    if name.startswith("Implicit"):
        return Implicit(name, *args)
    if name.startswith("Global"):
        return torch.nn.Sequential(getattr(torch.nn, name.replace("Global", "Adaptive"))(1), torch.nn.Flatten())
    if name in ("GRU", "LSTM", "MultiheadAttention") or (name.startswith("Transformer") and len(args) < 7):
        options = options | {"batch_first": True}
    return getattr(torch.nn, name)(*args, **options)


def past(queries, keys):
    return torch.ones(queries, keys, dtype=torch.bool).tril(keys - queries)


def hidden(mask, causal, x, heads):
    """Our mask as PyTorch's layers take it: true hides, and the heads are folded into the batch."""
    if causal:
        mask = past(x.shape[1], x.shape[1]) & (True if mask is None else mask)
    if mask is not None and mask.ndim > 2:
        mask = mask.repeat_interleave(heads, 0) if mask.ndim == 3 else mask.flatten(0, 1)
    return inverse(mask)


def inverse(mask):
    return None if mask is None else ~mask


def with_our_arguments(twin):
    def attention(q, k, v, mask=None, key_mask=None, causal=False, need_weights=False):
        return twin(q, k, v, inverse(key_mask), need_weights, hidden(mask, causal, q, twin.num_heads))

    def encoder(x, mask=None, key_mask=None, causal=False):
        return twin(x, hidden(mask, causal, x, twin.self_attn.num_heads), inverse(key_mask))

    def decoder(x, memory, mask=None, memory_mask=None, memory_key_mask=None, causal=False):
        own = hidden(mask, causal, x, twin.self_attn.num_heads)
        return twin(x, memory, own, inverse(memory_mask), None, inverse(memory_key_mask))

    def recurrent(x, state=None, mask=None):
        if mask is None:
            return twin(x, state)
        packed = torch.nn.utils.rnn.pack_padded_sequence(x, mask.sum(1), batch_first=True, enforce_sorted=False)
        output, state = twin(packed, state)
        return torch.nn.utils.rnn.pad_packed_sequence(output, batch_first=True)[0], state

    adapters = {"MultiheadAttention": attention, "TransformerEncoderLayer": encoder, "TransformerDecoderLayer": decoder}
    adapters |= {"GRU": recurrent, "LSTM": recurrent}
    return adapters.get(type(twin).__name__, twin)


@over(LAYERS)
@DTYPES
def test_layer(case, dtype):
    ours, layer = case.make(dtype, tt.Cpu())
    twin = twin_of(case.name, case.args, case.options).to(torch_dtype(dtype)).train(case.training)
    assert list(layer.state_dict()) == list(twin.state_dict())
    assert [name for name, _ in layer.named_parameters()] == [name for name, _ in twin.named_parameters()]
    twin.load_state_dict({name: to_torch(x) for name, x in layer.state_dict().items()})

    def theirs(*inputs):
        return tensors_in(case.call(with_our_arguments(twin), *inputs))

    compare(
        ours, theirs, case.make_inputs(dtype, tt.Cpu()), list(zip(layer.parameters(), twin.parameters(), strict=True))
    )
    for name, expected in twin.state_dict().items():
        assert_same(layer.state_dict()[name], expected, what=name)


def their_loss(case):
    loss, options = getattr(F, case.name), dict(case.options)

    def call(x, target, *weight, **more):
        if case.name == "kl_div" and options.get("reduction", "mean") == "mean":
            return loss(x.flatten(0, -2), target.flatten(0, -2), reduction="batchmean")
        if case.name in ("cross_entropy", "nll_loss") and x.ndim > 2:
            x, target = x.movedim(-1, 1), target.movedim(-1, 1) if target.is_floating_point() else target
        if case.name == "ctc_loss":
            x = x.transpose(0, 1)
        return loss(x, target, *weight, **more, **options)

    return call


@over(LOSSES)
@DTYPES
def test_loss(case, dtype):
    ours, _ = case.make(dtype, tt.Cpu())
    x, target, *weights = case.make_inputs(dtype, tt.Cpu())  # PyTorch has no gradient for a weight
    compare(
        lambda x, target: ours(x, target, *weights),
        lambda x, target: case.call(their_loss(case), x, target, *map(to_torch, weights)),
        [x, target],
    )


@over(ATTENTION)
@DTYPES
def test_attention(case, dtype):
    def theirs(q, k, v, mask=None):
        mask = past(q.shape[-2], k.shape[-2]) if case.options.get("causal") else mask
        return F.scaled_dot_product_attention(q, k, v, mask, scale=case.options.get("scale"), enable_gqa=grouped)

    grouped = case.options.get("enable_gqa", False)
    compare(case.make(dtype, tt.Cpu())[0], theirs, case.make_inputs(dtype, tt.Cpu()))


@over(ROTARY)
@DTYPES
def test_rotary_embedding_is_a_complex_product(case, dtype):
    def theirs(x):
        positions = torch.arange(x.shape[-2])
        exponents = torch.arange(0, x.shape[-1], 2, dtype=x.dtype) / x.shape[-1]
        turn = torch.exp(1j * positions[:, None] * case.options.get("base", 10000) ** -exponents)
        if case.options.get("interleaved"):
            return torch.view_as_real(torch.complex(x[..., ::2], x[..., 1::2]) * turn).flatten(-2)
        y = torch.complex(*x.chunk(2, -1)) * turn
        return torch.cat([y.real, y.imag], -1)

    compare(case.make(dtype, tt.Cpu())[0], theirs, case.make_inputs(dtype, tt.Cpu()))


def test_the_padding_row_of_an_embedding():
    layer, twin = nn.Embedding(4, 3, 1), torch.nn.Embedding(4, 3, 1)
    twin.load_state_dict({"weight": to_torch(layer.weight)})
    compare(layer, twin, [tt.tensor([[1, 0], [3, 1]])], [(layer.weight, twin.weight)])


def assert_same_distribution(ours, theirs, what):
    """Kolmogorov and Smirnov's test, at a level that chance passes all but once in a million times."""
    ours, theirs = np.sort(ours.numpy(), None), np.sort(theirs.detach().numpy(), None)
    assert ours.shape == theirs.shape, what
    values = np.concatenate([ours, theirs])
    gap = np.abs(np.searchsorted(ours, values, "right") - np.searchsorted(theirs, values, "right")).max() / len(ours)
    assert gap < 2.7 * math.sqrt(2 / len(ours)), what


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("Linear", (20, 2000)),
        ("Conv1d", (8, 2000, 3, 1, 0, 1, 2)),
        ("Conv2d", (4, 2000, (2, 3))),
        ("ConvTranspose2d", (4, 2000, 3, 1, 0, 0, 2)),
        ("Embedding", (10, 2000, 3)),
        ("PReLU", (100,)),
        ("LayerNorm", (100,)),
        ("RMSNorm", (100,)),
        ("GroupNorm", (2, 100)),
        ("BatchNorm2d", (100,)),
        ("TransformerDecoderLayer", (200, 2, 400)),
        ("LSTM", (10, 200, 2)),
        ("GRUCell", (10, 300)),
        ("Implicit", (100, 50)),
        ("ImplicitAdd", (2000,)),
        ("ImplicitMul", (2000,)),
    ],
)
def test_first_values(name, args):
    torch.manual_seed(0)
    ours = getattr(nn, name)(*args).state_dict()
    for key, theirs in twin_of(name, args, {}).state_dict().items():
        if theirs.ndim:
            assert_same_distribution(ours[key], theirs, key)
        else:
            assert_same(ours[key], theirs)


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("zeros_", ()),
        ("ones_", ()),
        ("constant_", (0.25,)),
        ("uniform_", (-1, 3)),
        ("normal_", (1, 0.5)),
        ("trunc_normal_", ()),
        ("trunc_normal_", (0.5, 2.0, 1.0, 4.0)),
        ("xavier_uniform_", (2.0,)),
        ("xavier_normal_", ()),
        ("kaiming_uniform_", (2.0,)),
        ("kaiming_normal_", (0, "fan_out", "tanh")),
        ("orthogonal_", (3.0,)),
    ],
)
def test_initialiser(name, args):
    torch.manual_seed(0)
    shape = (200, 30, 2, 3)
    ours = getattr(nn.init, name)(nn.parameter(tt.zeros(shape)), *args)
    assert_same_distribution(ours, getattr(torch.nn.init, name)(torch.zeros(shape), *args), name)


@pytest.mark.parametrize("name", ["linear", "sigmoid", "tanh", "relu", "leaky_relu"])
def test_gain(name):
    assert nn.init.calculate_gain(name) == pytest.approx(torch.nn.init.calculate_gain(name))


def test_a_whole_model_loads_by_name():
    def build(nn):
        body = [nn.Conv2d(1, 4, 3, bias=False), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2)]
        return nn.Sequential(nn.Sequential(*body), nn.Flatten(), nn.Linear(36, 3))

    model, twin = build(nn), build(torch.nn)
    twin(torch.randn(5, 1, 8, 8))  # moves the running statistics
    model.load_state_dict({name: tt.tensor(x.numpy()) for name, x in twin.state_dict().items()})
    x = tt.randn((2, 1, 8, 8))
    assert_same(model(x), twin.eval()(to_torch(x)))
