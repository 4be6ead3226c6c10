"""Softmax and cross entropy, by c/softmax.c."""

from functools import cache
from math import prod

from typedtensor._backends.c_family import C_TYPE
from typedtensor._backends.cpu.family import CpuFamily, is_native
from typedtensor._backends.cpu.layout import memory_order
from typedtensor._backends.cpu.runtime import Kernel, kernel
from typedtensor._dtypes import DType
from typedtensor._kernels.buffer import Buffer
from typedtensor._kernels.fused import CrossEntropy, Softmax


@cache
def _kernel(name: str, dtype: type[DType]) -> Kernel:
    real = C_TYPE[dtype]
    return kernel("softmax.c", name, T=real, EXP=f"exp_{real}", LOG=f"log_{real}")


def _order(x: Buffer, axis: int) -> list[int] | None:
    """The axes as they lie in memory, with `axis` moved to the end.

    None if it has many elements inside it. The basic kernels then run across the rows, which suits vectors.
    """
    order = list(range(len(x.shape)) if x.packed or 0 in x.strides else memory_order(x.strides))
    inside = prod([x.shape[each] for each in order[order.index(axis) + 1 :]])
    if not is_native(x) or (inside >= 16 and axis != len(order) - 1):
        return None
    return [*[each for each in order if each != axis], axis]


class CpuSoftmax(CpuFamily, Softmax):
    def _launch(self, name: str, inputs: list[Buffer], axis: int, log: bool) -> Buffer | None:
        if (order := _order(inputs[-1], axis)) is None:
            return None
        rows = [self.backend.pack(x.permute(order)) for x in inputs]
        shape, dtype = rows[0].shape, rows[0].dtype
        y = self.backend.memory.empty(shape, dtype)
        self.backend.launch(_kernel(name, dtype), *rows, y, y.size // shape[-1], shape[-1], log)
        return y.permute([order.index(each) for each in range(len(order))])

    def forward(self, x: Buffer, axis: int, log: bool) -> Buffer | None:
        return self._launch("softmax", [x], axis, log)

    def backward(self, grad: Buffer, y: Buffer, axis: int, log: bool) -> Buffer | None:
        return self._launch("softmax_backward", [grad, y], axis, log)


class CpuCrossEntropy(CpuFamily, CrossEntropy):
    def _launch(
        self, name: str, logits: Buffer, dx: Buffer | None, per_row: Buffer, labels: Buffer, ignored: int | None
    ) -> None:
        steps = (per_row.strides[0], labels.strides[0], labels.dtype.itemsize)
        arrays = (self.backend.pack(logits), dx, per_row, labels)
        self.backend.launch(_kernel(name, logits.dtype), arrays, steps, logits.shape, ignored is not None, ignored or 0)

    def forward(self, logits: Buffer, labels: Buffer, ignored: int | None) -> Buffer | None:
        if not is_native(logits):
            return None
        losses = self.backend.memory.empty(labels.shape, logits.dtype)
        self._launch("cross_entropy", logits, None, losses, labels, ignored)
        return losses

    def backward(self, grad: Buffer, logits: Buffer, labels: Buffer, ignored: int | None) -> Buffer | None:
        if not is_native(logits):
            return None
        dx = self.backend.memory.empty(logits.shape, logits.dtype)
        self._launch("cross_entropy_backward", logits, dx, grad, labels, ignored)
        return dx
