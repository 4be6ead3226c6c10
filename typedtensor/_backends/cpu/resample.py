"""Resampling along one axis, by c/resample.c."""

from math import prod

from typedtensor._backends.c_family import C_TYPE
from typedtensor._backends.cpu.family import CpuFamily, is_native
from typedtensor._backends.cpu.layout import memory_order
from typedtensor._backends.cpu.runtime import kernel
from typedtensor._kernels.buffer import Buffer, with_dim
from typedtensor._kernels.fused import Resample, Resampling


class CpuResample(CpuFamily, Resample):
    def forward(self, x: Buffer, index: Buffer, weights: Buffer, how: Resampling) -> Buffer | None:
        if not is_native(x):
            return None
        backend = self.backend
        order = (
            list(range(len(x.shape))) if 0 in x.strides else memory_order(x.strides)
        )  # channels that are last stay so
        source, axis = backend.pack(x.permute(order)), order.index(how.axis)
        out = backend.memory.empty(with_dim(source.shape, axis, how.size), x.dtype)
        function = kernel("resample.c", "spread" if how.transposed else "resample", fuse=True, T=C_TYPE[x.dtype])
        sizes = (prod(source.shape[:axis]), source.shape[axis], how.size, prod(source.shape[axis + 1 :]))
        backend.launch(function, source, out, backend.pack(index), backend.pack(weights), index.shape[1], sizes)
        return out.permute([order.index(each) for each in range(len(order))])
