import math
from math import inf

import pytest

import typedtensor as tt
from tests.compare import assert_close
from typedtensor import nn

LN2 = math.log(2)


def test_no_probability_times_log_zero_is_zero(device):
    logits, target = tt.tensor([[-inf, 0.0]], device=device), tt.tensor([[0.0, 1.0]], device=device)
    for labels in (target, tt.tensor([1], device=device)):
        loss = nn.cross_entropy(logits.trace(), labels)
        assert loss.item() == 0
        assert loss.backward()[logits].tolist() == [[0, 0]]
    assert_close(nn.kl_div(tt.zeros_like(logits).log_softmax(-1), target), LN2)
    assert nn.kl_div(logits, target).item() == 0


def test_binary_cross_entropy_of_extreme_logits(device):
    logits = tt.tensor([100.0, -100.0, 100.0, 0.0, inf, -inf], device=device)
    target = tt.tensor([0.0, 1.0, 1.0, 0.0, 1.0, 0.0], device=device)
    losses = nn.binary_cross_entropy_with_logits(logits.trace(), target, reduction="none")
    assert losses.tolist() == pytest.approx([100, 100, 0, LN2, 0, 0], abs=1e-6)
    assert_close(losses.sum().backward()[logits], [1, -1, 0, 0.5, 0, 0])


def test_binary_cross_entropy_of_certainty_is_finite(device):
    p = tt.tensor([0.0, 1.0, 0.0, 1.0, 1.5, -0.5], device=device)
    target = tt.tensor([0.0, 1.0, 1.0, 0.0, 1.0, 0.0], device=device)
    losses = nn.binary_cross_entropy(p.trace(), target, reduction="none")
    assert_close(losses, [0, 0, 100, 100, math.nan, math.nan])
    assert losses[:4].sum().backward()[p].isfinite().all().item()


@pytest.mark.parametrize("label", [-1, 3, -100])
@pytest.mark.parametrize(
    "loss",
    [
        nn.cross_entropy,
        nn.nll_loss,
        lambda x, labels: nn.cross_entropy(x, labels, label_smoothing=0.1),
        lambda x, labels: nn.cross_entropy(x, labels, tt.ones((3,), device=x.device), ignore_index=1),
    ],
)
def test_a_label_out_of_range(loss, label, device):
    with pytest.raises(IndexError):
        loss(tt.zeros((2, 3), device=device), tt.tensor([0, label], device=device)).item()


def test_ignored_rows_count_for_nothing(device):
    logits = tt.tensor([[0.0, 0.0], [-inf, 5.0]], device=device)
    loss = nn.cross_entropy(logits.trace(), tt.tensor([1, -100], device=device), ignore_index=-100)
    assert_close(loss, LN2)
    assert_close(loss.backward()[logits], [[0.5, -0.5], [0, 0]])


def test_with_every_row_ignored_the_mean_is_nan_and_the_gradient_zero(device):
    logits = tt.zeros((2, 3), device=device)
    loss = nn.cross_entropy(logits.trace(), tt.tensor([7, 7], device=device), ignore_index=7)
    assert math.isnan(loss.item())
    assert loss.backward()[logits].tolist() == [[0, 0, 0]] * 2


@pytest.mark.parametrize("dtype", [tt.uint8, tt.int32, tt.int64])
def test_labels_of_any_integer_dtype(dtype):
    logits, labels = tt.tensor([[0.0, 0.0], [1.0, 1.0]]), tt.tensor([1, 0], dtype=dtype)
    assert_close(nn.cross_entropy(logits, labels, ignore_index=-100), LN2)
    assert nn.nll_loss(logits, labels).item() == -0.5
    assert nn.accuracy(logits, labels).item() == 0.5


def test_halves_are_computed_in_float32(device):
    errors = tt.zeros((1000,), dtype=tt.float16, device=device).masked_fill(tt.arange(1000, device=device) == 0, 1000)
    loss = nn.mse_loss(errors, tt.zeros_like(errors))  # the one square is past float16's largest value
    assert (loss.item(), loss.dtype) == (1000, tt.float16)
    logits = tt.zeros((100_000, 2), dtype=tt.float16, device=device)  # and so are this sum and this count
    loss = nn.cross_entropy(logits, tt.zeros((100_000,), dtype=tt.int64, device=device), ignore_index=1)
    assert loss.dtype is tt.float16
    assert_close(loss, LN2)


def test_a_loss_of_parameters_alone_can_be_a_penalty():
    a, b = nn.parameter(tt.tensor([1.0, 3.0])), nn.parameter(tt.tensor([0.0, 0.0]))
    penalty = nn.mse_loss(a, b)
    assert penalty.tape is tt.Weight
    assert penalty.backward()[b].tolist() == [-1, -3]


def test_accuracy(device):
    logits = tt.tensor([[[0.0, 1.0], [1.0, 0.0]], [[0.0, 2.0], [0.0, 3.0]]], dtype=tt.float16, device=device)
    share = nn.accuracy(logits.trace(), tt.tensor([[1, 0], [1, 0]], device=device))
    assert (share.item(), share.dtype, share.tape) == (0.75, tt.float32, tt.NoTape)


def labels(*shape):
    return tt.zeros(shape, dtype=tt.int64)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: nn.mse_loss(tt.ones((4, 1)), tt.ones((4,))), tt.ShapeError, "(4, 1) and the target (4,) must have"),
        (lambda: nn.l1_loss(tt.ones((4, 1)), tt.ones((4,))), tt.ShapeError, ".squeeze(-1)"),
        (lambda: nn.mse_loss(labels(4), labels(4)), tt.DTypeError, "mse_loss: needs a float tensor"),
        (lambda: nn.cross_entropy(tt.ones((4, 3)), labels(5)), tt.ShapeError, "(4,) or probabilities (4, 3), not (5,)"),
        (lambda: nn.cross_entropy(tt.ones((4, 3)), labels(4, 1)), tt.ShapeError, ".squeeze(-1)"),
        (lambda: nn.cross_entropy(tt.ones((4, 3, 5)), labels(4, 5)), tt.ShapeError, "classes go on the last axis"),
        (lambda: nn.cross_entropy(tt.ones((4, 3)), tt.ones((4,))), tt.DTypeError, "needs integer indices"),
        (lambda: nn.cross_entropy(tt.ones((4, 3)), labels(4, 3)), tt.DTypeError, "float32 and int64 differ"),
        (lambda: nn.cross_entropy(tt.ones((4, 0)), labels(4)), tt.ShapeError, "(4, 0) has none"),
        (lambda: nn.cross_entropy(tt.ones(()), labels()), tt.ShapeError, "() has none"),
        (lambda: nn.cross_entropy(tt.ones((4, 3)), labels(4), tt.ones((4,))), tt.ShapeError, "weight must be (3,)"),
        (lambda: nn.cross_entropy(tt.ones((4, 3)), labels(4), label_smoothing=2), ValueError, "from 0 to 1, not 2"),
        (
            lambda: nn.cross_entropy(tt.ones((1, 1)), tt.ones((1, 1)), ignore_index=0),
            ValueError,
            "is for class indices",
        ),
        (lambda: nn.nll_loss(tt.ones((4, 3)), tt.ones((4, 3))), tt.ShapeError, "class indices (4,), not (4, 3)"),
        (lambda: nn.accuracy(tt.ones((4, 3)), labels(4, 1)), tt.ShapeError, "accuracy: the target of (4, 3)"),
        (lambda: nn.huber_loss(tt.ones(()), tt.ones(()), delta=0), ValueError, "delta must be above 0"),
        (lambda: nn.smooth_l1_loss(tt.ones(()), tt.ones(()), beta=-1), ValueError, "beta must be at least 0"),
        (
            lambda: nn.binary_cross_entropy(tt.ones((2,)), tt.ones((2,)), tt.ones((2, 1))),
            tt.ShapeError,
            "the weight (2, 1) does not broadcast to the target (2,)",
        ),
    ],
)
def test_mistakes(call, error, words):
    with pytest.raises(error) as caught:
        call()
    assert words in str(caught.value)
