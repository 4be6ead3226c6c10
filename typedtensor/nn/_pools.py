"""Layers that resize sequences (N, C, L) and images (N, C, H, W). A 2-D size is an int or a (height, width) pair."""

from __future__ import annotations

from collections.abc import Callable
from itertools import chain
from typing import Any, Generic, TypeVar

from typedtensor import _rules
from typedtensor._errors import ShapeError
from typedtensor._ops import _checks, resize
from typedtensor._ops._checks import choice
from typedtensor._rules.windows import upsample_axes, upsample_layer
from typedtensor._tensor import AnyTensor, Tensor
from typedtensor._types import DT, Args, Dev, Shape, Tp
from typedtensor.nn._arguments import settings
from typedtensor.nn._module import Module

N = TypeVar("N", bound=int)
C = TypeVar("C", bound=int)
Number = TypeVar("Number", bound=float)


class _Pool1d(Module, Generic[Args]):
    def __init__(self, kernel_size: int, stride: int | None = None, padding: int = 0) -> None:
        name = type(self).__name__
        self.kernel_size = _rules.integer(name, "kernel_size", kernel_size, 1)
        _rules.pool1d(name, (1, 1, self.kernel_size), kernel_size, stride, padding)
        self.stride, self.padding = self.kernel_size if stride is None else int(stride), int(padding)

    def _pool(self, name: str, pool2d: Callable[..., AnyTensor], x: AnyTensor) -> AnyTensor:
        _checks.operands(name, x)
        _rules.pool1d(name, x.shape, self.kernel_size, self.stride, self.padding)
        return pool2d(x.unsqueeze(2), (1, self.kernel_size), (1, self.stride), (0, self.padding)).squeeze(2)

    def _settings(self) -> str:
        return settings(self.kernel_size, stride=(self.stride, self.kernel_size), padding=(self.padding, 0))


class MaxPool1d(_Pool1d[Args]):
    """The maximum of each window along sequences. The stride is by default the window's size.

    >>> nn.MaxPool1d(2)(tt.tensor([[[1.0, 3.0, 6.0, 2.0]]])).tolist()
    [[[3.0, 6.0]]]
    """

    def __call__(self, x: Tensor[Shape[N, C, Any], DT, Dev, Tp]) -> Tensor[Shape[N, C, Any], DT, Dev, Tp]:
        return self._pool("MaxPool1d", Tensor.max_pool2d, x)


class AvgPool1d(_Pool1d[Args]):
    """The mean of each window along sequences. The stride is by default its size, and padding counts as zeros.

    >>> nn.AvgPool1d(2)(tt.tensor([[[1.0, 3.0, 6.0, 2.0]]])).tolist()
    [[[2.0, 4.0]]]
    """

    def __call__(self, x: Tensor[Shape[N, C, Any], DT, Dev, Tp]) -> Tensor[Shape[N, C, Any], DT, Dev, Tp]:
        return self._pool("AvgPool1d", Tensor.avg_pool2d, x)


class _Pool2d(Module, Generic[Args]):
    def __init__(
        self,
        kernel_size: int | tuple[int, int],
        stride: int | tuple[int, int] | None = None,
        padding: int | tuple[int, int] = 0,
    ) -> None:
        name = type(self).__name__
        self.kernel_size = _rules.pair(name, "kernel_size", kernel_size, 1)
        self.stride = self.kernel_size if stride is None else _rules.pair(name, "stride", stride, 1)
        self.padding = _rules.pair(name, "padding", padding, 0)
        _rules.pool2d(name, (1, 1, *self.kernel_size), kernel_size, stride, padding)  # refuses too much padding

    def _settings(self) -> str:
        return settings(self.kernel_size, stride=(self.stride, self.kernel_size), padding=(self.padding, 0))


class MaxPool2d(_Pool2d[Args]):
    """The maximum of each window. The stride is by default the window's size.

    >>> nn.MaxPool2d(2)(tt.arange(8.0).reshape(1, 1, 2, 4)).tolist()
    [[[[5.0, 7.0]]]]
    """

    def __call__(self, x: Tensor[Shape[N, C, Any, Any], DT, Dev, Tp]) -> Tensor[Shape[N, C, Any, Any], DT, Dev, Tp]:
        return _checks.tensor("MaxPool2d", x).max_pool2d(self.kernel_size, self.stride, self.padding)


class AvgPool2d(_Pool2d[Args]):
    """The mean of each window. The stride is by default the window's size, and padding counts as zeros.

    >>> nn.AvgPool2d(2)(tt.arange(8.0).reshape(1, 1, 2, 4)).tolist()
    [[[[2.5, 4.5]]]]
    """

    def __call__(self, x: Tensor[Shape[N, C, Any, Any], DT, Dev, Tp]) -> Tensor[Shape[N, C, Any, Any], DT, Dev, Tp]:
        return _checks.tensor("AvgPool2d", x).avg_pool2d(self.kernel_size, self.stride, self.padding)


class _AdaptivePool2d(Module, Generic[Args]):
    def __init__(self, output_size: int | tuple[int, int]) -> None:
        self.output_size = _rules.pair(type(self).__name__, "output_size", output_size, 1)

    def _settings(self) -> str:
        return settings(self.output_size)


class AdaptiveMaxPool2d(_AdaptivePool2d[Args]):
    """The maxima of windows that are chosen to give `output_size`, whatever the input's size.

    >>> nn.AdaptiveMaxPool2d(2)(tt.zeros((1, 3, 5, 7))).shape
    (1, 3, 2, 2)
    """

    def __call__(self, x: Tensor[Shape[N, C, Any, Any], DT, Dev, Tp]) -> Tensor[Shape[N, C, Any, Any], DT, Dev, Tp]:
        return _checks.tensor("AdaptiveMaxPool2d", x).adaptive_max_pool2d(self.output_size)


class AdaptiveAvgPool2d(_AdaptivePool2d[Args]):
    """The means of windows that are chosen to give `output_size`, whatever the input's size.

    >>> nn.AdaptiveAvgPool2d(1)(tt.zeros((1, 3, 5, 7))).shape
    (1, 3, 1, 1)
    """

    def __call__(self, x: Tensor[Shape[N, C, Any, Any], DT, Dev, Tp]) -> Tensor[Shape[N, C, Any, Any], DT, Dev, Tp]:
        return _checks.tensor("AdaptiveAvgPool2d", x).adaptive_avg_pool2d(self.output_size)


class GlobalMaxPool2d(Module):
    """The maximum of each channel, as (N, C).

    >>> nn.GlobalMaxPool2d()(tt.arange(8.0).reshape(1, 2, 2, 2)).tolist()
    [[3.0, 7.0]]
    """

    def __call__(self, x: Tensor[Shape[N, C, Any, Any], DT, Dev, Tp]) -> Tensor[Shape[N, C], DT, Dev, Tp]:
        _rules.layer_input("GlobalMaxPool2d", _checks.tensor("GlobalMaxPool2d", x).shape, "N", "C", "H", "W")
        return x.adaptive_max_pool2d(1).flatten(1)


class GlobalAvgPool2d(Module):
    """The mean of each channel, as (N, C).

    >>> nn.GlobalAvgPool2d()(tt.arange(8.0).reshape(1, 2, 2, 2)).tolist()
    [[1.5, 5.5]]
    """

    def __call__(self, x: Tensor[Shape[N, C, Any, Any], DT, Dev, Tp]) -> Tensor[Shape[N, C], DT, Dev, Tp]:
        _rules.layer_input("GlobalAvgPool2d", _checks.tensor("GlobalAvgPool2d", x).shape, "N", "C", "H", "W")
        return x.adaptive_avg_pool2d(1).flatten(1)


class Upsample(Module, Generic[Args]):
    """Resize sequences, images or volumes to a `size`, or by any `scale_factor`. `x.upsample2d` describes the modes.

    >>> nn.Upsample(scale_factor=2)(tt.tensor([[[[1.0, 2.0]]]])).tolist()
    [[[[1.0, 1.0, 2.0, 2.0], [1.0, 1.0, 2.0, 2.0]]]]
    """

    def __init__(
        self,
        size: int | tuple[int, ...] | None = None,
        scale_factor: float | tuple[float, ...] | None = None,
        mode: resize.Mode = "nearest",
        align_corners: bool = False,
    ) -> None:
        name = "Upsample"
        if (size is None) == (scale_factor is None):
            raise ShapeError(f"{name}: give either size or scale_factor")
        self.mode = choice(
            name, "mode", mode, "nearest", "nearest-exact", "area", *chain(*_rules.SMOOTH_MODES.values())
        )
        self._axes = upsample_axes(mode, scale_factor, size)
        axes = self._axes or 2  # an int is for any number of axes, and is kept as for an image
        self.size = None if size is None else _rules.per_axis(name, "size", size, axes, 1)
        self.scale_factor = None if scale_factor is None else _rules.scales(name, "scale_factor", scale_factor, axes)
        resize.check_mode(name, axes, mode, align_corners)
        self.align_corners = bool(align_corners)

    def __call__(self, x: Tensor[Any, DT, Dev, Tp]) -> Tensor[Any, DT, Dev, Tp]:
        _checks.operands("Upsample", x)
        scale, size = self._for_any_rank(self.scale_factor), self._for_any_rank(self.size)
        shape = upsample_layer(x.shape, scale, size, self.mode)
        return resize.resized("Upsample", x, shape, self.mode, scale, self.align_corners)

    def _for_any_rank(self, setting: Number | tuple[Number, ...] | None) -> Number | tuple[Number, ...] | None:
        return setting[0] if isinstance(setting, tuple) and not self._axes and len(set(setting)) == 1 else setting

    def _settings(self) -> str:
        return settings(
            size=(self.size, None),
            scale_factor=(self.scale_factor, None),
            mode=(self.mode, "nearest"),
            align_corners=(self.align_corners, False),
        )
