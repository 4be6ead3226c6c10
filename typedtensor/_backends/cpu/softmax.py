"""Softmax and cross entropy, by c/softmax.c."""

from functools import cache

from typedtensor._backends.c_family import C_TYPE
from typedtensor._backends.cpu.family import CpuFamily, is_native
from typedtensor._backends.cpu.runtime import Kernel, kernel
from typedtensor._dtypes import DType
from typedtensor._kernels.buffer import Buffer
from typedtensor._kernels.fused import CrossEntropy, Softmax


@cache
def _kernel(name: str, dtype: type[DType]) -> Kernel:
    real = C_TYPE[dtype]
    return kernel("softmax.c", name, T=real, EXP=f"exp_{real}", LOG=f"log_{real}")


def _rows(x: Buffer) -> tuple[int, int]:
    return x.size // x.shape[-1], x.shape[-1]


class CpuSoftmax(CpuFamily, Softmax):
    """Native along the last axis. Along another, the basic kernels run across the rows, which suits vectors."""

    def forward(self, x: Buffer, axis: int, log: bool) -> Buffer | None:
        if axis != len(x.shape) - 1 or not is_native(x):
            return None
        backend = self.backend
        y = backend.memory.empty(x.shape, x.dtype)
        backend.launch(_kernel("softmax", x.dtype), backend.pack(x), y, _rows(x), log)
        return y

    def backward(self, grad: Buffer, y: Buffer, axis: int, log: bool) -> Buffer | None:
        if axis != len(y.shape) - 1 or not is_native(y):
            return None
        backend = self.backend
        dx = backend.memory.empty(y.shape, y.dtype)
        backend.launch(_kernel("softmax_backward", y.dtype), backend.pack(grad), backend.pack(y), dx, _rows(y), log)
        return dx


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
