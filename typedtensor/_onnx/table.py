"""One row for each primitive. It takes the graph, the settings and the inputs, and gives the results in any dtype.

A primitive that has no row is exported as its expansion, if it has one.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from typedtensor import _rules
from typedtensor._core.primitive import Primitive
from typedtensor._core.primitives import (
    attention,
    effects,
    elementwise,
    fourier,
    indexing,
    linalg,
    norm,
    products,
    reduce,
    softmax,
)
from typedtensor._core.primitives import layout as moves
from typedtensor._core.primitives import windows as slides
from typedtensor._dtypes import DType, bool_, computed_as, float64, int64
from typedtensor._kernels.buffer import Dims
from typedtensor._kernels.formulas import DROPOUT
from typedtensor._kernels.fused import Attending
from typedtensor._kernels.records import Pointwise
from typedtensor._onnx import layout, recurrent, reductions, resizing, windows
from typedtensor._onnx.formulas import Operand, count, equal, formula
from typedtensor._onnx.graph import Graph, Unsupported, Value
from typedtensor._onnx.sizes import term_of
from typedtensor._ops import _tables, pool, resize
from typedtensor._transforms import grad
from typedtensor.custom import _primitive as custom
from typedtensor.nn import _scan


def _map(g: Graph, settings: tuple[Pointwise, type[DType]], *operands: Operand) -> Value:
    shape = _rules.broadcast("map", (), *[x.shape for x in operands if isinstance(x, Value)])
    return formula(g, settings[0], operands, shape, settings[1])


def _generate(g: Graph, settings: tuple[Pointwise, type[DType], Dims], *numbers: Operand) -> Value:
    return formula(g, settings[0], numbers, settings[2], settings[1])


def _linear(g: Graph, settings: None, x: Value, weight: Value, bias: Value | None) -> Value:
    if len(x.shape) == 2:
        return g.op("Gemm", x, weight, bias, transB=1)
    y = g.op("MatMul", x, g.permute(weight, (1, 0)))
    return g.op("Add", y, bias) if bias else y


def _softmax(g: Graph, settings: tuple[int, bool], x: Value) -> Value:
    return g.op("LogSoftmax" if settings[1] else "Softmax", x, axis=settings[0])


def _attention(
    g: Graph, how: Attending, q: Value, k: Value, v: Value, mask: Value | None, bias: Value | None, key: Operand
) -> Value:
    rank, wide, queries, keys = len(q.shape), computed_as(q.dtype), q.shape[-2], k.shape[-2]
    scores = g.op("MatMul", g.cast(q, wide), g.permute(g.cast(k, wide), (*range(rank - 2), rank - 1, rank - 2)))
    scores, seen = g.op("Mul", scores, how.scale), mask
    if how.causal:
        last_seen = g.op("Unsqueeze", g.op("Add", count(g, queries), keys - queries), [1])
        past = g.op("LessOrEqual", count(g, keys), last_seen, dtype=bool_)
        seen = g.op("And", mask, past) if mask else past
    added = g.cast(bias, wide) if bias else None
    added = g.where(seen, added or g.number(0, wide), -math.inf) if seen else added
    weights = g.op("Softmax", g.op("Add", scores, added) if added else scores, axis=-1)
    if how.dropout:
        weights.shape = shape = (*q.shape[:-1], keys)
        weights = formula(g, DROPOUT, (weights, key, how.dropout, how.kept_factor), shape, wide)
    y = g.op("MatMul", weights, g.cast(v, wide))
    if added and (mask or bias or not g.sizes.is_certain("le", 0, term_of(keys - queries))):
        has_axes = how.causal or any(each and each.shape for each in (mask, bias))
        top = g.op("ReduceMax", added, [-1]) if has_axes else added
        return g.where(equal(g, top, -math.inf), 0, y)  # a query that sees no key gives zeros
    return y


def _fourier(g: Graph, how: fourier.Fourier, x: Value) -> Value:
    """In float64, since ONNX Runtime loses three digits on a length that is no power of 2."""
    length, wide = g.number(how.length, int64), g.cast(x, float64)
    power = {"backward": 0.0, "ortho": 0.5, "forward": 1.0}[how.norm]
    if not how.inverse:
        spectrum = g.op("DFT", g.op("Unsqueeze", wide, [-1]), length, onesided=1)
        return g.op("Mul", spectrum, how.length**-power) if power else spectrum
    # The frequencies that are left out mirror those that are there, so they double the real part.
    shares = formula(g, fourier._MIRRORED, (how.length, 2.0), x.shape[-2:], float64)
    padded = g.op("Pad", g.op("Mul", wide, shares), [0, how.length - x.shape[-2]], None, [-2])
    signal = g.op("Gather", g.op("DFT", padded, inverse=1), g.number(0, int64), axis=-1)
    return g.op("Mul", signal, how.length**power) if power else signal


def _transfer(g: Graph, trip: effects.Trip, x: Value) -> Value:
    if trip != effects.Trip(trip.source, trip.target):
        raise Unsupported("it computes in Python, on the host")
    return x


ROWS: dict[Primitive, Callable[..., Value | Sequence[Value | None]]] = {
    elementwise.MAP: _map,
    elementwise.GENERATE: _generate,
    moves.RESHAPE: lambda g, shape, x: g.reshape(x, x.shape, shape),
    moves.PERMUTE: lambda g, axes, x: g.permute(x, axes),
    moves.BROADCAST: lambda g, shape, x: g.expand(x, x.shape, shape),
    moves.SLICE: layout.slice_,
    moves.PLACE: layout.place,
    indexing.GATHER: layout.gather,
    indexing.SCATTER: layout.scatter,
    indexing.PUT: layout.put,
    reduce.REDUCE: reductions.reduce,
    reduce.SCAN: reductions.scan,
    reduce.LOCATE: reductions.locate,
    reduce.SORT: reductions.sort,
    norm.NORM: reductions.norm,
    products.MATMUL: lambda g, settings, a, b: g.op("MatMul", a, b),
    products.LINEAR: _linear,
    softmax.SOFTMAX: _softmax,
    attention.ATTENTION: _attention,
    slides.CONV: windows.conv,
    slides.CONV_INPUT: windows.conv_input,
    slides.MAX_POOL: windows.max_pool,
    slides.AVG_POOL: windows.avg_pool,
    fourier.FOURIER: _fourier,
    resizing.RESIZE: resizing.resize_row,
    recurrent.RECURRENCE: recurrent.recurrence_row,
    grad._DEPEND: lambda g, settings, x, other: x,
    effects.TRANSFER: _transfer,
    custom._CUSTOM: lambda g, settings, result, *inputs: result,
}

REFUSED: dict[Primitive, str] = {
    effects.WRITE: "it changes a parameter or a buffer, and an ONNX model has no state",
    linalg.LAPACK: "ONNX has no ops that factor a matrix or solve with one",
    slides.CONV_WEIGHT: "ONNX has no op for the gradient of a convolution's filters",
}

SUBSTITUTES: dict[object, Callable[..., object]] = {
    _tables.checked_on_host: lambda op, name, x, check: x,  # a file cannot raise
    resize.resized: resizing.resized,
    pool.adaptive_max_pool: resizing.adaptive_max_pool,
    pool.over_what_counts: resizing.over_what_counts,
    _scan.scan: recurrent.scan,
}
