"""Device memory, and the copies to and from the host."""

import numpy as np

from typedtensor._backends.gpu.queue import GpuFamily
from typedtensor._backends.host import STORED_AS
from typedtensor._dtypes import DType
from typedtensor._kernels.buffer import Buffer
from typedtensor._kernels.traits import HostArray, Memory, Peers


class GpuMemory(GpuFamily, Memory):
    runs_ahead = True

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

    def check(self) -> None:
        self.gpu.queue.faults.check_early()

    def peers(self) -> Peers | None:
        return self.gpu.runtime.peers()

    def empty_cache(self) -> None:
        self.gpu.runtime.empty_pool()
