"""Convolutions with one filter for each channel, by c/depthwise.c. As matrix products they would be one column wide."""

from __future__ import annotations

from itertools import chain
from typing import TYPE_CHECKING

from typedtensor._backends.c_family import C_TYPE
from typedtensor._backends.cpu.images import CHANNELS_LAST, channels_last, empty_images
from typedtensor._backends.cpu.products import launch_product
from typedtensor._backends.cpu.runtime import kernel
from typedtensor._kernels.buffer import Buffer
from typedtensor._kernels.fused import Window

if TYPE_CHECKING:
    from typedtensor._backends.cpu.backend import CpuBackend


def suits(x: Buffer, outputs: int, groups: int) -> bool:
    return x.shape[1] == outputs == groups >= 4


def _launch(
    backend: CpuBackend, name: str, x: Buffer, y: Buffer, filters: Buffer, bias: Buffer | None, window: Window
) -> None:
    function = kernel("depthwise.c", name, fuse=True, T=C_TYPE[x.dtype])
    images = [channels_last(backend, array) for array in (x, y, filters)]
    words = (*images, bias and backend.pack(bias), *x.shape[:2], *chain(*window))
    if name == "forward":
        launch_product(backend, function, words, y, CHANNELS_LAST)
    else:
        backend.launch(function, words, False)


def _laid_out(backend: CpuBackend, settings: None, filters: Buffer) -> Buffer:
    return backend.copy(filters.permute(CHANNELS_LAST)).permute((0, 3, 1, 2))


def forward(backend: CpuBackend, x: Buffer, weight: Buffer, bias: Buffer | None, window: Window) -> Buffer:
    y = empty_images(backend, (*x.shape[:2], *window.output), x.dtype)
    filters = weight.transpose(0, 1)
    _launch(backend, "forward", x, y, backend.sink.derived(_laid_out, None, filters) or filters, bias, window)
    return y


def input_gradient(backend: CpuBackend, grad: Buffer, weight: Buffer, window: Window) -> Buffer:
    dx = empty_images(backend, (*grad.shape[:2], *window.image), grad.dtype)
    _launch(backend, "input_gradient", dx, grad, weight.transpose(0, 1), None, window)
    return dx


def weight_gradient(backend: CpuBackend, grad: Buffer, x: Buffer, window: Window) -> Buffer:
    by_image = empty_images(backend, (*x.shape[:2], *window.size), x.dtype)
    _launch(backend, "weight_gradient", x, grad, by_image, None, window)
    return backend.sum(by_image, (0,)).transpose(0, 1)
