"""DLPack for CUDA memory. CuPy speaks the protocol, and orders the two libraries' streams."""

from __future__ import annotations

import cupy

from typedtensor._backends.gpu.cuda import array_of
from typedtensor._backends.gpu.cuda_context import on_device
from typedtensor._backends.gpu.queue import MAX_VECTOR
from typedtensor._dtypes import DType
from typedtensor._kernels.buffer import Buffer


def export(x: Buffer, stream: int | None, max_version: tuple[int, int] | None) -> object:
    """A capsule that shares x's memory, in which bfloat16 is uint16."""
    return on_device(x.memory.device_id, array_of(x).__dlpack__)(stream=stream, max_version=max_version)


def receive(source: object) -> cupy.ndarray:
    return cupy.from_dlpack(source)


def buffer_of(array: cupy.ndarray, dtype: type[DType]) -> Buffer:
    """A buffer that shares the memory of an array that is not empty."""
    size = dtype.itemsize
    # Kernels judge alignment by the offset alone, so the memory is taken to start at an aligned address before it.
    before = array.data.ptr % (MAX_VECTOR * size)
    if before % size:
        raise BufferError(f"the array's address is not a multiple of the {size} bytes of a {dtype}")
    start = Buffer(array.data + -before, dtype, (), (), before // size)
    return start.view(array.shape, tuple(stride // size for stride in array.strides))
