"""Ops that take an index tensor. A negative index counts from the end, and one out of range is an IndexError."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from typedtensor import _rules
from typedtensor._dtypes import float32
from typedtensor._kernels import formulas
from typedtensor._kernels.backend import Backend
from typedtensor._kernels.buffer import Buffer, Dims, with_dim
from typedtensor._kernels.fused import Grads
from typedtensor._ops import _checks
from typedtensor._ops._record import (
    record,
)
from typedtensor._ops._typing import DT, Dev, FloatDT, S, Tp
from typedtensor._ops.reshape import reshaped
from typedtensor._tape import Part

if TYPE_CHECKING:
    from typedtensor._tensor import AnyTensor, Tensor


def _matching(x: Buffer, index: Dims, axis: int) -> Buffer:
    """The corner of x that an index reaches when it is shorter on other axes."""
    return x.view(with_dim(index, axis, x.shape[axis]), x.strides)


def _gather(name: str, x: AnyTensor, index: AnyTensor, places: Buffer, axis: int, wrap: bool = True) -> AnyTensor:
    """`places` is the data of `index`, laid out with x's rank."""
    source = _matching(x._data, places.shape, axis)
    reached, whole = source.shape, source.shape == x.shape

    def backward(backend: Backend, grad: Buffer, needs: Sequence[bool]) -> tuple[Buffer | Part, None]:
        dx = backend.gather.backward(grad, places, reached, axis, wrap)
        return dx if whole else Part(lambda total: _matching(total, reached, axis), dx), None

    return record(name, x._device._backend.gather.forward(source, places, axis, wrap), (x, index), backward)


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
    return _gather("gather", x, index, index._data, axis % x.ndim)


def scatter_add(
    x: Tensor[S, DT, Dev, Any], index: Tensor[Any, Any, Dev, Any], source: Tensor[Any, DT, Dev, Any], axis: int
) -> Tensor[S, DT, Dev, Any]:
    """The reverse of `gather`: for axis 1, x with source[i, j] added at [i, index[i, j]]. Repeated indices add up.

    >>> tt.zeros((3,)).scatter_add(tt.tensor([0, 0, 2]), tt.tensor([2.0, 3.0, 7.0]), 0).tolist()
    [5.0, 0.0, 7.0]
    """
    _checks.index("scatter_add", x, index)
    backend = _checks.alike("scatter_add", x, _checks.tensor("scatter_add", source))
    if x.dtype.kind == "bool":
        raise _checks.wrong_kind("scatter_add", "number", x.dtype)
    _rules.scatter_add(x.shape, index.shape, source.shape, axis)
    axis, places = axis % x.ndim, index._data
    y = backend.gather.scatter_add(_matching(x._data, places.shape, axis), places, source._data, axis, True)
    if y.shape != x.shape:
        corner, y = y, backend.copy(x._data)
        backend.elementwise.write(formulas.COPY, (corner,), (_matching(y, places.shape, axis),))

    def backward(backend: Backend, grad: Buffer, needs: Sequence[bool]) -> Grads:
        corner = _matching(grad, places.shape, axis)
        return grad, None, backend.gather.forward(corner, places, axis, True) if needs[2] else None

    return record("scatter_add", y, (x, index, source), backward)


def take_rows(name: str, x: AnyTensor, index: AnyTensor, axis: int, wrap: bool) -> AnyTensor:
    """`take`, which without `wrap` refuses negative indices too, as an embedding must."""
    _checks.index(name, x, index)
    shape = _rules.take(x.shape, index.shape, axis)
    axis %= x.ndim
    line = x._device._backend.reshape(index._data, with_dim((1,) * x.ndim, axis, index.size))
    places = line.broadcast_to(with_dim(x.shape, axis, index.size))
    return reshaped(name, _gather(name, x, index, places, axis, wrap), shape)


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
    axis %= x.ndim
    column = x._device._backend.reshape(index._data, index.shape + (1,) * (x.ndim - axis))
    places = column.broadcast_to(with_dim(x.shape, axis, 1))
    return reshaped(name, _gather(name, x, index, places, axis, wrap), shape)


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
    backend, labels = x._device._backend, x._data.unsqueeze(x.ndim)
    ones = backend.full((), 1.0, float32).broadcast_to(labels.shape)
    y = backend.gather.backward(ones, labels, shape, x.ndim, False)
    return record("one_hot", backend.cast(y, _checks.dtype_or("one_hot", dtype, float32)), (x,), None)
