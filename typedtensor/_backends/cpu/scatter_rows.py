"""A scatter of a formula of gathered rows, by c/scatter_rows.c."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from typedtensor._backends.cpu.family import is_native, remembered
from typedtensor._backends.cpu.layout import merged, padded
from typedtensor._backends.cpu.rows import row_function
from typedtensor._backends.cpu.runtime import kernel
from typedtensor._dtypes import DType
from typedtensor._kernels.buffer import Buffer, Operand, with_dim
from typedtensor._kernels.expr import Expr, Formula, cast
from typedtensor._kernels.formulas import COPY
from typedtensor._kernels.instructions import kinds_of
from typedtensor._kernels.sink import Word
from typedtensor._kernels.traits import Lookup

if TYPE_CHECKING:
    from typedtensor._backends.cpu.backend import CpuBackend

_SHORTEST_ROW = 8


@remembered
def _adding(formula: Formula, dtypes: tuple[type[DType] | None, ...]) -> Formula:
    """The formula plus a last operand. An element that is passed as a number gets its dtype back."""

    def add(*values: Expr) -> Expr:
        operands = [x if dtype is None else cast(x, dtype) for x, dtype in zip(values[:-1], dtypes, strict=True)]
        return values[-1] + formula(*operands)[0]

    return Formula(add, formula.arity + 1)


def scatter_rows(
    backend: CpuBackend, target: Lookup, formula: Formula, operands: Sequence[Operand | Lookup], axis: int
) -> Buffer | None:
    """As `Gather.scatter_formula`, or None unless the indices choose whole rows of floats that have no gaps."""
    shape, base = target.indices.shape, target.table
    total = backend.memory.empty(base.shape, base.dtype)
    slots = [*operands, target._replace(table=total)]
    data = [x.table if isinstance(x, Lookup) else x for x in slots]
    if 0 in shape or not all(is_native(x) for x in data if isinstance(x, Buffer)):
        return None
    strides = []
    for x in slots:
        if isinstance(x, Lookup):
            strides += [with_dim(x.table.strides, axis, 0), x.indices.broadcast_to(shape).strides]
        else:
            strides += [
                x.broadcast_to(shape).strides if isinstance(x, Buffer) else (0,) * len(shape),
                (0,) * len(shape),
            ]
    *outer, (columns, *across) = padded(merged(zip(shape, *strides, strict=True)), 2, len(strides))
    if columns < _SHORTEST_ROW or any(across[1::2]) or across[-2] != 1 or not {*across} <= {0, 1}:
        return None

    itemsizes = [x.dtype.itemsize if isinstance(x, Buffer) else 0 for x in data]
    singles = [
        x.dtype if isinstance(x, Buffer) and not step else None for x, step in zip(data, across[::2], strict=True)
    ]
    kinds = tuple([float if single else kind for single, kind in zip(singles, kinds_of(data), strict=True)])
    row = row_function(_adding(formula, tuple(singles[:-1])), kinds, (total.dtype,))
    words: list[Word] = [row.function, columns, len(slots), len(outer)]
    for x, value, single, itemsize in zip(slots, data, singles, itemsizes, strict=True):
        words += [value, itemsize if single else 0]
        if isinstance(x, Lookup):
            words += [
                x.indices,
                x.indices.dtype.itemsize,
                x.wrap,
                x.table.shape[axis],
                x.table.strides[axis] * itemsize,
            ]
        else:
            words += [None, 0, 0, 0, 0]
    units = [1, *[unit for itemsize in itemsizes for unit in (itemsize, 1)]]
    words += [number * unit for each in outer for number, unit in zip(each, units, strict=True)]
    backend.elementwise.write(COPY, (base,), (total,))
    backend.launch(kernel("scatter_rows.c", "scatter_rows"), tuple(words))
    return total
