"""Rules for convolutions and resizing. Their inputs are a batch, channels, and one to three spatial axes."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any, TypeAlias

from typedtensor._errors import ShapeError
from typedtensor._rules.arguments import Dims, fits, integer, per_axis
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


def wrong_bias(op: str, channels: Dims, bias: Dims) -> ShapeError:
    return ShapeError(f"{op}: the bias must be {show(channels)}, not {show(bias)}")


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


def slide(op: str, x: Dims, spans: Sequence[int], strides: Dims, sides: Sequence[tuple[int, int]]) -> Dims:
    """How many windows fit along each spatial axis."""
    padded = [before + size + after for size, (before, after) in zip(x[2:], sides, strict=True)]
    if any(map(exceeds, spans, padded)):
        window, room = (show(each) if len(each) > 1 else each[0] for each in (spans, padded))
        raise ShapeError(
            f"{op}: the window {window} is larger than the input {show(x)}, which is {room} with its "
            "padding. Pad it, or shrink it less beforehand."
        )
    return tuple([(size - span) // step + 1 for size, span, step in zip(padded, spans, strides, strict=True)])


def conv(
    op: str,
    axes: int,
    x: Dims,
    weight: Dims,
    stride: Ints = 1,
    padding: Ints | str = 0,
    dilation: Ints = 1,
    groups: int = 1,
) -> Dims:
    _check_layout(op, x, axes)
    _check_weight(op, weight, axes, groups)
    _check_channels(op, x, weight, weight[1] * groups)
    kernel = weight[2:]
    gaps = per_axis(op, "dilation", dilation, axes, 1)
    spans = [gap * (size - 1) + 1 for size, gap in zip(kernel, gaps, strict=True)]
    sides = conv_padding(op, kernel, stride, padding, dilation)
    return fits(op, (x[0], weight[0], *slide(op, x, spans, per_axis(op, "stride", stride, axes, 1), sides)))


def conv_transpose(
    op: str,
    axes: int,
    x: Dims,
    weight: Dims,
    stride: Ints = 1,
    padding: Ints = 0,
    output_padding: Ints = 0,
    groups: int = 1,
    dilation: Ints = 1,
) -> Dims:
    """The weight is (in, out / groups, *kernel), as in PyTorch."""
    _check_layout(op, x, axes)
    _check_weight(op, weight, axes, groups)
    _check_channels(op, x, weight, weight[0])
    strides, gaps = per_axis(op, "stride", stride, axes, 1), per_axis(op, "dilation", dilation, axes, 1)
    crops, extras = per_axis(op, "padding", padding, axes, 0), per_axis(op, "output_padding", output_padding, axes, 0)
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


def check_image(op: str, x: Dims, axes: int) -> None:
    _check_layout(op, x, axes)
    if 0 in x[2:]:
        raise ShapeError(f"{op}: the images of {show(x)} have no pixels")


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
    check_image(op, x, axes)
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


def pad_sides(op: str, axes: int, x: Dims, padding: Ints) -> list[tuple[int, int]]:
    """(before, after) for each of the last axes, from a layer's padding, which starts at the very last."""
    if len(x) < axes:
        raise ShapeError(f"{op}: pads the last {axes} axes, and {show(x)} has fewer")
    widths = per_axis(op, "padding", padding, 2 * axes, 0)
    return list(zip(widths[::2], widths[1::2], strict=True))[::-1]


def _check_pixels(op: str, x: Dims) -> None:
    if len(x) < 3:
        raise ShapeError(f"{op}: the input must be (..., C, H, W), not {show(x)}")


def pixel_shuffle(x: Dims, factor: int) -> Dims:
    _check_pixels("pixel_shuffle", x)
    factor = integer("pixel_shuffle", "factor", factor, 1)
    if (channels := divide(x[-3], factor * factor)) is None:
        raise ShapeError(f"pixel_shuffle: the {x[-3]} channels of {show(x)} do not divide into squares of {factor}")
    return fits("pixel_shuffle", (*x[:-3], channels, x[-2] * factor, x[-1] * factor))


def pixel_unshuffle(x: Dims, factor: int) -> Dims:
    _check_pixels("pixel_unshuffle", x)
    factor = integer("pixel_unshuffle", "factor", factor, 1)
    if None in (sizes := [divide(size, factor) for size in x[-2:]]):
        raise ShapeError(f"pixel_unshuffle: the images of {show(x)} do not divide into squares of {factor}")
    return fits("pixel_unshuffle", (*x[:-3], x[-3] * factor * factor, *sizes))


def grid_sample(x: Dims, grid: Dims) -> Dims:
    axes = 3 if len(x) == 5 else 2
    check_image("grid_sample", x, axes)
    if len(grid) != len(x) or differ(grid[0], x[0]) or differ(grid[-1], axes):
        wanted = f"({x[0]}, {'D, ' * (axes - 2)}H, W, {axes})"
        raise ShapeError(f"grid_sample: the grid for {show(x)} must be {wanted}, not {show(grid)}")
    return fits("grid_sample", (*x[:2], *grid[1:-1]))
