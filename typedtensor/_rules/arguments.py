"""Checks and normal forms for the arguments that many ops share: axes, sizes and shapes."""

import math
import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

from typedtensor._errors import ShapeError
from typedtensor._rules.dims import Dynamic, Symbolic, below, show

Dims: TypeAlias = tuple[int, ...]

MAX_RANK = 16
# Far past any memory, and small enough that an element's byte offset cannot overflow in a kernel's index arithmetic.
MAX_ELEMENTS = 2**62


class Tracked(int):
    """A size that knows where it came from, as those of a dry run do. The rules pass it on as it is."""


def integer(op: str, name: str, value: Any, least: int | None = None) -> int:
    """`value` as a plain int (NumPy's integers count, bools do not), which is `least` or more."""
    if type(value) is not int and not isinstance(value, (Symbolic, Tracked, Dynamic)):
        try:
            if isinstance(value, bool):
                raise TypeError
            value = operator.index(value)
        except TypeError:
            raise ShapeError(f"{op}: {name} must be an int, not {value!r}") from None
    if least is not None and below(value, least):  # type: ignore[arg-type]  # as below
        raise ShapeError(f"{op}: {name} must be at least {least}, not {value}")
    return value  # type: ignore[return-value]  # a symbol stands in for an int


def integers(op: str, name: str, values: object, least: int | None = None) -> Dims:
    """An int or a sequence of ints, as a tuple."""
    if isinstance(values, (tuple, list, range)):
        return tuple([integer(op, name, value, least) for value in values])
    return (integer(op, name, values, least),)


def spread(arguments: Sequence[Any]) -> Sequence[Any]:
    """The items of `f(1, 2)` or of `f((1, 2))`."""
    if len(arguments) == 1 and isinstance(arguments[0], (tuple, list, range)):
        return arguments[0]
    return arguments


def per_axis(op: str, name: str, value: int | Sequence[int], count: int, least: int | None = None) -> Dims:
    """An int, or one for each of `count` axes, as `count` ints."""
    if not isinstance(value, (tuple, list)):
        values = (integer(op, name, value, least),) * count
    elif len(value) == count:
        values = integers(op, name, value, least)
    else:
        raise ShapeError(f"{op}: {name} must be an int or {count} of them, not {value!r}")
    if any(type(each) is int and each >= 2**31 for each in values):  # kernels multiply these by strides
        raise ShapeError(f"{op}: {name} must be less than 2 ** 31, not {value}")
    return values


def fits(op: str, shape: Dims) -> Dims:
    """`shape`, if a tensor can have it."""
    if len(shape) > MAX_RANK:
        raise ShapeError(f"{op}: {show(shape)} has {len(shape)} dims, and a tensor has at most {MAX_RANK}")
    count = math.prod(shape) if 0 not in shape else math.prod(size for size in shape if size != 0)
    if type(count) is int and count >= MAX_ELEMENTS:
        raise ShapeError(f"{op}: {show(shape)} is too large for a tensor")
    return shape


def new_shape(op: str, shape: int | Sequence[int]) -> Dims:
    """The shape that a user asked for, as a tuple of ints."""
    return fits(op, integers(op, "a size", shape, 0))


def axis_index(op: str, shape: Dims, axis: int) -> int:
    """`axis` counted from the front."""
    if type(axis) is not int:
        axis = operator.index(integer(op, "axis", axis))
    rank = len(shape)
    if not -rank <= axis < rank:
        choice = f"Its axes are {-rank} to {rank - 1}." if rank else "A scalar has no axes."
        raise ShapeError(f"{op}: axis {axis} is out of range for {show(shape)}. {choice}")
    return axis + rank if axis < 0 else axis


def new_axis_index(op: str, shape: Dims, axis: int) -> int:
    """Where a new axis goes, counted from the front."""
    axis = operator.index(integer(op, "axis", axis))
    rank = len(shape) + 1
    if not -rank <= axis < rank:
        raise ShapeError(f"{op}: axis {axis} is out of range for {show(shape)}. A new axis is {-rank} to {rank - 1}.")
    return axis % rank


def axes_of(op: str, shape: Dims, axis: int | Sequence[int] | None) -> Dims:
    """One axis, several, or all for None: counted from the front, and sorted."""
    if axis is None:
        return tuple(range(len(shape)))
    if not isinstance(axis, (tuple, list, range)):
        return (axis_index(op, shape, axis),)  # type: ignore[arg-type]  # axis_index refuses any other sequence
    axes = sorted([axis_index(op, shape, each) for each in axis])
    if len(set(axes)) != len(axes):
        raise ShapeError(f"{op}: {show(axis)} names an axis of {show(shape)} twice")
    return tuple(axes)


def replaced(shape: Dims, axis: int, *sizes: int) -> Dims:
    """`shape` with `sizes` in the place of one axis, which is counted from the front."""
    return (*shape[:axis], *sizes, *shape[axis + 1 :])
