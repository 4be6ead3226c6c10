"""The rows of convolutions and pools."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

from typedtensor._kernels.fused import Window
from typedtensor._onnx.graph import Graph, Value, is_dynamic


def _spans(window: Window) -> list[int]:
    return [(size - 1) * gap + 1 for size, gap in zip(window.size, window.dilation, strict=True)]


def _overhang(window: Window) -> list[int]:
    """How far the last window reaches past the image, on each axis."""
    sides = zip(window.image, window.output, _spans(window), window.stride, window.padding, strict=True)
    return [(output - 1) * stride + span - before - image for image, output, span, stride, before in sides]


def _padding_after(window: Window, axis: int) -> list[int]:
    """One that gives the output's size for images of every size, if there is any."""
    before, span, stride = window.padding[axis], _spans(window)[axis], window.stride[axis]
    fits = (window.image[axis] + before - span) + stride
    return [n for n in (before, *range(span + stride)) if (fits + n) // stride == window.output[axis]][:1]


def _slide(g: Graph, op: str, window: Window, x: Value, *others: Value | None, fill: float = 0, **more: Any) -> Value:
    pads = [*window.padding, *_padding_after(window, 0), *_padding_after(window, 1)]
    if len(pads) < 4 or (op != "Conv" and any(n >= size for n, size in zip(pads, window.size * 2, strict=True))):
        x, pads = g.op("Pad", x, [0, 0, *window.padding, 0, 0, *_overhang(window)], fill), [0] * 4
    more |= {"kernel_shape": window.size, "strides": window.stride, "pads": pads, "dilations": window.dilation}
    return g.op(op, x, *others, **more)


def conv(g: Graph, settings: tuple[Window, int], x: Value, weight: Value, bias: Value | None) -> Value:
    return _slide(g, "Conv", settings[0], x, weight, bias, group=settings[1])


def conv_input(g: Graph, settings: tuple[Window, int], y: Value, weight: Value) -> Value:
    (window, groups), crops = settings, _overhang(settings[0])
    spread = partial(g.op, "ConvTranspose", y, weight, group=groups, strides=window.stride, dilations=window.dilation)
    if any(is_dynamic(n) or -n >= stride for n, stride in zip(crops, window.stride, strict=True)):
        return g.op("Pad", spread(), [0, 0, *[-n for n in window.padding], 0, 0, *[-n for n in crops]])
    return spread(pads=[*window.padding, *[max(n, 0) for n in crops]], output_padding=[max(-n, 0) for n in crops])


def _is_global(window: Window) -> bool:
    return window.size == window.image and window.output == (1, 1) and not any(window.padding)


def avg_pool(g: Graph, window: Window, x: Value) -> Value:
    if _is_global(window):
        return g.op("GlobalAveragePool", x)
    return _slide(g, "AveragePool", window, x, count_include_pad=1)


def max_pool(g: Graph, window: Window, x: Value) -> list[Value | None]:
    """The winners, which only a gradient reads, are not given."""
    return [g.op("GlobalMaxPool", x) if _is_global(window) else _slide(g, "MaxPool", window, x, fill=-math.inf), None]
