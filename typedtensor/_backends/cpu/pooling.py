"""Max and average pooling, by c/pooling.c."""

from __future__ import annotations

from itertools import chain
from typing import TYPE_CHECKING

from typedtensor._backends.c_family import C_TYPE
from typedtensor._backends.cpu.family import CpuFamily, is_native
from typedtensor._backends.cpu.images import channels_last, empty_images
from typedtensor._backends.cpu.runtime import kernel
from typedtensor._dtypes import int32
from typedtensor._kernels.buffer import Buffer
from typedtensor._kernels.fused import Window
from typedtensor._kernels.windows import ComposedAvgPool, ComposedMaxPool

if TYPE_CHECKING:
    from typedtensor._backends.cpu.backend import CpuBackend


def _pool(backend: CpuBackend, x: Buffer, winners: Buffer | None, window: Window) -> Buffer:
    y = empty_images(backend, (*x.shape[:2], *window.output), x.dtype)
    function = kernel("pooling.c", "pool", T=C_TYPE[x.dtype])
    backend.launch(function, channels_last(backend, x), y, winners, x.shape[:2], tuple(chain(*window)))
    return y


def _spread(backend: CpuBackend, grad: Buffer, winners: Buffer | None, window: Window) -> Buffer:
    dx = empty_images(backend, (*grad.shape[:2], *window.image), grad.dtype)
    function = kernel("pooling.c", "pool_backward", T=C_TYPE[grad.dtype])
    backend.launch(function, dx, channels_last(backend, grad), winners, grad.shape[:2], tuple(chain(*window)))
    return dx


class CpuMaxPool(CpuFamily, ComposedMaxPool):
    def forward(self, x: Buffer, window: Window) -> tuple[Buffer, Buffer]:
        if not is_native(x):
            return super().forward(x, window)
        winners = empty_images(self.backend, (*x.shape[:2], *window.output), int32)
        return _pool(self.backend, x, winners, window), winners

    def backward(self, grad: Buffer, winners: Buffer, window: Window) -> Buffer:
        if not is_native(grad):
            return super().backward(grad, winners, window)
        return _spread(self.backend, grad, channels_last(self.backend, winners), window)


class CpuAvgPool(CpuFamily, ComposedAvgPool):
    def forward(self, x: Buffer, window: Window) -> Buffer:
        return _pool(self.backend, x, None, window) if is_native(x) else super().forward(x, window)

    def backward(self, grad: Buffer, window: Window) -> Buffer:
        return _spread(self.backend, grad, None, window) if is_native(grad) else super().backward(grad, window)
