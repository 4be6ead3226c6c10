"""Pooling of images (N, C, H, W). Each size is an int or a (height, width) pair."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from typedtensor import _rules
from typedtensor._core.apply import apply, apply_all
from typedtensor._core.primitives.windows import AVG_POOL, MAX_POOL
from typedtensor._dtypes import int64
from typedtensor._kernels.fused import Window
from typedtensor._ops import _checks
from typedtensor._ops._tables import table
from typedtensor._ops._typing import DT, Dev, Tp
from typedtensor._ops.conv import Ints
from typedtensor._ops.resize import bins, resized

if TYPE_CHECKING:
    from typedtensor._tensor import AnyTensor, Tensor


def _window(name: str, x: AnyTensor, size: Ints, stride: Ints | None, padding: Ints) -> Window:
    _checks.operands(name, x)
    _, _, rows, columns = _rules.pool2d(name, x.shape, size, stride, padding)
    span = _rules.pair(name, "size", size)
    strides = span if stride is None else _rules.pair(name, "stride", stride)
    return Window((x.shape[2], x.shape[3]), (rows, columns), span, strides, _rules.pair(name, "padding", padding))


def max_pool2d(
    x: Tensor[Any, DT, Dev, Tp], size: Ints, stride: Ints | None = None, padding: Ints = 0
) -> Tensor[Any, DT, Dev, Tp]:
    """The maximum of each window. The stride is by default the size, and the first maximum gets the gradient.

    >>> tt.arange(8.0).reshape(1, 1, 2, 4).max_pool2d(2).tolist()
    [[[[5.0, 7.0]]]]
    """
    return apply_all("max_pool2d", MAX_POOL, _window("max_pool2d", x, size, stride, padding), x)[0]


def avg_pool2d(
    x: Tensor[Any, DT, Dev, Tp], size: Ints, stride: Ints | None = None, padding: Ints = 0
) -> Tensor[Any, DT, Dev, Tp]:
    """The mean of each window. The stride is by default the size, and padding counts as zeros.

    >>> tt.arange(8.0).reshape(1, 1, 2, 4).avg_pool2d(2).tolist()
    [[[[2.5, 4.5]]]]
    """
    return apply("avg_pool2d", AVG_POOL, _window("avg_pool2d", x, size, stride, padding), x)


def adaptive_max_pool2d(x: Tensor[Any, DT, Dev, Tp], size: Ints) -> Tensor[Any, DT, Dev, Tp]:
    """The maxima of windows that are chosen to give an output of `size`. Size 1 is global pooling.

    >>> tt.arange(5.0).reshape(1, 1, 1, 5).adaptive_max_pool2d((1, 2)).tolist()
    [[[[2.0, 4.0]]]]
    """
    _checks.operands("adaptive_max_pool2d", x)
    shape = _rules.adaptive_max_pool2d(x.shape, size)
    y: AnyTensor = x
    for axis in (2, 3):
        if x.shape[axis] % shape[axis]:
            y = y.take(table(bins(x.shape[axis], shape[axis])[0].ravel(), int64, y), axis)
    return max_pool2d(y, (y.shape[2] // shape[2], y.shape[3] // shape[3]))


def adaptive_avg_pool2d(x: Tensor[Any, DT, Dev, Tp], size: Ints) -> Tensor[Any, DT, Dev, Tp]:
    """The means of windows that are chosen to give an output of `size`. Size 1 is global pooling.

    >>> tt.arange(5.0).reshape(1, 1, 1, 5).adaptive_avg_pool2d((1, 2)).tolist()
    [[[[1.0, 3.0]]]]
    """
    _checks.operands("adaptive_avg_pool2d", x)
    shape = _rules.adaptive_avg_pool2d(x.shape, size)
    if shape[2:] == (1, 1):
        return x.mean((2, 3), keepdims=True)
    if x.shape[2] % shape[2] == 0 and x.shape[3] % shape[3] == 0:
        return avg_pool2d(x, (x.shape[2] // shape[2], x.shape[3] // shape[3]))
    return resized("adaptive_avg_pool2d", x, shape, "area")
