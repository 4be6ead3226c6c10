"""Batches of matrices with operators, so that the derivatives in `linalg` read like the textbook."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from math import prod

from typedtensor._core.primitive import Primitive, Value
from typedtensor._core.primitives.elementwise import GENERATE
from typedtensor._core.primitives.layout import PLACE, along
from typedtensor._core.primitives.products import MATMUL
from typedtensor._core.primitives.run import Run
from typedtensor._kernels.buffer import Dims
from typedtensor._kernels.expr import POSITION, equal, where
from typedtensor._kernels.formulas import ADD, MULTIPLY, NEGATE, SUBTRACT, SUM
from typedtensor._kernels.records import Pointwise

_IDENTITY = Pointwise(lambda n: where(equal(POSITION // n, POSITION % n), 1, 0))
# Equal eigenvalues leave their vectors with no derivative, which must not spoil a loss that does not use those.
_QUOTIENT = Pointwise(lambda a, b: where(equal(a, 0) & equal(b, 0), 0, a / b))


class Matrix:
    """A value of two axes or more. `*` and `/` work on each element and broadcast, and 0 / 0 is 0."""

    def __init__(self, run: Run, value: Value) -> None:
        self.run, self.value = run, value
        self.rows, self.columns = value.shape[-2:]

    def through(self, primitive: Primitive, settings: object, *others: Matrix) -> Matrix:
        return Matrix(self.run, self.run(primitive, settings, self.value, *[other.value for other in others]))

    def _map(self, op: Pointwise, *others: Matrix | float) -> Matrix:
        operands = [other.value if isinstance(other, Matrix) else other for other in others]
        return Matrix(self.run, self.run.map(op, self.value, *operands))

    def __matmul__(self, other: Matrix) -> Matrix:
        return self.through(MATMUL, None, other)

    def __add__(self, other: Matrix) -> Matrix:
        return self._map(ADD, other)

    def __sub__(self, other: Matrix) -> Matrix:
        return self._map(SUBTRACT, other)

    def __mul__(self, other: Matrix | float) -> Matrix:
        return self._map(MULTIPLY, other)

    def __truediv__(self, other: Matrix) -> Matrix:
        return self._map(_QUOTIENT, other)

    def __neg__(self) -> Matrix:
        return self._map(NEGATE)

    @property
    def T(self) -> Matrix:
        return Matrix(self.run, self.run.transpose(self.value))

    def symmetric(self) -> Matrix:
        return (self + self.T) * 0.5

    def tril(self, diagonal: int = 0) -> Matrix:
        return Matrix(self.run, self.run.triangle(self.value, diagonal, upper=False))

    def triu(self, diagonal: int = 0) -> Matrix:
        return Matrix(self.run, self.run.triangle(self.value, diagonal, upper=True))

    def off_diagonal(self) -> Matrix:
        return self.tril(-1) + self.triu(1)

    def sum(self, *axes: int) -> Matrix:
        """Along axes that count from the end, and are kept."""
        rank = len(self.value.shape)
        return Matrix(self.run, self.run.reduce(SUM, self.value, tuple([rank + axis for axis in axes])))

    def diagonal(self) -> Matrix:
        """Of a square matrix, as a row."""
        return self.tril().triu().sum(-2)

    def on_diagonal(self) -> Matrix:
        """The square matrix whose diagonal is this row."""
        size = self.columns
        return self * Matrix(self.run, self.run(GENERATE, (_IDENTITY, self.value.dtype, (size, size)), size))

    def flip(self, axis: int) -> Matrix:
        return Matrix(self.run, self.run.flip(self.value, len(self.value.shape) + axis))

    def part(self, start: int, count: int) -> Matrix:
        """Some of the columns."""
        return Matrix(self.run, self.run.narrow(self.value, len(self.value.shape) - 1, start, count))


def joined(parts: Sequence[Matrix]) -> Matrix:
    """Side by side."""
    first, ends = parts[0], list(accumulate(part.columns for part in parts))
    shape = (*first.value.shape[:-1], ends[-1])
    regions = [along(shape, -1, end - part.columns, part.columns) for part, end in zip(parts, ends, strict=True)]
    return first.through(PLACE, (shape, tuple(regions), 0), *parts[1:])


def packed(parts: Sequence[Matrix]) -> Matrix:
    """All elements in one row. Only a primitive's first result has a derivative, so several travel as one."""
    if len(parts) == 1:
        return parts[0]
    run, batch = parts[0].run, parts[0].value.shape[:-2]
    return joined([Matrix(run, run.reshape(part.value, (*batch, 1, part.rows * part.columns))) for part in parts])


def unpacked(row: Matrix, shapes: Sequence[Dims]) -> list[Matrix]:
    if len(shapes) == 1:
        return [row]
    run, batch, starts = row.run, row.value.shape[:-2], accumulate(map(prod, shapes), initial=0)
    return [
        Matrix(run, run.reshape(row.part(start, prod(shape)).value, (*batch, *shape)))
        for start, shape in zip(starts, shapes, strict=False)
    ]
