"""CTC against its definition, and the losses that look at their targets' values."""

import math
from itertools import groupby, product

import numpy as np
import pytest

import typedtensor as tt
from tests.compare import assert_close
from typedtensor import nn

EVERY_MODE = pytest.mark.parametrize("wrap", [lambda f: f, tt.compile], ids=["eager", "compiled"])


def ctc(x, *integers, wrap=lambda f: f, **options):
    loss = wrap(lambda *inputs: nn.ctc_loss(*inputs, reduction="none", **options))
    return loss(x, *[tt.tensor(each, device=x.device) for each in integers])


@EVERY_MODE
def test_it_sums_over_every_path_that_spells_the_labels(wrap, device):
    x = np.random.default_rng(0).standard_normal((3, 5, 3))
    targets, frames, counts = [[1, 1, 2], [2, -100, 99], [0, 0, 0]], [5, 3, 2], [3, 1, 0]
    expected = []
    for scores, labels, length, count in zip(x, targets, frames, counts, strict=True):
        paths = product(range(3), repeat=length)
        paths = [path for path in paths if [label for label, _ in groupby(path) if label] == labels[:count]]
        expected.append(-math.log(sum(math.exp(scores[range(length), path].sum()) for path in paths)))
        scores[length:] = np.nan
    x = tt.tensor(x, dtype=tt.float32, device=device)
    assert_close(ctc(x, targets, frames, counts, wrap=wrap), expected)
    # Each frame that counts is in exactly one state.
    grad = ctc(x.trace(), targets, frames, counts, wrap=wrap).sum().backward()[x]
    assert_close(grad.sum(2), -1.0 * (np.arange(5) < np.array(frames)[:, None]))


def test_a_nan_stays_in_its_example(device):
    x = tt.tensor(
        np.array([np.nan, -1, -1, np.nan]).reshape(4, 1, 1) * np.ones((3, 2)), dtype=tt.float32, device=device
    )
    losses = ctc(x.trace(), [[1]] * 4, [3] * 4, [1] * 4)
    assert losses.isnan().tolist() == [True, False, False, True]
    assert losses.sum().backward()[x][1:3].isfinite().all()


def test_a_class_that_is_ruled_out():
    x = tt.tensor([[[0.0, -math.inf], [-math.inf, 0.0]], [[0.0, -math.inf], [0.0, -math.inf]]])
    assert ctc(x, [[1], [1]], [2, 2], [1, 1]).tolist() == [0, math.inf]
    losses = ctc(x.trace(), [[1], [1]], [2, 2], [1, 1], zero_infinity=True)
    assert losses.tolist() == [0, 0]
    assert losses.sum().backward()[x].tolist() == [[[-1, 0], [0, -1]], [[0, 0], [0, 0]]]


@EVERY_MODE
@pytest.mark.parametrize(
    ("labels", "frames", "count", "words"),
    [
        ([1, 1], 2, 2, "example 1 has 2 frames, and its 2 labels need 3"),
        ([1, 2], 4, 2, "example 1 has an input length of 4, and the input has 3 frames"),
        ([1, 2], -1, 0, "has an input length of -1"),
        ([1, 2], 3, 3, "has a target length of 3, and room for 2"),
        ([1, 0], 3, 2, "has the labels [1 0], which must be from 0 to 2 and not the blank, 0"),
        ([3, 1], 3, 1, "has the labels [3], which"),
    ],
)
def test_what_cannot_be_is_refused(labels, frames, count, words, wrap):
    with pytest.raises(ValueError, match="ctc_loss: ") as caught:
        ctc(tt.zeros((2, 3, 3)), [[1, 2], labels], [3, frames], [2, count], wrap=wrap)
    assert words in str(caught.value)


def test_time_first_is_refused():
    with pytest.raises(tt.ShapeError, match="The batch comes first"):
        ctc(tt.zeros((5, 2, 3)), [[1], [1]], [5, 5], [1, 1])


@EVERY_MODE
def test_a_pair_is_labelled_one_or_minus_one(wrap):
    loss, x = wrap(nn.cosine_embedding_loss), tt.ones((2, 3))
    assert loss(x, x, tt.tensor([1.0, -1.0])).item() == pytest.approx(0.5)
    with pytest.raises(ValueError, match="a target is 1 or -1, not 0"):
        loss(x, x, tt.tensor([1.0, 0.0]))
