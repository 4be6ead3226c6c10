"""Device memory, and the copies to and from the host."""

from math import prod

import numpy as np

from typedtensor._backends.gpu.queue import GpuFamily
from typedtensor._backends.host import STORED_AS
from typedtensor._dtypes import DType, float64
from typedtensor._errors import DTypeError
from typedtensor._kernels.buffer import Buffer, Dims, packed_strides
from typedtensor._kernels.traits import HostArray, Memory


class GpuMemory(GpuFamily, Memory):
    def empty(self, shape: Dims, dtype: type[DType]) -> Buffer:
        runtime = self.gpu.runtime
        if dtype is float64 and not self.hardware.has_float64:
            raise DTypeError(f"{runtime.name} has no float64: use astype(tt.float32) first")
        # Even an empty buffer gets an address, since a kernel may be given one that it does not read.
        size = (prod(shape) or 1) * dtype.itemsize
        try:
            memory = runtime.allocate(size)
        except MemoryError as error:
            raise MemoryError(
                f"{runtime.name} is out of memory: a {dtype} tensor of shape {shape} needs {size:,} bytes. {error}"
            ) from None
        return Buffer(memory, dtype, shape, packed_strides(shape))

    def upload(self, array: HostArray, dtype: type[DType]) -> Buffer:
        out = self.empty(array.shape, dtype)
        if array.size:
            self.gpu.runtime.write(out.memory, np.ascontiguousarray(array))
        return out

    def download(self, x: Buffer) -> HostArray:
        array = np.empty(x.shape, STORED_AS[x.dtype])
        if array.size:
            x = self.backend.pack(x)
            self.gpu.runtime.read(x.memory, x.offset * x.dtype.itemsize, array.reshape(-1))
        self.gpu.queue.faults.check()
        return array

    def synchronize(self) -> None:
        self.gpu.runtime.synchronize()
        self.gpu.queue.faults.check()
