"""Matrix products, by c/product.c."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from functools import cache
from math import prod
from typing import TYPE_CHECKING

from typedtensor._backends.c_family import C_TYPE
from typedtensor._backends.cpu.elementwise import matrix_block
from typedtensor._backends.cpu.family import CpuFamily, remembered
from typedtensor._backends.cpu.layout import Axis, by_array, merged, padded
from typedtensor._backends.cpu.runtime import Kernel, kernel
from typedtensor._dtypes import DType, bfloat16, computed_as, float32
from typedtensor._kernels.buffer import Buffer, Dims, Operand, packed_strides
from typedtensor._kernels.formulas import COPY
from typedtensor._kernels.sink import Product, Words, Write
from typedtensor._kernels.traits import Matmul

if TYPE_CHECKING:
    from typedtensor._backends.cpu.backend import CpuBackend

AXES = 3  # of each index of a product
_THIN = 16
_PANEL = 64  # columns: a multiple of `PANEL` in c/tile.h on every processor
_SMALL, _MANY_ROWS = 1 << 13, 2048  # with fewer elements in b, or more rows in a, packing b in every call costs little


@cache
def _plain_kernel(dtype: type[DType]) -> Kernel:
    return kernel("product.c", "product", fuse=True, T=C_TYPE[dtype])


@cache
def _bf16_kernel(operands: type[DType], **macros: str) -> Kernel | None:
    """One that gives float32, or None if the processor has no instructions for bfloat16."""
    macros |= {"T": "f32", "OPERAND": C_TYPE[operands], "AS_BF16": "1"}
    start = ctypes.CFUNCTYPE(ctypes.c_int64)(int(kernel("product.c", "start_bf16", fuse=True, **macros)))
    return kernel("product.c", "product", fuse=True, **macros) if start() else None


def rounds(backend: CpuBackend, dtype: type[DType]) -> bool:
    """Whether products of this dtype may run on bfloat16 instructions."""
    return (dtype is bfloat16 or (dtype is float32 and backend.narrow is bfloat16)) and _bf16_kernel(dtype) is not None


def _fills_tiles(plan: Dims) -> bool:
    """If not, the product waits for memory or multiplies padding, and rounding gains nothing."""
    m, n, k = (prod(plan[start : start + AXES]) for start in (4 * AXES, 8 * AXES, 12 * AXES))
    return min(m, n) >= 12 and k >= 16


def product_kernel(backend: CpuBackend, dtype: type[DType], plan: Dims) -> Kernel:
    return (_fills_tiles(plan) and rounds(backend, dtype) and _bf16_kernel(dtype)) or _plain_kernel(dtype)


def indices(batch: Sequence[Axis], m: Sequence[Axis], n: Sequence[Axis], k: Sequence[Axis]) -> Dims:
    """The four indices of `Product` in c/product.h. Each axis is a size and its strides in a, b and c."""
    return tuple([word for axes in (batch, m, n, k) for word in by_array(padded(merged(axes), AXES, 3))])


def launch_product(backend: CpuBackend, function: Kernel, words: Words, y: Buffer, order: Sequence[int]) -> None:
    """Run a kernel whose block is `words` and then an epilogue, which only `tt.compile` gives it.

    `order` lists the axes of its result y in the order of (batch, m, n), where only the last is n.
    """

    def with_epilogue(write: Write) -> Words | None:
        """The write becomes one over matrices, if every buffer can be viewed as a matrix."""
        formula, flat = write.formula, (y.size // y.shape[order[-1]], y.shape[order[-1]])
        if formula.positional and list(order) != sorted(order):
            return None
        matrices: list[Operand] = []
        for x in (*write.operands, *write.outputs):
            matrix = x.broadcast_to(y.shape).permute(order).try_reshape(flat) if isinstance(x, Buffer) else x
            if matrix is None:
                return None
            matrices.append(matrix)
        outputs = [x for x in matrices[formula.arity :] if isinstance(x, Buffer)]
        return (*words, True, *matrix_block(formula, matrices[: formula.arity], outputs))

    backend.sink.launch_product(function, (*words, False), Product(y, with_epilogue))


@remembered
def _plan(shape: Dims, depth: int, a: Dims, b: Dims) -> Dims | None:
    """The indices of a product, or None if the batch has too many axes."""
    c = packed_strides(shape)
    batch = merged(zip(shape[:-2], a[:-2], b[:-2], c[:-2], strict=True))
    m: list[Axis] = [(shape[-2], a[-2], 0, c[-2])]
    if len(batch) > AXES:
        return None
    while batch and batch[-1][2] == 0 and len(m) < AXES:  # matrices that share b are one taller matrix
        m.insert(0, batch.pop())
    return indices(batch, m, [(shape[-1], 0, b[-1], 1)], [(depth, a[-1], b[-2], 0)])


def _in_panels(backend: CpuBackend, settings: None, b: Buffer) -> Buffer:
    """(*depth, columns) as (panels, *depth, columns of a panel). Columns that fill no whole panels stay one."""
    *depth, columns = b.shape
    width = columns if columns % _PANEL else _PANEL
    return backend.copy(b.view((columns // width, *depth, width), (width * b.strides[-1], *b.strides)))


def _suits_panels(backend: CpuBackend, b: Buffer) -> bool:
    return b.size >= _SMALL and b.dtype.itemsize > 2 and 0 not in b.strides and not rounds(backend, b.dtype)


def packed_once(backend: CpuBackend, rows: int, b: Buffer) -> Buffer | None:
    """A weight as c/product_tiles.h reads it, if the sink can keep that and it is worth its memory."""
    is_worthwhile = _THIN <= rows <= _MANY_ROWS and _suits_panels(backend, b)
    return backend.sink.derived(_in_panels, None, b) if is_worthwhile else None


def packed_indices(m: Sequence[Axis], a_depth: Dims, b: Buffer) -> Dims:
    """The indices of a product by a result of `packed_once`, given a's strides along the depth."""
    panels, *depth, width = b.shape
    k = [(size, in_a, in_b, 0) for size, in_a, in_b in zip(depth, a_depth, b.strides[1:-1], strict=True)]
    return indices([], m, [(panels, 0, b.strides[0], width), (width, 0, 1, 1)], k)


def _few_rows_by_halves(backend: CpuBackend, a: Buffer, b: Buffer, bias: Buffer | None) -> Buffer:
    y, half = backend.memory.empty((a.shape[0], b.shape[1]), float32), C_TYPE[b.dtype]
    a, bias = backend.pack(backend.widened(a)), bias and backend.pack(backend.widened(bias))
    function = kernel("half_dots.c", "half_dots", fuse=True, T="f32", HALF=half, LOAD=f"load_{half}")
    backend.launch(function, a, b, bias, y, *a.shape, b.shape[1], b.strides[1])
    return y


def multiply(
    backend: CpuBackend, a: Buffer, b: Buffer, bias: Buffer | None = None, panels: Buffer | None = None
) -> Buffer:
    """a @ b + bias. `panels` are b's, if it has been packed."""
    dtype, depth = a.dtype, a.shape[-1]
    shape = (*a.shape[:-1], b.shape[-1])
    if depth == 0 or 0 in shape:
        return backend.elementwise.map(COPY, (bias or 0,), shape, dtype)
    plan = _plan(shape, depth, a.strides, b.strides)
    if dtype.itemsize == 2 and not (plan and _fills_tiles(plan) and rounds(backend, dtype)):
        if len(shape) == 2 and shape[0] < _THIN and b.strides[0] == 1:
            return backend.cast(_few_rows_by_halves(backend, a, b, bias), dtype)
        return backend.cast(
            multiply(backend, backend.widened(a), backend.widened(b), bias and backend.widened(bias)), dtype
        )
    if a.strides[-2] == 1 and shape[-1] < _THIN <= shape[-2] and depth > 1 and bias is None:
        # Vectors run along the rows of the result, so let the long side be those.
        return multiply(backend, b.transpose(), a.transpose()).transpose()
    if plan is None:
        return multiply(backend, backend.pack(a), backend.pack(b), bias)
    if len(shape) == 2 and (panels := panels or packed_once(backend, shape[0], b)):
        b, plan = panels, packed_indices([(shape[0], a.strides[0], 0, shape[1])], a.strides[1:], panels)
    y = backend.memory.empty(shape, computed_as(dtype))
    words = (a, b, y, bias and backend.pack(backend.widened(bias)), *plan, 0)
    launch_product(backend, product_kernel(backend, dtype, plan), words, y, range(len(shape)))
    return backend.cast(y, dtype)


class CpuMatmul(CpuFamily, Matmul):
    def forward(self, a: Buffer, b: Buffer, bias: Buffer | None = None) -> Buffer:
        return multiply(self.backend, a, b, bias)

    def by(self, b: Buffer, bias: Buffer | None) -> Callable[[Buffer], Buffer]:
        if b.shape[1] % _PANEL or not _suits_panels(self.backend, b):
            return super().by(b, bias)
        panels = _in_panels(self.backend, None, b)
        return lambda a: multiply(self.backend, a, b, bias, panels)
