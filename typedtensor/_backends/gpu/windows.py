"""Convolution and pooling, on two kernels: `unfold` reads an image's windows, and `fold` sums into its pixels."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from typedtensor._backends.gpu.kernel import Kernel, counting, per_element, walk_over
from typedtensor._backends.gpu.queue import GpuFamily
from typedtensor._backends.gpu.runtime import Hardware
from typedtensor._dtypes import computed_as, int32
from typedtensor._kernels.buffer import Buffer, Dims
from typedtensor._kernels.formulas import ADD, COPY, MULTIPLY, SUM
from typedtensor._kernels.fused import AvgPool, Grads, MaxPool, Window
from typedtensor._kernels.windows import ComposedConv, windows_of

# Where a buffer has a value for each place in each window, its axes are (N, C, rows, columns, places).


class _WindowFamily(GpuFamily):
    def unfold(self, inputs: dict[str, Buffer], window: Window, **outputs: Buffer) -> None:
        if 0 not in (*inputs["x"].shape[:2], *window.output):
            self.run(_plan_unfold, (*inputs.values(), *outputs.values()), (window, tuple(inputs), tuple(outputs)))

    def fold(self, window: Window, inputs: dict[str, Buffer], average: bool = False) -> Buffer:
        dx = self.backend.memory.empty((*inputs["grad"].shape[:2], *window.image), inputs["grad"].dtype)
        if 0 not in dx.shape:
            self.run(_plan_fold, (*inputs.values(), dx), (window, tuple(inputs), average))
        return dx


class _Piece(NamedTuple):
    """Some images of a batch, or some rows of the result for one."""

    images: tuple[int, int]  # the first, and how many
    rows: tuple[int, int]
    read: tuple[int, int]  # the rows of the input that those need
    window: Window

    def of_input(self, x: Buffer) -> Buffer:
        return x.narrow(0, *self.images).narrow(2, *self.read)

    def of_result(self, y: Buffer) -> Buffer:
        return y.narrow(0, *self.images).narrow(2, *self.rows)


def _pieces(hardware: Hardware, batch: int, channels: int, window: Window) -> list[_Piece]:
    """Each has no more windows than fit the workspace, unless a single row of the result has more."""
    (height, width), (rows, columns) = window.image, window.output
    fit = max(hardware.processors * hardware.workspace // max(channels * prod(window.size) * columns, 1), 1)
    if fit >= rows or not height:
        images = max(fit // max(rows, 1), 1)
        firsts = range(0, batch, images)
        return [_Piece((first, min(images, batch - first)), (0, rows), (0, height), window) for first in firsts]
    bands = []
    for first in range(0, rows, fit):
        count, top = min(fit, rows - first), first * window.stride[0] - window.padding[0]
        end = top + (count - 1) * window.stride[0] + (window.size[0] - 1) * window.dilation[0] + 1
        start = min(max(top, 0), height - 1)  # a band that is all padding still gets a row
        read = max(min(end, height) - start, 1)
        part = window._replace(image=(read, width), output=(count, columns), padding=(start - top, window.padding[1]))
        bands.append(((first, count), (start, read), part))
    return [_Piece((image, 1), *band) for image in range(batch) for band in bands]


def _per_channel(weight: Buffer, batch: int) -> Buffer:
    """Depthwise filters (C, 1, h, w), as (N, C, h, w)."""
    return weight.transpose(0, 1).broadcast_to((batch, weight.shape[0], *weight.shape[2:]))


class GpuConv(_WindowFamily, ComposedConv):
    """The default's matrix products, a piece at a time. A filter with one channel needs no product and no workspace."""

    def forward(self, x: Buffer, weight: Buffer, bias: Buffer | None, window: Window, groups: int) -> Buffer:
        (batch, channels), filters = x.shape[:2], weight.shape[0]
        depthwise = groups == channels == filters
        pieces = [] if depthwise else _pieces(self.hardware, batch, channels, window)
        if not depthwise and len(pieces) <= 1:
            return super().forward(x, weight, bias, window, groups)
        y = self.backend.memory.empty((batch, filters, *window.output), x.dtype)
        added = [] if bias is None else [bias.unsqueeze(1).unsqueeze(2).broadcast_to((batch, filters, 1, 1))]
        if depthwise:
            more = dict(zip(("weight", "bias"), (_per_channel(weight, batch), *added), strict=False))
            self.unfold({"x": x, **more}, window, y=y)
        for piece in pieces:
            part = super().forward(piece.of_input(x), weight, None, piece.window, groups)
            operands = [part, *[each.narrow(0, *piece.images) for each in added]]
            self.backend.elementwise.write(ADD.value if added else COPY, operands, (piece.of_result(y),))
        return y

    def backward(
        self, grad: Buffer, x: Buffer | None, weight: Buffer | None, bias: bool, window: Window, groups: int
    ) -> Grads:
        backend, (batch, filters) = self.backend, grad.shape[:2]
        channels = x.shape[1] if x else weight.shape[1] * groups if weight else 0
        pieces = _pieces(self.hardware, batch, channels, window)
        if groups == channels == filters:
            dx = weight and self.fold(window, {"grad": grad, "weight": _per_channel(weight, batch)})
            dweight = x and self._depthwise_filters(grad, x, window)
        elif len(pieces) > 1 and channels:
            dx, dweight = self._in_pieces(pieces, grad, x, weight, (batch, channels, *window.image), groups)
        else:
            return super().backward(grad, x, weight, bias, window, groups)
        return dx, dweight, backend.reshape(backend.sum(grad, (0, 2, 3), grad.dtype), (filters,)) if bias else None

    def _depthwise_filters(self, grad: Buffer, x: Buffer, window: Window) -> Buffer:
        """Each of a filter's elements is one sum of products, which are never stored."""
        windows = windows_of(self.backend, x, window, 0)
        operands = (grad.unsqueeze(2).unsqueeze(2).broadcast_to(windows.shape), windows)
        total = self.gpu.reduce.combine(SUM, MULTIPLY.value, operands, (0, 4, 5), grad.dtype)
        return self.backend.reshape(total, (x.shape[1], 1, *window.size))

    def _in_pieces(
        self, pieces: Sequence[_Piece], grad: Buffer, x: Buffer | None, weight: Buffer | None, shape: Dims, groups: int
    ) -> tuple[Buffer | None, Buffer | None]:
        backend, write = self.backend, self.backend.elementwise.write
        overlap = pieces[0].rows[1] < grad.shape[2]  # neighbouring bands read some of the same rows
        dx = weight and (
            backend.full(shape, 0, computed_as(grad.dtype)) if overlap else backend.memory.empty(shape, grad.dtype)
        )
        dweight = None
        for piece in pieces:
            own, share, _ = super().backward(
                piece.of_result(grad), x and piece.of_input(x), weight, False, piece.window, groups
            )
            if dx and own:
                target = piece.of_input(dx)
                write(ADD.value if overlap else COPY, (target, own) if overlap else (own,), (target,))
            if share and dweight:
                write(ADD.value, (dweight, share), (dweight,))
            elif share:
                dweight = backend.cast(share, computed_as(share.dtype))
        return dx and backend.cast(dx, grad.dtype), dweight and backend.cast(dweight, grad.dtype)

    def _columns(self, x: Buffer, window: Window, groups: int) -> Buffer:
        batch, channels = x.shape[:2]
        columns = self.backend.memory.empty((channels, prod(window.size), batch, *window.output), x.dtype)
        self.unfold({"x": x}, window, columns=columns.permute((2, 0, 3, 4, 1)))
        shape = (groups, channels // groups * prod(window.size), batch * prod(window.output))
        return self.backend.reshape(columns, shape)

    def _images(self, spread: Buffer, window: Window) -> Buffer:
        return self.fold(window, {"grad": spread.permute((2, 0, 3, 4, 1))})


class GpuMaxPool(_WindowFamily, MaxPool):
    def forward(self, x: Buffer, window: Window) -> tuple[Buffer, Buffer]:
        empty, shape = self.backend.memory.empty, (*x.shape[:2], *window.output)
        y, winners = empty(shape, x.dtype), empty(shape, int32)
        self.unfold({"x": x}, window, y=y, winners=winners)
        return y, winners

    def backward(self, grad: Buffer, winners: Buffer, window: Window) -> Buffer:
        return self.fold(window, {"grad": grad, "winners": winners})


class GpuAvgPool(_WindowFamily, AvgPool):
    def forward(self, x: Buffer, window: Window) -> Buffer:
        y = self.backend.memory.empty((*x.shape[:2], *window.output), x.dtype)
        self.unfold({"x": x}, window, y=y)
        return y

    def backward(self, grad: Buffer, window: Window) -> Buffer:
        return self.fold(window, {"grad": grad}, average=True)


def _plan(
    hardware: Hardware,
    file: str,
    reads: dict[str, Buffer],
    writes: dict[str, Buffer],
    window: Window,
    sizes: dict[str, int],
) -> Kernel:
    """A thread for each (N, C, row, column) of the outputs. The walk finds only the image in each input."""
    out = next(iter(writes.values()))
    strides: dict[str, Dims] = {name: (*x.strides[:2], 0, 0) for name, x in reads.items()}
    strides |= {name: x.strides[:4] for name, x in writes.items()}
    strides |= {"row": counting(4, 2), "column": counting(4, 3)}
    walk = walk_over(out.shape[:4], strides.values(), sorted(range(4), key=lambda axis: -out.strides[axis]))

    sizes |= {"padding_top": window.padding[0], "padding_left": window.padding[1]}
    for name, x in reads.items():
        sizes |= {f"{name}_down": x.strides[2], f"{name}_right": x.strides[3]}
    spread = [x for x in (*reads.values(), out) if len(x.shape) == 5]
    sizes["place_step"] = spread[0].strides[4] if spread else 0

    kernel = per_element(hardware, file, reads, writes, list(strides), walk, sizes)
    kernel.settled = {
        f"{name}_{direction}": value
        for name, pair in (("SIZE", window.size), ("STRIDE", window.stride), ("DILATION", window.dilation))
        for direction, value in zip(("DOWN", "RIGHT"), pair, strict=True)
    }
    kernel.defines = {"REAL": computed_as(out.dtype)}
    return kernel


def _plan_unfold(
    hardware: Hardware, buffers: Sequence[Buffer], window: Window, inputs: tuple[str, ...], outputs: tuple[str, ...]
) -> Kernel:
    reads, writes = dict(zip(inputs, buffers, strict=False)), dict(zip(outputs, buffers[len(inputs) :], strict=True))
    sizes = {"height": window.image[0], "width": window.image[1]}
    return _plan(hardware, "unfold.h", reads, writes, window, sizes)


def _plan_fold(
    hardware: Hardware, buffers: Sequence[Buffer], window: Window, inputs: tuple[str, ...], average: bool
) -> Kernel:
    reads = dict(zip(inputs, buffers[:-1], strict=True))
    sizes = {"rows": window.output[0], "columns": window.output[1]}
    kernel = _plan(hardware, "fold.h", reads, {"dx": buffers[-1]}, window, sizes)
    kernel.defines |= {"AVERAGE": average}
    return kernel
