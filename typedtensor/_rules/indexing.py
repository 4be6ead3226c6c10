"""Rules for `x[...]` and the ops that take an index tensor."""

from dataclasses import dataclass
from typing import Any

from typedtensor._errors import ShapeError
from typedtensor._rules.arguments import Dims, axis_index, fits, integer, replaced
from typedtensor._rules.arithmetic import broadcast
from typedtensor._rules.dims import (
    UNKNOWN,
    Dynamic,
    at_most,
    below,
    better,
    differ,
    larger,
    shapes_differ,
    show,
    smaller,
)


@dataclass(frozen=True)
class Indices:
    """Stands for an integer tensor or list inside `x[...]`."""

    shape: Dims


@dataclass(frozen=True)
class Mask:
    """Stands for a boolean tensor inside `x[...]`, of which `count` elements are true."""

    shape: Dims
    count: int = UNKNOWN


def _position(bound: int, size: int) -> Any:
    """Where a slice's bound lands on an axis, or UNKNOWN if it may be clamped."""
    if at_most(0, bound):
        return bound if at_most(bound, size) else size if at_most(size, bound) else UNKNOWN
    if below(bound, 0):
        return size + bound if at_most(-bound, size) else 0 if at_most(size, -bound) else UNKNOWN
    return UNKNOWN


def span(size: int, part: slice) -> tuple[int, int, int]:
    """The start, the length and the step of what a slice takes of an axis."""
    if not any(isinstance(each, Dynamic) for each in (size, part.start, part.stop, part.step)):
        steps = range(*part.indices(size))
        return steps.start, len(steps), steps.step if len(steps) > 1 else 1
    step = 1 if part.step is None else part.step
    low, high = (0, size) if step > 0 else (-1, size - 1)
    start, stop = (
        end if bound is None else larger(bound + size, low) if bound < 0 else smaller(bound, high)
        for bound, end in zip((part.start, part.stop), (low, high) if step > 0 else (high, low), strict=True)
    )
    return start, larger(((stop - start if step > 0 else start - stop) - 1) // abs(step) + 1, 0), step


def _slice_length(size: int, part: slice) -> int:
    start, stop, step = (
        None if bound is None else integer("index", "a slice's bound", bound)
        for bound in (part.start, part.stop, part.step)
    )
    if step == 0:
        raise ShapeError("index: a slice's step must not be 0")
    if all(each is None or isinstance(each, int) for each in (size, start, stop, step)):
        return span(size, slice(start, stop, step))[1]
    step = 1 if step is None else step
    if not below(0, step):
        return (size - step - 1) // -step if start is None and stop is None and below(step, 0) else UNKNOWN
    first = 0 if start is None else _position(start, size)
    last = size if stop is None else _position(stop, size)
    reach = last - first
    return 0 if at_most(reach, 0) and type(reach) is int else (reach + step - 1) // step


def _axes_used(item: object) -> int:
    return 0 if item is None or item is Ellipsis else len(item.shape) if isinstance(item, Mask) else 1


def getitem(x: Dims, index: object) -> Dims:
    """NumPy's indexing. An item is an int, a slice, None, Ellipsis, an `Indices` or a `Mask`."""
    items = list(index) if isinstance(index, tuple) else [index]
    used = sum(map(_axes_used, items))
    if used > len(x):
        raise ShapeError(f"index: {used} indices are too many for {show(x)}, which has {len(x)} dims")
    if items.count(Ellipsis) > 1:
        raise ShapeError("index: there can be only one ...")
    has_arrays = any(isinstance(item, (Indices, Mask)) for item in items)
    result: list[int] = []
    arrays: list[Dims] = []
    places: list[int] = []  # of the arrays among the items
    axis = arrays_at = 0
    for place, item in enumerate(items):
        if item is None:
            result.append(1)
        elif item is Ellipsis:
            result += x[axis : axis + len(x) - used]
            axis += len(x) - used
        elif isinstance(item, slice):
            result.append(_slice_length(x[axis], item))
        else:
            shape = _picked(x, axis, item)
            if has_arrays:  # beside an array, an int counts as one too
                arrays.append(shape)
                places.append(place)
                arrays_at = len(result)
        axis += _axes_used(item)
    result += x[axis:]
    if arrays:
        # The arrays' dims take their place if they stand together, and otherwise go first.
        at = arrays_at if places[-1] - places[0] == len(places) - 1 else 0
        result[at:at] = broadcast("index", *arrays)
    return fits("index", tuple(result))


def _picked(x: Dims, axis: int, item: object) -> Dims:
    """The dims that an int, an index array or a mask at `axis` brings to the result."""
    if isinstance(item, Indices):
        return item.shape
    if isinstance(item, Mask):
        covered = x[axis : axis + len(item.shape)]
        if shapes_differ(covered, item.shape):
            raise ShapeError(f"index: the mask {show(item.shape)} does not match the dims {show(covered)} of {show(x)}")
        return (item.count,)
    position = integer("index", "an index", item)
    if at_most(x[axis], position) or below(position, -x[axis]):
        raise IndexError(f"index: {position} is out of range for axis {axis} of {show(x)}")
    return ()


def check_index(op: str, x: Dims, index: Dims, axis: int) -> None:
    axis = axis_index(op, x, axis)
    if len(index) != len(x):
        hint = " Did you mean select, or index.unsqueeze(axis)?" if len(index) == len(x) - 1 else ""
        if op.startswith("scatter") and len(index) == 1:
            hint = " To add whole slices, use index_add, or unsqueeze the index, then .broadcast_to(source.shape)."
        raise ShapeError(f"{op}: the index {show(index)} must have as many dims as the tensor {show(x)}.{hint}")
    for each, (size, wanted) in enumerate(zip(x, index, strict=True)):
        # As in PyTorch, the index may be the shorter. Of two unrelated symbols, neither is known to be.
        numbers = isinstance(size, int) and isinstance(wanted, int)
        if each != axis and differ(size, wanted) and (wanted > size if numbers else not at_most(wanted, size)):
            raise ShapeError(
                f"{op}: the index {show(index)} does not fit the tensor {show(x)}: the dims {wanted} and {size} "
                f"on axis {each} differ, and only on axis {axis} may the index be the longer"
            )


def gather(x: Dims, index: Dims, axis: int) -> Dims:
    check_index("gather", x, index, axis)
    return index


def take(x: Dims, index: Dims, axis: int = 0) -> Dims:
    return fits("take", replaced(x, axis_index("take", x, axis), *index))


def select(x: Dims, index: Dims, axis: int = -1) -> Dims:
    axis = axis_index("select", x, axis)
    if shapes_differ(x[:axis], index):
        raise ShapeError(
            f"select: the index must have the dims of {show(x)} before axis {axis}, "
            f"which are {show(x[:axis])}, not {show(index)}"
        )
    return (*map(better, x, index), *x[axis + 1 :])


def one_hot(x: Dims, classes: int) -> Dims:
    return fits("one_hot", (*x, integer("one_hot", "classes", classes, 1)))
