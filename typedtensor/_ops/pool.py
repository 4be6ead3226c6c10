"""Pooling of sequences (N, C, L), images (N, C, H, W) and volumes (N, C, D, H, W).

Each size is an int, or one for each spatial axis. The kernels pool images: a sequence is an image of one row, and a
volume is pooled within its planes and then across them.
"""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np

from typedtensor._core.apply import apply, apply_all
from typedtensor._core.context import substitutable
from typedtensor._core.primitives.windows import AVG_POOL, MAX_POOL
from typedtensor._dtypes import computed_as, int64
from typedtensor._kernels.fused import Window
from typedtensor._ops import _checks
from typedtensor._ops._tables import table
from typedtensor._ops._typing import DT, Dev, Tp
from typedtensor._ops.conv import Ints, planes, volumes
from typedtensor._ops.join import concat
from typedtensor._ops.resize import bins, resized
from typedtensor._rules import pools
from typedtensor._rules.pools import Slide

if TYPE_CHECKING:
    from typedtensor._tensor import AnyTensor, Tensor

_STILL = Slide(1, 1, 1, 1, 0, 1)


def _each_axis(pool: Callable[[Window, AnyTensor], AnyTensor], x: AnyTensor, slides: list[Slide]) -> AnyTensor:
    def images(x: AnyTensor, down: Slide, across: Slide) -> AnyTensor:
        return pool(Window(*zip(down, across, strict=True)), x)

    if len(slides) == 1:
        return images(x.unsqueeze(2), _STILL, *slides).squeeze(2)
    if len(slides) == 2:
        return images(x, *slides)
    y = volumes(images(planes(x), *slides[1:]), *x.shape[0:3:2])
    area = prod(y.shape[3:])
    y = images(y.flatten(3), slides[0], _STILL._replace(length=area, windows=area))
    return y.reshape(*x.shape[:2], *[slide.windows for slide in slides])


def max_pool(
    name: str, axes: int, x: AnyTensor, size: Ints, stride: Ints | None, padding: Ints, dilation: Ints, ceil_mode: bool
) -> AnyTensor:
    _checks.operands(name, x)
    slides = pools.slides(
        name, axes, x.shape, size, stride, padding, dilation, _checks.flag(name, "ceil_mode", ceil_mode)
    )
    return _each_axis(lambda window, x: apply_all(name, MAX_POOL, window, x)[0], x, slides)


def avg_pool(
    name: str,
    axes: int,
    x: AnyTensor,
    size: Ints,
    stride: Ints | None,
    padding: Ints,
    ceil_mode: bool,
    count_include_pad: bool,
) -> AnyTensor:
    _checks.operands(name, x)
    slides = pools.slides(name, axes, x.shape, size, stride, padding, 1, _checks.flag(name, "ceil_mode", ceil_mode))
    with_padding = _checks.flag(name, "count_include_pad", count_include_pad)
    if axes < 3 and not ceil_mode and with_padding:
        return _each_axis(lambda window, x: apply(name, AVG_POOL, window, x), x, slides)
    y = _each_axis(lambda window, x: apply(name, AVG_POOL, window, x), x.astype(computed_as(x.dtype)), slides)
    return over_what_counts(y, slides, with_padding).astype(x.dtype)


@substitutable
def over_what_counts(y: AnyTensor, slides: list[Slide], with_padding: bool) -> AnyTensor:
    """The kernel divides by the whole window, of which only a part may count."""
    factors = np.ones(())
    for length, count, span, step, margin, _ in slides:
        starts, reach = np.arange(count) * step - margin, margin if with_padding else 0
        factors = factors[..., None] * span / (np.minimum(starts + span, length + reach) - np.maximum(starts, -reach))
    return y if (factors == 1).all() else y * table(factors, y.dtype, y)


@substitutable
def adaptive_max_pool(name: str, axes: int, x: AnyTensor, size: Ints) -> AnyTensor:
    _checks.operands(name, x)
    shape = pools.adaptive(name, axes, x.shape, size)
    if not any(length % count for length, count in zip(x.shape[2:], shape[2:], strict=True)):
        return max_pool(name, axes, x, [x.shape[axis] // shape[axis] for axis in range(2, x.ndim)], None, 0, 1, False)
    places = np.zeros((1, 1), np.int64)  # for each bin, those of its pixels in row-major order
    for length, count in zip(x.shape[2:], shape[2:], strict=True):
        places = (places[:, None, :, None] * length + bins(length, count)[0][:, None]).reshape(len(places) * count, -1)
    # In a copy where each pixel has all its channels side by side, whole rows are read and then pooled.
    rows = concat([x.reshape(prod(x.shape[:2]), prod(x.shape[2:])).T]).take(table(places, int64, x), 0)
    return max_pool2d(rows.permute(2, 0, 1).unsqueeze(0), (1, places.shape[1])).reshape(shape)


def adaptive_avg_pool(name: str, axes: int, x: AnyTensor, size: Ints) -> AnyTensor:
    _checks.operands(name, x)
    shape = pools.adaptive(name, axes, x.shape, size)
    if prod(shape[2:]) == 1:
        return x.mean(tuple(range(2, x.ndim)), keepdims=True)
    if axes == 2 and x.shape[2] % shape[2] == 0 and x.shape[3] % shape[3] == 0:
        return avg_pool2d(x, (x.shape[2] // shape[2], x.shape[3] // shape[3]))
    return resized(name, x, shape, "area")


def max_pool1d(
    x: Tensor[Any, DT, Dev, Tp],
    size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
) -> Tensor[Any, DT, Dev, Tp]:
    """`max_pool2d` for sequences (N, C, L).

    >>> tt.arange(5.0).reshape(1, 1, 5).max_pool1d(2, ceil_mode=True).tolist()
    [[[1.0, 3.0, 4.0]]]
    """
    return max_pool("max_pool1d", 1, x, size, stride, padding, dilation, ceil_mode)


def max_pool2d(
    x: Tensor[Any, DT, Dev, Tp],
    size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
) -> Tensor[Any, DT, Dev, Tp]:
    """The maximum of each window. The stride is by default the size, and the first maximum gets the gradient.

    With `ceil_mode`, a last window may hang over the end.

    >>> tt.arange(8.0).reshape(1, 1, 2, 4).max_pool2d(2).tolist()
    [[[[5.0, 7.0]]]]
    """
    return max_pool("max_pool2d", 2, x, size, stride, padding, dilation, ceil_mode)


def max_pool3d(
    x: Tensor[Any, DT, Dev, Tp],
    size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
) -> Tensor[Any, DT, Dev, Tp]:
    """`max_pool2d` for volumes (N, C, D, H, W).

    >>> tt.arange(8.0).reshape(1, 1, 2, 2, 2).max_pool3d((2, 2, 1)).tolist()
    [[[[[6.0, 7.0]]]]]
    """
    return max_pool("max_pool3d", 3, x, size, stride, padding, dilation, ceil_mode)


def avg_pool1d(
    x: Tensor[Any, DT, Dev, Tp],
    size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor[Any, DT, Dev, Tp]:
    """`avg_pool2d` for sequences (N, C, L).

    >>> tt.tensor([[[2.0, 4.0]]]).avg_pool1d(2, 1, 1, count_include_pad=False).tolist()
    [[[2.0, 3.0, 4.0]]]
    """
    return avg_pool("avg_pool1d", 1, x, size, stride, padding, ceil_mode, count_include_pad)


def avg_pool2d(
    x: Tensor[Any, DT, Dev, Tp],
    size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor[Any, DT, Dev, Tp]:
    """The mean of each window. The stride is by default the size.

    Padding counts as zeros, unless `count_include_pad` is false. What `ceil_mode` lets hang over the end never counts.

    >>> tt.arange(8.0).reshape(1, 1, 2, 4).avg_pool2d(2).tolist()
    [[[[2.5, 4.5]]]]
    """
    return avg_pool("avg_pool2d", 2, x, size, stride, padding, ceil_mode, count_include_pad)


def avg_pool3d(
    x: Tensor[Any, DT, Dev, Tp],
    size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor[Any, DT, Dev, Tp]:
    """`avg_pool2d` for volumes (N, C, D, H, W).

    >>> tt.arange(8.0).reshape(1, 1, 2, 2, 2).avg_pool3d(2).item()
    3.5
    """
    return avg_pool("avg_pool3d", 3, x, size, stride, padding, ceil_mode, count_include_pad)


def adaptive_max_pool1d(x: Tensor[Any, DT, Dev, Tp], size: Ints) -> Tensor[Any, DT, Dev, Tp]:
    """`adaptive_max_pool2d` for sequences (N, C, L).

    >>> tt.arange(5.0).reshape(1, 1, 5).adaptive_max_pool1d(2).tolist()
    [[[2.0, 4.0]]]
    """
    return adaptive_max_pool("adaptive_max_pool1d", 1, x, size)


def adaptive_max_pool2d(x: Tensor[Any, DT, Dev, Tp], size: Ints) -> Tensor[Any, DT, Dev, Tp]:
    """The maxima of windows that are chosen to give an output of `size`. Size 1 is global pooling.

    >>> tt.arange(5.0).reshape(1, 1, 1, 5).adaptive_max_pool2d((1, 2)).tolist()
    [[[[2.0, 4.0]]]]
    """
    return adaptive_max_pool("adaptive_max_pool2d", 2, x, size)


def adaptive_max_pool3d(x: Tensor[Any, DT, Dev, Tp], size: Ints) -> Tensor[Any, DT, Dev, Tp]:
    """`adaptive_max_pool2d` for volumes (N, C, D, H, W).

    >>> tt.zeros((1, 2, 5, 6, 7)).adaptive_max_pool3d(2).shape
    (1, 2, 2, 2, 2)
    """
    return adaptive_max_pool("adaptive_max_pool3d", 3, x, size)


def adaptive_avg_pool1d(x: Tensor[Any, DT, Dev, Tp], size: Ints) -> Tensor[Any, DT, Dev, Tp]:
    """`adaptive_avg_pool2d` for sequences (N, C, L).

    >>> tt.arange(4.0).reshape(1, 1, 4).adaptive_avg_pool1d(2).tolist()
    [[[0.5, 2.5]]]
    """
    return adaptive_avg_pool("adaptive_avg_pool1d", 1, x, size)


def adaptive_avg_pool2d(x: Tensor[Any, DT, Dev, Tp], size: Ints) -> Tensor[Any, DT, Dev, Tp]:
    """The means of windows that are chosen to give an output of `size`. Size 1 is global pooling.

    >>> tt.arange(5.0).reshape(1, 1, 1, 5).adaptive_avg_pool2d((1, 2)).tolist()
    [[[[1.0, 3.0]]]]
    """
    return adaptive_avg_pool("adaptive_avg_pool2d", 2, x, size)


def adaptive_avg_pool3d(x: Tensor[Any, DT, Dev, Tp], size: Ints) -> Tensor[Any, DT, Dev, Tp]:
    """`adaptive_avg_pool2d` for volumes (N, C, D, H, W).

    >>> tt.zeros((1, 2, 5, 6, 7)).adaptive_avg_pool3d(1).shape
    (1, 2, 1, 1, 1)
    """
    return adaptive_avg_pool("adaptive_avg_pool3d", 3, x, size)
