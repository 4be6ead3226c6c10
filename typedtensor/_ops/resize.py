"""Resizing of sequences (N, C, L), images (N, C, H, W) and volumes (N, C, D, H, W), as PyTorch's `interpolate` does.

Each axis is resized by itself. A mode only says which places each result reads, and with what weights.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from math import prod
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from typedtensor import _rules
from typedtensor._core.apply import apply
from typedtensor._core.context import substitutable
from typedtensor._core.primitives.resample import RESAMPLE
from typedtensor._dtypes import computed_as, int32
from typedtensor._errors import ShapeError
from typedtensor._kernels.buffer import Dims
from typedtensor._kernels.fused import Resampling
from typedtensor._kernels.traits import HostArray
from typedtensor._ops import _checks
from typedtensor._ops._tables import table
from typedtensor._ops._typing import DT, Dev, Tp
from typedtensor._ops.conv import Ints
from typedtensor._rules import windows

if TYPE_CHECKING:
    from typedtensor._tensor import AnyTensor, Tensor

Scale: TypeAlias = float | Sequence[float]
_AnyRank: TypeAlias = Literal["nearest", "nearest-exact", "area"]
Mode: TypeAlias = _AnyRank | Literal["linear", "bilinear", "bicubic", "trilinear"]
_Taps: TypeAlias = tuple[HostArray, HostArray]  # for each result, the places that it reads and their weights


def bins(length: int, count: int) -> _Taps:
    """For `count` bins that cover an axis: each one's places, padded by repeating its last, and their shares."""
    edges = np.arange(count + 1) * length
    starts, ends = edges[:-1, None] // count, -(-edges[1:, None] // count)
    places = starts + np.arange((ends - starts).max())
    return np.minimum(places, ends - 1), (places < ends) / (ends - starts)


def _nearest(length: int, count: int, scale: float | None, shift: float) -> _Taps:
    places = np.arange(count)[:, None] + shift
    if scale is None or scale == int(scale):
        places = places * length // count
    else:  # rounded as PyTorch does, since the last bit decides between two pixels
        places = np.floor(places.astype(np.float32) * np.float32(1 / scale))
    return np.minimum(places, length - 1), np.ones((count, 1))


def _triangle(distance: HostArray) -> HostArray:
    return np.where(distance < 1, 1 - distance, 0)


def _cubic(a: float) -> Callable[[HostArray], HostArray]:
    """Keys' kernel, with the slope `a` at a distance of 1."""
    return lambda d: np.where(d <= 1, ((a + 2) * d - a - 3) * d * d + 1, a * (d - 1) * np.minimum(d - 2, 0) ** 2)


@lru_cache(maxsize=64)
def _taps(length: int, count: int, scale: float | None, mode: str, align_corners: bool, antialias: bool) -> _Taps:
    if mode == "area":
        return bins(length, count)
    if mode.startswith("nearest"):
        return _nearest(length, count, scale, 0.5 if mode == "nearest-exact" else 0)
    step = (length - 1) / (count - 1 or np.inf) if align_corners else 1 / scale if scale else length / count
    centres = np.arange(count)[:, None] * step + (0 if align_corners else (step - 1) / 2)
    weigh, radius = (_cubic(-0.5 if antialias else -0.75), 2) if mode == "bicubic" else (_triangle, 1)
    stretch = max(step, 1) if antialias else 1  # a wider filter takes in every pixel that shrinking would skip
    places = np.floor(centres - radius * stretch) + 1 + np.arange(np.ceil(2 * radius * stretch))
    weights = weigh(abs(places - centres) / stretch)
    if antialias:  # what lies outside is left out, and otherwise it repeats the edge
        weights *= (places >= 0) & (places < length)
        weights /= weights.sum(1, keepdims=True)
    return np.clip(places, 0, length - 1), weights


def resample(name: str, x: AnyTensor, axis: int, index: AnyTensor, weights: AnyTensor) -> AnyTensor:
    if x.shape[axis] >= 2**31:
        raise ShapeError(f"{name}: reads fewer than 2 ** 31 places for each channel, not {x.shape[axis]}")
    return apply(name, RESAMPLE, Resampling(axis, index.shape[-1]), x, index, weights)


@substitutable
def resized(
    name: str,
    x: AnyTensor,
    shape: Dims,
    mode: str,
    scale: Scale | None = None,
    align_corners: bool = False,
    antialias: bool = False,
) -> AnyTensor:
    """x in a new `shape`, for arguments that have been checked."""
    scales = (None,) * x.ndim if scale is None else (None, None, *_rules.scales(name, "scale", scale, x.ndim - 2))
    y: AnyTensor = x.astype(computed_as(x.dtype))
    # The last axis costs most, so it goes where the tensor is smallest: after what shrinks, and before what grows.
    shrinking = [axis for axis in range(2, x.ndim) if shape[axis] < x.shape[axis]]
    for axis in shrinking + [axis for axis in range(x.ndim - 1, 1, -1) if axis not in shrinking]:
        length, count = x.shape[axis], shape[axis]
        # A scale too small to add a pixel still stretches, except where PyTorch takes a short cut.
        if length != count or not (scales[axis] in (None, 1) or antialias or mode.endswith("linear")):
            index, weights = _taps(length, count, scales[axis], mode, align_corners, antialias)
            y = resample(name, y, axis, table(index.T, int32, y), table(weights.T, y.dtype, y))
    return y.astype(x.dtype)


def check_mode(name: str, axes: int, mode: str, align_corners: bool, antialias: bool = False) -> None:
    smooth = _rules.SMOOTH_MODES[axes]
    _checks.choice(name, "mode", mode, "nearest", "nearest-exact", "area", *smooth)
    for option, value in (("align_corners", align_corners), ("antialias", antialias)):
        if _checks.flag(name, option, value) and mode not in smooth:
            raise ValueError(f"{name}: {option} is only for mode=" + " or ".join(f'"{each}"' for each in smooth))
    if align_corners and antialias:
        raise ValueError(f"{name}: antialias takes pixels for squares and align_corners for points. Choose one.")


def _upsample(
    axes: int, x: AnyTensor, scale: Scale | None, size: Ints | None, mode: str, align_corners: bool, antialias: bool
) -> AnyTensor:
    name = f"upsample{axes}d"
    _checks.operands(name, x)
    shape = _rules.upsample(name, axes, x.shape, scale, size)
    check_mode(name, axes, mode, align_corners, antialias)
    return resized(name, x, shape, mode, scale, bool(align_corners), bool(antialias))


def upsample1d(
    x: Tensor[Any, DT, Dev, Tp],
    scale: Scale | None = None,
    size: Ints | None = None,
    mode: _AnyRank | Literal["linear"] = "nearest",
    align_corners: bool = False,
    antialias: bool = False,
) -> Tensor[Any, DT, Dev, Tp]:
    """`upsample2d` for sequences (N, C, L).

    >>> tt.tensor([[[0.0, 4.0]]]).upsample1d(size=5, mode="linear", align_corners=True).tolist()
    [[[0.0, 1.0, 2.0, 3.0, 4.0]]]
    """
    return _upsample(1, x, scale, size, mode, align_corners, antialias)


def upsample2d(
    x: Tensor[Any, DT, Dev, Tp],
    scale: Scale | None = None,
    size: Ints | None = None,
    mode: _AnyRank | Literal["bilinear", "bicubic"] = "nearest",
    align_corners: bool = False,
    antialias: bool = False,
) -> Tensor[Any, DT, Dev, Tp]:
    """Enlarge or shrink images by any `scale` or to any `size`, as PyTorch's `interpolate` does.

    A scaled size is rounded down. "area" takes the mean of the pixels that each result covers. With `antialias`,
    shrinking filters as Pillow does.

    >>> row = tt.tensor([[[[0.0, 4.0]]]])
    >>> row.upsample2d((1, 2)).tolist()
    [[[[0.0, 0.0, 4.0, 4.0]]]]
    >>> row.upsample2d((1, 2), mode="bilinear").tolist()
    [[[[0.0, 1.0, 3.0, 4.0]]]]
    >>> row.upsample2d((1, 0.5), mode="area").tolist()
    [[[[2.0]]]]
    """
    return _upsample(2, x, scale, size, mode, align_corners, antialias)


def upsample3d(
    x: Tensor[Any, DT, Dev, Tp],
    scale: Scale | None = None,
    size: Ints | None = None,
    mode: _AnyRank | Literal["trilinear"] = "nearest",
    align_corners: bool = False,
    antialias: bool = False,
) -> Tensor[Any, DT, Dev, Tp]:
    """`upsample2d` for volumes (N, C, D, H, W).

    >>> tt.zeros((1, 3, 4, 6, 8)).upsample3d(1.5, mode="trilinear").shape
    (1, 3, 6, 9, 12)
    """
    return _upsample(3, x, scale, size, mode, align_corners, antialias)


def pixel_shuffle(x: Tensor[Any, DT, Dev, Tp], factor: int) -> Tensor[Any, DT, Dev, Tp]:
    """From (..., C * r * r, H, W) to (..., C, H * r, W * r): each run of r * r channels becomes a square of pixels.

    >>> tt.arange(4).reshape(4, 1, 1).pixel_shuffle(2).tolist()
    [[[0, 1], [2, 3]]]
    """
    shape = windows.pixel_shuffle(x.shape, factor)
    squares = x.reshape(prod(shape[:-3]), shape[-3], factor, factor, *x.shape[-2:])
    # A copy is slow if its innermost axis is as short as the factor, so the channels go there.
    return squares.permute(0, 4, 2, 5, 3, 1).reshape(*shape[:-3], *shape[-2:], shape[-3]).moveaxis(-1, -3)


def pixel_unshuffle(x: Tensor[Any, DT, Dev, Tp], factor: int) -> Tensor[Any, DT, Dev, Tp]:
    """The inverse of `pixel_shuffle`.

    >>> tt.tensor([[[0, 1], [2, 3]]]).pixel_unshuffle(2).tolist()
    [[[0]], [[1]], [[2]], [[3]]]
    """
    shape = windows.pixel_unshuffle(x.shape, factor)
    squares = x.reshape(prod(shape[:-3]), x.shape[-3], shape[-2], factor, shape[-1], factor)
    return squares.permute(0, 1, 3, 5, 2, 4).reshape(shape)
