"""`shape-ambiguous` in a dry run, with sizes that are equal by chance."""

import pytest

import typedtensor as tt
from typedtensor import nn


def made(*shape):
    """What a layer gives."""
    return nn.Linear(shape[-1], shape[-1])(tt.randn(shape))


def heads(x, count):
    batch, time, width = x.shape
    return x.reshape(batch, time, count, width // count).transpose(1, 2)


def scores(x):
    return x @ x.transpose(-2, -1)


def labels(*shape):
    return tt.zeros(shape, dtype=tt.int64)


def windows(x):
    batch, height, width, channels = x.shape
    cut = x.reshape(batch, height // 4, 4, width // 4, 4, channels).permute(0, 1, 3, 2, 4, 5).reshape(-1, 16, channels)
    shifted = scores(heads(cut, 4)).reshape(-1, 4, 4, 16, 16) + tt.zeros((4, 16, 16))[None, :, None]
    return shifted.reshape(-1, 4, 16, 16)


def normalised(edges):
    degrees = edges.sum(1) ** -0.5
    return degrees[:, None] * edges * degrees


# The shape of x, and what is done with it.
WRONG = {
    "heads split with no transpose": ((8, 32, 16), lambda x: x.reshape(x.shape[0], 4, x.shape[1], -1)),
    "the same in numbers": ((8, 16, 32), lambda x: x.reshape(8, 4, 16, 8)),
    "heads merged with no transpose": ((8, 32, 16), lambda x: heads(x, 4).reshape(x.shape)),
    "the same with -1": ((8, 16, 32), lambda x: heads(x, 4).reshape(x.shape[0], -1, x.shape[2])),
    "channels moved by a reshape": ((5, 32, 32, 3), lambda x: x.reshape(-1, 3, 32, 32)),
    "a transpose by a reshape": ((6, 4), lambda x: x.reshape(4, 6)),
    "two directions joined by a reshape": ((2, 6, 8), lambda x: x.reshape(6, -1)),
    "no keepdims": ((8, 4), lambda x: scores(x) - scores(x).mean(-1)),
    "no keepdims, on a square batch": ((32, 32), lambda x: x / x.sum(1)),
    "a column minus targets": ((32, 1), lambda x: x - tt.zeros((32,))),
    "values minus returns": ((8, 8, 4), lambda x: nn.Linear(4, 1)(x) - x.sum(-1)),
    "a column of labels": ((32, 4), lambda x: x.argmax(1) == labels(32, 1)),
    "rewards plus values": ((32, 4), lambda x: tt.zeros((32,)).unsqueeze(1) + x.max(1)),
    "noise on made-up data": ((1,), lambda _: 3 * tt.randn((50, 1)) + tt.randn((50,))),
    "a mask with no axis for heads": ((4, 6, 8), lambda x: scores(heads(x, 4)).masked_fill(x[:, None, :, 0] > 0, 0)),
}
RIGHT = {
    "a bias": ((16, 16, 16), lambda x: x + tt.zeros((16,))),
    "positions": ((16, 16, 16), lambda x: x + nn.Embedding(16, 16)(tt.arange(x.shape[1]))),
    "a mean of the batch": ((32, 32), lambda x: x - x.mean(0)),
    "sums of columns": ((8, 4), lambda x: scores(x) / scores(x).sum(0)),
    "heads": ((16, 16, 16), lambda x: heads(x, 4).transpose(1, 2).reshape(x.shape)),
    "rows and back": ((6, 4, 14), lambda x: x.reshape(-1, 14).reshape(x.shape[0], 4, 14)),
    "windows": ((4, 8, 8, 16), windows),
    "a causal mask": ((16, 16, 16), lambda x: scores(x).masked_fill(tt.ones((x.shape[1],) * 2).tril() == 0, 0)),
    "a mask from positions": ((1,), lambda _: tt.arange(16)[:, None] >= tt.arange(16)),
    "one-hot rows": ((10, 10), lambda x: x.argmax(1)[:, None] == tt.arange(10)),
    "frequencies": ((1,), lambda _: tt.rand((32, 1)) * tt.arange(32.0)),
    "distances": ((8, 4), lambda x: x.square().sum(1, keepdims=True) + made(8, 4).square().sum(1)),
    "transitions": ((4, 5), lambda x: x[:, :, None] + nn.parameter(tt.zeros((5, 5)))),
    "a graph's degrees": ((8, 8), normalised),
    "a table laid out anew": ((1,), lambda _: tt.arange(6).reshape(2, 3).reshape(3, 2)),
    "an accepted line": ((16, 1), lambda x: x - tt.zeros((16,))),  # type: ignore[shape-ambiguous]
}


@pytest.mark.parametrize("name", WRONG)
def test_a_silent_mistake_is_found(name):
    shape, mistake = WRONG[name]
    mistake(made(*shape))
    with pytest.raises(tt.ShapeError, match=r"test_doubts.py:\d+: "):
        tt.dry_run(lambda: mistake(made(*shape)))


@pytest.mark.parametrize("name", RIGHT)
def test_right_code_raises_no_doubt(name):
    shape, function = RIGHT[name]
    assert tt.dry_run(lambda: function(made(*shape))).shape == function(made(*shape)).shape
