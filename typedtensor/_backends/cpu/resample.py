"""Resampling along one axis, by c/resample.c."""

from math import prod

from typedtensor._backends.c_family import C_TYPE
from typedtensor._backends.cpu.family import CpuFamily, is_native
from typedtensor._backends.cpu.layout import memory_order
from typedtensor._backends.cpu.runtime import kernel
from typedtensor._kernels.buffer import Buffer, with_dim
from typedtensor._kernels.fused import Resample, Resampling


def _order(x: Buffer, index: Buffer) -> list[int]:
    """The axes as the kernels nest them: those of the tables, then the rest as they lie, so that channels stay last."""
    batch, axes = len(index.shape) - 2, range(len(x.shape))
    return [*range(batch), *[axis for axis in (axes if 0 in x.strides else memory_order(x.strides)) if axis >= batch]]


class CpuResample(CpuFamily, Resample):
    def _launch(self, name: str, x: Buffer, y: Buffer, index: Buffer, weights: Buffer, axis: int) -> None:
        batch, pack = len(index.shape) - 2, self.backend.pack
        sizes = (prod(x.shape[batch:axis]), x.shape[axis], y.shape[axis], prod(x.shape[axis + 1 :]))
        function = kernel("resample.c", name, fuse=True, T=C_TYPE[x.dtype])
        tables = (prod(index.shape[:-2]), *index.shape[-2:])
        self.backend.launch(function, pack(x), pack(y), pack(index), pack(weights), tables, sizes)

    def forward(self, x: Buffer, index: Buffer, weights: Buffer, how: Resampling) -> Buffer | None:
        if not (is_native(x) and is_native(weights)):
            return None
        order = _order(x, index)
        x, axis = x.permute(order), order.index(how.axis)
        y = self.backend.memory.empty(with_dim(x.shape, axis, how.size), x.dtype)
        self._launch("spread" if how.transposed else "resample", x, y, index, weights, axis)
        return y.permute([order.index(each) for each in range(len(order))])

    def weight_gradient(self, grad: Buffer, x: Buffer, index: Buffer, axis: int) -> Buffer | None:
        if not (is_native(x) and is_native(grad)):
            return None
        order, found = _order(x, index), self.backend.memory.empty(index.shape, x.dtype)
        self._launch("weight_gradient", x.permute(order), grad.permute(order), index, found, order.index(axis))
        return found
