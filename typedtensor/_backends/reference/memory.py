"""A buffer's memory here is a flat NumPy array."""

from math import prod

import numpy as np

from typedtensor._backends.host import STORED_AS, decode
from typedtensor._dtypes import DType
from typedtensor._kernels.buffer import Buffer, Dims, packed_strides
from typedtensor._kernels.sink import Caller
from typedtensor._kernels.traits import HostArray, Memory


def array_of(x: Buffer) -> HostArray:
    """The buffer as NumPy sees it, with no copy."""
    size = x.dtype.itemsize
    if 0 in x.shape:
        return np.empty(x.shape, STORED_AS[x.dtype])
    return np.ndarray(x.shape, STORED_AS[x.dtype], x.memory, x.offset * size, [step * size for step in x.strides])


def read(x: Buffer) -> HostArray:
    return decode(array_of(x), x.dtype)


class NumPySink(Caller):
    def empty(self, shape: Dims, dtype: type[DType]) -> Buffer:
        try:
            return Buffer(np.empty(prod(shape), STORED_AS[dtype]), dtype, shape, packed_strides(shape))
        except ValueError as error:  # more bytes than an address can count
            raise MemoryError(f"cannot allocate a {dtype} tensor of shape {shape}") from error


class ReferenceMemory(Memory):
    def upload(self, array: HostArray, dtype: type[DType]) -> Buffer:
        # Sorting the axes by stride lets a transposed array be shared too.
        axes = sorted(range(array.ndim), key=lambda axis: -array.strides[axis])
        ordered = array.transpose(axes)
        packed = Buffer(ordered.ravel(), dtype, ordered.shape, packed_strides(ordered.shape))
        return packed.permute([axes.index(axis) for axis in range(array.ndim)])

    def download(self, x: Buffer) -> HostArray:
        return array_of(x)
