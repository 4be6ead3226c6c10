"""Reads images between their pixels."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, reduce
from itertools import product
from math import prod
from operator import mul, or_
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from typedtensor._core.apply import apply
from typedtensor._core.primitives.elementwise import MAP
from typedtensor._dtypes import computed_as, int32
from typedtensor._kernels.expr import Expr, as_expr, cast, equal, floor, isnan, maximum, minimum, rint, where
from typedtensor._kernels.records import Pointwise
from typedtensor._ops import _checks
from typedtensor._ops._tables import table
from typedtensor._ops._typing import DT, Dev
from typedtensor._ops.resize import resample
from typedtensor._rules import windows

if TYPE_CHECKING:
    from typedtensor._tensor import AnyTensor, Tensor

# The pixels that each mode reads along one axis, counted from the one at or before the point.
_TAPS = {"bilinear": (0, 1), "nearest": (0,), "bicubic": (-1, 0, 1, 2)}


def _padded(place: Expr, last: Expr, padding: str, align_corners: bool) -> Expr:
    """The place inside the image that stands for one outside."""
    if padding == "zeros":
        return place
    if padding == "reflection":
        start, span = (0.0, last) if align_corners else (-0.5, last + 1)
        turn = place - start - 2 * span * floor((place - start) / (2 * span))
        place = where(equal(span, 0), 0, start + where(turn < span, turn, 2 * span - turn))
    return where(place <= 0, 0, where(place >= last, last, place))


def _weight(mode: str, fraction: Expr, tap: Expr) -> Expr:
    if mode != "bicubic":
        return where(tap > 0, fraction, 1 - fraction) if mode == "bilinear" else where(isnan(fraction), fraction, 1)
    d = where(tap > 0, tap - fraction, fraction - tap)
    return where((tap < 0) | (tap > 1), -0.75 * (d - 1) * (d - 2) * (d - 2), (1.25 * d - 2.25) * d * d + 1)


@cache
def _formulas(axes: int, mode: str, padding: str, align_corners: bool) -> tuple[Pointwise, Pointwise, Pointwise]:
    """From the grid to places in pixels; and from each axis's place, tap and last pixel to the index and the weight."""

    def place(x: Expr, last: Expr) -> Expr:
        found = (x + 1) / 2 * last if align_corners else ((x + 1) * (last + 1) - 1) / 2
        return found if mode == "bicubic" else _padded(found, last, padding, align_corners)

    def pixel(place: Expr, tap: Expr, last: Expr) -> Expr:
        found = rint(place) if mode == "nearest" else floor(place) + tap
        return _padded(found, last, padding, align_corners) if mode == "bicubic" else found

    def each_axis(operands: Sequence[Expr]) -> list[tuple[Expr, Expr, Expr]]:
        return list(zip(operands[::3], operands[1::3], operands[2::3], strict=True))

    def index(*operands: Expr) -> Expr:
        flat = as_expr(0)
        for place, tap, last in each_axis(operands):
            flat = flat * (last + 1) + minimum(maximum(cast(pixel(place, tap, last), int32), 0), last)
        return flat

    def weight(*operands: Expr) -> Expr:
        shares = [_weight(mode, place - floor(place), tap) for place, tap, _ in each_axis(operands)]
        outside = [(pixel(*each) < 0) | (pixel(*each) > each[2]) for each in each_axis(operands)]
        return where(reduce(or_, outside), 0, reduce(mul, shares)) if padding == "zeros" else reduce(mul, shares)

    return Pointwise(place), Pointwise(index, arity=3 * axes), Pointwise(weight, arity=3 * axes)


def grid_sample(
    x: Tensor[Any, DT, Dev, Any],
    grid: Tensor[Any, DT, Dev, Any],
    mode: Literal["bilinear", "nearest", "bicubic"] = "bilinear",
    padding_mode: Literal["zeros", "border", "reflection"] = "zeros",
    align_corners: bool = False,
) -> Tensor[Any, DT, Dev, Any]:
    """Images (N, C, H, W) at the points of a grid (N, H', W', 2), as (N, C, H', W'). Both get gradients.

    As in PyTorch a point is (x, y), so the width comes first, and the image spans -1 to 1: from the outer edges of its
    corner pixels, or with `align_corners` from their centres. Volumes (N, C, D, H, W) take points (x, y, z).

    >>> row = tt.tensor([[[[0.0, 4.0]]]])
    >>> row.grid_sample(tt.tensor([[[[-1.0, 0.0], [0.5, 0.0], [9.0, 0.0]]]]), align_corners=True).tolist()
    [[[[0.0, 3.0, 0.0]]]]
    """
    name = "grid_sample"
    wide = computed_as(_checks.operands(name, x, _checks.tensor(name, grid)))
    shape, axes = windows.grid_sample(x.shape, grid.shape), x.ndim - 2
    _checks.choice(name, "mode", mode, *_TAPS)
    _checks.choice(name, "padding_mode", padding_mode, "zeros", "border", "reflection")
    place, index, weight = _formulas(axes, mode, padding_mode, _checks.flag(name, "align_corners", align_corners))
    points = grid.astype(wide).reshape(shape[0], 1, prod(shape[2:]), axes)
    taps = np.array(list(product(_TAPS[mode], repeat=axes))).T[:, :, None]
    operands: list[AnyTensor | float] = []
    for axis, size in enumerate(x.shape[2:]):
        places = apply(name, MAP, (place, wide), points[..., axes - 1 - axis], size - 1.0)
        operands += [places, table(taps[axis], wide, x), size - 1]
    tables = apply(name, MAP, (index, int32), *operands), apply(name, MAP, (weight, wide), *operands)
    return resample(name, x.astype(wide).flatten(2), 2, *tables).reshape(shape).astype(x.dtype)
