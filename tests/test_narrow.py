"""`tt.autocast` and `tt.quantize`: fewer bits, within known bounds."""

import copy
import functools

import numpy as np
import pytest

import typedtensor as tt
from tests.compare import assert_close
from typedtensor import nn, optim
from typedtensor._backends.cpu import products
from typedtensor._devices import Reference

MODES = pytest.mark.parametrize("mode", [lambda f: f, tt.compile], ids=["eager", "compiled"])


@pytest.fixture(params=["the best", "vectors"])
def instructions(request, monkeypatch):
    """Runs a test on each kind of bfloat16 instruction that the processor has."""
    if products._bf16_kernel(tt.float32) is None:
        pytest.skip("this processor has no bfloat16 instructions")
    if request.param == "vectors":
        monkeypatch.setattr(products, "_bf16_kernel", functools.partial(products._bf16_kernel, WITHOUT_AMX="1"))
    tt.Cpu()._backend._recorded.clear()


def rounded(x):
    return x.astype(tt.bfloat16).astype(tt.float64).to(Reference())


def laid_out(rng, rows, columns):
    whole = tt.randn((2 * rows + 1, 2 * columns + 1))
    views = [whole[:rows, :columns], whole.reshape(-1, 2 * rows + 1).T[:rows, :columns], whole[1::2, 1::2].flip(1)]
    return views[rng.integers(3)]


def test_a_product_is_that_of_the_rounded_operands(instructions):
    rng = np.random.default_rng(0)
    for m, k, n in [*rng.choice([16, 17, 31, 32, 33, 48, 100], (40, 3)).tolist(), (40, 1400, 900), (20, 40, 1100)]:
        a, b = laid_out(rng, m, k), laid_out(rng, k, n)
        layer = nn.Linear(k, n)
        with tt.autocast(tt.bfloat16):
            assert_close(a @ b, rounded(a) @ rounded(b), 1e-5)
            assert_close(layer(a), (rounded(a) @ rounded(layer.weight.detach()).T).numpy() + layer.bias.numpy(), 1e-5)
        assert_close((a.astype(tt.bfloat16) @ b.astype(tt.bfloat16)).astype(tt.float32), rounded(a) @ rounded(b), 8e-3)


@MODES
@pytest.mark.parametrize(("channels", "side", "stride"), [(16, 3, 1), (24, 3, 2), (3, 7, 2), (40, 1, 1)])
def test_so_are_a_convolution_and_its_gradients(instructions, mode, channels, side, stride):
    def both_ways(x, weight, grad):
        with tt.autocast(tt.bfloat16):
            y = x.trace().conv2d(weight.trace(), stride, side // 2).relu()
        grads = (y * grad).sum().backward()
        return y.detach(), grads[weight], grads[x]

    given = (
        tt.randn((3, channels, 12, 14)),
        tt.randn((32, channels, side, side)),
        tt.randn((3, 32, 12 // stride, 14 // stride)),
    )
    found, expected = mode(both_ways)(*given), both_ways(*map(rounded, given))
    for ours, exact in list(zip(found, expected, strict=True))[: 2 if channels < 12 else 3]:  # thin ones do not round
        assert_close(ours, exact, 1e-5)


def test_it_reaches_compiled_recomputed_and_batched_code_and_no_further(instructions):
    x = tt.randn((32, 32))
    exact, narrow = (x @ x).tolist(), tt.autocast(tt.bfloat16)(lambda: x @ x)().tolist()
    square = tt.compile(lambda x: x @ x)
    assert square(x).tolist() == exact != narrow
    with tt.autocast(tt.bfloat16):
        assert square(x).tolist() == tt.vmap(square)(x[None])[0].tolist() == narrow
        losses = [wrap(lambda x: (x @ x).square())(x.trace()).sum() for wrap in (tt.recompute, lambda f: f)]
        with tt.autocast(tt.float32):
            assert square(x).tolist() == exact
    assert square(x).tolist() == exact
    assert losses[0].backward()[x].tolist() == losses[1].backward()[x].tolist()


def test_training_follows_the_same_curve(device):
    def losses(dtype):
        tt.manual_seed(0)
        model = nn.Sequential(nn.Linear(16, 32), nn.TransformerEncoderLayer(32, 2, 64, 0.0), nn.Linear(32, 16)).to(
            device
        )
        optimizer, x, found = optim.Adam(model.parameters(), 3e-3), tt.randn((4, 16, 16), device=device), []
        for _ in range(20):
            with tt.autocast(dtype):
                loss = nn.mse_loss(model(x.trace()), x)
            optimizer.backward_step(loss)
            found.append(loss.item())
        return found

    assert losses(tt.bfloat16) == pytest.approx(losses(tt.float32), rel=0.01)


def test_autocast_takes_only_floats():
    with pytest.raises(tt.DTypeError, match=r"expected tt\.bfloat16"), tt.autocast("cpu"):
        pass


@MODES
@pytest.mark.parametrize("shape", [(1,), (1, 64), (2, 5, 37), (70, 4100), (0, 4)])
def test_a_quantized_layer_is_the_float_one_with_its_rounded_weight(mode, shape, device):
    layer = nn.Linear(shape[-1], 7).to(device)
    small, x = tt.quantize(layer), tt.randn(shape, device=device)
    assert ((small.weight - layer.weight).abs() <= (layer.weight - layer.weight.mean(0)).abs().max(1, True) / 253).all()
    assert_close(mode(small)(x), x @ small.weight.T + small.bias, 5e-4)
    assert_close(small(x.trace()).sum().backward()[x], small.weight.sum(0).broadcast_to(shape))


def test_extreme_rows(device):
    layer = nn.Linear(4100, 3, bias=False)
    layer.weight.assign(tt.tensor([[1.0], [-1.0], [0.0]]).broadcast_to((3, 4100)))
    x = tt.tensor([[1.0], [0.0], [1e30], [1e-30], [np.nan]], device=device).broadcast_to((5, 4100))
    np.testing.assert_allclose(tt.quantize(layer).to(device)(x).numpy(), x.numpy()[:, :3] * [4100, -4100, 0], 1e-4)
    layer.weight.assign(layer.weight / 0)
    with pytest.raises(ValueError, match="NaN or an infinity"):
        tt.quantize(layer)


class Tied(nn.Module):
    def __init__(self):
        self.words, self.body, self.head = nn.Embedding(99, 64), nn.Linear(64, 64), nn.Linear(64, 99, bias=False)
        self.head.weight = self.words.weight

    def __call__(self, tokens):
        return self.head(self.body(self.words(tokens)).tanh())


@pytest.mark.parametrize("dtype", [tt.float32, tt.bfloat16])
def test_a_model_keeps_its_ties_saves_and_loads(dtype, tmp_path):
    model, tokens = Tied().astype(dtype), tt.tensor([[1, 49, 7]])
    small = tt.quantize(model)
    assert small.head.weight_levels is small.words.weight_levels and not model.body.weight.is_frozen
    assert_close(small(tokens).astype(tt.float32), model(tokens).astype(tt.float32), 0.03)
    for name, each in (("small", small), ("large", Tied())):
        tt.save(tmp_path / name, each)
    assert (tmp_path / "small").stat().st_size < 0.35 * (tmp_path / "large").stat().st_size
    loaded = tt.quantize(Tied().astype(dtype))
    tt.load(tmp_path / "small", loaded)
    assert loaded(tokens).tolist() == copy.deepcopy(small)(tokens).tolist() == small(tokens).tolist()
    assert_close(tt.vmap(small)(tokens), small(tokens))


def test_adapters_train_over_quantized_weights():
    model, tokens = nn.add_lora(tt.quantize(Tied())), tt.arange(8)
    assert [name for name, x in model.named_parameters() if not x.is_frozen] == [
        "body.lora_A.weight",
        "body.lora_B.weight",
    ]
    optimizer, first = optim.Adam(model.trainable_parameters(), 0.03), nn.cross_entropy(model(tokens), tokens).item()
    for _ in range(20):
        optimizer.backward_step(nn.cross_entropy(model(tokens.trace()), tokens))
    assert nn.cross_entropy(model(tokens), tokens).item() < first / 2
    with pytest.raises(TypeError, match="merge its adapters, first"):
        nn.merge_lora(model)
