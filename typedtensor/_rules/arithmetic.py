"""Rules for elementwise ops, reductions and matrix products."""

from collections.abc import Sequence

from typedtensor._errors import ShapeError
from typedtensor._rules.arguments import Dims, axes_of, axis_index, integer, replaced
from typedtensor._rules.dims import UNKNOWN, better, differ, exceeds, show

# These pick an element, so there must be one.
_NEED_AN_ELEMENT = frozenset({"max", "min", "argmax", "argmin", "categorical", "multinomial", "median", "quantile"})


def _stretch(shapes: Sequence[Dims]) -> Dims:
    """The common shape, or a ShapeError that holds only the two dims that clash."""
    result = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            held = result[axis]
            if size == held or size == 1:
                continue
            if held != 1 and differ(held, size):
                raise ShapeError(held, size)
            result[axis] = size if held == 1 else better(held, size)
    return tuple(result)


def broadcast(op: str, *shapes: Dims) -> Dims:
    """The shape that all of `shapes` stretch to, as in NumPy."""
    if len(shapes) == 2 and (shapes[0] == shapes[1] or not shapes[1]):
        return shapes[0]
    try:
        return _stretch(shapes)
    except ShapeError as clash:
        first, second = clash.args
        raise ShapeError(
            f"{op}: {' and '.join(map(show, shapes))} do not broadcast: the dims {first} and {second} differ. "
            "Shapes line up from the right; unsqueeze adds a dim of 1, which stretches."
        ) from None


def stretches_to(shape: Dims, target: Dims) -> bool:
    """Whether `shape` broadcasts to `target` and leaves it as it is."""
    if len(shape) > len(target):
        return False
    return not any(size != 1 and differ(size, goal) for size, goal in zip(shape[::-1], target[::-1], strict=False))


def _onto(op: str, name: str, x: Dims, other: Dims) -> Dims:
    if other != x and not stretches_to(other, x):
        raise ShapeError(f"{op}: the {name} {show(other)} does not broadcast to the tensor's shape {show(x)}")
    return x


def masked_fill(x: Dims, mask: Dims, value: Dims = ()) -> Dims:
    return _onto("masked_fill", "value", _onto("masked_fill", "mask", x, mask), value)


def clip(x: Dims, low: Dims | None = None, high: Dims | None = None) -> Dims:
    for name, bound in (("lower bound", low), ("upper bound", high)):
        if isinstance(bound, tuple):  # and no number
            _onto("clip", name, x, bound)
    return x


def prelu(x: Dims, slope: Dims) -> Dims:
    return _onto("prelu", "slope", x, slope)


def reduce(op: str, x: Dims, axis: int | Sequence[int] | None = None, keepdims: bool = False) -> Dims:
    axes = axes_of(op, x, axis)
    if 0 in x and op in _NEED_AN_ELEMENT and any(x[each] == 0 for each in axes):
        raise ShapeError(f"{op}: {show(x)} has no elements to choose from along that axis")
    if keepdims:
        return tuple([1 if index in axes else size for index, size in enumerate(x)])
    return tuple([size for index, size in enumerate(x) if index not in axes])


def along(op: str, x: Dims, axis: int = -1) -> Dims:
    """The rule of an op that works along one axis and keeps the shape, such as softmax."""
    axis_index(op, x, axis)
    return x


def topk(x: Dims, k: int, axis: int = -1) -> Dims:
    """The shape of both the values and the indices."""
    axis = axis_index("topk", x, axis)
    k = integer("topk", "k", k, 0)
    if exceeds(k, x[axis]):
        raise ShapeError(f"topk: k is {k}, but axis {axis} of {show(x)} has only {x[axis]} elements")
    return replaced(x, axis, k)


def categorical(x: Dims) -> Dims:
    return reduce("categorical", x, -1)


def matmul(a: Dims, b: Dims) -> Dims:
    if len(a) == 2 and len(b) == 2 and a[1] == b[0]:
        return a[0], b[1]
    if not a or not b:
        raise ShapeError(f"matmul: {show(a)} @ {show(b)}: a scalar has no dim to multiply along. Did you mean *?")
    inner = b[-2] if len(b) > 1 else b[0]
    if differ(a[-1], inner):
        transposes = (len(b) > 1 and not differ(a[-1], b[-1])) or (len(a) > 1 and not differ(a[-2], inner))
        hint = " Did you mean .transpose(-2, -1)?" if transposes and UNKNOWN not in (*a[-2:], *b[-2:]) else ""
        raise ShapeError(f"matmul: {show(a)} @ {show(b)}: the inner dims {a[-1]} and {inner} differ.{hint}")
    try:
        batch = a[:-2] if len(b) <= 2 else _stretch((a[:-2], b[:-2]))
    except ShapeError as clash:
        first, second = clash.args
        raise ShapeError(f"matmul: {show(a)} @ {show(b)}: the batch dims {first} and {second} differ.") from None
    return (*batch, *a[-2:-1], *(b[-1:] if len(b) > 1 else ()))
