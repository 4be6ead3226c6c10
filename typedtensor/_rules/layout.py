"""Rules for ops that make, rearrange, cut and join tensors."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from typedtensor._errors import ShapeError
from typedtensor._rules.arguments import (
    Dims,
    Tracked,
    axes_of,
    axis_index,
    fits,
    integer,
    integers,
    new_axis_index,
    new_shape,
    replaced,
    spread,
)
from typedtensor._rules.arithmetic import stretches_to
from typedtensor._rules.dims import UNKNOWN, below, better, differ, divide, exceeds, shapes_differ, show


def arange(start: float, stop: float | None = None, step: float = 1) -> Dims:
    if stop is None:
        start, stop = 0, start
    if step == 0:
        raise ShapeError("arange: the step must not be 0")
    if any(isinstance(each, float) for each in (start, stop, step)):
        if not all(map(math.isfinite, (start, stop, step))):
            raise ShapeError(f"arange: start, stop and step must be finite, not {start}, {stop} and {step}")
        return fits("arange", (max(0, math.ceil((stop - start) / step)),))
    first, last, stride = integers("arange", "each of start, stop and step", (start, stop, step))
    count = (first - last - stride - 1) // -stride if below(stride, 0) else (last - first + stride - 1) // stride
    return fits("arange", (0 if below(count, 0) else count,))


def eye(n: int, m: int | None = None) -> Dims:
    return new_shape("eye", (n, n if m is None else m))


def randperm(n: int) -> Dims:
    return new_shape("randperm", (n,))


def expect_shape(x: Dims, *dims: Any) -> Dims:
    """-1 stands for a dim of any size."""
    wanted = integers("expect_shape", "a size", spread(dims), -1)
    if len(wanted) == len(x):
        filled = tuple([have if want == -1 else better(want, have) for want, have in zip(wanted, x, strict=True)])
        if not shapes_differ(x, filled):
            return filled
    raise ShapeError(f"expect_shape: expected shape {show(wanted)}, got {show(x)}")


def item(x: Dims) -> Dims:
    if any(differ(size, 1) for size in x):
        raise ShapeError(f"item: {show(x)} is not a single element. Reduce it first, or use .tolist().")
    return ()


def backward(x: Dims) -> Dims:
    if x:
        raise ShapeError(f"backward: the loss must be a scalar, not {show(x)}. Reduce it with .mean() or .sum().")
    return ()


def assign(x: Dims, value: Dims) -> Dims:
    if shapes_differ(x, value):
        raise ShapeError(f"assign: expected shape {show(x)}, got {show(value)}")
    return x


def leading(op: str, x: Dims) -> Dims:
    """The shape of each item when a tensor is iterated over."""
    if not x:
        raise ShapeError(f"{op}: a scalar has no first axis. Use .item() for its value.")
    return x[1:]


def _is_near_miss(old: Sequence[int], new: Sequence[int]) -> bool:
    """Whether a size of `new` is off by a constant from a symbolic one of `old`, as V + 1 is from V."""
    if any(size is UNKNOWN for size in (*old, *new)):
        return False
    return any(not isinstance(a, int) and isinstance(a - b, int) for a in old for b in new)


def _regroup(op: str, old: Dims, new: Dims, what: Callable[[], str]) -> Dims:
    """`new` with its -1 filled in, if it holds as many elements as `old`."""
    count = math.prod(old)
    if -1 not in new:
        if differ(count, math.prod(new)):
            raise ShapeError(f"{op}: {what()} has {count} elements, but {show(new)} has {math.prod(new)}")
        return new
    if new.count(-1) > 1:
        raise ShapeError(f"{op}: only one size can be -1, but {show(new)} has {new.count(-1)}")
    # Dims that stand on both sides cancel first, which spares dividing one sum of symbols by another.
    left, others = list(old), []
    for size in new:
        if size is not UNKNOWN and size != 0 and size in left:
            left.remove(size)
        elif size != -1:
            others.append(size)
    missing = divide(math.prod(left), math.prod(others))
    if missing is None or (missing is UNKNOWN and _is_near_miss(left, others)):
        raise ShapeError(f"{op}: {what()} has {count} elements, which do not divide into {show(new)}")
    if isinstance(missing, Tracked):  # sizes that were equal by chance may have cancelled
        missing = int(missing)
    return replaced(new, new.index(-1), missing)


def reshape(x: Dims, *dims: Any) -> Dims:
    new = integers("reshape", "a size", spread(dims), -1)
    return fits("reshape", _regroup("reshape", x, new, lambda: show(x)))


def flatten(x: Dims, start: int = 0, end: int = -1) -> Dims:
    x = x or (1,)
    first, last = axis_index("flatten", x, start), axis_index("flatten", x, end)
    if first > last:
        raise ShapeError(f"flatten: axis {start} of {show(x)} comes after axis {end}")
    return (*x[:first], math.prod(x[first : last + 1]), *x[last + 1 :])


def unflatten(x: Dims, axis: int, sizes: Sequence[int]) -> Dims:
    axis = axis_index("unflatten", x, axis)
    new = integers("unflatten", "a size", sizes, -1)
    parts = _regroup("unflatten", (x[axis],), new, lambda: f"axis {axis} of {show(x)}")
    return fits("unflatten", replaced(x, axis, *parts))


def squeeze(x: Dims, axis: int | Sequence[int]) -> Dims:
    axes = axes_of("squeeze", x, integers("squeeze", "axis", axis))
    for each in axes:
        if differ(x[each], 1):
            raise ShapeError(f"squeeze: axis {each} of {show(x)} has size {x[each]}, not 1")
    return tuple([size for index, size in enumerate(x) if index not in axes])


def unsqueeze(x: Dims, axis: int) -> Dims:
    axis = new_axis_index("unsqueeze", x, axis)
    return fits("unsqueeze", (*x[:axis], 1, *x[axis:]))


def permutation(x: Dims, *axes: Any) -> Dims:
    """The axes of a `permute`, counted from the front."""
    order = tuple([axis_index("permute", x, axis) for axis in spread(axes)])
    if len(order) != len(x) or len(set(order)) != len(x):
        raise ShapeError(f"permute: {show(spread(axes))} must name each of the {len(x)} axes of {show(x)} once")
    return order


def permute(x: Dims, *axes: Any) -> Dims:
    return tuple([x[axis] for axis in permutation(x, *axes)])


def transpose(x: Dims, a: int, b: int) -> Dims:
    a, b = axis_index("transpose", x, a), axis_index("transpose", x, b)
    sizes = list(x)
    sizes[a], sizes[b] = x[b], x[a]
    return tuple(sizes)


def T(x: Dims) -> Dims:
    if len(x) != 2:
        raise ShapeError(f"T: {show(x)} is not a matrix. Name the axes to swap, as in .transpose(-2, -1).")
    return x[1], x[0]


def broadcast_to(x: Dims, shape: int | Sequence[int]) -> Dims:
    target = new_shape("broadcast_to", shape)
    if not stretches_to(x, target):
        raise ShapeError(
            f"broadcast_to: {show(x)} does not stretch to {show(target)}. "
            "Shapes line up from the right, and only a dim of 1 stretches."
        )
    return target


def chunk(x: Dims, n: int, axis: int = 0) -> list[Dims]:
    """The shape of each part."""
    return [chunk_shape(x, n, axis)] * n


def chunk_shape(x: Dims, n: int, axis: int = 0) -> Dims:
    """The shape that the parts of a `chunk` share."""
    axis = axis_index("chunk", x, axis)
    size = divide(x[axis], integer("chunk", "n", n, 1))
    if size is None:
        raise ShapeError(
            f"chunk: axis {axis} of {show(x)} has size {x[axis]}, which does not divide into {n} equal parts. "
            "split takes parts of any size."
        )
    return replaced(x, axis, size)


def split(x: Dims, sizes: int | Sequence[int], axis: int = 0) -> list[Dims]:
    """The shape of each part."""
    axis = axis_index("split", x, axis)
    if not isinstance(sizes, (tuple, list, range)):
        size = integer("split", "the size of a part", sizes, 1)
        count = operator.index(x[axis] // size)
        rest = x[axis] - count * size
        sizes = [size] * count + ([rest] if rest != 0 or not count else [])
    parts = integers("split", "a size", sizes, 0)
    if differ(sum(parts), x[axis]):
        raise ShapeError(
            f"split: the sizes {show(parts)} add up to {sum(parts)}, but axis {axis} of {show(x)} has {x[axis]}"
        )
    return [replaced(x, axis, size) for size in parts]


def _common(op: str, tensors: Sequence[Dims], free: int | None, rule: str) -> Dims:
    """The shape that `tensors` share, on every axis but `free`."""
    common = tensors[0]
    for shape in tensors[1:]:
        if shape == common:
            continue
        clash = f"{op}: {show(common)} and {show(shape)}"
        if len(shape) != len(common):
            raise ShapeError(f"{clash} have different numbers of dims")
        for axis, (held, size) in enumerate(zip(common, shape, strict=True)):
            if axis != free and differ(held, size):
                raise ShapeError(f"{clash}: the dims {held} and {size} on axis {axis} differ. {rule}")
        common = tuple(map(better, common, shape))
    return common


def concat(tensors: Sequence[Dims], axis: int = 0) -> Dims:
    if not tensors:
        raise ShapeError("concat: there must be at least one tensor")
    axis = axis_index("concat", tensors[0], axis)
    common = _common("concat", tensors, axis, f"Only axis {axis}, along which they are joined, may differ.")
    return fits("concat", replaced(common, axis, sum([shape[axis] for shape in tensors])))


def stack(tensors: Sequence[Dims], axis: int = 0) -> Dims:
    if not tensors:
        raise ShapeError("stack: there must be at least one tensor")
    common = _common("stack", tensors, None, "concat joins tensors that differ on one axis.")
    axis = new_axis_index("stack", common, axis)
    return fits("stack", (*common[:axis], len(tensors), *common[axis:]))


def pad_widths(x: Dims, widths: Any) -> tuple[tuple[int, int], ...]:
    """(before, after) for each axis, from NumPy's forms: an int, one such pair, or a pair for each axis."""
    nested = isinstance(widths, (tuple, list)) and all(isinstance(each, (tuple, list)) for each in widths)
    rows = [integers("pad", "a width", row, 0) for row in (widths if nested else [widths])]
    if len(rows) not in (1, len(x)) or any(len(row) not in (1, 2) for row in rows):
        raise ShapeError(
            f"pad: the widths {widths!r} do not fit {show(x)}. "
            f"Give an int, one (before, after) pair, or such a pair for each of the {len(x)} axes."
        )
    return tuple([(row[0], row[-1]) for row in (rows * len(x) if len(rows) == 1 else rows)])


PAD_MODES = ("constant", "reflect", "edge", "wrap")


def pad(x: Dims, widths: Any, mode: str = "constant") -> Dims:
    sides = pad_widths(x, widths)
    for size, width in [(size, width) for size, side in zip(x, sides, strict=True) for width in side if width != 0]:
        if mode != "constant" and exceeds({"reflect": width + 1, "wrap": width}.get(mode, 1), size):
            raise ShapeError(f'pad: an axis of {size} in {show(x)} is too short to pad by {width} with mode="{mode}"')
    return fits("pad", tuple([before + size + after for size, (before, after) in zip(x, sides, strict=True)]))


def roll(x: Dims, shift: int | Sequence[int], axis: int | Sequence[int]) -> Dims:
    shifts, axes = integers("roll", "shift", shift), integers("roll", "axis", axis)
    if len(shifts) not in (1, len(axes)):
        raise ShapeError(f"roll: {len(shifts)} shifts do not pair up with the axes {show(axes)}")
    for each in axes:
        axis_index("roll", x, each)
    return x


def flip(x: Dims, axis: int | Sequence[int] | None = None) -> Dims:
    axes_of("flip", x, axis)
    return x


def tile(x: Dims, reps: int | Sequence[int]) -> Dims:
    counts = integers("tile", "a count", reps, 0)
    rank = max(len(x), len(counts))
    x, counts = (1,) * (rank - len(x)) + x, (1,) * (rank - len(counts)) + counts
    return fits("tile", tuple([size * count for size, count in zip(x, counts, strict=True)]))


def _triangle(op: str, x: Dims) -> Dims:
    if len(x) < 2:
        raise ShapeError(f"{op}: {show(x)} is not a matrix or a batch of matrices")
    return x


def tril(x: Dims, k: int = 0) -> Dims:
    integer("tril", "k", k)
    return _triangle("tril", x)


def triu(x: Dims, k: int = 0) -> Dims:
    integer("triu", "k", k)
    return _triangle("triu", x)
