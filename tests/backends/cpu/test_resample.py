import numpy as np
import pytest

from tests.backends.primitives import both_ways
from typedtensor._backends.threads import get_num_threads, set_num_threads
from typedtensor._core.primitives.resample import RESAMPLE
from typedtensor._dtypes import float32, float64, int32
from typedtensor._kernels.buffer import with_dim
from typedtensor._kernels.fused import Resampling

from .buffers import agree, sample


@pytest.fixture(autouse=True)
def _three_threads():
    before = get_num_threads()
    set_num_threads(3)
    yield
    set_num_threads(before)


@pytest.mark.parametrize("dtype", [float32, float64])
@pytest.mark.parametrize("batch", [0, 1], ids=["one table", "a table for each"])
def test_resampling_any_axis_and_layout(dtype, batch):
    def run(backend, x, index, weights, grad, how):
        return both_ways(backend, RESAMPLE, how, (x, index, weights), grad)

    rng = np.random.default_rng(0)
    for shape in [(1, 1), (1, 3, 9), (2, 7, 5), (3, 37, 6, 2), (2, 5, 35), (5, 19, 40, 50)]:
        for axis in range(batch, len(shape)):
            for layout in ("packed", None, None):
                count, taps = int(rng.integers(1, 70)), int(rng.integers(1, 5))
                index = sample(rng, (*shape[:batch], taps, count), int32, low=0, high=shape[axis])
                weights = sample(rng, index.array.shape, dtype)
                x, grad = sample(rng, shape, dtype, layout), sample(rng, with_dim(shape, axis, count), dtype)
                agree(run, x, index, weights, grad, Resampling(axis, count), slack=20)
