"""Direct convolution: each pass is one product of c/product.c, which reads the windows where they lie.

An axis below is a size and then its strides in the product's a, b and c.
"""

from __future__ import annotations

from itertools import product
from math import gcd, prod
from typing import TYPE_CHECKING, NamedTuple

from typedtensor._backends.cpu.family import remembered
from typedtensor._backends.cpu.images import CHANNELS_LAST, empty_filters, empty_images, zero_padded
from typedtensor._backends.cpu.layout import Axis
from typedtensor._backends.cpu.products import (
    indices,
    launch_product,
    packed_indices,
    packed_once,
    product_kernel,
    rounds,
)
from typedtensor._kernels.buffer import Buffer, Dims
from typedtensor._kernels.formulas import COPY
from typedtensor._kernels.fused import Window

if TYPE_CHECKING:
    from typedtensor._backends.cpu.backend import CpuBackend

_MANY_PIXELS = 512


def _reach(window: Window) -> tuple[int, int]:
    """The size of the padded image that the windows cover."""
    height, width = (
        (out - 1) * step + (size - 1) * gap + 1 for _, out, size, step, _, gap in zip(*window, strict=True)
    )
    return height, width


def _sorted_by(array: int, axes: list[Axis]) -> list[Axis]:
    """In the order that they lie in one array: 1 for a, 2 for b."""
    return sorted(axes, key=lambda axis: -abs(axis[array]))


def _in_order(elements: list[Axis], pixels: list[Axis], packs_images: bool) -> list[Axis]:
    """A window's elements as they lie in the images, unless those are so few that packing the filters weighs more."""
    return _sorted_by(1 if packs_images or prod([axis[0] for axis in pixels]) >= _MANY_PIXELS else 2, elements)


@remembered
def _plan_forward(
    x: Dims, weight: Dims, y: Dims, batch: int, filters: Dims, window: Window, groups: int, packs_images: bool
) -> Dims:
    """(pixels, window elements) by (window elements, filters). The first three arguments are strides."""
    outputs, channels = filters[0] // groups, filters[1]
    pixels: list[Axis] = [(batch, x[0], 0, y[0])]
    elements: list[Axis] = [(channels, x[1], weight[1], 0)]
    for side in range(2):
        pixels.append((window.output[side], x[2 + side] * window.stride[side], 0, y[2 + side]))
        elements.append((window.size[side], x[2 + side] * window.dilation[side], weight[2 + side], 0))
    group = (groups, channels * x[1], outputs * weight[0], outputs)
    return indices([group], pixels, [(outputs, 0, weight[0], 1)], _in_order(elements, pixels, packs_images))


def _plan_packed(x: Buffer, y: Buffer, window: Window, panels: Buffer) -> Dims:
    """As `_plan_forward`, for filters that are packed with their channels last."""
    (images, channels, down, right), (rows, columns) = x.strides, window.stride
    steps = (images, down * rows, right * columns)
    pixels = [(y.shape[axis], step, 0, y.strides[axis]) for axis, step in zip((0, 2, 3), steps, strict=True)]
    return packed_indices(pixels, (down * window.dilation[0], right * window.dilation[1], channels), panels)


@remembered
def _plan_weight(x: Dims, grad: Dims, dweight: Dims, batch: int, filters: Dims, window: Window, groups: int) -> Dims:
    """(window elements, pixels) by (pixels, filters)."""
    outputs, channels = filters[0] // groups, filters[1]
    pixels: list[Axis] = [(batch, x[0], grad[0], 0)]
    elements: list[Axis] = [(channels, x[1], 0, dweight[1])]
    for side in range(2):
        pixels.append((window.output[side], x[2 + side] * window.stride[side], grad[2 + side], 0))
        elements.append((window.size[side], x[2 + side] * window.dilation[side], 0, dweight[2 + side]))
    group = (groups, channels * x[1], outputs * grad[1], outputs)
    return indices([group], _sorted_by(1, elements), [(outputs, 0, grad[1], 1)], pixels)


class _Phase(NamedTuple):
    """Every stride-th row (or column) of an image. The same taps of the filter reach all of them."""

    first: int
    length: int
    taps: range
    source: int  # the row of the output that reaches `first` through the first tap
    source_step: int  # and how far back each further tap moves that


@remembered
def _phases(image: int, size: int, stride: int, padding: int, dilation: int) -> list[_Phase]:
    """Those that any tap reaches."""
    found = []
    common = gcd(stride, dilation)
    for first in sorted({(tap * dilation - padding) % stride for tap in range(size)}):
        if first < image:
            taps = [tap for tap in range(size) if (first + padding - tap * dilation) % stride == 0]
            source = (first + padding - taps[0] * dilation) // stride
            reached = len(range(first, image, stride))
            found.append(_Phase(first, reached, range(taps[0], size, stride // common), source, dilation // common))
    return found


@remembered
def _plan_input(
    grad: Dims,
    weight: Dims,
    dx: Dims,
    shape: Dims,
    filters: Dims,
    phase: tuple[_Phase, ...],
    groups: int,
    packs_images: bool,
) -> Dims:
    """(pixels of one phase, filters and taps) by (filters and taps, channels)."""
    outputs, channels = filters[0] // groups, filters[1]
    pixels: list[Axis] = [(shape[0], grad[0], 0, dx[0])]
    elements: list[Axis] = [(outputs, grad[1], weight[0], 0)]
    for axis, side in enumerate(phase, 2):
        pixels.append((side.length, grad[axis], 0, dx[axis]))
        elements.append((len(side.taps), -grad[axis] * side.source_step, weight[axis] * side.taps.step, 0))
    group = (groups, outputs * grad[1], outputs * weight[0], channels)
    return indices([group], pixels, [(channels, 0, weight[1], 1)], _in_order(elements, pixels, packs_images))


def _margins(phases: list[_Phase]) -> tuple[int, int]:
    """The zeros that the gradient needs before it, and its size with them and those after it."""
    before = max([0, *((len(side.taps) - 1) * side.source_step - side.source for side in phases)])
    return before, before + max([0, *(side.source + side.length for side in phases)])


def forward(backend: CpuBackend, x: Buffer, weight: Buffer, bias: Buffer | None, window: Window, groups: int) -> Buffer:
    x = zero_padded(backend, x, window.padding, _reach(window))
    y = empty_images(backend, (x.shape[0], weight.shape[0], *window.output), x.dtype)
    plan = _plan_forward(
        x.strides, weight.strides, y.strides, x.shape[0], weight.shape, window, groups, rounds(backend, x.dtype)
    )
    if groups == 1 and (panels := packed_once(backend, y.size // y.shape[1], weight.permute((2, 3, 1, 0)))):
        weight, plan = panels, _plan_packed(x, y, window, panels)
    words = (x, weight, y, bias and backend.pack(bias), *plan, y.shape[1] // groups)
    if groups == 1:
        launch_product(backend, product_kernel(backend, x.dtype, plan), words, y, CHANNELS_LAST)
    else:
        backend.launch(product_kernel(backend, x.dtype, plan), words, False)
    return y


def weight_gradient(backend: CpuBackend, grad: Buffer, x: Buffer, window: Window, groups: int) -> Buffer:
    dweight = empty_filters(backend, (grad.shape[1], x.shape[1] // groups, *window.size), x.dtype)
    x = zero_padded(backend, x, window.padding, _reach(window))
    plan = _plan_weight(x.strides, grad.strides, dweight.strides, x.shape[0], dweight.shape, window, groups)
    backend.launch(product_kernel(backend, x.dtype, plan), x, grad, dweight, None, plan, 0, False)
    return dweight


def input_gradient(backend: CpuBackend, grad: Buffer, weight: Buffer, window: Window, groups: int) -> Buffer:
    """Each phase of the image is a convolution of the gradient, with stride 1, by some taps of the filters."""
    dx = empty_images(backend, (grad.shape[0], weight.shape[1] * groups, *window.image), grad.dtype)
    rows, columns = (_phases(image, *rest) for image, _, *rest in zip(*window, strict=True))
    if (sum(side.length for side in rows), sum(side.length for side in columns)) != window.image:
        backend.elementwise.write(COPY, (0,), (dx,))
    (top, height), (left, width) = _margins(rows), _margins(columns)
    grad = zero_padded(backend, grad, (top, left), (height, width))
    for phase in product(rows, columns):
        down, right = phase
        source = grad.narrow(2, top + down.source, 1).narrow(3, left + right.source, 1)
        taps = weight.narrow(2, down.taps.start, 1).narrow(3, right.taps.start, 1)
        target = dx.narrow(2, down.first, down.length, window.stride[0])
        target = target.narrow(3, right.first, right.length, window.stride[1])
        plan = _plan_input(
            grad.strides,
            weight.strides,
            target.strides,
            dx.shape,
            weight.shape,
            phase,
            groups,
            rounds(backend, dx.dtype),
        )
        backend.launch(product_kernel(backend, dx.dtype, plan), source, taps, target, None, plan, 0, False)
    return dx
