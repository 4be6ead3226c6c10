"""3 x 3 convolutions with less than half the multiplications, by c/winograd.c."""

from __future__ import annotations

from typing import TYPE_CHECKING

from typedtensor._backends.cpu.images import CHANNELS_LAST, channels_last, empty_filters, empty_images
from typedtensor._backends.cpu.products import launch_product
from typedtensor._backends.cpu.runtime import Kernel, kernel
from typedtensor._dtypes import float32
from typedtensor._kernels.buffer import Buffer
from typedtensor._kernels.fused import Window

if TYPE_CHECKING:
    from typedtensor._backends.cpu.backend import CpuBackend

_WIDEST_PANEL = 64
_PATCHES_PER_PART = 256

is_allowed = True  # `Cpu.allow_winograd` sets it


def _kernel(name: str) -> Kernel:
    return kernel("winograd.c", name, fuse=True, T="f32")


def _patches(batch: int, window: Window) -> int:
    return batch * -(-window.output[0] // 2) * -(-window.output[1] // 2)


def suits(x: Buffer, outputs: int, window: Window, groups: int) -> bool:
    """Whether the method applies, and there are enough pixels to pay for transforming the filters."""
    return (
        is_allowed
        and (window.size, window.stride, window.dilation, groups) == ((3, 3), (1, 1), (1, 1), 1)
        and x.dtype is float32
        and x.shape[1] % 16 == outputs % 16 == 0
        and _patches(x.shape[0], window) >= 32
    )


def suits_weight_gradient(x: Buffer, outputs: int, window: Window, groups: int) -> bool:
    """Its parts must be enough for several threads, and small beside the images."""
    return suits(x, outputs, window, groups) and _patches(x.shape[0], window) >= 2 * max(_PATCHES_PER_PART, 2 * outputs)


def _room_for_filters(backend: CpuBackend, parts: int, outputs: int, inputs: int) -> Buffer:
    return backend.memory.empty((parts, 16, inputs, -(-outputs // _WIDEST_PANEL) * _WIDEST_PANEL), float32)


def _transformed(backend: CpuBackend, settings: None, weight: Buffer) -> Buffer:
    outputs, inputs = weight.shape[:2]
    filters = _room_for_filters(backend, 1, outputs, inputs)
    backend.launch(_kernel("filters"), weight, filters, outputs, inputs, weight.strides, 1)
    return filters


def forward(backend: CpuBackend, x: Buffer, weight: Buffer, bias: Buffer | None, window: Window) -> Buffer:
    outputs = weight.shape[0]
    filters = backend.sink.derived(_transformed, None, weight) or _transformed(backend, None, weight)
    y = empty_images(backend, (x.shape[0], outputs, *window.output), float32)
    arrays = (channels_last(backend, x), y, filters, bias and backend.pack(bias), weight, *weight.strides)
    words = (*arrays, *x.shape[:2], outputs, *window.image, *window.output, *window.padding, 1)
    launch_product(backend, _kernel("convolve"), words, y, CHANNELS_LAST)
    return y


def input_gradient(backend: CpuBackend, grad: Buffer, weight: Buffer, window: Window) -> Buffer:
    """A convolution of the gradient by the filters turned half a turn, with inputs and outputs swapped."""
    padding = (2 - window.padding[0], 2 - window.padding[1])
    back = window._replace(image=window.output, output=window.image, padding=padding)
    return forward(backend, grad, weight.transpose(0, 1).flip(2).flip(3), None, back)


def weight_gradient(backend: CpuBackend, grad: Buffer, x: Buffer, window: Window) -> Buffer:
    batch, inputs, outputs = *x.shape[:2], grad.shape[1]
    parts = min(16, _patches(batch, window) // max(_PATCHES_PER_PART, 2 * outputs) // 2 * 2)
    filters = _room_for_filters(backend, parts, outputs, inputs)
    dweight = empty_filters(backend, (outputs, inputs, 3, 3), float32)
    arrays = (channels_last(backend, x), channels_last(backend, grad), filters, None, dweight, *dweight.strides)
    words = (*arrays, batch, inputs, outputs, *window.image, *window.output, *window.padding, parts, False)
    backend.launch(_kernel("filter_gradient"), words)
    backend.launch(_kernel("weight_from_filters"), dweight, filters, outputs, inputs, dweight.strides, parts)
    backend.launch(_kernel("mend_weight"), words)
    return dweight
