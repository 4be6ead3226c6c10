"""A buffer's memory here is a native block with an `address` and `nbytes`, from the pool or borrowed from NumPy."""

import numpy as np

from typedtensor._backends.cpu.runtime import runtime
from typedtensor._backends.host import STORED_AS
from typedtensor._dtypes import DType
from typedtensor._kernels.buffer import Buffer
from typedtensor._kernels.traits import HostArray, Memory


class CpuMemory(Memory):
    def upload(self, array: HostArray, dtype: type[DType]) -> Buffer:
        if array.size == 0:
            return self.empty(array.shape, dtype)
        itemsize = dtype.itemsize
        if any(step % itemsize for step in array.strides):
            array = array.copy()
        strides = tuple([step // itemsize for step in array.strides])
        reaches = [(size - 1) * stride for size, stride in zip(array.shape, strides, strict=True)]
        before = -sum(reach for reach in reaches if reach < 0)
        address = array.__array_interface__["data"][0] - before * itemsize
        block = runtime().borrow(array, address, (sum(map(abs, reaches)) + 1) * itemsize)
        return Buffer(block, dtype, (), ()).view(array.shape, strides, before)

    def download(self, x: Buffer) -> HostArray:
        if 0 in x.shape:
            return np.empty(x.shape, STORED_AS[x.dtype])
        itemsize = x.dtype.itemsize
        strides = None if x.packed else [stride * itemsize for stride in x.strides]
        return np.ndarray(x.shape, STORED_AS[x.dtype], x.memory, x.offset * itemsize, strides)

    def empty_cache(self) -> None:
        runtime().empty_pool()
