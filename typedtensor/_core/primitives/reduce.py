"""What runs along axes: reductions, scans and the search for an order."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import TYPE_CHECKING

from typedtensor._core.primitive import Primitive, Saved, Spec, Value, Wanted, like_input
from typedtensor._core.primitives.layout import PLACE, along
from typedtensor._dtypes import DType, bool_, computed_as, int64
from typedtensor._kernels.backend import Backend
from typedtensor._kernels.buffer import Buffer, Dims, reduced_shape, with_dim
from typedtensor._kernels.formulas import IS_CHOSEN, MULTIPLY, PROD, SHARE_OF_TIE, SUM
from typedtensor._kernels.records import Pointwise, Reduction

if TYPE_CHECKING:
    from typedtensor._core.primitives.run import Run

_Reduce = tuple[Reduction, Dims, bool, type[DType]]  # the op, the axes, whether they are kept, and the result's dtype
_Scan = tuple[Reduction, int]  # the op and the axis

_MULTIPLY_ADD = Pointwise(lambda a, b, c: a * b + c)


def _reduced(settings: _Reduce, x: Value) -> Spec:
    _, axes, keepdims, dtype = settings
    left = tuple([size for axis, size in enumerate(x.shape) if axis not in axes])
    return Spec(reduced_shape(x.shape, axes) if keepdims else left, dtype)


def _reduce(backend: Backend, settings: _Reduce, x: Buffer) -> Buffer:
    op, axes, _, dtype = settings
    return backend.reshape(backend.reduce.forward(op, x, axes, dtype), _reduced(settings, x).shape)


def _shifted(run: Run, x: Value, axis: int, first: float) -> Value:
    """x one place further along the axis, with `first` at its start."""
    length = max(x.shape[axis] - 1, 0)
    return run(PLACE, (x.shape, (along(x.shape, axis, 1, length),), first), run.narrow(x, axis, 0, length))


def _products_of_others(run: Run, x: Value, axes: Dims) -> Value:
    """The product before each element times the one after it. Dividing by x would fail where x is 0."""
    last = len(x.shape) - len(axes)
    order = [*[axis for axis in range(len(x.shape)) if axis not in axes], *axes]
    moved = run.permute(run.cast(x, computed_as(x.dtype)), order)
    rows = run.reshape(moved, (*moved.shape[:last], prod(moved.shape[last:])))
    before, after = (_shifted(run, run(SCAN, (PROD, last), each), last, 1) for each in (rows, run.flip(rows, last)))
    others = run.reshape(run.map(MULTIPLY, before, run.flip(after, last)), moved.shape)
    return run.permute(others, list(map(order.index, range(len(order)))))


def _times_slope(run: Run, settings: _Reduce, factor: Value, x: Value, y: Value) -> Value:
    """factor times the derivative of a product, a maximum or a minimum by each element."""
    op, axes, *_ = settings
    if op is PROD:
        return run.map(MULTIPLY, factor, _products_of_others(run, x, axes))
    chosen = run.map(IS_CHOSEN, x, run.reshape(y, reduced_shape(x.shape, axes)), dtype=bool_)
    return run.map(SHARE_OF_TIE, factor, chosen, run.reduce(SUM, chosen, axes, int64))


def _reduce_vjp(run: Run, settings: _Reduce, grad: Value, saved: Saved, wanted: Wanted) -> list[Value]:
    (op, axes, *_), (shape, dtype) = settings, wanted[0]
    grad = run.reshape(run.cast(grad, dtype), reduced_shape(shape, axes))
    return [run.broadcast(grad, shape) if op is SUM else _times_slope(run, settings, grad, saved[0], saved[1])]


def _reduce_jvp(run: Run, settings: _Reduce, inputs: Sequence[Value], tangents: Sequence[Value], y: Value) -> Value:
    terms = tangents[0] if settings[0] is SUM else _times_slope(run, settings, tangents[0], inputs[0], y)
    return run(REDUCE, (SUM, *settings[1:]), terms)


def _saves(wanted: int, settings: _Reduce | _Scan) -> tuple[int, ...]:
    return () if settings[0] is SUM else (0, 1)


REDUCE: Primitive = Primitive(
    "reduce",
    infer=_reduced,
    kernel=_reduce,
    saves=_saves,
    vjp=_reduce_vjp,
    jvp=_reduce_jvp,
    batch=lambda run, settings, x: run(REDUCE, (settings[0], tuple([a + 1 for a in settings[1]]), *settings[2:]), x),
)


def _recurrence(run: Run, a: Value, b: Value, axis: int) -> Value:
    """z, where z[i] = a[i] * z[i - 1] + b[i] and z[0] = b[0]. Joining neighbours leaves one of half the length."""
    length = b.shape[axis]
    if length < 2:
        return b

    def every_other(start: int, count: int) -> list[Value]:
        return [run.narrow(each, axis, start, count, 2) for each in (a, b)]

    pairs, rest = length // 2, (length - 1) // 2
    (a_even, b_even), (a_odd, b_odd), (a_rest, b_rest) = (
        every_other(0, pairs),
        every_other(1, pairs),
        every_other(2, rest),
    )
    odd = _recurrence(run, run.map(MULTIPLY, a_odd, a_even), run.map(_MULTIPLY_ADD, a_odd, b_even, b_odd), axis)
    even = run.map(_MULTIPLY_ADD, a_rest, run.narrow(odd, axis, 0, rest), b_rest)
    regions = tuple([along(b.shape, axis, start, count, 2) for start, count in ((0, 1), (1, pairs), (2, rest))])
    return run(PLACE, (b.shape, regions, 0), run.narrow(b, axis, 0, 1), odd, even)


def _scan_slopes(run: Run, settings: _Scan, x: Value, y: Value) -> list[Value]:
    """y[i] combines y[i - 1] and x[i]. These are its derivatives by the two."""
    op, axis = settings
    values = (_shifted(run, y, axis, op.identity(y.dtype)), x, y)
    ones = run.broadcast(run.full((), 1, computed_as(y.dtype)), y.shape)
    return [run.map(each.op, ones, *[values[at] for at in each.reads]) for each in op.combine.derivatives.values()]


def _scan_vjp(run: Run, settings: _Scan, grad: Value, saved: Saved, wanted: Wanted) -> list[Value]:
    op, axis = settings
    if op is SUM:
        return [run.flip(run(SCAN, settings, run.flip(grad, axis)), axis)]
    by_previous, by_element = _scan_slopes(run, settings, saved[0], saved[1])
    backwards = _shifted(run, run.flip(by_previous, axis), axis, 0), run.flip(run.cast(grad, by_element.dtype), axis)
    return [run.map(MULTIPLY, run.flip(_recurrence(run, *backwards, axis), axis), by_element, dtype=grad.dtype)]


def _scan_jvp(run: Run, settings: _Scan, inputs: Sequence[Value], tangents: Sequence[Value], y: Value) -> Value:
    if settings[0] is SUM:
        return run(SCAN, settings, tangents[0])
    by_previous, by_element = _scan_slopes(run, settings, inputs[0], y)
    return run.cast(_recurrence(run, by_previous, run.map(MULTIPLY, by_element, tangents[0]), settings[1]), y.dtype)


SCAN: Primitive = Primitive(
    "scan",
    infer=like_input,
    kernel=lambda backend, settings, x: backend.scan.forward(settings[0], x, settings[1]),
    saves=_saves,
    vjp=_scan_vjp,
    jvp=_scan_jvp,
    batch=lambda run, settings, x: run(SCAN, (settings[0], settings[1] + 1), x),
)

# The index of the first maximum or minimum. Settings: which of the two, and the axis, which is kept.
LOCATE: Primitive = Primitive(
    "locate",
    infer=lambda settings, x: Spec(reduced_shape(x.shape, settings[1:]), int64),
    kernel=lambda backend, settings, x: backend.reduce.locate(settings[0], x, settings[1]),
    batch=lambda run, settings, x: run(LOCATE, (settings[0], settings[1] + 1), x),
)

# Some of the indices that sort. Settings: the axis, whether the order is descending, the first place, and how many.
SORT: Primitive = Primitive(
    "sort",
    infer=lambda settings, x: Spec(with_dim(x.shape, settings[0], settings[3]), int64),
    kernel=lambda backend, settings, x: backend.sort.part(x, *settings),
    batch=lambda run, settings, x: run(SORT, (settings[0] + 1, *settings[1:]), x),
)
