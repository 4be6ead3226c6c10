"""Rules for grids, diagonals, windows along an axis, and the products that are not `@`."""

import math
from collections.abc import Sequence
from typing import Any

from typedtensor._errors import ShapeError
from typedtensor._rules.arguments import Dims, axes_of, axis_index, fits, integer, integers, new_shape, replaced
from typedtensor._rules.arithmetic import broadcast
from typedtensor._rules.dims import UNKNOWN, at_most, differ, exceeds, larger, show, smaller


def spaced(op: str, n: int) -> Dims:
    return new_shape(op, (integer(op, "n", n, 0),))


def _length(op: str, x: Dims) -> int:
    if len(x) != 1:
        raise ShapeError(f"{op}: {show(x)} is not a vector. Flatten it first.")
    return x[0]


def meshgrid(*tensors: Dims, indexing: str = "ij") -> list[Dims]:
    """The shape of each grid."""
    sizes = [_length("meshgrid", x or (1,)) for x in tensors]
    if indexing == "xy":
        sizes[:2] = sizes[1::-1]
    return [fits("meshgrid", tuple(sizes))] * len(sizes)


def outer(a: Dims, b: Dims) -> Dims:
    return fits("outer", (_length("outer", a), _length("outer", b)))


def kron(a: Dims, b: Dims) -> Dims:
    a, b = (1,) * (len(b) - len(a)) + a, (1,) * (len(a) - len(b)) + b
    return fits("kron", tuple([first * second for first, second in zip(a, b, strict=True)]))


def cross(a: Dims, b: Dims, axis: int = -1) -> Dims:
    shape = broadcast("cross", a, b)
    back = axis_index("cross", shape, axis) - len(shape)
    for x in (a, b):
        if len(x) < -back or differ(x[back], 3):
            raise ShapeError(f"cross: {show(x)} must have 3 elements along axis {axis}")
    return shape


def tensordot_axes(a: Dims, b: Dims, axes: Any) -> tuple[Dims, Dims]:
    """The axes of each that are summed over, in pairs."""
    if not isinstance(axes, (tuple, list)):
        count = integer("tensordot", "axes", axes, 0)
        if count > min(len(a), len(b)):
            raise ShapeError(f"tensordot: {show(a)} and {show(b)} do not both have {count} axes to sum over")
        return tuple(range(len(a) - count, len(a))), tuple(range(count))
    named = [integers("tensordot", "an axis", each) for each in axes]
    if len(named) != 2 or len(named[0]) != len(named[1]):
        raise ShapeError(f"tensordot: axes must be an int, or two lists of one length, not {axes!r}")
    return _in_order("tensordot", a, named[0]), _in_order("tensordot", b, named[1])


def _in_order(op: str, x: Dims, axes: Dims) -> Dims:
    """As `axes_of`, but not sorted."""
    axes_of(op, x, axes)
    return tuple([axis_index(op, x, axis) for axis in axes])


def _without(x: Dims, axes: Sequence[int]) -> Dims:
    return tuple([size for axis, size in enumerate(x) if axis not in axes])


def tensordot(a: Dims, b: Dims, axes: Any = 2) -> Dims:
    left, right = tensordot_axes(a, b, axes)
    for first, second in zip(left, right, strict=True):
        if differ(a[first], b[second]):
            raise ShapeError(
                f"tensordot: {show(a)} and {show(b)}: the dims {a[first]} and {b[second]}, on axes {first} and "
                f"{second}, are summed over together but differ"
            )
    return fits("tensordot", _without(a, left) + _without(b, right))


def moved_axes(x: Dims, source: int | Sequence[int], destination: int | Sequence[int]) -> Dims:
    """The permutation of a `moveaxis`."""
    old, new = (_in_order("moveaxis", x, integers("moveaxis", "an axis", each)) for each in (source, destination))
    if len(old) != len(new):
        raise ShapeError(f"moveaxis: the axes {source} do not pair up with the places {destination}")
    others = iter(_without(tuple(range(len(x))), old))
    return tuple([old[new.index(axis)] if axis in new else next(others) for axis in range(len(x))])


def moveaxis(x: Dims, source: int | Sequence[int], destination: int | Sequence[int]) -> Dims:
    return tuple([x[axis] for axis in moved_axes(x, source, destination)])


def mT(x: Dims) -> Dims:
    if len(x) < 2:
        raise ShapeError(f"mT: {show(x)} is not a matrix or a batch of matrices")
    return (*x[:-2], x[-1], x[-2])


def _not_below_zero(size: int) -> int:
    return larger(size, 0) if isinstance(size, int) else 0 if at_most(size, 0) else size


def _diagonal_length(rows: int, columns: int, offset: int) -> int:
    rows, columns = (rows, columns - offset) if offset >= 0 else (rows + offset, columns)
    if isinstance(rows, int) and isinstance(columns, int):
        return _not_below_zero(smaller(rows, columns))
    return _not_below_zero(rows if at_most(rows, columns) else columns if at_most(columns, rows) else UNKNOWN)


def diagonal(x: Dims, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Dims:
    axes = _in_order("diagonal", x, (axis1, axis2))
    return (*_without(x, axes), _diagonal_length(x[axes[0]], x[axes[1]], integer("diagonal", "offset", offset)))


def diag(x: Dims, k: int = 0) -> Dims:
    k = integer("diag", "k", k)
    if len(x) not in (1, 2):
        raise ShapeError(f"diag: {show(x)} is neither a vector nor a matrix. diagonal takes a batch of matrices.")
    return (_diagonal_length(*x, k),) if len(x) == 2 else fits("diag", (x[0] + (k if k >= 0 else -k),) * 2)


def diff(x: Dims, n: int = 1, axis: int = -1) -> Dims:
    axis = axis_index("diff", x, axis)
    return replaced(x, axis, _not_below_zero(x[axis] - integer("diff", "n", n, 0)))


def unfold(x: Dims, axis: int, size: int, step: int) -> Dims:
    axis = axis_index("unfold", x, axis)
    size, step = integer("unfold", "size", size, 0), integer("unfold", "step", step, 1)
    if exceeds(size, x[axis]):
        raise ShapeError(f"unfold: the window {size} is longer than axis {axis} of {show(x)}")
    return fits("unfold", (*replaced(x, axis, (x[axis] - size) // step + 1), size))


def repeat_interleave(x: Dims, repeats: int | Dims, axis: int | None = None, found: int = UNKNOWN) -> Dims:
    """`repeats` is a count, or the shape of a tensor of them."""
    op = "repeat_interleave"
    x, axis = ((math.prod(x),), 0) if axis is None else (x, axis_index(op, x, axis))
    if not isinstance(repeats, tuple):
        return fits(op, replaced(x, axis, x[axis] * integer(op, "repeats", repeats, 0)))
    if len(repeats) > 1 or any(size != 1 and differ(size, x[axis]) for size in repeats):
        raise ShapeError(f"{op}: the repeats {show(repeats)} must have one count for each of {x[axis]} slices")
    return fits(op, replaced(x, axis, found))
