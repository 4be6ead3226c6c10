"""Reductions. `axis` is an int, several, or None for all, and `keepdims` leaves each reduced axis with size 1."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from typedtensor import _rules
from typedtensor._core.apply import apply
from typedtensor._core.context import context
from typedtensor._core.primitives import totals
from typedtensor._core.primitives.elementwise import MAP
from typedtensor._core.primitives.layout import RESHAPE
from typedtensor._core.primitives.reduce import LOCATE, REDUCE
from typedtensor._core.primitives.run import Run
from typedtensor._core.tensor import fixed
from typedtensor._dtypes import bool_, computed_as, int64
from typedtensor._kernels import formulas
from typedtensor._kernels.buffer import Buffer, Dims
from typedtensor._kernels.expr import Expr, equal, exp, isfinite, log, sqrt, where
from typedtensor._kernels.records import Pointwise, Reduction, Unary
from typedtensor._ops import _checks
from typedtensor._ops._pointwise import unary
from typedtensor._ops._typing import DT, Dev, S, Tp

if TYPE_CHECKING:
    from typedtensor._tensor import AnyTensor, Tensor

Axes = int | Sequence[int] | None

# At 0 the true slope is infinite, and would turn the zero gradient of a constant row into NaN.
ROOT = Unary(value=sqrt, derivative=lambda x, y: where(equal(y, 0), 0, 0.5 / y))
NTH_ROOT = Unary(value=lambda x, n: x ** (1 / n), derivative=lambda x, n, y: where(equal(x, 0), 0, y / (n * x)))


def _unit(top: Expr) -> Expr:
    """1 for ordinary sizes, where dividing would only add a rounding."""
    return where(isfinite(top) & (top > 0) & ((top > 2.0**8) | (top < 2.0**-8)), top, 1)


_UNIT = Pointwise(_unit)
_SQUARE_IN_UNITS = Unary(value=lambda x, unit: x / unit * (x / unit), derivative=lambda x, unit, y: x / unit / unit * 2)
# An infinite maximum is not subtracted, since inf - inf is NaN.
_SHIFTED_EXP = Unary(value=lambda x, top: exp(x - where(isfinite(top), top, 0)), derivative=lambda x, top, y: y)
_SHIFTED_LOG = Unary(
    value=lambda total, top: log(total) + where(isfinite(top), top, 0), derivative=lambda total, top, y: 1 / total
)


def _axes(name: str, x: AnyTensor, axis: Axes, keepdims: bool) -> Dims:
    """Checks a reduction's arguments."""
    _rules.reduce(name, x.shape, axis, _checks.flag(name, "keepdims", keepdims))
    return _rules.axes_of(name, x.shape, axis)


def _reduce(name: str, op: Reduction, x: AnyTensor, axis: Axes, keepdims: bool) -> AnyTensor:
    dtype = _checks.operands(name, x)
    return apply(name, REDUCE, (op, _axes(name, x, axis, keepdims), bool(keepdims), dtype), x)


def total_of(name: str, term: Pointwise, op: Reduction, axes: Dims, x: AnyTensor, *constants: AnyTensor) -> AnyTensor:
    """A formula of x, reduced with the axes kept, and not yet rounded to a half."""
    settings = term, op, axes, computed_as(x.dtype)
    if context.capture is None and all(type(each._data) is Buffer for each in (x, *constants)):
        return apply(name, totals.TOTAL, settings, x, *constants)
    return _checks.tensor(name, totals.expanded(Run.on_tensors(name, x._device), settings, x, *constants))


def sum_(x: Tensor[Any, DT, Dev, Tp], axis: Axes = None, keepdims: bool = False) -> Tensor[Any, DT, Dev, Tp]:
    """The sum. Halves are summed in float32, and integers and booleans give int64.

    >>> tt.tensor([[1, 2], [3, 4]]).sum(0).tolist()
    [4, 6]
    """
    return _reduce("sum", formulas.SUM, x, axis, keepdims)


def prod(x: Tensor[Any, DT, Dev, Tp], axis: Axes = None, keepdims: bool = False) -> Tensor[Any, DT, Dev, Tp]:
    """The product. Integers and booleans give int64.

    >>> tt.tensor([[1, 2], [3, 4]]).prod(1).tolist()
    [2, 12]
    """
    return _reduce("prod", formulas.PROD, x, axis, keepdims)


def max_(x: Tensor[Any, DT, Dev, Tp], axis: Axes = None, keepdims: bool = False) -> Tensor[Any, DT, Dev, Tp]:
    """The largest element, or NaN if there is one. Elements that tie share the gradient.

    >>> tt.tensor([[1, 5], [3, 4]]).max(1, keepdims=True).tolist()
    [[5], [4]]
    """
    return _reduce("max", formulas.MAX, x, axis, keepdims)


def min_(x: Tensor[Any, DT, Dev, Tp], axis: Axes = None, keepdims: bool = False) -> Tensor[Any, DT, Dev, Tp]:
    """The smallest element, or NaN if there is one. Elements that tie share the gradient.

    >>> tt.tensor([[1, 5], [3, 4]]).min().item()
    1
    """
    return _reduce("min", formulas.MIN, x, axis, keepdims)


def any_(x: Tensor[Any, DT, Dev, Tp], axis: Axes = None, keepdims: bool = False) -> Tensor[Any, bool_, Dev, Tp]:
    """Whether any element is true.

    >>> tt.tensor([[True, False], [False, False]]).any(1).tolist()
    [True, False]
    """
    return _reduce("any", formulas.MAX, x, axis, keepdims)


def all_(x: Tensor[Any, DT, Dev, Tp], axis: Axes = None, keepdims: bool = False) -> Tensor[Any, bool_, Dev, Tp]:
    """Whether every element is true.

    >>> tt.tensor([[True, False], [True, True]]).all(1).tolist()
    [False, True]
    """
    return _reduce("all", formulas.MIN, x, axis, keepdims)


def mean(x: Tensor[Any, DT, Dev, Tp], axis: Axes = None, keepdims: bool = False) -> Tensor[Any, DT, Dev, Tp]:
    """The mean, which is NaN for no elements.

    >>> tt.tensor([[1.0, 2.0], [3.0, 6.0]]).mean(1).tolist()
    [1.5, 4.5]
    """
    dtype, axes = _checks.operands("mean", x), _axes("mean", x, axis, keepdims)
    total = apply("mean", REDUCE, (formulas.SUM, axes, bool(keepdims), computed_as(dtype)), x)  # a half might overflow
    return apply("mean", MAP, (formulas.DIVIDE, dtype), total, math.prod([x.shape[a] for a in axes], start=1.0))


def _variance(name: str, x: AnyTensor, axis: Axes, keepdims: bool, ddof: int) -> AnyTensor:
    _checks.operands(name, x)
    count = math.prod([x.shape[each] for each in _axes(name, x, axis, keepdims)])
    freedom = max(count - _rules.integer(name, "ddof", ddof, 0), 0)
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
    return unary("std", ROOT, _variance("std", x, axis, keepdims, ddof)).astype(x.dtype)


def logsumexp(x: Tensor[Any, DT, Dev, Tp], axis: Axes = None, keepdims: bool = False) -> Tensor[Any, DT, Dev, Tp]:
    """log(sum(exp(x))), without overflow.

    >>> tt.tensor([[1000.0, float("-inf")]]).logsumexp(1).tolist()
    [1000.0]
    """
    name = "logsumexp"
    dtype, axes = _checks.operands(name, x), _axes(name, x, axis, keepdims)
    top = apply(name, REDUCE, (formulas.MAX, axes, True, dtype), fixed(x))
    total = apply(name, MAP, (_SHIFTED_EXP, computed_as(dtype)), x, top).sum(axes, keepdims)
    return apply(name, MAP, (_SHIFTED_LOG, dtype), total, top.reshape(total.shape))


def _locate(name: str, op: Reduction, x: AnyTensor, axis: int | None, keepdims: bool) -> AnyTensor:
    shape = _rules.reduce(name, x.shape, axis, _checks.flag(name, "keepdims", keepdims))
    line, axis = (x.reshape(x.size), 0) if axis is None else (x, _rules.axis_index(name, x.shape, axis))
    return apply(name, RESHAPE, shape, apply(name, LOCATE, (op, axis), line))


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
    if not x.size:
        return x.sum(axis, keepdims)
    if p == math.inf:
        return _reduce(name, formulas.MAX, x.abs(), axis, keepdims)
    axes = _axes(name, x, axis, keepdims)
    unit = unit_of(name, x, axes)
    if p == 2:
        length = unary(name, ROOT, total_of(name, _SQUARE_IN_UNITS, formulas.SUM, axes, x, unit))
    else:
        length = unary(name, NTH_ROOT, ((x / unit).abs() ** p).sum(axes, keepdims=True), float(p))
    return (length * unit).reshape(_rules.reduce(name, x.shape, axis, keepdims))


def unit_of(name: str, x: AnyTensor, axes: Dims) -> AnyTensor:
    """A constant to divide by, with the axes kept, so that powers of x neither overflow nor vanish."""
    return apply(name, MAP, (_UNIT, computed_as(x.dtype)), total_of(name, formulas.ABS, formulas.MAX, axes, fixed(x)))


def norm(
    x: Tensor[Any, DT, Dev, Tp], axis: Axes = None, keepdims: bool = False, *, p: float = 2
) -> Tensor[Any, DT, Dev, Tp]:
    """The p-norm of the elements along the axes, taken as one vector. Where it is 0, so is its gradient.

    >>> tt.tensor([[3.0, -4.0], [0.0, 0.0]]).norm(1).tolist()
    [5.0, 0.0]
    """
    _checks.operands("norm", x)
    _axes("norm", x, axis, keepdims)
    return _norm("norm", x.astype(computed_as(x.dtype)), axis, keepdims, p).astype(x.dtype)


def normalize(x: Tensor[S, DT, Dev, Tp], axis: int = -1, p: float = 2, eps: float = 1e-12) -> Tensor[S, DT, Dev, Tp]:
    """x over its p-norm along an axis, or over `eps` where the norm is smaller.

    >>> tt.tensor([[0.0, 4.0], [0.0, 0.0]]).normalize().tolist()
    [[0.0, 1.0], [0.0, 0.0]]
    """
    _checks.operands("normalize", x)
    _rules.along("normalize", x.shape, axis)
    wide: AnyTensor = x.astype(computed_as(x.dtype))
    length = _norm("normalize", wide, axis, True, p)
    return (wide / length.clip(_checks.number("normalize", eps))).astype(x.dtype)
