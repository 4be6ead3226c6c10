"""Convolution and pooling, by viewing an image as its windows."""

from __future__ import annotations

from collections.abc import Callable
from itertools import product
from math import inf, prod
from typing import TYPE_CHECKING

from typedtensor._dtypes import DType, computed_as, int32
from typedtensor._kernels.buffer import Buffer, Dims, Operand
from typedtensor._kernels.expr import POSITION, Formula, equal, minimum, where
from typedtensor._kernels.formulas import ADD, COPY, DIVIDE, MAX
from typedtensor._kernels.fused import AvgPool, Conv, Grads, MaxPool, Window

if TYPE_CHECKING:
    from typedtensor._kernels.backend import Backend

_ADD_IF_WON = Formula(lambda total, grad, winner, place: total + where(equal(winner, place), grad, 0))
_ADD_SHARE = Formula(lambda total, grad, count: total + grad / count)
# The place in each window of the first element that is not padding.
_FIRST_INSIDE = Formula(
    lambda columns, width, top, left, down, right, gap_down, gap_right: (
        -(minimum(POSITION // columns * down - top, 0) // gap_down) * width
        - minimum(POSITION % columns * right - left, 0) // gap_right
    )
)
_WINNER = Formula(lambda place, y, first_inside: where(equal(y, -inf), first_inside, place))


def _padded_size(window: Window) -> Dims:
    return tuple(
        max((output - 1) * stride + (size - 1) * dilation + 1, padding + image)
        for image, output, size, stride, padding, dilation in zip(*window, strict=True)
    )


def _image(padded: Buffer, window: Window) -> Buffer:
    return padded.narrow(2, window.padding[0], window.image[0]).narrow(3, window.padding[1], window.image[1])


def _windows(padded: Buffer, window: Window) -> Buffer:
    """A view (N, C, h, w, rows, columns): element (i, j) of the window at each place of the output."""
    n, c, down, right = padded.strides
    inside = (down * window.dilation[0], right * window.dilation[1])
    between = (down * window.stride[0], right * window.stride[1])
    return padded.view((*padded.shape[:2], *window.size, *window.output), (n, c, *inside, *between))


def windows_of(backend: Backend, x: Buffer, window: Window, fill: float) -> Buffer:
    size = _padded_size(window)
    if size == window.image:
        return _windows(x, window)
    padded = backend.full((*x.shape[:2], *size), fill, x.dtype)
    backend.elementwise.write(COPY, (x,), (_image(padded, window),))
    return _windows(padded, window)


def _fold(
    backend: Backend,
    images: Dims,
    dtype: type[DType],
    window: Window,
    add: Formula,
    operands: Callable[[int], tuple[Operand, ...]],
) -> Buffer:
    """The reverse of `windows_of`: sum what each window holds back into (N, C) images.

    Windows overlap, but one place of all the windows does not, so each place is one pass of `add`.
    """
    padded = backend.full((*images, *_padded_size(window)), 0, computed_as(dtype))
    for place, (i, j) in enumerate(product(*map(range, window.size))):
        target = padded.narrow(2, i * window.dilation[0], window.output[0], window.stride[0])
        target = target.narrow(3, j * window.dilation[1], window.output[1], window.stride[1])
        backend.elementwise.write(add, (target, *operands(place)), (target,))
    return backend.cast(_image(padded, window), dtype)


class ComposedConv(Conv):
    """One matrix product per group: (filters, window elements) by (window elements, places in the batch)."""

    def _columns(self, x: Buffer, window: Window, groups: int) -> Buffer:
        batch, channels = x.shape[:2]
        windows = windows_of(self.backend, x, window, 0).permute((1, 2, 3, 0, 4, 5))
        shape = (groups, channels // groups * prod(window.size), batch * prod(window.output))
        return self.backend.reshape(windows, shape)

    def _images(self, spread: Buffer, window: Window) -> Buffer:
        """The reverse of `_columns`: sums (C, window elements, N, rows, columns) into (N, C, H, W)."""
        channels, _, batch = spread.shape[:3]

        def at(place: int) -> tuple[Buffer]:
            one = self.backend.reshape(spread.narrow(1, place, 1), (channels, batch, *window.output))
            return (one.transpose(0, 1),)

        return _fold(self.backend, (batch, channels), spread.dtype, window, ADD.value, at)

    def _filters(self, weight: Buffer, groups: int) -> Buffer:
        return self.backend.reshape(weight, (groups, weight.shape[0] // groups, prod(weight.shape[1:])))

    def forward(self, x: Buffer, weight: Buffer, bias: Buffer | None, window: Window, groups: int) -> Buffer:
        backend = self.backend
        y = backend.matmul.forward(self._filters(weight, groups), self._columns(x, window, groups))
        y = backend.reshape(y, (weight.shape[0], x.shape[0], *window.output)).transpose(0, 1)
        return y if bias is None else backend.map(ADD.value, y, bias.unsqueeze(1).unsqueeze(2))

    def backward(
        self, grad: Buffer, x: Buffer | None, weight: Buffer | None, bias: bool, window: Window, groups: int
    ) -> Grads:
        backend = self.backend
        batch, filters = grad.shape[:2]
        rows = backend.reshape(grad.transpose(0, 1), (groups, filters // groups, batch * prod(window.output)))
        dx = dweight = dbias = None
        if weight is not None:
            channels = weight.shape[1] * groups
            spread = backend.matmul.forward(self._filters(weight, groups).transpose(), rows)
            spread = backend.reshape(spread, (channels, prod(window.size), batch, *window.output))
            dx = self._images(spread, window)
        if x is not None:
            dweight = backend.matmul.forward(rows, self._columns(x, window, groups).transpose())
            dweight = backend.reshape(dweight, (filters, x.shape[1] // groups, *window.size))
        if bias:
            dbias = backend.reshape(backend.sum(rows, (2,), grad.dtype), (filters,))
        return dx, dweight, dbias


class ComposedMaxPool(MaxPool):
    def forward(self, x: Buffer, window: Window) -> tuple[Buffer, Buffer]:
        backend = self.backend
        shape = (*x.shape[:2], *window.output)
        windows = backend.reshape(windows_of(backend, x, window, -inf), (*shape[:2], prod(window.size), *window.output))
        y = backend.reshape(backend.reduce.forward(MAX, windows, (2,), x.dtype), shape)
        winners = backend.reshape(backend.reduce.locate(MAX, windows, 2), shape)
        if any(window.padding):
            geometry = (window.output[1], window.size[1], *window.padding, *window.stride, *window.dilation)
            first_inside = backend.elementwise.map(_FIRST_INSIDE, geometry, window.output, winners.dtype)
            winners = backend.map(_WINNER, winners, y, first_inside)
        return y, backend.cast(winners, int32)

    def backward(self, grad: Buffer, winners: Buffer, window: Window) -> Buffer:
        return _fold(self.backend, grad.shape[:2], grad.dtype, window, _ADD_IF_WON, lambda at: (grad, winners, at))


class ComposedAvgPool(AvgPool):
    def forward(self, x: Buffer, window: Window) -> Buffer:
        backend = self.backend
        total = backend.reshape(backend.sum(windows_of(backend, x, window, 0), (2, 3)), (*x.shape[:2], *window.output))
        return backend.map(DIVIDE.value, total, float(prod(window.size)), dtype=x.dtype)

    def backward(self, grad: Buffer, window: Window) -> Buffer:
        count = float(prod(window.size))
        return _fold(self.backend, grad.shape[:2], grad.dtype, window, _ADD_SHARE, lambda _: (grad, count))
