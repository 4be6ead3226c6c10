"""Softmax in one launch, alone or as part of cross entropy and of attention."""

from __future__ import annotations

from collections.abc import Sequence

from typedtensor._backends.gpu.kernel import Kernel, counting
from typedtensor._backends.gpu.queue import GpuFamily
from typedtensor._backends.gpu.rows import fits_one_group, per_row
from typedtensor._backends.gpu.runtime import Hardware
from typedtensor._dtypes import computed_as
from typedtensor._kernels.buffer import Buffer, packed_strides
from typedtensor._kernels.fused import Attention, CrossEntropy, Grads, Softmax


class GpuSoftmax(GpuFamily, Softmax):
    def forward(self, x: Buffer, axis: int, log: bool) -> Buffer | None:
        if not fits_one_group(self.hardware, x.shape, x.strides, (axis,)):
            return None
        y = self.backend.memory.empty(x.shape, x.dtype)
        self.run(_plan_softmax, (x, y), (axis, log, False))
        return y

    def backward(self, grad: Buffer, y: Buffer, axis: int, log: bool) -> Buffer | None:
        if not fits_one_group(self.hardware, y.shape, y.strides, (axis,)):
            return None
        dx = self.backend.memory.empty(y.shape, grad.dtype)
        self.run(_plan_backward, (y, grad, dx), (axis, log))
        return dx


def _plan_softmax(hardware: Hardware, buffers: Sequence[Buffer], axis: int, log: bool, causal: bool) -> Kernel:
    x, y = buffers[0], buffers[-1]
    reads = dict(zip(("x", "mask"), buffers[:-1], strict=False))
    extra = {"query": counting(len(x.shape), axis - 1)} if causal else {}
    kernel = per_row(hardware, "softmax.h", reads, {"y": y}, (axis,), extra=extra)
    if causal:
        kernel.sizes |= {"lookahead": x.shape[-1] - x.shape[-2]}
    kernel.defines |= {"REAL": computed_as(x.dtype), "LOG": log, "CAUSAL": causal}
    return kernel


def _plan_backward(hardware: Hardware, buffers: Sequence[Buffer], axis: int, log: bool) -> Kernel:
    y, grad, dx = buffers
    kernel = per_row(hardware, "softmax_backward.h", {"y": y, "grad": grad}, {"dx": dx}, (axis,))
    kernel.defines |= {"REAL": computed_as(y.dtype), "LOG": log}
    return kernel


class GpuCrossEntropy(GpuFamily, CrossEntropy):
    def forward(self, logits: Buffer, labels: Buffer) -> Buffer | None:
        if not fits_one_group(self.hardware, logits.shape, logits.strides, (1,)):
            return None
        losses = self.backend.memory.empty(labels.shape, logits.dtype)
        self.run(_plan_cross_entropy, (logits, labels, losses, self.fault))
        return losses


def _plan_cross_entropy(hardware: Hardware, buffers: Sequence[Buffer]) -> Kernel:
    x, labels, losses, fault = buffers
    reads, writes = {"x": x, "labels": labels.unsqueeze(1)}, {"losses": losses.unsqueeze(1), "fault": fault}
    kernel = per_row(hardware, "softmax.h", reads, writes, (1,))
    kernel.defines |= {"REAL": computed_as(x.dtype), "LOG": True}
    return kernel


class GpuAttention(GpuFamily, Attention):
    """The products take the scale, and the softmax takes the masks."""

    def forward(
        self, q: Buffer, k: Buffer, v: Buffer, mask: Buffer | None, causal: bool, scale: float
    ) -> tuple[Buffer, Buffer] | None:
        shape = (*q.shape[:-1], k.shape[-2])
        axis = len(shape) - 1
        if not fits_one_group(self.hardware, shape, packed_strides(shape), (axis,)):
            return None
        product = self.gpu.matmul.product
        scores = product(q, k.transpose(), scale)
        weights = self.backend.memory.empty(shape, q.dtype)
        self.run(_plan_softmax, (scores, weights) if mask is None else (scores, mask, weights), (axis, False, causal))
        return product(weights, v), weights

    def backward(self, grad: Buffer, q: Buffer, k: Buffer, v: Buffer, weights: Buffer, scale: float) -> Grads | None:
        product, axis = self.gpu.matmul.product, len(weights.shape) - 1
        if not fits_one_group(self.hardware, weights.shape, weights.strides, (axis,)):
            return None
        dscores = self.backend.memory.empty(weights.shape, grad.dtype)
        self.run(_plan_backward, (weights, product(grad, v.transpose()), dscores), (axis, False))
        return product(dscores, k, scale), product(dscores.transpose(), q, scale), product(weights.transpose(), grad)
