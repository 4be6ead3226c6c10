"""Convolutions, with PyTorch's layouts: sequences are (N, C, L), images (N, C, H, W), volumes (N, C, D, H, W)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

from typedtensor import _rules
from typedtensor._core.apply import apply
from typedtensor._core.primitives.layout import PLACE, along
from typedtensor._core.primitives.windows import CONV, CONV_INPUT
from typedtensor._core.tensor import TensorBase
from typedtensor._errors import ShapeError
from typedtensor._kernels.buffer import Dims
from typedtensor._kernels.fused import Window
from typedtensor._ops import _checks
from typedtensor._ops._typing import DT, Dev
from typedtensor._ops.join import concat
from typedtensor._ops.reshape import reshaped
from typedtensor._rules import windows

if TYPE_CHECKING:
    from typedtensor._tensor import AnyTensor, Tensor

Ints = int | Sequence[int]
Padding = Ints | Literal["same", "valid"]


def planes(x: AnyTensor) -> AnyTensor:
    """Volumes as a batch of images."""
    return x.transpose(1, 2).flatten(0, 1)


def volumes(x: AnyTensor, batch: int, depth: int) -> AnyTensor:
    """The inverse of `planes`."""
    return x.reshape(batch, depth, *x.shape[1:]).transpose(1, 2)


def _window(image: Dims, output: Dims, size: Dims, stride: Dims, padding: Dims, dilation: Dims) -> Window:
    """Over the last two spatial axes. A sequence is an image of one row."""
    if len(stride) == 1:
        return Window((1, image[2]), (1, output[2]), (1, size[2]), (1, stride[0]), (0, padding[0]), (1, dilation[0]))
    return Window(*[(each[-2], each[-1]) for each in (image, output, size, stride, padding, dilation)])


def _check_bias(name: str, bias: AnyTensor | None, channels: int) -> None:
    if bias is not None and bias.shape != (channels,):
        raise windows.wrong_bias(name, (channels,), bias.shape)


def _by_plane(x: AnyTensor) -> AnyTensor:
    """Filters (O, C, d, h, w) as those of images, where each plane has channels of its own."""
    return x.transpose(1, 2).flatten(1, 2)


def _check_operands(name: str, x: AnyTensor, weight: AnyTensor, bias: AnyTensor | None, stride: object) -> None:
    if stride is None or isinstance(stride, TensorBase):  # PyTorch takes the bias in this place
        raise ShapeError(f"{name}: the stride comes after the weight. Write the bias as bias=, or leave it out.")
    _checks.operands(name, x, _checks.tensor(name, weight), bias)


def _conv(
    axes: int,
    x: AnyTensor,
    weight: AnyTensor,
    bias: AnyTensor | None,
    stride: Ints,
    padding: Padding,
    dilation: Ints,
    groups: int,
) -> AnyTensor:
    name = f"conv{axes}d"
    _check_operands(name, x, weight, bias, stride)
    shape = windows.conv(name, axes, x.shape, weight.shape, stride, padding, dilation, groups)
    _check_bias(name, bias, shape[1])
    sides = windows.conv_padding(name, weight.shape[2:], stride, padding, dilation)
    strides, gaps = _rules.per_axis(name, "stride", stride, axes), _rules.per_axis(name, "dilation", dilation, axes)
    settings = _window(x.shape, shape, weight.shape, strides, next(zip(*sides, strict=True)), gaps), int(groups)
    if axes == 1:
        return reshaped(name, apply(name, CONV, settings, x.unsqueeze(2), weight.unsqueeze(2), bias), shape)
    if axes == 2:
        return apply(name, CONV, settings, x, weight, bias)
    # The planes under a filter stand side by side as channels, and those lie last in memory as the kernels prefer.
    y = x.permute(0, 2, 3, 4, 1).pad([(0, 0), sides[0], (0, 0), (0, 0), (0, 0)])
    y = y.reshape(*y.shape[:4], int(groups), weight.shape[1])
    starts, reach = range(0, weight.shape[2] * gaps[0], gaps[0]), (shape[2] - 1) * strides[0] + 1
    y = concat([y[:, start : start + reach : strides[0]] for start in starts], 5)
    y = apply(name, CONV, settings, y.flatten(4).flatten(0, 1).permute(0, 3, 1, 2), _by_plane(weight), bias)
    return volumes(y, shape[0], shape[2])


def _conv_transpose(
    axes: int,
    x: AnyTensor,
    weight: AnyTensor,
    bias: AnyTensor | None,
    stride: Ints,
    padding: Ints,
    output_padding: Ints,
    groups: int,
    dilation: Ints,
) -> AnyTensor:
    name = f"conv_transpose{axes}d"
    _check_operands(name, x, weight, bias, stride)
    shape = windows.conv_transpose(name, axes, x.shape, weight.shape, stride, padding, output_padding, groups, dilation)
    _check_bias(name, bias, shape[1])
    strides, crops, gaps = (_rules.per_axis(name, "a setting", each, axes) for each in (stride, padding, dilation))
    # The convolution that would take the output back to x. This op's forward pass is that one's backward pass.
    settings = _window(shape, x.shape, weight.shape, strides, crops, gaps), int(groups)
    if axes == 1:
        y = reshaped(name, apply(name, CONV_INPUT, settings, x.unsqueeze(2), weight.unsqueeze(2)), shape)
    elif axes == 2:
        y = apply(name, CONV_INPUT, settings, x, weight)
    else:
        (batch, _, depth, *_), (_, width, taps, *_) = x.shape, weight.shape
        y = apply(name, CONV_INPUT, settings, planes(x), _by_plane(weight))
        y = y.permute(0, 2, 3, 1).reshape(batch, depth, *shape[3:], int(groups), taps, width)
        room = (batch, shape[2] + 2 * crops[0], *shape[3:], int(groups), width)
        regions = tuple([along(room, 1, tap * gaps[0], depth, strides[0]) for tap in range(taps)])
        y = apply(name, PLACE, (room, regions, 0), *[y[..., tap, :] for tap in range(taps)])
        y = y[:, crops[0] : crops[0] + shape[2]].flatten(4).permute(0, 4, 1, 2, 3)
    return y if bias is None else y + bias.reshape(-1, *[1] * axes)


def conv1d(
    x: Tensor[Any, DT, Dev, Any],
    weight: Tensor[Any, DT, Dev, Any],
    stride: Ints = 1,
    padding: Padding = 0,
    dilation: Ints = 1,
    groups: int = 1,
    *,
    bias: Tensor[Any, DT, Dev, Any] | None = None,
) -> Tensor[Any, DT, Dev, Any]:
    """Slide filters (out, in / groups, length) along sequences.

    >>> tt.tensor([[[1.0, 2.0, 4.0]]]).conv1d(tt.tensor([[[-1.0, 1.0]]])).tolist()
    [[[1.0, 2.0]]]
    """
    return _conv(1, x, weight, bias, stride, padding, dilation, groups)


def conv2d(
    x: Tensor[Any, DT, Dev, Any],
    weight: Tensor[Any, DT, Dev, Any],
    stride: Ints = 1,
    padding: Padding = 0,
    dilation: Ints = 1,
    groups: int = 1,
    *,
    bias: Tensor[Any, DT, Dev, Any] | None = None,
) -> Tensor[Any, DT, Dev, Any]:
    """Slide filters (out, in / groups, height, width) over images. Each setting is an int or a (height, width) pair.

    >>> image = tt.arange(9.0).reshape(1, 1, 3, 3)
    >>> image.conv2d(tt.ones((1, 1, 2, 2))).tolist()
    [[[[8.0, 12.0], [20.0, 24.0]]]]
    >>> image.conv2d(tt.ones((5, 1, 2, 2)), padding="same").shape
    (1, 5, 3, 3)
    """
    return _conv(2, x, weight, bias, stride, padding, dilation, groups)


def conv3d(
    x: Tensor[Any, DT, Dev, Any],
    weight: Tensor[Any, DT, Dev, Any],
    stride: Ints = 1,
    padding: Padding = 0,
    dilation: Ints = 1,
    groups: int = 1,
    *,
    bias: Tensor[Any, DT, Dev, Any] | None = None,
) -> Tensor[Any, DT, Dev, Any]:
    """Slide filters (out, in / groups, depth, height, width) through volumes.

    >>> tt.ones((1, 1, 2, 2, 3)).conv3d(tt.ones((1, 1, 2, 2, 2))).tolist()
    [[[[[8.0, 8.0]]]]]
    """
    return _conv(3, x, weight, bias, stride, padding, dilation, groups)


def conv_transpose1d(
    x: Tensor[Any, DT, Dev, Any],
    weight: Tensor[Any, DT, Dev, Any],
    stride: Ints = 1,
    padding: Ints = 0,
    output_padding: Ints = 0,
    groups: int = 1,
    dilation: Ints = 1,
    *,
    bias: Tensor[Any, DT, Dev, Any] | None = None,
) -> Tensor[Any, DT, Dev, Any]:
    """The transpose of `conv1d`, with filters (in, out / groups, length).

    >>> tt.tensor([[[1.0, 2.0]]]).conv_transpose1d(tt.ones((1, 1, 3)), stride=2).tolist()
    [[[1.0, 1.0, 3.0, 2.0, 2.0]]]
    """
    return _conv_transpose(1, x, weight, bias, stride, padding, output_padding, groups, dilation)


def conv_transpose2d(
    x: Tensor[Any, DT, Dev, Any],
    weight: Tensor[Any, DT, Dev, Any],
    stride: Ints = 1,
    padding: Ints = 0,
    output_padding: Ints = 0,
    groups: int = 1,
    dilation: Ints = 1,
    *,
    bias: Tensor[Any, DT, Dev, Any] | None = None,
) -> Tensor[Any, DT, Dev, Any]:
    """The transpose of `conv2d`: each pixel adds a scaled filter (in, out / groups, height, width) to the output.

    >>> tt.tensor([[[[1.0, 2.0]]]]).conv_transpose2d(tt.ones((1, 1, 2, 2)), stride=2).tolist()
    [[[[1.0, 1.0, 2.0, 2.0], [1.0, 1.0, 2.0, 2.0]]]]
    """
    return _conv_transpose(2, x, weight, bias, stride, padding, output_padding, groups, dilation)


def conv_transpose3d(
    x: Tensor[Any, DT, Dev, Any],
    weight: Tensor[Any, DT, Dev, Any],
    stride: Ints = 1,
    padding: Ints = 0,
    output_padding: Ints = 0,
    groups: int = 1,
    dilation: Ints = 1,
    *,
    bias: Tensor[Any, DT, Dev, Any] | None = None,
) -> Tensor[Any, DT, Dev, Any]:
    """The transpose of `conv3d`, with filters (in, out / groups, depth, height, width).

    >>> tt.zeros((1, 8, 3, 4, 5)).conv_transpose3d(tt.zeros((8, 4, 2, 2, 2)), stride=2).shape
    (1, 4, 6, 8, 10)
    """
    return _conv_transpose(3, x, weight, bias, stride, padding, output_padding, groups, dilation)
