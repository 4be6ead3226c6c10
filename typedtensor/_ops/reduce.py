"""Reductions. `axis` is an int, several, or None for all, and `keepdims` leaves each reduced axis with size 1."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from typedtensor import _rules
from typedtensor._dtypes import DType, bool_, computed_as, int64, summed_as
from typedtensor._kernels import formulas
from typedtensor._kernels.backend import Backend
from typedtensor._kernels.buffer import Buffer, Dims
from typedtensor._kernels.expr import Formula, equal, exp, isfinite, log, sqrt, where
from typedtensor._kernels.fused import Grads
from typedtensor._kernels.records import Reduction, Unary
from typedtensor._ops import _checks
from typedtensor._ops._pointwise import on_floats
from typedtensor._ops._record import (
    record,
)
from typedtensor._ops._typing import DT, Dev, S, Tp

if TYPE_CHECKING:
    from typedtensor._tensor import AnyTensor, Tensor

Axes = int | Sequence[int] | None

# At 0 the true slope is infinite, and would turn the zero gradient of a constant row into NaN.
_ROOT = Unary(value=sqrt, derivative=lambda x, y: where(equal(y, 0), 0, 0.5 / y))
_NTH_ROOT = Unary(value=lambda x, n: x ** (1 / n), derivative=lambda x, n, y: where(equal(x, 0), 0, y / (n * x)))
# An infinite maximum is not subtracted, since inf - inf is NaN.
_SHIFTED_EXP = Formula(lambda x, top: exp(x - where(isfinite(top), top, 0)))
_SHIFTED_LOG = Formula(lambda total, top: log(total) + where(isfinite(top), top, 0))
_LOGSUMEXP_GRAD = Formula(lambda grad, x, y: grad * exp(x - y))


def _shape(name: str, x: AnyTensor, axis: Axes, keepdims: bool) -> Dims:
    return _rules.reduce(name, x.shape, axis, _checks.flag(name, "keepdims", keepdims))


def _reduce(name: str, op: Reduction, x: AnyTensor, axis: Axes, keepdims: bool, dtype: type[DType]) -> AnyTensor:
    shape = _shape(name, x, axis, keepdims)
    source, axes = x.shape, _rules.axes_of(name, x.shape, axis)
    backend = x._device._backend
    y = backend.reduce.forward(op, x._data, axes, dtype)
    kept, saved = y.shape, () if op is formulas.SUM else (x._data, y)

    def backward(backend: Backend, grad: Buffer, needs: Sequence[bool]) -> Grads:
        return (backend.reduce.backward(op, backend.reshape(grad, kept), source, axes, saved),)

    return record(name, backend.reshape(y, shape), (x,), backward)


def sum_(x: Tensor[Any, DT, Dev, Tp], axis: Axes = None, keepdims: bool = False) -> Tensor[Any, DT, Dev, Tp]:
    """The sum. Halves are summed in float32, and integers and booleans give int64.

    >>> tt.tensor([[1, 2], [3, 4]]).sum(0).tolist()
    [4, 6]
    """
    return _reduce("sum", formulas.SUM, x, axis, keepdims, summed_as(x.dtype))


def prod(x: Tensor[Any, DT, Dev, Tp], axis: Axes = None, keepdims: bool = False) -> Tensor[Any, DT, Dev, Tp]:
    """The product. Integers and booleans give int64.

    >>> tt.tensor([[1, 2], [3, 4]]).prod(1).tolist()
    [2, 12]
    """
    return _reduce("prod", formulas.PROD, x, axis, keepdims, summed_as(x.dtype))


def max_(x: Tensor[Any, DT, Dev, Tp], axis: Axes = None, keepdims: bool = False) -> Tensor[Any, DT, Dev, Tp]:
    """The largest element, or NaN if there is one. Elements that tie share the gradient.

    >>> tt.tensor([[1, 5], [3, 4]]).max(1, keepdims=True).tolist()
    [[5], [4]]
    """
    return _reduce("max", formulas.MAX, x, axis, keepdims, x.dtype)


def min_(x: Tensor[Any, DT, Dev, Tp], axis: Axes = None, keepdims: bool = False) -> Tensor[Any, DT, Dev, Tp]:
    """The smallest element, or NaN if there is one. Elements that tie share the gradient.

    >>> tt.tensor([[1, 5], [3, 4]]).min().item()
    1
    """
    return _reduce("min", formulas.MIN, x, axis, keepdims, x.dtype)


def any_(x: Tensor[Any, DT, Dev, Tp], axis: Axes = None, keepdims: bool = False) -> Tensor[Any, bool_, Dev, Tp]:
    """Whether any element is true.

    >>> tt.tensor([[True, False], [False, False]]).any(1).tolist()
    [True, False]
    """
    _checks.mask("any", x, x)
    return _reduce("any", formulas.MAX, x, axis, keepdims, bool_)


def all_(x: Tensor[Any, DT, Dev, Tp], axis: Axes = None, keepdims: bool = False) -> Tensor[Any, bool_, Dev, Tp]:
    """Whether every element is true.

    >>> tt.tensor([[True, False], [True, True]]).all(1).tolist()
    [False, True]
    """
    _checks.mask("all", x, x)
    return _reduce("all", formulas.MIN, x, axis, keepdims, bool_)


def _count(name: str, x: AnyTensor, axis: Axes) -> int:
    return math.prod([x.shape[each] for each in _rules.axes_of(name, x.shape, axis)])


def mean(x: Tensor[Any, DT, Dev, Tp], axis: Axes = None, keepdims: bool = False) -> Tensor[Any, DT, Dev, Tp]:
    """The mean, which is NaN for no elements.

    >>> tt.tensor([[1.0, 2.0], [3.0, 6.0]]).mean(1).tolist()
    [1.5, 4.5]
    """
    backend = _checks.floats("mean", x)
    shape = _shape("mean", x, axis, keepdims)
    source, count = x.shape, float(_count("mean", x, axis))
    total = backend.sum(x._data, _rules.axes_of("mean", source, axis))  # not yet a half, which might overflow
    kept = total.shape

    def backward(backend: Backend, grad: Buffer, needs: Sequence[bool]) -> Grads:
        return (backend.map(formulas.DIVIDE.value, backend.reshape(grad, kept), count).broadcast_to(source),)

    y = backend.map(formulas.DIVIDE.value, backend.reshape(total, shape), count, dtype=x.dtype)
    return record("mean", y, (x,), backward)


def _variance(name: str, x: AnyTensor, axis: Axes, keepdims: bool, ddof: int) -> AnyTensor:
    _checks.floats(name, x)
    _shape(name, x, axis, keepdims)
    freedom = max(_count(name, x, axis) - _rules.integer(name, "ddof", ddof, 0), 0)
    wide = x.astype(computed_as(x.dtype))
    return (wide - wide.mean(axis, keepdims=True)).square().sum(axis, keepdims) / freedom


def var(
    x: Tensor[Any, DT, Dev, Tp], axis: Axes = None, keepdims: bool = False, ddof: int = 0
) -> Tensor[Any, DT, Dev, Tp]:
    """The variance: the sum of squared deviations over the count less `ddof`.

    >>> x = tt.tensor([1.0, 3.0])
    >>> x.var().item(), x.var(ddof=1).item()
    (1.0, 2.0)
    """
    return _variance("var", x, axis, keepdims, ddof).astype(x.dtype)


def std(
    x: Tensor[Any, DT, Dev, Tp], axis: Axes = None, keepdims: bool = False, ddof: int = 0
) -> Tensor[Any, DT, Dev, Tp]:
    """The square root of `var`. Where it is 0, so is its gradient.

    >>> tt.tensor([1.0, 5.0]).std().item()
    2.0
    """
    return on_floats("std", _ROOT, _variance("std", x, axis, keepdims, ddof)).astype(x.dtype)


def logsumexp(x: Tensor[Any, DT, Dev, Tp], axis: Axes = None, keepdims: bool = False) -> Tensor[Any, DT, Dev, Tp]:
    """log(sum(exp(x))), without overflow.

    >>> tt.tensor([[1000.0, float("-inf")]]).logsumexp(1).tolist()
    [1000.0]
    """
    backend = _checks.floats("logsumexp", x)
    shape = _shape("logsumexp", x, axis, keepdims)
    data, axes = x._data, _rules.axes_of("logsumexp", x.shape, axis)
    top = backend.reduce.forward(formulas.MAX, data, axes, x.dtype)
    total = backend.sum(backend.map(_SHIFTED_EXP, data, top, dtype=computed_as(x.dtype)), axes)
    y = backend.map(_SHIFTED_LOG, total, top)

    def backward(backend: Backend, grad: Buffer, needs: Sequence[bool]) -> Grads:
        return (backend.map(_LOGSUMEXP_GRAD, backend.reshape(grad, y.shape), data, y),)

    return record("logsumexp", backend.reshape(backend.cast(y, x.dtype), shape), (x,), backward)


def _locate(name: str, op: Reduction, x: AnyTensor, axis: int | None, keepdims: bool) -> AnyTensor:
    shape = _shape(name, x, axis, keepdims)
    backend = x._device._backend
    if axis is None:
        found = backend.reduce.locate(op, backend.reshape(x._data, (x.size,)), 0)
    else:
        found = backend.reduce.locate(op, x._data, _rules.axis_index(name, x.shape, axis))
    return record(name, backend.reshape(found, shape), (x,), None)


def argmax(x: Tensor[Any, DT, Dev, Tp], axis: int | None = None, keepdims: bool = False) -> Tensor[Any, int64, Dev, Tp]:
    """The index of the first largest element along one axis, or with None in the flattened tensor.

    >>> tt.tensor([[1, 5], [4, 4]]).argmax(1).tolist()
    [1, 0]
    """
    return _locate("argmax", formulas.MAX, x, axis, keepdims)


def argmin(x: Tensor[Any, DT, Dev, Tp], axis: int | None = None, keepdims: bool = False) -> Tensor[Any, int64, Dev, Tp]:
    """The index of the first smallest element along one axis, or with None in the flattened tensor.

    >>> tt.tensor([[3, 5], [1, 4]]).argmin().item()
    2
    """
    return _locate("argmin", formulas.MIN, x, axis, keepdims)


def _norm(name: str, x: AnyTensor, axis: Axes, keepdims: bool, p: float) -> AnyTensor:
    if not _checks.number(name, p) > 0:
        raise ValueError(f"{name}: p must be above 0, not {p}")
    if p == 2:
        return on_floats(name, _ROOT, x.square().sum(axis, keepdims))
    if p == math.inf:
        return _reduce(name, formulas.MAX, x.abs(), axis, keepdims, x.dtype) if x.size else x.sum(axis, keepdims)
    return on_floats(name, _NTH_ROOT, (x.abs() ** p).sum(axis, keepdims), float(p))


def norm(
    x: Tensor[Any, DT, Dev, Tp], axis: Axes = None, keepdims: bool = False, *, p: float = 2
) -> Tensor[Any, DT, Dev, Tp]:
    """The p-norm of the elements along the axes, taken as one vector. Where it is 0, so is its gradient.

    >>> tt.tensor([[3.0, -4.0], [0.0, 0.0]]).norm(1).tolist()
    [5.0, 0.0]
    """
    _checks.floats("norm", x)
    _shape("norm", x, axis, keepdims)
    return _norm("norm", x.astype(computed_as(x.dtype)), axis, keepdims, p).astype(x.dtype)


def normalize(x: Tensor[S, DT, Dev, Tp], axis: int = -1, p: float = 2, eps: float = 1e-12) -> Tensor[S, DT, Dev, Tp]:
    """x over its p-norm along an axis, or over `eps` where the norm is smaller.

    >>> tt.tensor([[0.0, 4.0], [0.0, 0.0]]).normalize().tolist()
    [[0.0, 1.0], [0.0, 0.0]]
    """
    _checks.floats("normalize", x)
    _rules.along("normalize", x.shape, axis)
    wide: AnyTensor = x.astype(computed_as(x.dtype))
    length = _norm("normalize", wide, axis, True, p)
    return (wide / length.clip(_checks.number("normalize", eps))).astype(x.dtype)
