"""Matrix products on this back end's own kernels, for devices without a BLAS."""

from __future__ import annotations

from collections.abc import Sequence

from typedtensor._backends.gpu.kernel import Kernel, blocks_for, counting, length_of, walk_over
from typedtensor._backends.gpu.queue import GpuFamily
from typedtensor._backends.gpu.runtime import Hardware
from typedtensor._dtypes import computed_as, float64
from typedtensor._kernels.buffer import Buffer
from typedtensor._kernels.formulas import COPY
from typedtensor._kernels.traits import Matmul

# These agree with the two kernels' sources.
_TILE, _TILE_THREADS = (64, 64), 256
_STRIP = (4, 16)


def _tiled(hardware: Hardware) -> bool:
    return not hardware.serial and hardware.block >= _TILE_THREADS


def distinct(x: Buffer) -> Buffer:
    """A batch of matrices, with each batch axis that only repeats them cut to size 1."""
    for axis, stride in enumerate(x.strides[:-2]):
        if stride == 0:
            x = x.narrow(axis, 0, 1)
    return x


class GpuMatmul(GpuFamily, Matmul):
    def forward(self, a: Buffer, b: Buffer, bias: Buffer | None = None) -> Buffer:
        return self.product(a, b, 1.0, bias)

    def product(self, a: Buffer, b: Buffer, scale: float = 1.0, bias: Buffer | None = None) -> Buffer:
        """scale * a @ b + bias, rounded once. The bias has one value for each column."""
        out = self.backend.memory.empty((*a.shape[:-1], b.shape[-1]), a.dtype)
        if a.shape[-1] == 0:
            self.backend.elementwise.write(COPY, (bias or 0,), (out,))
        elif 0 not in out.shape:
            self.multiply(a, b, scale, bias, out)
        return out

    def multiply(self, a: Buffer, b: Buffer, scale: float, bias: Buffer | None, out: Buffer) -> None:
        if not _tiled(self.hardware):
            b = self._in_strips(b)
        self.run(_plan, (a, b, out) if bias is None else (a, b, bias, out), (), (scale,))

    def _in_strips(self, b: Buffer) -> Buffer:
        """b with rows that the strip kernel can load as whole vectors."""
        real, columns = computed_as(b.dtype), b.shape[-1]
        width = blocks_for(columns, _STRIP[1]) * _STRIP[1]
        if b.dtype is real and b.strides[-1] == 1 and width == columns:
            return b
        once = distinct(b)
        shape = (*once.shape[:-1], width)
        padded = self.backend.memory.empty(shape, real) if width == columns else self.backend.full(shape, 0, real)
        self.backend.elementwise.write(COPY, (once,), (padded.narrow(len(shape) - 1, 0, columns),))
        return padded.broadcast_to((*b.shape[:-1], width))


def _plan(hardware: Hardware, buffers: Sequence[Buffer]) -> Kernel:
    left, right, *bias, out = buffers
    reads = dict(zip(("left", "right", "bias"), buffers[:-1], strict=False))
    *batch, rows, columns = out.shape
    rank, real, tiled = len(out.shape), computed_as(out.dtype), _tiled(hardware)
    height, width = _TILE if tiled else _STRIP

    # The walk leads to a matrix of each buffer, and to the row and the column at which a tile starts.
    strides = {name: (*x.strides[:-2], 0, 0) for name, x in (("left", left), ("right", right), ("out", out))}
    strides |= {"row": counting(rank, rank - 2, height), "column": counting(rank, rank - 1, width)}
    tiles = (*batch, blocks_for(rows, height), blocks_for(columns, width))
    # Tiles that follow each other share a panel of the larger operand, which is then still in the cache.
    order = (rank - 2, rank - 1) if rows > columns else (rank - 1, rank - 2)
    walk = walk_over(tiles, strides.values(), (*range(rank - 2), *order))

    count = length_of(walk)
    file, threads = ("matmul_tiled.h", _TILE_THREADS) if tiled else ("matmul_strips.cl", 1)
    kernel = Kernel(hardware, (file,), reads, {"out": out}, 0, count, threads, list(strides), {"each": walk})
    kernel.sizes = {
        "elements": count,
        "rows": rows,
        "columns": columns,
        "depth": left.shape[-1],
        "left_down": left.strides[-2],
        "left_deep": left.strides[-1],
        "right_deep": right.strides[-2],
        "right_across": right.strides[-1],
        "bias_step": bias[0].strides[0] if bias else 0,
    }
    kernel.numbers = {"scale": real}
    kernel.defines = {"REAL": real, "VECTOR": not tiled and ("double16" if real is float64 else "float16")}
    return kernel
