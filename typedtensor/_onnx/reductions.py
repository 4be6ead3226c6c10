"""The rows of the primitives that run along axes. ONNX does not say what its ops make of NaN, so these see to it."""

from __future__ import annotations

import math
import sys

from typedtensor._dtypes import DType, bool_, computed_as, float64, int32, int64, uint8
from typedtensor._kernels.buffer import Dims
from typedtensor._kernels.formulas import MAX, MIN, PROD, SUM
from typedtensor._kernels.fused import Normalization
from typedtensor._kernels.records import Reduction
from typedtensor._onnx.formulas import formula, isnan
from typedtensor._onnx.graph import Body, Graph, Value, is_dynamic

_REDUCTIONS = {SUM: "ReduceSum", PROD: "ReduceProd", MAX: "ReduceMax", MIN: "ReduceMin"}


def widened(g: Graph, x: Value) -> Value:
    """Runtimes have few kernels for bytes and bools, and would sum halves as halves."""
    return g.cast(x, int32 if x.dtype in (uint8, bool_) else computed_as(x.dtype))


def any_(g: Graph, mask: Value, axes: Dims, keepdims: bool = True) -> Value:
    return g.cast(g.op("ReduceMax", g.cast(mask, int32), axes, keepdims=int(keepdims)), bool_)


def reduce(g: Graph, settings: tuple[Reduction, Dims, bool, type[DType]], x: Value) -> Value:
    op, axes, keepdims, dtype = settings
    wide = g.cast(x, int64) if dtype is int64 else widened(g, x)
    if not axes:
        return wide
    y = g.op(_REDUCTIONS[op], wide, axes, keepdims=int(keepdims))
    if op in (MAX, MIN) and dtype.kind == "float":
        return g.where(any_(g, isnan(g, wide), axes, keepdims), math.nan, y)
    return y


def scan(g: Graph, settings: tuple[Reduction, int], x: Value) -> Value:
    (op, axis), wide = settings, computed_as(x.dtype)
    if op is SUM:
        return g.op("CumSum", g.cast(x, wide), g.number(axis, int64))
    row = x.shape[:axis] + x.shape[axis + 1 :]
    total, element = Value(wide, row), Value(wide, row)
    step = formula(g, op.combine, (total, element), row, wide)
    body = Body([total, element], [step, g.op("Identity", step)])
    for each in body.outputs:
        each.shape = row
    start, axes = g.full(row, op.identity(wide), wide), {"scan_input_axes": [axis], "scan_output_axes": [axis]}
    return g.node("Scan", (start, g.cast(x, wide)), [wide, wide], body=body, num_scan_inputs=1, **axes)[1]


def locate(g: Graph, settings: tuple[Reduction, int], x: Value) -> Value:
    (op, axis), wide = settings, widened(g, x)
    found = g.op("ArgMax" if op is MAX else "ArgMin", wide, dtype=int64, axis=axis)
    if x.dtype.kind != "float":
        return found
    nans = isnan(g, wide)
    return g.where(any_(g, nans, (axis,)), g.op("ArgMax", g.cast(nans, int32), dtype=int64, axis=axis), found)


def sort(g: Graph, settings: tuple[int, bool, int, int], x: Value) -> Value:
    (axis, descending, start, count), keys = settings, widened(g, x)
    if x.dtype.kind == "float":  # infinity steps down, to leave the top to NaN
        keys = g.where(isnan(g, keys), math.inf, g.op("Min", g.cast(keys, float64), sys.float_info.max))
    top = g.node("TopK", (keys, [start + count]), [None, int64], axis=axis, largest=int(descending))[1]
    return top if type(start) is int and not start else g.op("Slice", top, [start], [start + count], [axis])


def norm(g: Graph, how: Normalization, x: Value, weight: Value | None, bias: Value | None) -> list[Value]:
    wide, rank = widened(g, x), len(x.shape)
    mean = g.op("ReduceMean", wide, how.axes, keepdims=1)
    centered = g.op("Sub", wide, mean) if how.center else wide
    variance = g.op("ReduceMean", g.op("Pow", centered, 2), how.axes, keepdims=1)
    statistics = [mean if how.center else g.op("Mul", variance, 0), variance]

    first = how.axes[0] if how.axes else rank
    is_plain = how.center and how.axes == tuple(range(first, rank)) and first < rank and x.dtype is not float64
    row = x.shape[first:]
    if is_plain and (weight.shape == row if weight else not any(map(is_dynamic, row))):
        scale = weight or g.full(row, 1, x.dtype)
        return [g.op("LayerNormalization", x, scale, bias, axis=first, epsilon=float(how.eps)), *statistics]
    if is_plain and first == 2 and not is_dynamic(x.shape[1]):
        unit = [g.constant([each] * x.shape[1], x.dtype) for each in (1, 0)]
        y = g.op("InstanceNormalization", x, *unit, epsilon=float(how.eps))
    else:  # in the order that runtimes know an RMS norm by
        y = g.op("Div", centered, g.op("Sqrt", g.op("Add", variance, how.eps)))
    y = g.op("Mul", y, g.cast(weight, y.dtype)) if weight else y
    return [g.op("Add", y, g.cast(bias, y.dtype)) if bias else y, *statistics]
