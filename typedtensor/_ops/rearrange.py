"""Ops that move or repeat elements."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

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


PadMode: TypeAlias = Literal["constant", "reflect", "edge", "wrap"]
# PyTorch's names, which the layers take.
LAYER_MODES: dict[str, PadMode] = {"zeros": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def pad(
    x: Tensor[Any, DT, Dev, Tp],
    widths: int | Sequence[int] | Sequence[Sequence[int]],
    value: float = 0,
    *,
    mode: PadMode = "constant",
) -> Tensor[Any, DT, Dev, Tp]:
    """Surround x with `value`. As in NumPy, `widths` is an int, one (before, after) pair, or a pair for each axis.

    The other modes take the margins from x: "reflect" mirrors it about its edge, "edge" repeats the edge, and "wrap"
    goes on from the other end. They are PyTorch's "reflect", "replicate" and "circular".

    >>> tt.tensor([[1, 2]]).pad([(0, 0), (1, 2)]).tolist()
    [[0, 1, 2, 0, 0]]
    >>> [tt.tensor([1, 2, 3]).pad(2, mode=mode).tolist() for mode in ("reflect", "edge", "wrap")]
    [[3, 2, 1, 2, 3, 2, 1], [1, 1, 1, 2, 3, 3, 3], [2, 3, 1, 2, 3, 1, 2]]
    """
    if isinstance(value, str) or str(mode) in ("replicate", "circular"):
        given = value if isinstance(value, str) else mode
        raise ValueError(
            f'pad: the mode is a keyword, with NumPy\'s names. Write mode="{LAYER_MODES.get(given, given)}"'
        )
    _checks.choice("pad", "mode", mode, *_rules.PAD_MODES)
    shape, sides = _rules.pad(x.shape, widths, mode), _rules.pad_widths(x.shape, widths)
    value = _checks.scalar("pad", value, x.dtype)
    if mode == "constant":
        inside = tuple([(before, size, 1) for (before, _), size in zip(sides, x.shape, strict=True)])
        return apply("pad", PLACE, (shape, (inside,), value), x)
    if value != 0:
        raise ValueError(f'pad: a value is only for mode="constant", not for "{mode}"')
    y: AnyTensor = x
    for axis, (before, after) in reversed(list(enumerate(sides))):
        if before or after:
            y = concat([_margin(y, axis, mode, -before, before), y, _margin(y, axis, mode, x.shape[axis], after)], axis)
    return y


def _margin(x: AnyTensor, axis: int, mode: str, start: int, width: int) -> AnyTensor:
    """What stands at `width` places from `start` on, all of which lie before the axis or all after it."""
    size = x.shape[axis]
    if mode == "edge":
        return narrow("pad", x, axis, 0 if start < 0 else size - 1, 1).broadcast_to(with_dim(x.shape, axis, width))
    if mode == "wrap":
        return narrow("pad", x, axis, start % size, width)
    return narrow("pad", x, axis, 1 if start < 0 else size - 1 - width, width).flip(axis)


def pad_last(x: AnyTensor, sides: Sequence[Sequence[int]], mode: PadMode = "constant", value: float = 0) -> AnyTensor:
    """`pad` with (before, after) pairs for the last axes alone."""
    return pad(x, [*[(0, 0)] * (x.ndim - len(sides)), *sides], value, mode=mode) if any(map(any, sides)) else x


def pad_spatial(x: AnyTensor, sides: Sequence[Sequence[int]], mode: PadMode) -> AnyTensor:
    """`pad_last` for a layer. A batch gets its channels last in memory, as the convolutions around it have them."""
    if x.ndim != len(sides) + 2 or not any(map(any, sides)):
        return pad_last(x, sides, mode)
    _rules.pad(x.shape, [(0, 0), (0, 0), *sides], mode)  # so that an error shows the shape as it was given
    return pad_last(x.moveaxis(1, -1), [*sides, (0, 0)], mode).moveaxis(-1, 1)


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
