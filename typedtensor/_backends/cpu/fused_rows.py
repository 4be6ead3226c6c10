"""Maps and reductions in one kernel: plans how c/fused_rows.c walks the buffers."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from math import prod
from typing import NamedTuple

from typedtensor._backends.cpu.family import CpuFamily
from typedtensor._backends.cpu.fused_rows_source import lane_type, render
from typedtensor._backends.cpu.layout import Axis, memory_order, merged, strides_in_order
from typedtensor._backends.cpu.rows import cost_of
from typedtensor._backends.cpu.runtime import runtime
from typedtensor._backends.cpu.shaped import fixed_kernel
from typedtensor._kernels.buffer import Buffer, Dims, packed_strides, reduced_shape
from typedtensor._kernels.instructions import kinds_of
from typedtensor._kernels.rows import Rows, RowWrite
from typedtensor._kernels.sink import Word

WORTH_A_BUILD = 1 << 12  # elements
_SHORTEST_ROW = 16  # the general kernels fill their vectors from several short rows
_LONGEST_ROW = 1 << 16  # that one thread takes whole
_COLUMNS = 1024  # of a rectangle, where rows can be cut
_ELEMENTS = 1 << 14  # of a rectangle
_FEWEST_ROWS, _SUMMED_ROWS = 16, 64  # that go into one part of a column's total: at least, and if there are as many


class _Matrices(NamedTuple):
    """The shape as a batch of matrices. Each axis has a stride for every array."""

    batch: list[Axis]
    down: Axis
    across: Axis


def _as_matrices(
    shape: Dims, arrays: Sequence[Dims], reduced: Sequence[Dims], others: Sequence[Dims], axes: Dims
) -> _Matrices | None:
    """None unless `axes` become the rows, and the `arrays` have no gaps along those. Each is given by its strides."""
    order = memory_order(max(arrays, key=lambda strides: sum(map(bool, strides)), default=packed_strides(shape)))
    row = [0 if axis in axes else step for axis, step in enumerate(strides_in_order(reduced_shape(shape, axes), order))]
    by_axis = list(zip(shape, *arrays, *reduced, *others, row, strict=True))
    *batch, across = merged([by_axis[axis] for axis in order])
    if across[0] < _SHORTEST_ROW or any(step not in (0, 1) for step in across[1 : 1 + len(arrays)]):
        return None
    if axes and (across[-1] or across[0] != prod(shape[axis] for axis in axes) or across[0] > _LONGEST_ROW):
        return None
    columns = [place for place in range(1 + len(arrays), 1 + len(arrays) + len(reduced)) if across[place]]
    downs = [axis for axis in batch if not columns or (axis[0] >= _FEWEST_ROWS and not any(axis[at] for at in columns))]
    if not downs:
        return None if columns else _Matrices([], (1, *[0] * (len(across) - 1)), across)
    batch.remove(downs[-1])
    return _Matrices(batch, downs[-1], across)


class CpuRows(CpuFamily, Rows):
    def suits(self, buffers: Sequence[Buffer], reduced: Sequence[Buffer], axes: Dims) -> bool:
        shape = (*buffers, *reduced)[0].shape
        arrays, totals = [x.strides for x in buffers], [x.strides for x in reduced]
        return prod(shape) >= WORTH_A_BUILD and _as_matrices(shape, arrays, totals, [], axes) is not None

    def launch(self, write: RowWrite, specialise: bool) -> None:
        formula, shape, backend = write.formula, write.shape, self.backend
        slots: list[Word] = [*write.operands, *write.outputs, None]  # the last is the position
        totals = {formula.arity + total.result: total for total in write.totals if total.operand is None}
        buffers = {place: x for place, x in enumerate(slots) if isinstance(x, Buffer)}
        arrays = [place for place in buffers if place not in totals]
        strides, reduced = ([buffers[place].strides for place in places] for places in (arrays, totals))
        found = _as_matrices(shape, strides, reduced, [packed_strides(shape)] * formula.positional, write.axes)
        if found is None:  # dropping what need not be stored has changed the order of the axes
            super().launch(write, specialise)
            return

        # For each slot its strides: along the batch, down and across.
        axes = [*found.batch, found.down, found.across]
        *batch, height, width = sizes = [axis[0] for axis in axes]
        steps = [[0] * len(axes) for _ in slots]
        for array, place in enumerate([*arrays, *totals, *[-1] * formula.positional], 1):
            steps[place] = [axis[array] for axis in axes]
        columns = width if write.axes else min(width, _COLUMNS)
        rows = max(_ELEMENTS // columns, 1)
        if any(steps[place][-1] for place in totals):  # columns are summed
            rows = _SUMMED_ROWS if write.axes else max(rows, _SUMMED_ROWS)
        cuts = [*batch, -(-height // rows), -(-width // columns)]
        walks = [[*each[:-2], each[-2] * rows, each[-1] * columns] for each in steps]

        ends = []
        for place, total in totals.items():
            kept = [size if step else 1 for size, step in zip(sizes, steps[place], strict=True)]
            out = buffers[place].view(tuple(kept), tuple(steps[place]))
            by_column = steps[place][-1] != 0
            parts_shape = (*cuts[:-1], width) if by_column else (*batch, height, cuts[-1])
            slots[place] = parts = backend.memory.empty(parts_shape, lane_type(total, write.totals))
            *outer, down, _ = parts.strides
            walks[place] = [*outer, down, columns] if by_column else [*outer, down * rows, 1]
            steps[place] = [*outer, 0, 1] if by_column else [*outer, down, 0]
            order = memory_order(out.strides)
            ends.append((total.op, parts.permute(order), out.permute(order)))

        program = write.typed()
        kinds = tuple([None if x is None else kinds_of([x])[0] for x in slots[:-1]])
        source = partial(render, formula, write.totals, program, kinds, tuple([each[-1] for each in steps]))
        fixed = fixed_kernel(source(width), "fused_rows") if specialise and width == columns else None
        block = (height, width, rows, columns, prod(cuts), prod(shape) * cost_of(program) // 16, len(cuts))
        walk = [number for axis in zip(cuts, *walks, strict=True) for number in axis]
        backend.launch(
            fixed or runtime().build(source(0), "fused_rows"), slots, [each[-2] for each in steps], block, walk
        )
        for op, parts, out in ends:
            backend.reduce.launch(op, parts, tuple([axis for axis, size in enumerate(out.shape) if size == 1]), out)
