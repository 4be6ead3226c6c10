"""Rules for searches, order statistics, draws and distances.

A rule whose result has a size that depends on values takes it as `found`. The plugin gives a new symbol for it.
"""

from collections.abc import Sequence

from typedtensor._errors import ShapeError
from typedtensor._rules.arguments import Dims, axis_index, fits, integer, replaced
from typedtensor._rules.arithmetic import broadcast, reduce
from typedtensor._rules.dims import UNKNOWN, differ, exceeds, shapes_differ, show


def nonzero(x: Dims, found: int = UNKNOWN) -> Dims:
    return found, len(x)


def unique(
    x: Dims, return_inverse: bool = False, return_counts: bool = False, axis: int | None = None, found: int = UNKNOWN
) -> list[Dims]:
    """The shapes of the values, and of what else is asked for."""
    axis = None if axis is None else axis_index("unique", x, axis)
    values, inverse = ((found,), x) if axis is None else (replaced(x, axis, found), (x[axis],))
    return [values, *([inverse] if return_inverse else []), *([(found,)] if return_counts else [])]


def bincount(x: Dims, weights: Dims | None = None, found: int = UNKNOWN) -> Dims:
    if len(x) != 1:
        raise ShapeError(f"bincount: {show(x)} is not a vector. Flatten it first.")
    if weights is not None and shapes_differ(x, weights):
        raise ShapeError(f"bincount: the weights {show(weights)} must have the shape of the labels, {show(x)}")
    return fits("bincount", (found,))


def searchsorted(x: Dims, values: Dims) -> Dims:
    if not x:
        raise ShapeError("searchsorted: a scalar has no axis to search along")
    if len(x) > 1 and shapes_differ(x[:-1], values[:-1]):
        raise ShapeError(
            f"searchsorted: the rows {show(x)} and the values {show(values)} may differ in the last dim only"
        )
    return values


def quantile(x: Dims, q: Dims, axis: int | Sequence[int] | None = None, keepdims: bool = False) -> Dims:
    if len(q) > 1:
        raise ShapeError(f"quantile: q must be a number or a vector, not {show(q)}")
    return fits("quantile", q + reduce("quantile", x, axis, keepdims))


def multinomial(x: Dims, n: int, replacement: bool = False) -> Dims:
    rows, n = reduce("multinomial", x, -1), integer("multinomial", "n", n, 1)
    if replacement is False and exceeds(n, x[-1]):
        raise ShapeError(f"multinomial: cannot draw {n} of the {x[-1]} choices of {show(x)} without replacement")
    return fits("multinomial", (*rows, n))


def cdist(a: Dims, b: Dims) -> Dims:
    if len(a) < 2 or len(b) < 2:
        raise ShapeError(f"cdist: {show(a)} and {show(b)} must each have a row for each point. unsqueeze adds a dim.")
    if differ(a[-1], b[-1]):
        raise ShapeError(f"cdist: the points of {show(a)} and {show(b)} have {a[-1]} and {b[-1]} coordinates")
    return fits("cdist", (*broadcast("cdist", a[:-2], b[:-2]), a[-2], b[-2]))


def cosine_similarity(a: Dims, b: Dims, axis: int = -1) -> Dims:
    shape = broadcast("cosine_similarity", a, b)
    return replaced(shape, axis_index("cosine_similarity", shape, axis))
