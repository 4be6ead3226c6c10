"""Plans how c/map.h walks the operands of a formula."""

from collections.abc import Sequence
from contextlib import suppress
from operator import index

from typedtensor._backends.cpu.family import CpuFamily, remembered
from typedtensor._backends.cpu.layout import (
    Axis,
    broadcast_strides,
    by_array,
    memory_order,
    merged,
    padded,
    strides_in_order,
)
from typedtensor._backends.cpu.rows import row_function
from typedtensor._backends.cpu.runtime import runtime
from typedtensor._backends.cpu.shaped import shaped_kernel
from typedtensor._dtypes import DType, bfloat16, float16
from typedtensor._errors import MissingKernel
from typedtensor._kernels.buffer import Buffer, Dims, Operand, packed_strides
from typedtensor._kernels.expr import Formula
from typedtensor._kernels.instructions import Kind
from typedtensor._kernels.sink import Words
from typedtensor._kernels.traits import Elementwise

# All that a plan needs to know of an operand: its kind, shape and strides.
Layout = tuple[Kind, Dims, Dims]

_TILE = 1024  # elements, so that a few staged operands fit in the level 1 cache
_HALF_STORAGE: dict[Kind, int] = {float16: 5, bfloat16: 6}  # `Storage` in c/map.h; otherwise it is the item size
_FLOAT: Layout = (float, (), ())
_INT: Layout = (int, (), ())


def _layouts(operands: Sequence[Operand]) -> tuple[Layout, ...]:
    return tuple(
        [(x.dtype, x.shape, x.strides) if isinstance(x, Buffer) else _FLOAT if isinstance(x, float) else _INT
         for x in operands]
    )  # fmt: skip


def _itemsize(kind: Kind) -> int:
    return kind.itemsize if issubclass(kind, DType) else 0


def _axes(shape: Dims, layouts: Sequence[Layout]) -> list[Axis]:
    strides = [broadcast_strides(own, steps, len(shape)) for _, own, steps in layouts]
    return list(zip(shape, *strides, strict=True))


def _block(formula: Formula, layouts: Sequence[Layout], axes: Sequence[Axis], tile: tuple[int, int]) -> Dims:
    """`Map` in c/map.h, up to the slots' values."""
    kinds = tuple([kind for kind, _, _ in layouts])
    outputs = tuple([kind for kind in kinds[formula.arity :] if issubclass(kind, DType)])
    row = row_function(formula, kinds[: formula.arity], outputs)
    itemsizes = list(map(_itemsize, kinds))
    storage = [_HALF_STORAGE.get(kind, size) for kind, size in zip(kinds, itemsizes, strict=True)]
    in_bytes = by_array([tuple([n * unit for n, unit in zip(axis, (1, *itemsizes), strict=True)]) for axis in axes])
    rank = len(axes)
    return (*row, formula.arity, len(kinds), rank, *tile, *in_bytes[:rank], *storage, *in_bytes[rank:])


def _tile(rows: Axis, columns: Axis) -> tuple[int, int]:
    """As many whole rows as fit, unless that would stage an operand whose single rows need no staging."""
    width = columns[0]
    has_gaps = any(right == 1 and down not in (0, width) for down, right in zip(rows[1:], columns[1:], strict=True))
    if width >= _TILE or (has_gaps and width >= 32):
        return 1, _TILE
    return min(rows[0], _TILE // width), width


def _transposed_axis(axes: Sequence[Axis]) -> int | None:
    """The axis that some operand runs along in memory, if that is not the last."""
    for array in range(1, len(axes[-1])):
        if abs(axes[-1][array]) > 1:
            for place, axis in enumerate(axes[:-1]):
                if abs(axis[array]) == 1 and axis[0] >= 4:
                    return place
    return None


@remembered
def _plan(formula: Formula, layouts: tuple[Layout, ...]) -> Dims:
    _, shape, strides = layouts[formula.arity]
    axes = _axes(shape, layouts)
    if not formula.positional:  # positions count in row-major order
        axes = [axes[axis] for axis in memory_order(strides)]
    axes = padded(merged(axes), 2, len(layouts))
    if not formula.positional and len(axes) > 2 and axes[-2][0] * axes[-1][0] < 128:
        # Tiles so small would be all overhead. The longest axis becomes their rows or, if rows are tiny, their columns.
        place = len(axes) - (2 if axes[-1][0] >= 8 else 1)
        axes.insert(place, axes.pop(axes.index(max(axes[: place + 1]))))
    across = None if formula.positional else _transposed_axis(axes)
    if across is None:
        return _block(formula, layouts, axes, _tile(*axes[-2:]))
    # Squarish tiles use the whole of each cache line on both sides of a transposition.
    axes.insert(len(axes) - 2, axes.pop(across))
    width = min(axes[-1][0], 64)
    return _block(formula, layouts, axes, (min(axes[-2][0], _TILE // width), width))


def matrix_block(formula: Formula, operands: Sequence[Operand], outputs: Sequence[Buffer]) -> Words:
    """The block of a map over matrices that keeps its two axes, so that it can run on any rectangle of them."""
    layouts = _layouts((*operands, *outputs))
    return (*_plan_matrix(formula, layouts), *operands, *outputs)


@remembered
def _plan_matrix(formula: Formula, layouts: tuple[Layout, ...]) -> Dims:
    axes = _axes(layouts[formula.arity][1], layouts)
    # A rectangle of 64 columns or more may be narrower than the matrix, and then only single rows have no gaps.
    return _block(formula, layouts, axes, _tile(*axes) if axes[1][0] < 64 else (1, _TILE))


class CpuElementwise(CpuFamily, Elementwise):
    def launch(self, formula: Formula, operands: Sequence[Operand], outputs: Sequence[Buffer]) -> None:
        slots = (*operands, *outputs)
        self.backend.launch(runtime().map, _plan(formula, _layouts(slots)), slots)

    def launch_fixed(self, formula: Formula, operands: Sequence[Operand], outputs: Sequence[Buffer]) -> None:
        if shaped := shaped_kernel(formula, operands, outputs):
            self.backend.launch(shaped, *operands, *outputs)
        else:
            self.launch(formula, operands, outputs)

    def prepare(self, formula: Formula, operands: Sequence[Operand], outputs: Sequence[Buffer]) -> None:
        if 0 not in outputs[0].shape:
            with suppress(MissingKernel):  # NumPy will do that write
                index(_plan(formula, _layouts((*operands, *outputs)))[0])  # which waits for the row function

    def result_strides(self, formula: Formula, operands: Sequence[Operand], shape: Dims) -> Dims:
        """The layout of the first operand that fills the shape, so that channels-last images stay so."""
        for x in () if formula.positional else operands:
            if not isinstance(x, Buffer) or x.shape != shape:
                continue
            if all(stride or size == 1 for size, stride in zip(shape, x.strides, strict=True)):
                return x.strides if x.packed else strides_in_order(shape, memory_order(x.strides))
        return packed_strides(shape)
