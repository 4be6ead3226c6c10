"""Convolution layers, for sequences (N, C, L), images (N, C, H, W) and volumes (N, C, D, H, W).

A setting is an int, or a tuple with one for each spatial axis.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, Generic, Literal, TypeAlias, TypeVar

from typedtensor import _rules
from typedtensor._errors import ShapeError
from typedtensor._ops import _checks
from typedtensor._ops._checks import choice, flag
from typedtensor._ops._typing import FloatDT, NewDev
from typedtensor._ops.conv import Ints, Padding
from typedtensor._ops.rearrange import LAYER_MODES, pad_spatial
from typedtensor._tensor import AnyTensor, Tensor
from typedtensor._types import Args, Dim, Shape, Tp, Weight
from typedtensor.nn._arguments import optional, settings
from typedtensor.nn._linear import uniform_parameter
from typedtensor.nn._module import Module

N = TypeVar("N", bound=int)
In = TypeVar("In", bound=int)
Out = TypeVar("Out", bound=int)
PaddingMode: TypeAlias = Literal["zeros", "reflect", "replicate", "circular"]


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

    def _described(self, padding: object, output_padding: object = 0, padding_mode: str = "zeros") -> str:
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
            padding_mode=(padding_mode, "zeros"),
        )


class _Sliding(_Conv[Out, FloatDT, NewDev]):
    def _set_padding(self, name: str, padding: Padding, padding_mode: PaddingMode) -> None:
        _rules.conv_padding(name, self.kernel_size, self.stride, padding, self.dilation)
        self._padding_mode = choice(name, "padding_mode", padding_mode, *LAYER_MODES)

    def _slide(self, name: str, conv: Callable[..., AnyTensor], x: AnyTensor, padding: Padding) -> AnyTensor:
        _checks.tensor(name, x)
        if self._padding_mode != "zeros" and x.ndim == self.weight.ndim:  # any other rank is the op's to refuse
            sides = _rules.conv_padding(name, self.kernel_size, self.stride, padding, self.dilation)
            x, padding = pad_spatial(x, sides, LAYER_MODES[self._padding_mode]), 0
        return conv(x, self.weight, self.stride, padding, self.dilation, self.groups, bias=self.bias)


class _Transposed(_Conv[Out, FloatDT, NewDev]):
    def _set_padding(self, name: str, padding: Ints, output_padding: Ints) -> None:
        self.padding = _rules.per_axis(name, "padding", padding, len(self.stride), 0)
        self.output_padding = _rules.per_axis(name, "output_padding", output_padding, len(self.stride), 0)
        for extra, step, gap in zip(self.output_padding, self.stride, self.dilation, strict=True):
            if extra >= max(step, gap):
                raise ShapeError(
                    f"{name}: output_padding {output_padding} must be less than the stride or the dilation"
                )

    def _spread(self, name: str, conv: Callable[..., AnyTensor], x: AnyTensor) -> AnyTensor:
        layout = self.stride, self.padding, self.output_padding, self.groups, self.dilation
        return conv(_checks.tensor(name, x), self.weight, *layout, bias=self.bias)

    def _settings(self) -> str:
        return self._described(self.padding, self.output_padding)


class Conv1d(_Sliding[Out, FloatDT, NewDev], Generic[In, Out, Args, FloatDT, NewDev]):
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
        padding_mode: PaddingMode = "zeros",
    ) -> None:
        self._set_up("Conv1d", 1, in_channels, out_channels, kernel_size, stride, dilation, groups, bias)
        self._set_padding("Conv1d", padding, padding_mode)
        self.padding = padding

    def __call__(
        self, x: Tensor[Shape[N, In, Any], FloatDT, NewDev, Tp]
    ) -> Tensor[Shape[N, Out, Any], FloatDT, NewDev, Tp]:
        return self._slide("Conv1d", Tensor.conv1d, x, self.padding)

    def _settings(self) -> str:
        return self._described(self.padding, padding_mode=self._padding_mode)


class Conv2d(_Sliding[Out, FloatDT, NewDev], Generic[In, Out, Args, FloatDT, NewDev]):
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
        padding_mode: PaddingMode = "zeros",
    ) -> None:
        self._set_up("Conv2d", 2, in_channels, out_channels, kernel_size, stride, dilation, groups, bias)
        self._set_padding("Conv2d", padding, padding_mode)
        self.padding = padding

    def __call__(
        self, x: Tensor[Shape[N, In, Any, Any], FloatDT, NewDev, Tp]
    ) -> Tensor[Shape[N, Out, Any, Any], FloatDT, NewDev, Tp]:
        return self._slide("Conv2d", Tensor.conv2d, x, self.padding)

    def _settings(self) -> str:
        return self._described(self.padding, padding_mode=self._padding_mode)


class Conv3d(_Sliding[Out, FloatDT, NewDev], Generic[In, Out, Args, FloatDT, NewDev]):
    """Filters (out, in / groups, depth, height, width) that slide through volumes.

    >>> nn.Conv3d(1, 8, 3, padding=1)(tt.zeros((2, 1, 4, 6, 6))).shape
    (2, 8, 4, 6, 6)
    """

    weight: Tensor[Shape[Out, Any, Any, Any, Any], FloatDT, NewDev, Weight]

    def __init__(
        self,
        in_channels: Dim[In],
        out_channels: Dim[Out],
        kernel_size: int | tuple[int, int, int],
        stride: int | tuple[int, int, int] = 1,
        padding: int | tuple[int, int, int] | Literal["same", "valid"] = 0,
        dilation: int | tuple[int, int, int] = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: PaddingMode = "zeros",
    ) -> None:
        self._set_up("Conv3d", 3, in_channels, out_channels, kernel_size, stride, dilation, groups, bias)
        self._set_padding("Conv3d", padding, padding_mode)
        self.padding = padding

    def __call__(
        self, x: Tensor[Shape[N, In, Any, Any, Any], FloatDT, NewDev, Tp]
    ) -> Tensor[Shape[N, Out, Any, Any, Any], FloatDT, NewDev, Tp]:
        return self._slide("Conv3d", Tensor.conv3d, x, self.padding)

    def _settings(self) -> str:
        return self._described(self.padding, padding_mode=self._padding_mode)


class ConvTranspose1d(_Transposed[Out, FloatDT, NewDev], Generic[In, Out, Args, FloatDT, NewDev]):
    """The transpose of `Conv1d`, which lengthens sequences. Its filters are (in, out / groups, length).

    >>> nn.ConvTranspose1d(8, 4, 4, stride=2, padding=1)(tt.zeros((2, 8, 7))).shape
    (2, 4, 14)
    """

    weight: Tensor[Shape[In, Any, Any], FloatDT, NewDev, Weight]

    def __init__(
        self,
        in_channels: Dim[In],
        out_channels: Dim[Out],
        kernel_size: int | tuple[int],
        stride: int | tuple[int] = 1,
        padding: int | tuple[int] = 0,
        output_padding: int | tuple[int] = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: int | tuple[int] = 1,
    ) -> None:
        self._set_up("ConvTranspose1d", 1, in_channels, out_channels, kernel_size, stride, dilation, groups, bias)
        self._set_padding("ConvTranspose1d", padding, output_padding)

    def __call__(
        self, x: Tensor[Shape[N, In, Any], FloatDT, NewDev, Tp]
    ) -> Tensor[Shape[N, Out, Any], FloatDT, NewDev, Tp]:
        return self._spread("ConvTranspose1d", Tensor.conv_transpose1d, x)


class ConvTranspose2d(_Transposed[Out, FloatDT, NewDev], Generic[In, Out, Args, FloatDT, NewDev]):
    """The transpose of `Conv2d`, which enlarges images. Its filters are (in, out / groups, height, width).

    >>> nn.ConvTranspose2d(8, 4, 4, stride=2, padding=1)(tt.zeros((2, 8, 7, 7))).shape
    (2, 4, 14, 14)
    """

    weight: Tensor[Shape[In, Any, Any, Any], FloatDT, NewDev, Weight]
    padding: tuple[int, int]
    output_padding: tuple[int, int]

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
        self._set_up("ConvTranspose2d", 2, in_channels, out_channels, kernel_size, stride, dilation, groups, bias)
        self._set_padding("ConvTranspose2d", padding, output_padding)

    def __call__(
        self, x: Tensor[Shape[N, In, Any, Any], FloatDT, NewDev, Tp]
    ) -> Tensor[Shape[N, Out, Any, Any], FloatDT, NewDev, Tp]:
        return self._spread("ConvTranspose2d", Tensor.conv_transpose2d, x)


class ConvTranspose3d(_Transposed[Out, FloatDT, NewDev], Generic[In, Out, Args, FloatDT, NewDev]):
    """The transpose of `Conv3d`. Its filters are (in, out / groups, depth, height, width).

    >>> nn.ConvTranspose3d(8, 4, 2, stride=2)(tt.zeros((2, 8, 3, 3, 3))).shape
    (2, 4, 6, 6, 6)
    """

    weight: Tensor[Shape[In, Any, Any, Any, Any], FloatDT, NewDev, Weight]

    def __init__(
        self,
        in_channels: Dim[In],
        out_channels: Dim[Out],
        kernel_size: int | tuple[int, int, int],
        stride: int | tuple[int, int, int] = 1,
        padding: int | tuple[int, int, int] = 0,
        output_padding: int | tuple[int, int, int] = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: int | tuple[int, int, int] = 1,
    ) -> None:
        self._set_up("ConvTranspose3d", 3, in_channels, out_channels, kernel_size, stride, dilation, groups, bias)
        self._set_padding("ConvTranspose3d", padding, output_padding)

    def __call__(
        self, x: Tensor[Shape[N, In, Any, Any, Any], FloatDT, NewDev, Tp]
    ) -> Tensor[Shape[N, Out, Any, Any, Any], FloatDT, NewDev, Tp]:
        return self._spread("ConvTranspose3d", Tensor.conv_transpose3d, x)
