"""Resizing and adaptive pooling, whose tables come from the sizes and so would fix them."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from typedtensor import _rules
from typedtensor._core.apply import apply
from typedtensor._core.primitive import Primitive, Spec
from typedtensor._core.tensor import new_tensor
from typedtensor._devices import Device
from typedtensor._dtypes import computed_as, float32, float64
from typedtensor._kernels.buffer import Buffer, Dims
from typedtensor._onnx.graph import Graph, Value, is_dynamic
from typedtensor._ops import _checks, resize
from typedtensor._ops.choose import maximum, minimum, where
from typedtensor._ops.conv import Ints
from typedtensor._ops.creation import arange
from typedtensor._rules import pools
from typedtensor._rules.tapes import TRACED
from typedtensor._tensor import AnyTensor

Op = Callable[..., AnyTensor]


class _Resize(NamedTuple):
    device: Device
    shape: Dims
    mode: str
    scale: resize.Scale | None
    align_corners: bool
    antialias: bool

    def run(self, x: Buffer) -> object:
        return resize.resized("resize", new_tensor(x, self.device), *self[1:])._data


RESIZE = Primitive("resize", infer=lambda how, x: Spec(how.shape, x.dtype), kernel=lambda backend, how, x: how.run(x))


def resize_row(g: Graph, how: _Resize, x: Value) -> Value:
    is_nearest, scales = how.mode.startswith("nearest"), _scales(how.scale, len(x.shape))
    by_sizes = not scales or how.align_corners
    places = "align_corners" if how.align_corners else "asymmetric" if is_nearest else "half_pixel"
    return g.op(
        "Resize",
        g.cast(x, float32),
        None,
        None if by_sizes else g.constant([1, 1, *scales], float32),
        how.shape if by_sizes else None,
        mode="nearest" if is_nearest else "cubic" if how.mode == "bicubic" else "linear",
        coordinate_transformation_mode=places,
        nearest_mode="floor",
        cubic_coeff_a=-0.5 if how.antialias else -0.75,
        antialias=int(how.antialias),
        exclude_outside=int(how.antialias),
    )


def _scales(scale: resize.Scale | None, rank: int) -> tuple[float, ...]:
    return () if scale is None else tuple(_rules.scales("resize", "scale", scale, rank - 2))


def resized(
    op: Op,
    name: str,
    x: AnyTensor,
    shape: Dims,
    mode: str,
    scale: resize.Scale | None = None,
    align_corners: bool = False,
    antialias: bool = False,
) -> AnyTensor:
    scales, is_nearest = _scales(scale, x.ndim), mode.startswith("nearest")
    are_whole = all(each % 1 == 0 for each in scales)
    # A runtime finds its places in float32, which must not decide between two pixels or two sizes.
    is_exact = bool(scales) and are_whole if is_nearest else all(n * 8 % 1 == 0 and not 1 < n < 1.5 for n in scales)
    if mode != "area" and shape != x.shape and is_exact and x._state != TRACED and x.dtype is not float64:
        return apply(name, RESIZE, _Resize(x.device, shape, mode, scale, align_corners, antialias), x)
    if not any(map(is_dynamic, x.shape[2:] + shape[2:])) or not (is_nearest or mode == "area"):
        return op(name, x, shape, mode, scale, align_corners, antialias)
    y: AnyTensor = x.astype(computed_as(x.dtype))
    for axis, own in zip(range(2, x.ndim), scales or [1] * (x.ndim - 2), strict=True):
        length, count = x.shape[axis], shape[axis]
        if mode == "area":
            values, is_real = _in_bins(y, axis, count)
            y = where(is_real, values, 0).sum(axis + 1) / is_real.astype(y.dtype).sum(1)
            continue
        doubled = 2 * arange(count, device=x.device) + (mode == "nearest-exact")
        places = doubled * length // (2 * count)
        if own % 1:
            places = (doubled.astype(float32) * (0.5 / own)).astype(places.dtype)
        y = y.take(minimum(places, length - 1), axis)
    return y.astype(x.dtype)


def _in_bins(x: AnyTensor, axis: int, count: int) -> tuple[AnyTensor, AnyTensor]:
    """As `resize.bins`: x with the axis split into bins and their places, and which of those places are no padding."""
    length, bins = x.shape[axis], arange(count, device=x.device).unsqueeze(1)
    starts, ends = bins * length // count, (bins * length + length + count - 1) // count
    places = starts + arange((length + count - 1) // count + 1, device=x.device)
    return x.take(minimum(places, ends - 1), axis), (places < ends).reshape(*places.shape, *[1] * (x.ndim - axis - 1))


def adaptive_max_pool(op: Op, name: str, axes: int, x: AnyTensor, size: Ints) -> AnyTensor:
    _checks.operands(name, x)
    shape = pools.adaptive(name, axes, x.shape, size)
    if not any(map(is_dynamic, x.shape[2:] + shape[2:])):
        return op(name, axes, x, size)
    for axis in range(2, x.ndim):
        x = x.max(axis, keepdims=True) if shape[axis] == 1 else _in_bins(x, axis, shape[axis])[0].max(axis + 1)
    return x


def over_what_counts(op: Op, y: AnyTensor, slides: list[pools.Slide], with_padding: bool) -> AnyTensor:
    if not any(is_dynamic(slide.length) for slide in slides):
        return op(y, slides, with_padding)
    for after, (length, count, span, step, margin, _) in enumerate(reversed(slides)):
        starts, reach = arange(count, device=y.device) * step - margin, margin if with_padding else 0
        counted = minimum(starts + span, length + reach) - maximum(starts, -reach)
        y = y * (span / counted.astype(y.dtype)).reshape(count, *[1] * after)
    return y
