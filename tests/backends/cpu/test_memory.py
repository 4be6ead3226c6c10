import ctypes
import gc
import weakref

import numpy as np
import pytest

from typedtensor._backends.cpu.runtime import runtime
from typedtensor._dtypes import float32, float64, uint8
from typedtensor._kernels.formulas import COPY, SUM

from .buffers import LAYOUTS, NATIVE, sample, values_of


def held_by_pool():
    return ctypes.CFUNCTYPE(ctypes.c_int64)(("tt_pool_held", runtime().library))()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_upload_and_download_share_memory(layout):
    array = sample(np.random.default_rng(1), (3, 4, 5), float32, layout).array
    back = NATIVE.memory.download(NATIVE.memory.upload(array, float32))
    np.testing.assert_array_equal(back, array)
    assert np.shares_memory(back, array)


def test_memory_lives_exactly_as_long_as_its_users():
    array = np.arange(6.0)
    source = weakref.ref(array)
    x = NATIVE.memory.upload(array, float64)
    copy = NATIVE.copy(x)
    view, block = NATIVE.memory.download(copy), weakref.ref(copy.memory)
    gc.disable()
    try:
        del array, copy
        NATIVE.full((6,), -1, float64)
        assert view.tolist() == values_of(NATIVE, x).tolist() == [0, 1, 2, 3, 4, 5]
        del x, view
        assert source() is None
        assert block() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("shape", [(2**55,), (2**40, 2**40), (2**70,), (2**61,)])
def test_a_huge_allocation_is_a_memory_error(shape):
    with pytest.raises(MemoryError, match="cannot allocate a float32 tensor of shape"):
        NATIVE.memory.empty(shape, float32)
    with pytest.raises(MemoryError, match="cannot allocate a float32 tensor of shape"):
        NATIVE.full(shape, 0, float32)


def test_offsets_have_64_bits():
    far = NATIVE.memory.empty((2**32 + 1,), uint8).narrow(0, 0, 3, 2**31)  # only three pages are touched
    NATIVE.elementwise.write(COPY, (NATIVE.memory.upload(np.array([1, 2, 4], np.uint8), uint8),), (far,))
    assert values_of(NATIVE, far).tolist() == [1, 2, 4]
    assert values_of(NATIVE, NATIVE.reduce.forward(SUM, far, (0,), uint8)).tolist() == [7]


def test_the_pool_reuses_memory_and_is_bounded():
    address = NATIVE.memory.empty((1000,), float32).memory.address
    assert NATIVE.memory.empty((1000,), float32).memory.address == address
    blocks = [NATIVE.memory.empty((100 << 20,), uint8) for _ in range(15)]
    blocks.clear()
    assert 0 < held_by_pool() <= 1 << 30
