import math
import pickle

import pytest

import typedtensor as tt
from tests.compare import assert_close
from typedtensor import nn
from typedtensor._devices import Reference

attend = nn.scaled_dot_product_attention
NEARLY_NO_DROPOUT = 1e-12


@pytest.mark.parametrize("dropout_p", [0, NEARLY_NO_DROPOUT])
def test_causal_attention_is_right_with_a_cache(dropout_p, device):
    q, k, v = (tt.randn((2, 5, 4), device=device) for _ in range(3))
    whole = attend(q, k, v, causal=True)
    for new in (1, 2, 5):
        assert_close(attend(q[:, -new:], k, v, causal=True, dropout_p=dropout_p), whole[:, -new:])
    assert_close(whole[:, 0], v[:, 0])


@pytest.mark.parametrize("dropout_p", [0, NEARLY_NO_DROPOUT])
def test_a_query_that_sees_no_key_gives_zeros(dropout_p, device):
    q, k, v = (tt.randn((2, 3), device=device) for _ in range(3))
    mask = tt.tensor([[False, False], [False, True]], device=device)
    y = attend(q.trace(), k.trace(), v.trace(), mask, dropout_p=dropout_p)
    assert_close(y, [[0, 0, 0], v[1].tolist()])
    grads = y.sum().backward()
    assert_close(grads[v], [[0.0] * 3, [1.0] * 3])
    assert_close(tt.concat([grads[q], grads[k]]), tt.zeros((4, 3)))


def test_dropout_zeroes_some_weights_and_scales_the_others(device):
    zeros = tt.zeros((64, 4), device=device)
    weights = attend(zeros, zeros, tt.eye(64, device=device), dropout_p=0.5)
    assert set(weights.flatten().tolist()) == {0, 2 / 64}
    assert weights.sum(1).mean().item() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(
    ("make", "call"),
    [
        (lambda: nn.MultiheadAttention(4, 2, dropout=0.5), lambda layer, x: layer(x, x, x)[0]),
        (lambda: nn.TransformerEncoderLayer(4, 2, 4, dropout=0.5), lambda layer, x: layer(x, causal=True)),
        (lambda: nn.TransformerDecoderLayer(4, 1, 2, dropout=0.5), lambda layer, x: layer(x, x)),
        (lambda: nn.GRU(4, 2, 2, dropout=0.5), lambda layer, x: layer(x)[0]),
    ],
)
def test_layers_drop_only_in_training(make, call):
    layer, x = make().astype(tt.float64).to(Reference()), tt.randn((2, 3, 4), dtype=tt.float64, device=Reference())
    plain = call(layer, x).tolist()
    assert call(layer, x).tolist() == plain
    assert call(layer, x.trace()).tolist() != plain
    tt.testing.check_gradients(lambda x: call(layer, x), x)
    assert call(layer.freeze(), x.trace()).tolist() == plain


def test_padding_changes_nothing():
    layer, x = nn.TransformerEncoderLayer(4, 2, 8), tt.randn((1, 5, 4))
    assert_close(layer(x, key_mask=(tt.arange(5) < 3).unsqueeze(0))[:, :3], layer(x[:, :3]))


def test_weights_come_only_when_asked_for():
    layer, x = nn.MultiheadAttention(4, 2, dropout=0.5), tt.randn((1, 3, 4))
    assert layer(x.trace(), x, x)[1] is None
    assert_close(layer(x, x, x, need_weights=True)[1].sum(-1), [[1.0] * 3])


def test_an_encoder_that_ran_untraced_is_not_taken_for_a_constant():
    encoder, decoder, x = nn.TransformerEncoderLayer(4, 2, 8), nn.TransformerDecoderLayer(4, 2, 8), tt.randn((1, 3, 4))
    with pytest.raises(tt.TapeError, match="would miss its gradient"):
        decoder(x.trace(), encoder(x))


def test_learned_queries():
    queries, layer, x = nn.parameter(tt.randn((1, 2, 4))), nn.MultiheadAttention(4, 2), tt.randn((1, 3, 4))
    assert layer(queries, x, x)[0].tape is tt.NoTape
    assert queries in layer(queries, x.trace(), x)[0].sum().backward()


def _in_full(q, k, v, bias=0.0):
    return (q @ k.transpose(-2, -1) / q.shape[-1] ** 0.5 + bias).softmax(-1) @ v


def _with_gradients(function, *inputs):
    tt.manual_seed(1)
    y = function(*[x.trace() for x in inputs])
    grads = (y * tt.randn_like(y.detach())).sum().backward()
    return [y, *[grads[x] for x in inputs]]


@pytest.mark.parametrize("dtype", [tt.float16, tt.bfloat16])
def test_halves_are_scored_in_float32(dtype, device):
    q = tt.full((1, 2, 64), 100.0, dtype=dtype, device=device)
    assert attend(q, q, q).tolist() == q.tolist()
    q, k, v = (4 * tt.randn((2, 20, 64), device=device).astype(dtype) for _ in range(3))
    exact = attend(*[x.astype(tt.float32) for x in (q, k, v)], causal=True)
    one_rounding = exact.abs().max().item() * 2.0 ** (-10 if dtype is tt.float16 else -7)
    for y in (attend(q, k, v, causal=True), tt.jvp(lambda q: attend(q, k, v, causal=True), (q,), (q,))[0]):
        assert (y.astype(tt.float32) - exact).abs().max().item() < one_rounding


@pytest.mark.parametrize("queries", [1, 9])
def test_a_bias_gets_its_gradient_and_hides_with_minus_infinity(queries, device):
    q, k, v, bias = (tt.randn(shape, device=device) for shape in [(2, 3, queries, 4), *[(2, 3, 6, 4)] * 2, (3, 1, 6)])
    found = _with_gradients(lambda q, k, v, bias: attend(q, k, v, bias=bias), q, k, v, bias)
    for ours, plain in zip(found, _with_gradients(_in_full, q, k, v, bias), strict=True):
        assert_close(ours, plain)
    mask = tt.tensor([[[True] * 6], [[False] * 6], [[True, False] * 3]], device=device)
    hiding = tt.zeros((3, 1, 6), device=device).masked_fill(~mask, -float("inf"))
    assert_close(attend(q, k, v, bias=hiding), attend(q, k, v, mask))


def test_grouped_heads_are_repeated_heads(device):
    q, k, v, bias = (tt.randn(shape, device=device) for shape in [(2, 6, 5, 4), *[(2, 2, 7, 4)] * 2, (6, 5, 7)])
    mask, heads = tt.rand((2, 1, 1, 7), device=device) < 0.8, tt.arange(6, device=device) // 3

    def repeated(q, k, v, bias):
        return attend(q, k.take(heads, 1), v.take(heads, 1), mask, True, bias=bias)

    found = _with_gradients(lambda q, k, v, b: attend(q, k, v, mask, True, bias=b, enable_gqa=True), q, k, v, bias)
    for grouped, plain in zip(found, _with_gradients(repeated, q, k, v, bias), strict=True):
        assert_close(grouped, plain)
    with pytest.raises(tt.ShapeError, match="pass enable_gqa=True"):
        attend(q, k, v)
    with pytest.raises(tt.ShapeError, match="divides that of q"):
        attend(q[:, :5], k, v, enable_gqa=True)


@pytest.mark.parametrize("keys", [100, 150, 170])
def test_bands_of_queries_with_everything_at_once(keys, device, monkeypatch):
    if hardware := getattr(device._backend.attention, "hardware", None):
        monkeypatch.setattr(device._backend.attention, "hardware", hardware._replace(workspace=1))
    inputs = [tt.randn(shape) for shape in [(2, 150, 8), (2, keys, 8), (2, keys, 5), (150, keys)]]
    mask = tt.rand((2, 1, keys)) < 0.8

    def on(where):
        def everything(q, k, v, bias):
            return attend(q, k, v, mask.to(where), causal=True, dropout_p=0.25, bias=bias)

        return _with_gradients(everything, *[x.to(where) for x in inputs])

    for found, expected in zip(on(device), on(Reference()), strict=True):
        assert_close(found, expected)


def test_each_row_of_vmap_drops_its_own_weights(device):
    q = tt.randn((6, 4), device=device)
    rows = tt.vmap(lambda q: attend(q, q, q, dropout_p=0.5))(tt.stack([q, q]))
    assert rows[0].tolist() != rows[1].tolist()


def test_the_advice_for_an_additive_mask_keeps_its_meaning():
    q, additive = tt.randn((1, 3, 4)), tt.full((3, 3), -float("inf")).triu(1)
    for call in (lambda mask: attend(q, q, q, mask), lambda mask: nn.TransformerEncoderLayer(4, 1)(q, mask=mask)):
        with pytest.raises(tt.DTypeError, match="additive mask of 0 and -inf write mask == 0"):
            call(additive)
    assert_close(attend(q, q, q, additive == 0), attend(q, q, q, causal=True))


@pytest.mark.parametrize("interleaved", [False, True])
def test_rotary_scores_depend_only_on_distance(interleaved, device):
    q, k = (tt.randn((2, 3, 5, 8), device=device) for _ in range(2))

    def scores(positions):
        q2, k2 = (nn.rotary_embedding(x, positions, interleaved=interleaved) for x in (q, k))
        return q2 @ k2.transpose(-2, -1)

    shifted = tt.arange(5, device=device) + tt.tensor([[[3]], [[11]]], device=device)
    assert_close(scores(shifted), scores(None))
    with pytest.raises(tt.ShapeError, match="line up with the heads"):
        scores(shifted[:, 0])


class Turn(nn.Module):
    def __init__(self):
        self.frequencies, self.other = nn.buffer(tt.tensor([0.6]), keep_dtype=True), nn.buffer(tt.tensor([0.6]))


def test_rotary_frequencies_outlive_a_change_of_dtype():
    model = pickle.loads(pickle.dumps(Turn().to(tt.Cpu()))).astype(tt.bfloat16)
    assert (model.frequencies.dtype, model.other.dtype) == (tt.float32, tt.bfloat16)
    x, far = tt.tensor([[1.0, 0.0, 7.0]], dtype=tt.bfloat16), tt.tensor([3000])
    y = nn.rotary_embedding(x, far, frequencies=model.frequencies)
    assert y.tolist()[0] == pytest.approx([math.cos(1800), math.sin(1800), 7], abs=5e-3)
    with pytest.raises(tt.DTypeError, match="keep_dtype=True"):
        nn.rotary_embedding(x, far, frequencies=model.other)
