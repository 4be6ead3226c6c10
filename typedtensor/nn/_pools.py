"""Pooling layers, for sequences (N, C, L), images (N, C, H, W) and volumes (N, C, D, H, W).

A size is an int, or a tuple with one for each spatial axis.
"""

from __future__ import annotations

from typing import Any, ClassVar, Generic, TypeAlias, TypeVar

from typedtensor import _rules
from typedtensor._ops import _checks, pool
from typedtensor._ops._checks import flag
from typedtensor._rules import pools
from typedtensor._tensor import AnyTensor, Tensor
from typedtensor._types import DT, Args, Dev, Shape, Tp
from typedtensor.nn._arguments import settings
from typedtensor.nn._module import Module

N = TypeVar("N", bound=int)
C = TypeVar("C", bound=int)
Sizes: TypeAlias = int | tuple[int, ...]
_Kept = TypeVar("_Kept", int, tuple[int, int], tuple[int, int, int])  # how a layer keeps its sizes


class _Pool(Module, Generic[_Kept, Args]):
    _axes: ClassVar[int]

    def _sizes(self, name: str, value: Sizes, least: int) -> _Kept:
        sizes = _rules.per_axis(type(self).__name__, name, value, self._axes, least)
        return sizes[0] if self._axes == 1 else sizes  # type: ignore[return-value]  # `_axes` says which it is


class _SlidingPool(_Pool[_Kept, Args]):
    def __init__(self, kernel_size: Sizes, stride: Sizes | None, padding: Sizes, ceil_mode: bool) -> None:
        self.kernel_size: _Kept = self._sizes("kernel_size", kernel_size, 1)
        self.stride: _Kept = self.kernel_size if stride is None else self._sizes("stride", stride, 1)
        self.padding: _Kept = self._sizes("padding", padding, 0)
        self._ceil_mode = flag(type(self).__name__, "ceil_mode", ceil_mode)
        pools.check_padding(type(self).__name__, self._axes, kernel_size, padding)

    def _described(self, **more: tuple[object, object]) -> str:
        stride, padding = (self.stride, self.kernel_size), (self.padding, 0)
        return settings(self.kernel_size, stride=stride, padding=padding, **more, ceil_mode=(self._ceil_mode, False))


class _MaxPool(_SlidingPool[_Kept, Args]):
    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        *,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode)
        self._dilation: _Kept = self._sizes("dilation", dilation, 1)

    def _pool(self, name: str, x: AnyTensor) -> AnyTensor:
        return pool.max_pool(
            name, self._axes, x, self.kernel_size, self.stride, self.padding, self._dilation, self._ceil_mode
        )

    def _settings(self) -> str:
        return self._described(dilation=(self._dilation, 1))


class _AvgPool(_SlidingPool[_Kept, Args]):
    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode)
        self._count_include_pad = flag(type(self).__name__, "count_include_pad", count_include_pad)

    def _pool(self, name: str, x: AnyTensor) -> AnyTensor:
        return pool.avg_pool(
            name, self._axes, x, self.kernel_size, self.stride, self.padding, self._ceil_mode, self._count_include_pad
        )

    def _settings(self) -> str:
        return self._described(count_include_pad=(self._count_include_pad, True))


class _AdaptivePool(_Pool[_Kept, Args]):
    def __init__(self, output_size: Sizes) -> None:
        self.output_size: _Kept = self._sizes("output_size", output_size, 1)

    def _settings(self) -> str:
        return settings(self.output_size)


class MaxPool1d(_MaxPool[int, Args]):
    """The maximum of each window along sequences. The stride is by default the window's size.

    >>> nn.MaxPool1d(2)(tt.tensor([[[1.0, 3.0, 6.0, 2.0]]])).tolist()
    [[[3.0, 6.0]]]
    """

    _axes = 1

    def __call__(self, x: Tensor[Shape[N, C, Any], DT, Dev, Tp]) -> Tensor[Shape[N, C, Any], DT, Dev, Tp]:
        return self._pool("MaxPool1d", x)


class MaxPool2d(_MaxPool[tuple[int, int], Args]):
    """The maximum of each window, as `x.max_pool2d` takes it. The stride is by default the window's size.

    >>> nn.MaxPool2d(2)(tt.arange(8.0).reshape(1, 1, 2, 4)).tolist()
    [[[[5.0, 7.0]]]]
    """

    _axes = 2

    def __call__(self, x: Tensor[Shape[N, C, Any, Any], DT, Dev, Tp]) -> Tensor[Shape[N, C, Any, Any], DT, Dev, Tp]:
        return self._pool("MaxPool2d", x)


class MaxPool3d(_MaxPool[tuple[int, int, int], Args]):
    """`MaxPool2d` for volumes (N, C, D, H, W).

    >>> nn.MaxPool3d(2)(tt.zeros((1, 3, 4, 6, 8))).shape
    (1, 3, 2, 3, 4)
    """

    _axes = 3

    def __call__(
        self, x: Tensor[Shape[N, C, Any, Any, Any], DT, Dev, Tp]
    ) -> Tensor[Shape[N, C, Any, Any, Any], DT, Dev, Tp]:
        return self._pool("MaxPool3d", x)


class AvgPool1d(_AvgPool[int, Args]):
    """The mean of each window along sequences. The stride is by default the window's size.

    >>> nn.AvgPool1d(2)(tt.tensor([[[1.0, 3.0, 6.0, 2.0]]])).tolist()
    [[[2.0, 4.0]]]
    """

    _axes = 1

    def __call__(self, x: Tensor[Shape[N, C, Any], DT, Dev, Tp]) -> Tensor[Shape[N, C, Any], DT, Dev, Tp]:
        return self._pool("AvgPool1d", x)


class AvgPool2d(_AvgPool[tuple[int, int], Args]):
    """The mean of each window, as `x.avg_pool2d` takes it. The stride is by default the window's size.

    >>> nn.AvgPool2d(2)(tt.arange(8.0).reshape(1, 1, 2, 4)).tolist()
    [[[[2.5, 4.5]]]]
    """

    _axes = 2

    def __call__(self, x: Tensor[Shape[N, C, Any, Any], DT, Dev, Tp]) -> Tensor[Shape[N, C, Any, Any], DT, Dev, Tp]:
        return self._pool("AvgPool2d", x)


class AvgPool3d(_AvgPool[tuple[int, int, int], Args]):
    """`AvgPool2d` for volumes (N, C, D, H, W).

    >>> nn.AvgPool3d(2)(tt.zeros((1, 3, 4, 6, 8))).shape
    (1, 3, 2, 3, 4)
    """

    _axes = 3

    def __call__(
        self, x: Tensor[Shape[N, C, Any, Any, Any], DT, Dev, Tp]
    ) -> Tensor[Shape[N, C, Any, Any, Any], DT, Dev, Tp]:
        return self._pool("AvgPool3d", x)


class AdaptiveMaxPool1d(_AdaptivePool[int, Args]):
    """`AdaptiveMaxPool2d` for sequences (N, C, L).

    >>> nn.AdaptiveMaxPool1d(2)(tt.zeros((1, 3, 5))).shape
    (1, 3, 2)
    """

    _axes = 1

    def __call__(self, x: Tensor[Shape[N, C, Any], DT, Dev, Tp]) -> Tensor[Shape[N, C, Any], DT, Dev, Tp]:
        return pool.adaptive_max_pool("AdaptiveMaxPool1d", 1, x, self.output_size)


class AdaptiveMaxPool2d(_AdaptivePool[tuple[int, int], Args]):
    """The maxima of windows that are chosen to give `output_size`, whatever the input's size.

    >>> nn.AdaptiveMaxPool2d(2)(tt.zeros((1, 3, 5, 7))).shape
    (1, 3, 2, 2)
    """

    _axes = 2

    def __call__(self, x: Tensor[Shape[N, C, Any, Any], DT, Dev, Tp]) -> Tensor[Shape[N, C, Any, Any], DT, Dev, Tp]:
        return pool.adaptive_max_pool("AdaptiveMaxPool2d", 2, x, self.output_size)


class AdaptiveMaxPool3d(_AdaptivePool[tuple[int, int, int], Args]):
    """`AdaptiveMaxPool2d` for volumes (N, C, D, H, W).

    >>> nn.AdaptiveMaxPool3d(2)(tt.zeros((1, 3, 4, 6, 8))).shape
    (1, 3, 2, 2, 2)
    """

    _axes = 3

    def __call__(
        self, x: Tensor[Shape[N, C, Any, Any, Any], DT, Dev, Tp]
    ) -> Tensor[Shape[N, C, Any, Any, Any], DT, Dev, Tp]:
        return pool.adaptive_max_pool("AdaptiveMaxPool3d", 3, x, self.output_size)


class AdaptiveAvgPool1d(_AdaptivePool[int, Args]):
    """`AdaptiveAvgPool2d` for sequences (N, C, L).

    >>> nn.AdaptiveAvgPool1d(2)(tt.zeros((1, 3, 5))).shape
    (1, 3, 2)
    """

    _axes = 1

    def __call__(self, x: Tensor[Shape[N, C, Any], DT, Dev, Tp]) -> Tensor[Shape[N, C, Any], DT, Dev, Tp]:
        return pool.adaptive_avg_pool("AdaptiveAvgPool1d", 1, x, self.output_size)


class AdaptiveAvgPool2d(_AdaptivePool[tuple[int, int], Args]):
    """The means of windows that are chosen to give `output_size`, whatever the input's size.

    >>> nn.AdaptiveAvgPool2d(1)(tt.zeros((1, 3, 5, 7))).shape
    (1, 3, 1, 1)
    """

    _axes = 2

    def __call__(self, x: Tensor[Shape[N, C, Any, Any], DT, Dev, Tp]) -> Tensor[Shape[N, C, Any, Any], DT, Dev, Tp]:
        return pool.adaptive_avg_pool("AdaptiveAvgPool2d", 2, x, self.output_size)


class AdaptiveAvgPool3d(_AdaptivePool[tuple[int, int, int], Args]):
    """`AdaptiveAvgPool2d` for volumes (N, C, D, H, W).

    >>> nn.AdaptiveAvgPool3d(2)(tt.zeros((1, 3, 4, 6, 8))).shape
    (1, 3, 2, 2, 2)
    """

    _axes = 3

    def __call__(
        self, x: Tensor[Shape[N, C, Any, Any, Any], DT, Dev, Tp]
    ) -> Tensor[Shape[N, C, Any, Any, Any], DT, Dev, Tp]:
        return pool.adaptive_avg_pool("AdaptiveAvgPool3d", 3, x, self.output_size)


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
