"""Ops that take an index tensor. A negative index counts from the end, and one out of range is an IndexError."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from typedtensor import _rules
from typedtensor._core.apply import apply
from typedtensor._core.primitives.indexing import GATHER, SCATTER
from typedtensor._core.primitives.layout import SLICE, whole
from typedtensor._core.primitives.run import Run
from typedtensor._dtypes import float32
from typedtensor._kernels.buffer import with_dim
from typedtensor._ops import _checks
from typedtensor._ops._typing import DT, Dev, FloatDT, S, Tp
from typedtensor._ops.reshape import reshaped

if TYPE_CHECKING:
    from typedtensor._tensor import AnyTensor, Tensor


def gather(x: Tensor[Any, DT, Dev, Any], index: Tensor[S, Any, Dev, Any], axis: int) -> Tensor[S, DT, Dev, Any]:
    """For axis 1, result[i, j] = x[i, index[i, j]]. The gradients of repeated indices add up.

    >>> x = tt.tensor([[1.0, 2.0], [3.0, 4.0]])
    >>> picked = x.trace().gather(tt.tensor([[0, 0], [1, 0]]), 1)
    >>> picked.tolist()
    [[1.0, 1.0], [4.0, 3.0]]
    >>> picked.sum().backward()[x].tolist()
    [[2.0, 0.0], [1.0, 1.0]]
    """
    _checks.index("gather", x, index)
    _rules.gather(x.shape, index.shape, axis)
    axis = _rules.axis_index("gather", x.shape, axis)
    reached = with_dim(index.shape, axis, x.shape[axis])  # the index may be shorter than x on the other axes
    corner = x if reached == x.shape else apply("gather", SLICE, (whole(reached), reached), x)
    return apply("gather", GATHER, (axis, True), corner, index)


def take_rows(name: str, x: AnyTensor, index: AnyTensor, axis: int, wrap: bool) -> AnyTensor:
    """`take`, which without `wrap` refuses negative indices too, as an embedding must."""
    _checks.index(name, x, index)
    shape = _rules.take(x.shape, index.shape, axis)
    axis = _rules.axis_index(name, x.shape, axis)
    line = reshaped(name, index, with_dim((1,) * x.ndim, axis, index.size))
    return reshaped(name, apply(name, GATHER, (axis, wrap), x, line), shape)


def take(x: Tensor[Any, DT, Dev, Any], index: Tensor[Any, Any, Dev, Any], axis: int = 0) -> Tensor[Any, DT, Dev, Any]:
    """Whole slices of x along an axis, whose place the index's dims take, as in NumPy.

    >>> tt.tensor([[1, 2], [3, 4]]).take(tt.tensor([1, 1, 0]), 0).tolist()
    [[3, 4], [3, 4], [1, 2]]
    """
    return take_rows("take", x, index, axis, wrap=True)


def select_one(name: str, x: AnyTensor, index: AnyTensor, axis: int, wrap: bool) -> AnyTensor:
    """`select`, which without `wrap` refuses negative indices too, as a loss must."""
    _checks.index(name, x, index)
    shape = _rules.select(x.shape, index.shape, axis)
    axis = _rules.axis_index(name, x.shape, axis)
    column = reshaped(name, index, index.shape + (1,) * (x.ndim - axis))
    return reshaped(name, apply(name, GATHER, (axis, wrap), x, column), shape)


def select(
    x: Tensor[Any, DT, Dev, Any], index: Tensor[Any, Any, Dev, Any], axis: int = -1
) -> Tensor[Any, DT, Dev, Any]:
    """One choice along an axis for each place before it. The index has those leading dims, and the axis goes.

    >>> tt.tensor([[1, 2], [3, 4]]).select(tt.tensor([1, 0]), 1).tolist()
    [2, 3]
    """
    return select_one("select", x, index, axis, wrap=True)


def one_hot(
    x: Tensor[Any, Any, Dev, Tp], classes: int, dtype: type[FloatDT] | None = None
) -> Tensor[Any, FloatDT, Dev, Tp]:
    """A new last axis that is 1 at each label and 0 elsewhere. A label outside [0, classes) is an IndexError.

    >>> tt.tensor([2, 0]).one_hot(3).tolist()
    [[0.0, 0.0, 1.0], [1.0, 0.0, 0.0]]
    """
    _checks.index("one_hot", x, x)
    shape = _rules.one_hot(x.shape, classes)
    run, labels = Run.on_tensors("one_hot", x._device), x.unsqueeze(-1)
    ones = run.broadcast(run.full((), 1, float32), labels.shape)
    zeros = run.broadcast(run.full((), 0, float32), shape)
    hot = apply("one_hot", SCATTER, (x.ndim, False, shape[-1]), ones, labels, zeros)
    return hot.astype(_checks.dtype_or("one_hot", dtype))
