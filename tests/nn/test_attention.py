import pytest

import typedtensor as tt
from tests.compare import assert_close
from typedtensor import nn
from typedtensor._devices import Reference

attend = nn.scaled_dot_product_attention
NEARLY_NO_DROPOUT = 1e-12  # takes the path that builds the weights as a tensor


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
