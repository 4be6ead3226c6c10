"""Ops that move or repeat elements."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from typedtensor import _rules
from typedtensor._core.apply import apply
from typedtensor._core.primitives.layout import PLACE, SLICE
from typedtensor._kernels.buffer import with_dim
from typedtensor._ops import _checks
from typedtensor._ops._typing import DT, Dev, S, Tp
from typedtensor._ops.join import concat
from typedtensor._ops.reshape import reshaped
from typedtensor._ops.slicing import narrow
from typedtensor._rules import patterns

if TYPE_CHECKING:
    from typedtensor._tensor import AnyTensor, Tensor


def pad(
    x: Tensor[Any, DT, Dev, Tp], widths: int | Sequence[int] | Sequence[Sequence[int]], value: float = 0
) -> Tensor[Any, DT, Dev, Tp]:
    """Surround x with `value`. As in NumPy, `widths` is an int, one (before, after) pair, or a pair for each axis.

    >>> tt.tensor([[1, 2]]).pad([(0, 0), (1, 2)]).tolist()
    [[0, 1, 2, 0, 0]]
    """
    shape, sides = _rules.pad(x.shape, widths), _rules.pad_widths(x.shape, widths)
    inside = tuple([(before, size, 1) for (before, _), size in zip(sides, x.shape, strict=True)])
    return apply("pad", PLACE, (shape, (inside,), _checks.scalar("pad", value, x.dtype)), x)


def flip(x: Tensor[S, DT, Dev, Tp], axis: int | Sequence[int] | None = None) -> Tensor[S, DT, Dev, Tp]:
    """Reverse the order along the given axes, or along all.

    >>> tt.tensor([[1, 2], [3, 4]]).flip(1).tolist()
    [[2, 1], [4, 3]]
    """
    axes = _rules.axes_of("flip", x.shape, axis)
    region = [(size - 1, size, -1) if each in axes else (0, size, 1) for each, size in enumerate(x.shape)]
    return apply("flip", SLICE, (tuple(region), x.shape), x)


def roll(x: Tensor[S, DT, Dev, Tp], shift: int | Sequence[int], axis: int | Sequence[int]) -> Tensor[S, DT, Dev, Tp]:
    """Shift elements along axes. Those that fall off the end come back at the start.

    >>> tt.arange(4).roll(1, 0).tolist()
    [3, 0, 1, 2]
    """
    _rules.roll(x.shape, shift, axis)
    shifts, axes = _rules.integers("roll", "shift", shift), _rules.integers("roll", "axis", axis)
    y: AnyTensor = x
    for steps, each in zip(shifts * len(axes) if len(shifts) == 1 else shifts, axes, strict=True):
        size = x.shape[each]
        moved = steps % size if size else 0
        y = concat([narrow("roll", y, each, size - moved, moved), narrow("roll", y, each, 0, size - moved)], each)
    return y


def rearrange(x: Tensor[Any, DT, Dev, Tp], pattern: str, /, **sizes: int) -> Tensor[Any, DT, Dev, Tp]:
    """Split, reorder and merge axes by their names, as einops does. An axis that is split needs the sizes of its parts.

    >>> tt.zeros((2, 5, 12)).rearrange("b t (h d) -> b h t d", h=3).shape
    (2, 3, 5, 4)
    """
    split, order, shape = patterns.plan("rearrange", x.shape, pattern, sizes)
    return reshaped("rearrange", reshaped("rearrange", x, split).permute(order), shape)


def tile(x: Tensor[Any, DT, Dev, Tp], reps: int | Sequence[int]) -> Tensor[Any, DT, Dev, Tp]:
    """Repeat the whole of x along each axis, lined up from the right.

    >>> tt.tensor([1, 2]).tile((2, 2)).tolist()
    [[1, 2, 1, 2], [1, 2, 1, 2]]
    """
    shape = _rules.tile(x.shape, reps)
    y = reshaped("tile", x, (1,) * (len(shape) - x.ndim) + x.shape)
    for axis, size in enumerate(y.shape):
        if size != shape[axis]:
            outer, inner = math.prod(y.shape[:axis]), math.prod(y.shape[axis:])
            repeated = reshaped("tile", y, (outer, 1, inner)).broadcast_to((outer, shape[axis] // size, inner))
            y = reshaped("tile", repeated, with_dim(y.shape, axis, shape[axis]))
    return y
