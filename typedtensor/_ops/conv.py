"""Convolutions, with PyTorch's layouts: images are (N, C, H, W), and sequences (N, C, L)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

from typedtensor import _rules
from typedtensor._core.apply import apply
from typedtensor._core.primitives.windows import CONV, CONV_INPUT
from typedtensor._errors import ShapeError
from typedtensor._kernels.buffer import Dims
from typedtensor._kernels.fused import Pair, Window
from typedtensor._ops import _checks
from typedtensor._ops._typing import DT, Dev
from typedtensor._ops.reshape import reshaped

if TYPE_CHECKING:
    from typedtensor._tensor import AnyTensor, Tensor

Ints = int | Sequence[int]
Padding = Ints | Literal["same", "valid"]


def _spatial(shape: Dims) -> Pair:
    return shape[2], shape[3]


def _check_bias(name: str, bias: AnyTensor | None, channels: int) -> None:
    if bias is not None and bias.shape != (channels,):
        raise ShapeError(f"{name}: the bias must be ({channels},), not {_rules.show(bias.shape)}")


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
    name = "conv2d"
    _checks.operands(name, x, _checks.tensor(name, weight), bias)
    shape = _rules.conv2d(x.shape, weight.shape, stride, padding, dilation, groups)
    (top, _), (left, _) = _rules.conv_padding(name, weight.shape[2:], stride, padding, dilation)
    strides, gaps = _rules.pair(name, "stride", stride), _rules.pair(name, "dilation", dilation)
    window = Window(_spatial(x.shape), _spatial(shape), _spatial(weight.shape), strides, (top, left), gaps)
    _check_bias(name, bias, shape[1])
    return apply(name, CONV, (window, int(groups)), x, weight, bias)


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
    name = "conv1d"
    _checks.operands(name, x, _checks.tensor(name, weight), bias)
    shape = _rules.conv1d(x.shape, weight.shape, stride, padding, dilation, groups)
    ((left, _),) = _rules.conv_padding(name, weight.shape[2:], stride, padding, dilation)
    (step,), (gap,) = _rules.per_axis(name, "stride", stride, 1), _rules.per_axis(name, "dilation", dilation, 1)
    window = Window((1, x.shape[2]), (1, shape[2]), (1, weight.shape[2]), (1, step), (0, left), (1, gap))
    _check_bias(name, bias, shape[1])
    return reshaped(name, apply(name, CONV, (window, int(groups)), x.unsqueeze(2), weight.unsqueeze(2), bias), shape)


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
    name = "conv_transpose2d"
    _checks.operands(name, x, _checks.tensor(name, weight), bias)
    shape = _rules.conv_transpose2d(x.shape, weight.shape, stride, padding, output_padding, groups, dilation)
    _check_bias(name, bias, shape[1])
    strides, gaps = _rules.pair(name, "stride", stride), _rules.pair(name, "dilation", dilation)
    crops, groups = _rules.pair(name, "padding", padding), int(groups)
    # The convolution that would take the output back to x. This op's forward pass is that one's backward pass.
    window = Window(_spatial(shape), _spatial(x.shape), _spatial(weight.shape), strides, crops, gaps)
    out = apply(name, CONV_INPUT, (window, groups), x, weight)
    return out if bias is None else out + bias.reshape(-1, 1, 1)
