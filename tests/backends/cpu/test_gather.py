import numpy as np
import pytest

from typedtensor._dtypes import DTYPES, bool_, float32, int32, int64, uint8
from typedtensor._kernels.buffer import with_dim

from .buffers import NATIVE, Sample, agree, sample


@pytest.mark.parametrize("dtype", DTYPES)
def test_any_axis_index_and_layout(dtype):
    rng = np.random.default_rng(0)
    for shape in [(5,), (4, 0), (6, 7), (3, 4, 5), (200, 300)]:
        for axis in [axis for axis, size in enumerate(shape) if size]:
            for index_dtype in (int64, int32, uint8):
                picked, size = with_dim(shape, axis, int(rng.integers(0, 300))), min(shape[axis], 255)
                x, source = sample(rng, shape, dtype), sample(rng, picked, dtype)
                index = sample(rng, picked, index_dtype, low=0 if index_dtype is uint8 else -size, high=size)
                agree(lambda backend, *given: backend.gather.forward(*given, True), x, index, axis, slack=0)
                if dtype is not bool_:
                    agree(lambda backend, *given: backend.gather.scatter_add(*given, True), x, index, source, axis)


@pytest.mark.parametrize(("bad", "wrap"), [(400, True), (-401, True), (-1, False), (2**62, True), (-(2**63), True)])
def test_a_bad_index_is_an_error_from_any_thread(bad, wrap):
    x = NATIVE.full((400, 400), 1, float32)
    places = np.zeros((400, 400), np.int64)
    places[-1, -1] = bad
    index = Sample(places, int64).on(NATIVE)
    with pytest.raises(IndexError, match=f"index {bad} is out of range for an axis of size 400"):
        NATIVE.gather.forward(x, index, 1, wrap)
    with pytest.raises(IndexError, match=f"index {bad} is out of range"):
        NATIVE.gather.scatter_add(x, index, x, 0, wrap)
