"""Convolution layers. Images are (N, C, H, W) and sequences (N, C, L). A 2-D setting is an int or a pair."""

from __future__ import annotations

import math
from typing import Any, Generic, Literal, TypeVar

from typedtensor import _rules
from typedtensor._errors import ShapeError
from typedtensor._ops import _checks
from typedtensor._ops._checks import flag
from typedtensor._ops._typing import FloatDT, NewDev
from typedtensor._tensor import Tensor
from typedtensor._types import Args, Dim, Shape, Tp, Weight
from typedtensor.nn._arguments import optional, settings
from typedtensor.nn._linear import uniform_parameter
from typedtensor.nn._module import Module

N = TypeVar("N", bound=int)
In = TypeVar("In", bound=int)
Out = TypeVar("Out", bound=int)


class _Conv(Module[FloatDT, NewDev], Generic[Out, FloatDT, NewDev]):
    weight: Tensor[Any, FloatDT, NewDev, Weight]
    bias: Tensor[Shape[Out], FloatDT, NewDev, Weight]

    def _set_up(
        self,
        name: str,
        axes: int,
        in_channels: int,
        out_channels: int,
        kernel_size: int | tuple[int, ...],
        stride: int | tuple[int, ...],
        dilation: int | tuple[int, ...],
        groups: int,
        bias: bool,
    ) -> None:
        shape = _rules.conv_weight(name, axes, in_channels, out_channels, kernel_size, groups)
        self.in_channels, self.out_channels, self.groups = int(in_channels), int(out_channels), int(groups)
        self.kernel_size = shape[2:]
        self.stride = _rules.per_axis(name, "stride", stride, axes, 1)
        self.dilation = _rules.per_axis(name, "dilation", dilation, axes, 1)
        fan_in = math.prod(shape[1:])
        self.weight = uniform_parameter(shape, fan_in)
        self.bias = optional(uniform_parameter((self.out_channels,), fan_in) if flag(name, "bias", bias) else None)

    def _described(self, padding: object, output_padding: object = 0) -> str:
        return settings(
            self.in_channels,
            self.out_channels,
            self.kernel_size,
            stride=(self.stride, 1),
            padding=(padding, 0),
            output_padding=(output_padding, 0),
            dilation=(self.dilation, 1),
            groups=(self.groups, 1),
            bias=(self.bias is not None, True),
        )


class Conv1d(_Conv[Out, FloatDT, NewDev], Generic[In, Out, Args, FloatDT, NewDev]):
    """Filters (out, in / groups, length) that slide along sequences.

    >>> nn.Conv1d(4, 8, 3)(tt.zeros((2, 4, 10))).shape
    (2, 8, 8)
    """

    weight: Tensor[Shape[Out, Any, Any], FloatDT, NewDev, Weight]

    def __init__(
        self,
        in_channels: Dim[In],
        out_channels: Dim[Out],
        kernel_size: int | tuple[int],
        stride: int | tuple[int] = 1,
        padding: int | tuple[int] | Literal["same", "valid"] = 0,
        dilation: int | tuple[int] = 1,
        groups: int = 1,
        bias: bool = True,
    ) -> None:
        self._set_up("Conv1d", 1, in_channels, out_channels, kernel_size, stride, dilation, groups, bias)
        _rules.conv_padding("Conv1d", self.kernel_size, stride, padding, dilation)
        self.padding = padding

    def __call__(
        self, x: Tensor[Shape[N, In, Any], FloatDT, NewDev, Tp]
    ) -> Tensor[Shape[N, Out, Any], FloatDT, NewDev, Tp]:
        x = _checks.tensor("Conv1d", x)
        return x.conv1d(self.weight, self.stride, self.padding, self.dilation, self.groups, bias=self.bias)

    def _settings(self) -> str:
        return self._described(self.padding)


class Conv2d(_Conv[Out, FloatDT, NewDev], Generic[In, Out, Args, FloatDT, NewDev]):
    """Filters (out, in / groups, height, width) that slide over images.

    >>> nn.Conv2d(1, 32, 5)(tt.zeros((2, 1, 28, 28))).shape
    (2, 32, 24, 24)
    >>> nn.Conv2d(1, 32, 5, padding="same")(tt.zeros((2, 1, 28, 28))).shape
    (2, 32, 28, 28)
    """

    weight: Tensor[Shape[Out, Any, Any, Any], FloatDT, NewDev, Weight]

    def __init__(
        self,
        in_channels: Dim[In],
        out_channels: Dim[Out],
        kernel_size: int | tuple[int, int],
        stride: int | tuple[int, int] = 1,
        padding: int | tuple[int, int] | Literal["same", "valid"] = 0,
        dilation: int | tuple[int, int] = 1,
        groups: int = 1,
        bias: bool = True,
    ) -> None:
        self._set_up("Conv2d", 2, in_channels, out_channels, kernel_size, stride, dilation, groups, bias)
        _rules.conv_padding("Conv2d", self.kernel_size, stride, padding, dilation)
        self.padding = padding

    def __call__(
        self, x: Tensor[Shape[N, In, Any, Any], FloatDT, NewDev, Tp]
    ) -> Tensor[Shape[N, Out, Any, Any], FloatDT, NewDev, Tp]:
        x = _checks.tensor("Conv2d", x)
        return x.conv2d(self.weight, self.stride, self.padding, self.dilation, self.groups, bias=self.bias)

    def _settings(self) -> str:
        return self._described(self.padding)


class ConvTranspose2d(_Conv[Out, FloatDT, NewDev], Generic[In, Out, Args, FloatDT, NewDev]):
    """The transpose of `Conv2d`, which enlarges images. Its filters are (in, out / groups, height, width).

    >>> nn.ConvTranspose2d(8, 4, 4, stride=2, padding=1)(tt.zeros((2, 8, 7, 7))).shape
    (2, 4, 14, 14)
    """

    weight: Tensor[Shape[In, Any, Any, Any], FloatDT, NewDev, Weight]

    def __init__(
        self,
        in_channels: Dim[In],
        out_channels: Dim[Out],
        kernel_size: int | tuple[int, int],
        stride: int | tuple[int, int] = 1,
        padding: int | tuple[int, int] = 0,
        output_padding: int | tuple[int, int] = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: int | tuple[int, int] = 1,
    ) -> None:
        name = "ConvTranspose2d"
        self._set_up(name, 2, in_channels, out_channels, kernel_size, stride, dilation, groups, bias)
        self.padding = _rules.pair(name, "padding", padding, 0)
        self.output_padding = _rules.pair(name, "output_padding", output_padding, 0)
        for extra, step, gap in zip(self.output_padding, self.stride, self.dilation, strict=True):
            if extra >= max(step, gap):
                raise ShapeError(
                    f"{name}: output_padding {output_padding} must be less than the stride or the dilation"
                )

    def __call__(
        self, x: Tensor[Shape[N, In, Any, Any], FloatDT, NewDev, Tp]
    ) -> Tensor[Shape[N, Out, Any, Any], FloatDT, NewDev, Tp]:
        return _checks.tensor("ConvTranspose2d", x).conv_transpose2d(
            self.weight, self.stride, self.padding, self.output_padding, self.groups, self.dilation, bias=self.bias
        )

    def _settings(self) -> str:
        return self._described(self.padding, self.output_padding)
