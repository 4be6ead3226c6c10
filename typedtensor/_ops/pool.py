"""Pooling and upsampling of images (N, C, H, W). Each size is an int or a (height, width) pair."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from typedtensor import _rules
from typedtensor._backends.host import encode
from typedtensor._core.apply import apply, apply_all
from typedtensor._core.primitives.windows import AVG_POOL, MAX_POOL
from typedtensor._core.tensor import constant
from typedtensor._dtypes import DType, bool_, computed_as, int64
from typedtensor._kernels.buffer import with_dim
from typedtensor._kernels.fused import Window
from typedtensor._kernels.traits import HostArray
from typedtensor._ops import _checks
from typedtensor._ops._typing import DT, Dev, Tp
from typedtensor._ops.conv import Ints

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


def _table(values: HostArray, dtype: type[DType], beside: AnyTensor) -> AnyTensor:
    return constant(beside._device._backend.memory.upload(encode(values, dtype), dtype), beside._device)


def _bins(length: int, count: int) -> tuple[HostArray, HostArray]:
    """For `count` bins that cover an axis: each one's indices, padded by repeating its last, and which are real."""
    edges = np.arange(count + 1) * length
    starts, ends = edges[:-1] // count, -(-edges[1:] // count)
    indices = starts[:, None] + np.arange((ends - starts).max())
    return np.minimum(indices, ends[:, None] - 1), indices < ends[:, None]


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
            y = y.take(_table(_bins(x.shape[axis], shape[axis])[0].ravel(), int64, y), axis)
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
    y: AnyTensor = x.astype(computed_as(x.dtype))
    for count in (shape[3], shape[2]):  # the last axis, and after each transpose the other one
        indices, real = _bins(y.shape[3], count)
        totals = y.take(_table(indices, int64, y), 3).masked_fill(_table(~real, bool_, y), 0).sum(4)
        y = (totals / _table(real.sum(1), y.dtype, y)).transpose(2, 3)
    return y.astype(x.dtype)


def upsample2d(
    x: Tensor[Any, DT, Dev, Tp],
    scale: Ints | None = None,
    size: Ints | None = None,
    mode: Literal["nearest", "bilinear"] = "nearest",
    align_corners: bool = False,
) -> Tensor[Any, DT, Dev, Tp]:
    """Resize images by a whole `scale` or to any `size`, as PyTorch's `interpolate` does.

    >>> row = tt.tensor([[[[0.0, 4.0]]]])
    >>> row.upsample2d((1, 2)).tolist()
    [[[[0.0, 0.0, 4.0, 4.0]]]]
    >>> row.upsample2d((1, 2), mode="bilinear").tolist()
    [[[[0.0, 1.0, 3.0, 4.0]]]]
    """
    _checks.operands("upsample2d", x)
    shape = _rules.upsample2d(x.shape, scale, size)
    _checks.choice("upsample2d", "mode", mode, "nearest", "bilinear")
    if _checks.flag("upsample2d", "align_corners", align_corners) and mode == "nearest":
        raise ValueError('upsample2d: align_corners is only for mode="bilinear"')
    y: AnyTensor = x if mode == "nearest" else x.astype(computed_as(x.dtype))
    for axis in (3, 2):
        if mode == "nearest":
            y = y.take(_table(np.arange(shape[axis]) * x.shape[axis] // shape[axis], int64, y), axis)
        else:
            y = _interpolate(y, axis, shape[axis], align_corners)
    return y.astype(x.dtype)


def _interpolate(x: AnyTensor, axis: int, count: int, align_corners: bool) -> AnyTensor:
    last = x.shape[axis] - 1
    if align_corners:
        places = np.arange(count) * last / max(count - 1, 1)
    else:
        places = np.clip((np.arange(count) + 0.5) * x.shape[axis] / count - 0.5, 0, last)
    below = np.floor(places)
    share = (places - below).reshape(with_dim((1, 1, 1, 1), axis, count))
    lower = x.take(_table(below, int64, x), axis)
    upper = x.take(_table(np.minimum(below + 1, last), int64, x), axis)
    return lower * _table(1 - share, x.dtype, x) + upper * _table(share, x.dtype, x)
