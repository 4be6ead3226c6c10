"""Softmax, cross entropy and attention, by c/softmax.c."""

from functools import cache
from math import inf

from typedtensor._backends.c_family import C_TYPE
from typedtensor._backends.cpu.family import CpuFamily, is_native
from typedtensor._backends.cpu.products import multiply
from typedtensor._backends.cpu.runtime import Kernel, kernel
from typedtensor._dtypes import DType
from typedtensor._kernels.buffer import Buffer
from typedtensor._kernels.composed.attention import ComposedAttention
from typedtensor._kernels.composed.softmax import ComposedCrossEntropy, ComposedSoftmax
from typedtensor._kernels.expr import Formula, where
from typedtensor._kernels.fused import Grads

_SCALED_AND_MASKED = Formula(lambda x, scale, mask: where(mask, x * scale, -inf))
_MASKED = Formula(lambda x, mask: where(mask, x, 0))


@cache
def _kernel(name: str, dtype: type[DType]) -> Kernel:
    real = C_TYPE[dtype]
    return kernel("softmax.c", name, T=real, EXP=f"exp_{real}", LOG=f"log_{real}")


def _rows(x: Buffer) -> tuple[int, int]:
    return x.size // x.shape[-1], x.shape[-1]


class CpuSoftmax(CpuFamily, ComposedSoftmax):
    """Native along the last axis. Along another, the default's passes run across the rows, which suits vectors."""

    def forward(self, x: Buffer, axis: int, log: bool) -> Buffer:
        if axis != len(x.shape) - 1 or not is_native(x):
            return super().forward(x, axis, log)
        backend = self.backend
        y = backend.memory.empty(x.shape, x.dtype)
        backend.launch(_kernel("softmax", x.dtype), backend.pack(x), y, _rows(x), log)
        return y

    def backward(self, grad: Buffer, y: Buffer, axis: int, log: bool) -> Buffer:
        if axis != len(y.shape) - 1 or not is_native(y):
            return super().backward(grad, y, axis, log)
        backend = self.backend
        dx = backend.memory.empty(y.shape, y.dtype)
        backend.launch(
            _kernel("softmax_backward", y.dtype), backend.pack(grad), backend.pack(y), dx, _rows(y), log, 1.0
        )
        return dx


class CpuCrossEntropy(CpuFamily, ComposedCrossEntropy):
    """What it saves is the probabilities, so that backward needs no exponential."""

    def _launch(self, name: str, x: Buffer, per_row: Buffer, labels: Buffer) -> Buffer:
        backend = self.backend
        y = backend.memory.empty(x.shape, x.dtype)
        steps = (per_row.strides[0], labels.strides[0], labels.dtype.itemsize)
        backend.launch(_kernel(name, x.dtype), backend.pack(x), y, per_row, labels, steps, x.shape)
        return y

    def forward(self, logits: Buffer, labels: Buffer) -> tuple[Buffer, Buffer]:
        if not is_native(logits):
            return super().forward(logits, labels)
        losses = self.backend.memory.empty(labels.shape, logits.dtype)
        return losses, self._launch("cross_entropy", logits, losses, labels)

    def backward(self, grad: Buffer, saved: Buffer, labels: Buffer) -> Buffer:
        if not is_native(saved):
            return super().backward(grad, saved, labels)
        return self._launch("cross_entropy_backward", saved, grad, labels)


class CpuAttention(CpuFamily, ComposedAttention):
    """Results lie in memory as the operands do, so that joining the heads again copies nothing."""

    def forward(
        self, q: Buffer, k: Buffer, v: Buffer, mask: Buffer | None, causal: bool, scale: float
    ) -> tuple[Buffer, Buffer]:
        if not (is_native(q) and is_native(v)):
            return super().forward(q, k, v, mask, causal, scale)
        backend = self.backend
        weights = backend.pack(multiply(backend, q, k.transpose()))
        if mask is not None:
            backend.elementwise.write(_SCALED_AND_MASKED, (weights, scale, mask), (weights,))
            scale = 1.0
        backend.launch(_kernel("attend", q.dtype), weights, _rows(weights)[0], weights.shape[-2:], causal, float(scale))
        if mask is not None:
            backend.elementwise.write(_MASKED, (weights, mask), (weights,))  # a row with no key is NaN until here
        return multiply(backend, weights, v, like=q), weights

    def backward(self, grad: Buffer, q: Buffer, k: Buffer, v: Buffer, weights: Buffer, scale: float) -> Grads:
        if not (is_native(q) and is_native(v)):
            return super().backward(grad, q, k, v, weights, scale)
        backend = self.backend
        dscores = backend.pack(multiply(backend, grad, v.transpose()))
        function = _kernel("softmax_backward", q.dtype)
        backend.launch(function, dscores, backend.pack(weights), dscores, _rows(weights), False, float(scale))
        return (
            multiply(backend, dscores, k, like=q),
            multiply(backend, dscores.transpose(), q, like=k),
            multiply(backend, weights.transpose(), grad, like=v),
        )
