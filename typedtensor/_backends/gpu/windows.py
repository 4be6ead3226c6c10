"""Convolution and pooling, on two kernels: `unfold` reads an image's windows, and `fold` sums into its pixels."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from typedtensor._backends.gpu.kernel import Kernel, counting, per_element, walk_over
from typedtensor._backends.gpu.queue import GpuFamily
from typedtensor._backends.gpu.runtime import Hardware
from typedtensor._dtypes import computed_as, int32
from typedtensor._kernels.buffer import Buffer, Dims
from typedtensor._kernels.fused import AvgPool, MaxPool, Window
from typedtensor._kernels.windows import ComposedConv

# Where a buffer has a value for each place in each window, its axes are (N, C, rows, columns, places).


class _WindowFamily(GpuFamily):
    def unfold(self, x: Buffer, window: Window, **outputs: Buffer) -> None:
        if 0 not in (*x.shape[:2], *window.output):
            self.run(_plan_unfold, (x, *outputs.values()), (window, tuple(outputs)))

    def fold(self, window: Window, grad: Buffer, *winners: Buffer, average: bool = False) -> Buffer:
        dx = self.backend.memory.empty((*grad.shape[:2], *window.image), grad.dtype)
        if 0 not in dx.shape:
            self.run(_plan_fold, (grad, *winners, dx), (window, average))
        return dx


class GpuConv(_WindowFamily, ComposedConv):
    """The default's matrix products, with one launch on either side."""

    def _columns(self, x: Buffer, window: Window, groups: int) -> Buffer:
        batch, channels = x.shape[:2]
        columns = self.backend.memory.empty((channels, prod(window.size), batch, *window.output), x.dtype)
        self.unfold(x, window, columns=columns.permute((2, 0, 3, 4, 1)))
        shape = (groups, channels // groups * prod(window.size), batch * prod(window.output))
        return self.backend.reshape(columns, shape)

    def _images(self, spread: Buffer, window: Window) -> Buffer:
        return self.fold(window, spread.permute((2, 0, 3, 4, 1)))


class GpuMaxPool(_WindowFamily, MaxPool):
    def forward(self, x: Buffer, window: Window) -> tuple[Buffer, Buffer]:
        empty, shape = self.backend.memory.empty, (*x.shape[:2], *window.output)
        y, winners = empty(shape, x.dtype), empty(shape, int32)
        self.unfold(x, window, y=y, winners=winners)
        return y, winners

    def backward(self, grad: Buffer, winners: Buffer, window: Window) -> Buffer:
        return self.fold(window, grad, winners)


class GpuAvgPool(_WindowFamily, AvgPool):
    def forward(self, x: Buffer, window: Window) -> Buffer:
        y = self.backend.memory.empty((*x.shape[:2], *window.output), x.dtype)
        self.unfold(x, window, y=y)
        return y

    def backward(self, grad: Buffer, window: Window) -> Buffer:
        return self.fold(window, grad, average=True)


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


def _plan_unfold(hardware: Hardware, buffers: Sequence[Buffer], window: Window, outputs: tuple[str, ...]) -> Kernel:
    writes = dict(zip(outputs, buffers[1:], strict=True))
    sizes = {"height": window.image[0], "width": window.image[1]}
    return _plan(hardware, "unfold.h", {"x": buffers[0]}, writes, window, sizes)


def _plan_fold(hardware: Hardware, buffers: Sequence[Buffer], window: Window, average: bool) -> Kernel:
    reads = dict(zip(("grad", "winners"), buffers[:-1], strict=False))
    sizes = {"rows": window.output[0], "columns": window.output[1]}
    kernel = _plan(hardware, "fold.h", reads, {"dx": buffers[-1]}, window, sizes)
    kernel.defines |= {"AVERAGE": average}
    return kernel
