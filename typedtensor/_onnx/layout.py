"""The rows of the primitives that move elements."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce

from typedtensor._core.primitives.layout import Region, whole
from typedtensor._dtypes import bool_, computed_as, int32, int64
from typedtensor._kernels.buffer import Dims, with_dim
from typedtensor._kernels.formulas import LAST
from typedtensor._kernels.records import Reduction
from typedtensor._onnx import reductions
from typedtensor._onnx.formulas import count, isnan, less
from typedtensor._onnx.graph import Graph, Value

_BEFORE_THE_START = -(2**63)


def _lengths(region: Region) -> Dims:
    return tuple([length for _, length, _ in region])


def slice_(g: Graph, settings: tuple[Region, Dims], x: Value) -> Value:
    region, shape = settings
    axes = [axis for axis, span in enumerate(region) if span != (0, x.shape[axis], 1)]
    # An end of -1 would count from the back, so a slice that goes backwards is one that goes forwards in the mirror.
    y, spans = x, {axis: region[axis] for axis in axes}
    if mirrored := [axis for axis in axes if region[axis][2] < 0]:
        y = g.op("Slice", y, [-1] * len(mirrored), [_BEFORE_THE_START] * len(mirrored), mirrored, [-1] * len(mirrored))
        spans |= {axis: (x.shape[axis] - 1 - region[axis][0], region[axis][1], -region[axis][2]) for axis in mirrored}
    if spans := {axis: span for axis, span in spans.items() if span != (0, x.shape[axis], 1)}:
        starts, _, steps = zip(*spans.values(), strict=True)
        y = g.op("Slice", y, starts, [start + length * step for start, length, step in spans.values()], [*spans], steps)
    return g.reshape(y, _lengths(region), shape)


def place(g: Graph, settings: tuple[Dims, Sequence[Region], float], *given: Value) -> Value:
    shape, regions, outside = settings
    parts = [g.reshape(x, x.shape, _lengths(region)) for x, region in zip(given, regions, strict=True)]
    if len(parts) == 1 and regions[0] == whole(shape):
        return parts[0]
    for axis in range(len(shape)):
        if _is_joined(shape, regions, axis):
            return g.op("Concat", *parts, axis=axis)
    placed = [_placed(g, x, region, shape, outside) for x, region in zip(parts, regions, strict=True)]
    return reduce(lambda a, b: g.op("Add", a, b), placed)


def _is_joined(shape: Dims, regions: Sequence[Region], axis: int) -> bool:
    end, others = 0, whole(shape[:axis] + shape[axis + 1 :])
    for region in regions:
        if region[:axis] + region[axis + 1 :] != others or region[axis][::2] != (end, 1):
            return False
        end += region[axis][1]
    return end == shape[axis]


def _placed(g: Graph, x: Value, region: Region, shape: Dims, outside: float) -> Value:
    now, before, after = _lengths(region), [0] * len(shape), [0] * len(shape)
    for axis, (start, length, step) in enumerate(region):
        if step == 1:
            before[axis], after[axis] = start, shape[axis] - start - length
            continue
        line = with_dim((1,) * len(shape), axis, length)
        index = g.reshape(g.op("Add", g.op("Mul", count(g, length), step), start), (length,), line)
        index, now = g.expand(index, line, now), with_dim(now, axis, shape[axis])
        x = g.op("ScatterElements", g.full(now, outside, x.dtype), index, x, axis=axis)
    return g.op("Pad", x, before + after, outside) if any(before + after) else x


def indices(g: Graph, index: Value, size: int, wrap: bool) -> Value:
    """ONNX counts a negative index from the end. Where that is an error here, it is put out of range."""
    index = g.cast(index, int64)
    return index if wrap else g.where(less(g, index, 0), size, index)


def gather(g: Graph, settings: tuple[int, bool], x: Value, index: Value) -> Value:
    axis, wrap = settings
    shape = with_dim(x.shape, axis, index.shape[axis])
    if with_dim(index.shape, axis, 1) != (1,) * len(shape):
        spread = g.expand(indices(g, index, x.shape[axis], wrap), index.shape, shape)
        return g.op("GatherElements", x, spread, axis=axis)
    index, picks = g.unreshaped(index, index.shape)  # whole slices, as an embedding takes them
    y = g.op("Gather", x, indices(g, index, x.shape[axis], wrap), axis=axis)
    return g.reshape(y, (*shape[:axis], *picks, *shape[axis + 1 :]), shape)


def scatter(g: Graph, settings: tuple[int, bool, int], source: Value, index: Value, base: Value | None) -> Value:
    (axis, wrap, size), wide = settings, computed_as(source.dtype)
    table = g.full(with_dim(source.shape, axis, size), 0, wide) if base is None else g.cast(base, wide)
    spread = g.expand(indices(g, index, size, wrap), index.shape, source.shape)
    return g.op("ScatterElements", table, spread, g.cast(source, wide), axis=axis, reduction="add")


def put(g: Graph, settings: tuple[int, bool, Reduction], source: Value, index: Value, base: Value) -> Value:
    axis, wrap, op = settings
    length, spread = index.shape[axis], g.expand(indices(g, index, base.shape[axis], wrap), index.shape, source.shape)

    def scattered(table: Value, values: Value, reduction: str) -> Value:
        return g.op("ScatterElements", table, spread, values, axis=axis, reduction=reduction)

    if op is not LAST:
        table, values = reductions.widened(g, base), reductions.widened(g, source)
        y = scattered(table, values, op.name)
        if y.dtype.kind != "float":
            return y
        nans = scattered(g.cast(isnan(g, table), int32), g.cast(isnan(g, values), int32), "max")
        return g.where(g.cast(nans, bool_), math.nan, y)
    if length != 1:  # ONNX does not say which of several values for one place stays, so each becomes the last
        line = with_dim((1,) * len(source.shape), axis, length)
        turns = g.expand(g.reshape(count(g, length), (length,), line), line, source.shape)
        last = g.op("GatherElements", scattered(g.full(base.shape, 0, int64), turns, "max"), spread, axis=axis)
        source = g.op("GatherElements", source, last, axis=axis)
    return scattered(base, source, "none")
