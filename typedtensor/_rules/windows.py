"""Rules for convolutions, pools and upsampling. Their inputs are a batch, channels, and one to three spatial axes."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any, TypeAlias

from typedtensor._errors import ShapeError
from typedtensor._rules.arguments import Dims, fits, integer, pair, per_axis
from typedtensor._rules.dims import UNKNOWN, Symbolic, below, differ, divide, exceeds, show

Ints: TypeAlias = int | Sequence[int]
Scale: TypeAlias = float | Sequence[float]

# By the number of spatial axes.
_LAYOUTS = {1: "(N, C, L)", 2: "(N, C, H, W)", 3: "(N, C, D, H, W)"}
SMOOTH_MODES = {1: ("linear",), 2: ("bilinear", "bicubic"), 3: ("trilinear",)}


def _check_layout(op: str, x: Dims, axes: int) -> None:
    if len(x) != axes + 2:
        hint = " One example needs .unsqueeze(0), and one channel .unsqueeze(1)." if len(x) == axes + 1 else ""
        raise ShapeError(f"{op}: the input must be {_LAYOUTS[axes]}, not {show(x)}.{hint}")


def _check_channels(op: str, x: Dims, weight: Dims, channels: int) -> None:
    if differ(x[1], channels):
        hint = " Channels go on axis 1: did you mean to permute?" if x[-1] == channels else ""
        raise ShapeError(
            f"{op}: the input {show(x)} has {x[1]} channels, but the weight {show(weight)} takes {channels}.{hint}"
        )


def _check_weight(op: str, weight: Dims, axes: int, groups: int) -> None:
    if len(weight) != axes + 2 or any(size == 0 for size in weight[2:]):
        raise ShapeError(
            f"{op}: the weight must have {axes + 2} dims and a kernel that is not empty, not {show(weight)}"
        )
    if divide(weight[0], integer(op, "groups", groups, 1)) is None:
        raise ShapeError(
            f"{op}: the weight {show(weight)} has {weight[0]} channels, which do not divide into {groups} groups"
        )


def conv_padding(
    op: str, kernel: Dims, stride: Ints = 1, padding: Ints | str = 0, dilation: Ints = 1
) -> tuple[tuple[int, int], ...]:
    """(before, after) for each axis of `kernel`. As in PyTorch, "same" puts an odd element after."""
    if not isinstance(padding, str):
        return tuple([(each, each) for each in per_axis(op, "padding", padding, len(kernel), 0)])
    if padding == "valid":
        return ((0, 0),) * len(kernel)
    if padding != "same":
        raise ShapeError(f'{op}: padding must be ints, "same" or "valid", not {padding!r}')
    if any(below(1, step) for step in per_axis(op, "stride", stride, len(kernel), 1)):
        raise ShapeError(f'{op}: padding="same" needs a stride of 1, not {stride}. Give the padding as a number.')
    gaps = per_axis(op, "dilation", dilation, len(kernel), 1)
    totals = [gap * (size - 1) for size, gap in zip(kernel, gaps, strict=True)]
    return tuple([(total // 2, total - total // 2) for total in totals])


def _slide(op: str, x: Dims, spans: Sequence[int], strides: Dims, sides: Sequence[tuple[int, int]]) -> Dims:
    """How many windows fit along each spatial axis."""
    padded = [before + size + after for size, (before, after) in zip(x[2:], sides, strict=True)]
    if any(map(exceeds, spans, padded)):
        raise ShapeError(
            f"{op}: the window {show(spans)} is larger than the input {show(x)}, which is {show(padded)} with its "
            "padding. Pad it, or shrink it less beforehand."
        )
    return tuple([(size - span) // step + 1 for size, span, step in zip(padded, spans, strides, strict=True)])


def _conv(
    op: str, axes: int, x: Dims, weight: Dims, stride: Ints, padding: Ints | str, dilation: Ints, groups: int
) -> Dims:
    _check_layout(op, x, axes)
    _check_weight(op, weight, axes, groups)
    _check_channels(op, x, weight, weight[1] * groups)
    kernel = weight[2:]
    gaps = per_axis(op, "dilation", dilation, axes, 1)
    spans = [gap * (size - 1) + 1 for size, gap in zip(kernel, gaps, strict=True)]
    sides = conv_padding(op, kernel, stride, padding, dilation)
    return fits(op, (x[0], weight[0], *_slide(op, x, spans, per_axis(op, "stride", stride, axes, 1), sides)))


def conv1d(
    x: Dims, weight: Dims, stride: Ints = 1, padding: Ints | str = 0, dilation: Ints = 1, groups: int = 1
) -> Dims:
    return _conv("conv1d", 1, x, weight, stride, padding, dilation, groups)


def conv2d(
    x: Dims, weight: Dims, stride: Ints = 1, padding: Ints | str = 0, dilation: Ints = 1, groups: int = 1
) -> Dims:
    return _conv("conv2d", 2, x, weight, stride, padding, dilation, groups)


def conv_transpose2d(
    x: Dims,
    weight: Dims,
    stride: Ints = 1,
    padding: Ints = 0,
    output_padding: Ints = 0,
    groups: int = 1,
    dilation: Ints = 1,
) -> Dims:
    """The weight is (in, out / groups, height, width), as in PyTorch."""
    op = "conv_transpose2d"
    _check_layout(op, x, 2)
    _check_weight(op, weight, 2, groups)
    _check_channels(op, x, weight, weight[0])
    strides, gaps = pair(op, "stride", stride, 1), pair(op, "dilation", dilation, 1)
    crops, extras = pair(op, "padding", padding, 0), pair(op, "output_padding", output_padding, 0)
    sizes = []
    for size, kernel, step, gap, crop, extra in zip(x[2:], weight[2:], strides, gaps, crops, extras, strict=True):
        if below(step - 1, extra) and below(gap - 1, extra):
            raise ShapeError(f"{op}: output_padding {output_padding} must be less than the stride or the dilation")
        sizes.append((size - 1) * step - 2 * crop + gap * (kernel - 1) + extra + 1)
    if 0 in x[2:] or any(below(size, 1) for size in sizes):
        raise ShapeError(
            f"{op}: the input {show(x)} with the weight {show(weight)} and padding {padding} leaves no output"
        )
    return fits(op, (x[0], weight[1] * groups, *sizes))


def _check_image(op: str, x: Dims, axes: int = 2) -> None:
    _check_layout(op, x, axes)
    if 0 in x[2:]:
        raise ShapeError(f"{op}: the images of {show(x)} have no pixels")


def pool2d(op: str, x: Dims, size: Ints, stride: Ints | None = None, padding: Ints = 0) -> Dims:
    _check_image(op, x)
    window, pads = pair(op, "size", size, 1), pair(op, "padding", padding, 0)
    if any(below(span, 2 * each) for span, each in zip(window, pads, strict=True)):
        raise ShapeError(f"{op}: the padding {padding} must be at most half of the window {size}")
    strides = window if stride is None else pair(op, "stride", stride, 1)
    return (*x[:2], *_slide(op, x, window, strides, [(each, each) for each in pads]))


def max_pool2d(x: Dims, size: Ints, stride: Ints | None = None, padding: Ints = 0) -> Dims:
    return pool2d("max_pool2d", x, size, stride, padding)


def avg_pool2d(x: Dims, size: Ints, stride: Ints | None = None, padding: Ints = 0) -> Dims:
    return pool2d("avg_pool2d", x, size, stride, padding)


def adaptive_pool2d(op: str, x: Dims, size: Ints) -> Dims:
    _check_image(op, x)
    return fits(op, (*x[:2], *pair(op, "size", size, 1)))


def adaptive_avg_pool2d(x: Dims, size: Ints) -> Dims:
    return adaptive_pool2d("adaptive_avg_pool2d", x, size)


def adaptive_max_pool2d(x: Dims, size: Ints) -> Dims:
    return adaptive_pool2d("adaptive_max_pool2d", x, size)


def scales(op: str, name: str, scale: Scale, axes: int) -> tuple[float, ...]:
    """A factor, or one for each axis, as one for each. Whole ones become ints."""
    given: tuple[Any, ...] = tuple(scale) if isinstance(scale, (tuple, list)) else (scale,) * axes
    if len(given) != axes or not all(map(_is_factor, given)):
        raise ShapeError(f"{op}: {name} must be a number above 0 or {axes} of them, not {scale!r}")
    return tuple(map(_plain, given))


def _is_factor(value: Any) -> bool:
    is_number = not isinstance(value, bool) and isinstance(value, Real)
    return isinstance(value, Symbolic) or (is_number and 0 < value < 2**31)


def _plain(factor: Any) -> Any:
    return factor if isinstance(factor, Symbolic) else float(factor) if factor % 1 else int(factor)


def _scaled(size: int, factor: float) -> int:
    if not isinstance(factor, float):
        return size * factor
    if not isinstance(size, Symbolic):
        return math.floor(size * factor)
    top, bottom = factor.as_integer_ratio()
    scaled: int = size * top // bottom if bottom <= 1024 else UNKNOWN  # any other product is rounded
    return scaled


def upsample(op: str, axes: int, x: Dims, scale: Scale | None = None, size: Ints | None = None) -> Dims:
    _check_image(op, x, axes)
    if scale is None and size is not None:
        return fits(op, (*x[:2], *per_axis(op, "size", size, axes, 1)))
    if scale is None or size is not None:
        raise ShapeError(f"{op}: give either scale or size")
    sizes = tuple(map(_scaled, x[2:], scales(op, "scale", scale, axes)))
    if 0 in sizes:
        raise ShapeError(f"{op}: a scale of {scale} leaves nothing of {show(x)}")
    return fits(op, (*x[:2], *sizes))


def upsample_axes(mode: str, *settings: Scale | None) -> int | None:
    """The number of spatial axes that a layer's mode or a tuple among its settings is for, if any."""
    counts = [axes for axes, modes in SMOOTH_MODES.items() if mode in modes]
    counts += [len(each) for each in settings if isinstance(each, (tuple, list))]
    if counts and counts[0] not in _LAYOUTS:
        raise ShapeError(f"Upsample: resizes one to three axes, not {counts[0]}")
    return counts[0] if counts else None


def upsample_layer(x: Dims, scale: Scale | None, size: Ints | None, mode: str) -> Dims:
    axes = upsample_axes(mode, scale, size) or (len(x) - 2 if len(x) - 2 in _LAYOUTS else 2)
    return upsample("Upsample", axes, x, scale, size)
