import numpy as np
import pytest

from tests.backends.primitives import cross_entropy, softmax
from typedtensor._dtypes import float16, float32, float64, int32, int64, uint8

from .buffers import NATIVE, Sample, agree, sample

SHAPES = [(1,), (5, 1), (0, 4), (300, 10), (3, 5, 17), (4, 9, 3), (70, 65), (3, 5000)]
EXTREMES = np.array([[-np.inf, -np.inf], [np.inf, 0], [0, -np.inf], [np.nan, 1], [1, np.nan], [1e30, -1e30]])


@pytest.mark.parametrize("dtype", [float16, float32, float64])
@pytest.mark.parametrize("log", [False, True])
def test_softmax(dtype, log):
    rng = np.random.default_rng(0)
    for shape in SHAPES:
        for axis in [axis for axis, size in enumerate(shape) if size]:
            agree(softmax, sample(rng, shape, dtype), sample(rng, shape, dtype), axis, log, slack=4)
    for width in (1, 20):
        x = Sample(EXTREMES.repeat(width, 1), dtype)
        agree(softmax, x, sample(rng, x.array.shape, dtype), 1, log, slack=4)


@pytest.mark.parametrize("dtype", [float32, float64])
def test_cross_entropy(dtype):
    rng = np.random.default_rng(0)
    for rows, classes in [(1, 1), (0, 4), (3000, 10), (70, 65), (3, 5000)]:
        for label_dtype in (int64, int32, uint8):
            labels = sample(rng, (rows,), label_dtype, low=0, high=min(classes, 256))
            agree(cross_entropy, sample(rng, (rows, classes), dtype), labels, sample(rng, (rows,), dtype))
    for label in (0, 1):
        agree(cross_entropy, Sample(EXTREMES, dtype), Sample(np.full(6, label), int64), sample(rng, (6,), dtype))


@pytest.mark.parametrize("label", [-1, 3])
def test_a_bad_label_is_an_error(label):
    with pytest.raises(IndexError, match=f"index {label} is out of range for an axis of size 3"):
        NATIVE.cross_entropy.forward(
            NATIVE.full((2, 3), 0, float32), Sample(np.array([0, label]), int64).on(NATIVE), None
        )
