"""Grids, diagonals, differences, repeats and windows."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from typedtensor import _rules
from typedtensor._core.apply import apply
from typedtensor._core.primitives.elementwise import GENERATE
from typedtensor._core.primitives.layout import PLACE, SLICE, whole
from typedtensor._core.primitives.run import Run
from typedtensor._core.tensor import is_tensor
from typedtensor._dtypes import int64
from typedtensor._kernels import formulas
from typedtensor._kernels.buffer import with_dim
from typedtensor._ops import _checks
from typedtensor._ops._tables import table
from typedtensor._ops._typing import DT, Dev, Tp
from typedtensor._ops.gather import take_rows
from typedtensor._ops.join import concat
from typedtensor._ops.reshape import reshaped
from typedtensor._ops.slicing import narrow
from typedtensor._rules import arrays

if TYPE_CHECKING:
    from typedtensor._tensor import Tensor


def meshgrid(
    *tensors: Tensor[Any, DT, Dev, Any], indexing: Literal["ij", "xy"] = "ij"
) -> tuple[Tensor[Any, DT, Dev, Any], ...]:
    """Each vector, repeated along the axes of the others, with no copy. With "xy" the first two axes swap.

    >>> [grid.tolist() for grid in tt.meshgrid(tt.arange(2), tt.arange(3))]
    [[[0, 0, 0], [1, 1, 1]], [[0, 1, 2], [0, 1, 2]]]
    """
    name = "meshgrid"
    _checks.choice(name, "indexing", indexing, "ij", "xy")
    shapes = arrays.meshgrid(*[_checks.tensor(name, x).shape for x in tensors], indexing=indexing)
    grids = []
    for place, (x, shape) in enumerate(zip(tensors, shapes, strict=True)):
        _checks.alike(name, tensors[0], x)
        axis = 1 - place if indexing == "xy" and place < 2 <= len(shape) else place
        grids.append(reshaped(name, x, with_dim((1,) * len(shape), axis, x.size)).broadcast_to(shape))
    return tuple(grids)


def _band(rows: int, columns: int, offset: int) -> tuple[int, int, int]:
    """A diagonal, as a region of the flattened matrix."""
    length = arrays.diagonal((rows, columns), offset)[0]
    return (offset if offset >= 0 else -offset * columns) if length else 0, length, columns + 1


def diagonal(x: Tensor[Any, DT, Dev, Tp], offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor[Any, DT, Dev, Tp]:
    """The elements whose place along axis2 is that along axis1 plus `offset`. They make a new last axis.

    >>> tt.arange(6).reshape(2, 3).diagonal(1).tolist()
    [1, 5]
    """
    shape = arrays.diagonal(x.shape, offset, axis1, axis2)
    if axis1 % x.ndim > axis2 % x.ndim:  # in their own order, the two axes are more often one run of memory
        offset, axis1, axis2 = -offset, axis2, axis1
    flat = x.moveaxis((axis1, axis2), (-2, -1)).flatten(-2)
    return apply(
        "diagonal", SLICE, ((*whole(shape[:-1]), _band(x.shape[axis1], x.shape[axis2], int(offset))), shape), flat
    )


def diag(x: Tensor[Any, DT, Dev, Tp], k: int = 0) -> Tensor[Any, DT, Dev, Tp]:
    """A matrix of zeros with a vector on its k-th diagonal, or the k-th diagonal of a matrix.

    >>> tt.tensor([1, 2]).diag().tolist(), tt.tensor([[1, 2], [3, 4]]).diag().tolist()
    ([[1, 0], [0, 2]], [1, 4])
    """
    shape = arrays.diag(x.shape, k)
    if x.ndim == 2:
        return diagonal(x, k)
    size = shape[0]
    return reshaped("diag", apply("diag", PLACE, ((size * size,), ((_band(size, size, int(k)),),), 0), x), shape)


def diff(x: Tensor[Any, DT, Dev, Tp], n: int = 1, axis: int = -1) -> Tensor[Any, DT, Dev, Tp]:
    """Each element less the one before it along an axis, n times over.

    >>> tt.tensor([1, 4, 9, 16]).diff().tolist()
    [3, 5, 7]
    """
    _checks.operands("diff", x)
    arrays.diff(x.shape, n, axis)
    for _ in range(n):
        if not x.shape[axis]:
            break
        length = arrays.diff(x.shape, 1, axis)[axis]
        x = narrow("diff", x, axis, 1, length) - narrow("diff", x, axis, 0, length)
    return x


def unfold(x: Tensor[Any, DT, Dev, Tp], axis: int, size: int, step: int) -> Tensor[Any, DT, Dev, Tp]:
    """The windows of `size` elements that start `step` apart. The axis counts them, and a new last one runs within.

    >>> tt.arange(5).unfold(0, 3, 2).tolist()
    [[0, 1, 2], [2, 3, 4]]
    """
    shape = arrays.unfold(x.shape, axis, size, step)
    axis, run = _rules.axis_index("unfold", x.shape, axis), Run.on_tensors("unfold", x._device)
    count, size, step = shape[axis], shape[-1], min(int(step), x.shape[axis])
    piece = math.gcd(size, step)  # so many elements always move together
    if size == step:  # they only divide the axis, which needs no copy
        windows = narrow("unfold", x, axis, 0, count * size).unflatten(axis, (count, size))
    elif step < size <= 16 * step and piece < 16 <= step:  # each is a few neighbouring blocks, which are copied whole
        spans = range(0, size, step)
        room = (count + len(spans) - 1) * step
        widths = [(0, room - (count - 1) * step - size) if each == axis else (0, 0) for each in range(x.ndim)]
        blocks = (
            narrow("unfold", x, axis, 0, (count - 1) * step + size).pad(widths).unflatten(axis, (room // step, step))
        )
        parts = [narrow("unfold", blocks, axis, start // step, count) for start in spans]
        parts[-1] = narrow("unfold", parts[-1], axis + 1, 0, size - spans[-1])
        windows = concat(parts, axis + 1)
    else:
        used = (count - 1) * (step // piece) + size // piece
        pieces = narrow("unfold", x, axis, 0, used * piece).unflatten(axis, (used, piece))
        starts = run(GENERATE, (formulas.COUNT, int64, (count, 1)), 0, step // piece)
        places = starts + run(GENERATE, (formulas.POSITIONS, int64, (size // piece,)))
        windows = take_rows("unfold", pieces, places, axis, False).flatten(axis + 1, axis + 2)
    return windows.moveaxis(axis + 1, -1)


def repeat_interleave(
    x: Tensor[Any, DT, Dev, Any], repeats: Tensor[Any, Any, Dev, Any] | int, axis: int | None = None
) -> Tensor[Any, DT, Dev, Any]:
    """Repeat each slice along an axis where it stands, or with None each element of the flattened tensor.

    A tensor has a count for each slice. The result's shape then depends on it, so it is read back from the device.

    >>> x = tt.tensor([1, 2])
    >>> x.repeat_interleave(2).tolist(), x.repeat_interleave(tt.tensor([3, 1])).tolist()
    ([1, 1, 2, 2], [1, 1, 1, 2])
    """
    name = "repeat_interleave"
    if axis is None:
        x, axis = reshaped(name, x, (x.size,)), 0
    axis = _rules.axis_index(name, x.shape, axis)
    if not is_tensor(repeats):
        shape = arrays.repeat_interleave(x.shape, _rules.integer(name, "repeats", repeats), axis)
        spread = x.unsqueeze(axis + 1)
        return reshaped(name, spread.broadcast_to(with_dim(spread.shape, axis + 1, repeats)), shape)
    _checks.index(name, x, repeats)
    arrays.repeat_interleave(x.shape, repeats.shape, axis)
    counts = repeats.numpy()
    if counts.min(initial=0) < 0:
        raise ValueError(f"{name}: a count must be at least 0, not {counts.min()}")
    return take_rows(name, x, table(np.repeat(np.arange(x.shape[axis]), counts), int64, x), axis, False)
