"""Softmax in one launch, alone or as part of cross entropy."""

from __future__ import annotations

from collections.abc import Sequence

from typedtensor._backends.gpu.kernel import Kernel
from typedtensor._backends.gpu.queue import GpuFamily
from typedtensor._backends.gpu.rows import fits_one_group, per_row
from typedtensor._backends.gpu.runtime import Hardware
from typedtensor._dtypes import computed_as
from typedtensor._kernels.buffer import Buffer
from typedtensor._kernels.fused import CrossEntropy, Softmax


class GpuSoftmax(GpuFamily, Softmax):
    def forward(self, x: Buffer, axis: int, log: bool) -> Buffer | None:
        if not fits_one_group(self.hardware, x.shape, x.strides, (axis,)):
            return None
        y = self.backend.memory.empty(x.shape, x.dtype)
        self.run(_plan_softmax, (x, y), (axis, log))
        return y

    def backward(self, grad: Buffer, y: Buffer, axis: int, log: bool) -> Buffer | None:
        if not fits_one_group(self.hardware, y.shape, y.strides, (axis,)):
            return None
        dx = self.backend.memory.empty(y.shape, grad.dtype)
        self.run(_plan_backward, (y, grad, dx), (axis, log))
        return dx


def _plan_softmax(hardware: Hardware, buffers: Sequence[Buffer], axis: int, log: bool) -> Kernel:
    x, y = buffers
    kernel = per_row(hardware, "softmax.h", {"x": x}, {"y": y}, (axis,))
    kernel.defines |= {"REAL": computed_as(x.dtype), "LOG": log}
    return kernel


def _plan_backward(hardware: Hardware, buffers: Sequence[Buffer], axis: int, log: bool) -> Kernel:
    y, grad, dx = buffers
    kernel = per_row(hardware, "softmax_backward.h", {"y": y, "grad": grad}, {"dx": dx}, (axis,))
    kernel.defines |= {"REAL": computed_as(y.dtype), "LOG": log}
    return kernel


class GpuCrossEntropy(GpuFamily, CrossEntropy):
    def forward(self, logits: Buffer, labels: Buffer, ignored: int | None) -> Buffer | None:
        if not fits_one_group(self.hardware, logits.shape, logits.strides, (1,)):
            return None
        losses = self.backend.memory.empty(labels.shape, logits.dtype)
        self.run(_plan_cross_entropy, (logits, labels, losses, self.fault), (ignored,))
        return losses


def _plan_cross_entropy(hardware: Hardware, buffers: Sequence[Buffer], ignored: int | None) -> Kernel:
    x, labels, losses, fault = buffers
    reads, writes = {"x": x, "labels": labels.unsqueeze(1)}, {"losses": losses.unsqueeze(1), "fault": fault}
    kernel = per_row(hardware, "softmax.h", reads, writes, (1,))
    kernel.defines |= {
        "REAL": computed_as(x.dtype),
        "LOG": True,
        "IGNORED": ignored is not None and f"((i64){ignored})",
    }
    return kernel
