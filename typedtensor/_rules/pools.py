"""Rules for pools of one to three spatial axes."""

from typing import NamedTuple

from typedtensor._errors import ShapeError
from typedtensor._rules.arguments import Dims, fits, per_axis
from typedtensor._rules.dims import below, show
from typedtensor._rules.windows import Ints, check_image, slide


class Slide(NamedTuple):
    """How a window slides along one axis. The fields are those of a kernel's `Window`."""

    length: int
    windows: int
    size: int
    stride: int
    padding: int
    dilation: int


def check_padding(op: str, axes: int, size: Ints, padding: Ints) -> tuple[Dims, Dims]:
    """The window and the padding for each axis."""
    window, pads = per_axis(op, "size", size, axes, 1), per_axis(op, "padding", padding, axes, 0)
    if any(below(span, 2 * each) for span, each in zip(window, pads, strict=True)):
        raise ShapeError(f"{op}: the padding {padding} must be at most half of the window {size}")
    return window, pads


def slides(
    op: str, axes: int, x: Dims, size: Ints, stride: Ints | None, padding: Ints, dilation: Ints, ceil_mode: bool
) -> list[Slide]:
    check_image(op, x, axes)
    (window, pads), gaps = check_padding(op, axes, size, padding), per_axis(op, "dilation", dilation, axes, 1)
    strides = window if stride is None else per_axis(op, "stride", stride, axes, 1)
    spans = [gap * (each - 1) + 1 for each, gap in zip(window, gaps, strict=True)]
    # Rounding up is more padding at the end, but no window may start in the padding.
    sides = [
        (pad, min(pad + step - 1, span - 1) if ceil_mode else pad)
        for span, step, pad in zip(spans, strides, pads, strict=True)
    ]
    found = list(map(Slide, x[2:], slide(op, x, spans, strides, sides), window, strides, pads, gaps))
    if any(map(_misses, found)):
        raise ShapeError(f"{op}: with a dilation of {dilation}, a window holds only padding, and nothing of {show(x)}")
    return found


def _misses(each: Slide) -> bool:
    if not below(each.length, each.dilation):
        return False
    starts = range(-each.padding, 0, each.stride)[: each.windows]
    return any(start % each.dilation >= each.length for start in starts)


def pool(
    op: str,
    axes: int,
    x: Dims,
    size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
) -> Dims:
    return (*x[:2], *[each.windows for each in slides(op, axes, x, size, stride, padding, dilation, ceil_mode)])


def avg_pool(
    op: str, axes: int, x: Dims, size: Ints, stride: Ints | None = None, padding: Ints = 0, ceil_mode: bool = False
) -> Dims:
    return pool(op, axes, x, size, stride, padding, 1, ceil_mode)


def adaptive(op: str, axes: int, x: Dims, size: Ints) -> Dims:
    check_image(op, x, axes)
    return fits(op, (*x[:2], *per_axis(op, "size", size, axes, 1)))
