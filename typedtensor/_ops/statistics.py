"""Order statistics, and reductions that skip NaN. `axis` and `keepdims` are as for `sum`."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, Literal

from typedtensor import _rules
from typedtensor._core.apply import apply
from typedtensor._core.primitives.elementwise import MAP
from typedtensor._core.tensor import fixed, is_tensor
from typedtensor._dtypes import computed_as, int64
from typedtensor._kernels import formulas
from typedtensor._kernels.expr import Expr, equal, isfinite, isnan, where
from typedtensor._kernels.records import Pointwise, Unary
from typedtensor._kernels.traits import BAD_SHARE
from typedtensor._ops import _checks
from typedtensor._ops._pointwise import unary
from typedtensor._ops._typing import DT, Dev, Tp
from typedtensor._ops.order import ranked
from typedtensor._ops.reduce import Axes, total_of
from typedtensor._ops.reshape import reshaped
from typedtensor._ops.slicing import narrow
from typedtensor._rules import searching
from typedtensor._rules.dims import smaller

if TYPE_CHECKING:
    from typedtensor._tensor import AnyTensor, Tensor

_WITHOUT_NAN = Unary(value=lambda x: where(isnan(x), 0, x), derivative=lambda x, y: where(isnan(x), 0, 1))
_IS_NUMBER = Pointwise(lambda x: ~isnan(x))
_OVER_COUNT = Unary(value=lambda total, count: total / count, derivative=lambda total, count, y: 1 / count)
_UNLESS_NAN = Unary(value=lambda x, top: where(isnan(top), top, x), derivative=lambda x, top, y: 1)


def _between(low: Expr, high: Expr, part: Expr) -> Expr:
    """As `lerp`, but an infinite neighbour gives that infinity, and none at all if it has no weight."""
    mixed = where(isfinite(high - low), formulas.LERP.value(low, high, part)[0], low * (1 - part) + high * part)
    return where(equal(part, 0), low, where(equal(part, 1), high, mixed))


_BETWEEN = Pointwise(
    _between,
    lambda low, high, part, y: 1 - part,
    lambda low, high, part, y: part,
    lambda low, high, part, y: high - low,
)


def _rows(name: str, x: AnyTensor, axis: Axes) -> AnyTensor:
    """A matrix with a row for each result."""
    axes = _rules.axes_of(name, x.shape, axis)
    moved, kept = x.moveaxis(axes, range(-len(axes), 0)), x.ndim - len(axes)
    return reshaped(name, moved, (math.prod(moved.shape[:kept]), math.prod(moved.shape[kept:])))


def _with_nans(name: str, found: AnyTensor, rows: AnyTensor) -> AnyTensor:
    """A row that has a NaN has no order."""
    return unary(name, _UNLESS_NAN, found, fixed(rows).max(1, keepdims=True)) if rows.dtype.kind == "float" else found


def median(x: Tensor[Any, DT, Dev, Tp], axis: Axes = None, keepdims: bool = False) -> Tensor[Any, DT, Dev, Tp]:
    """The middle element, or NaN if there is one. Of two it is the lower, and `quantile(0.5)` is their mean.

    >>> tt.tensor([[5, 1, 3, 9], [2, 2, 7, 0]]).median(1).tolist()
    [3, 2]
    """
    name = "median"
    _checks.operands(name, x)
    shape, rows = _rules.reduce(name, x.shape, axis, _checks.flag(name, "keepdims", keepdims)), _rows(name, x, axis)
    middle = rows.gather(ranked(name, rows, 1, False, (rows.shape[1] - 1) // 2, 1), 1)
    return reshaped(name, _with_nans(name, middle, rows), shape)


def _weight(method: str, rank: Any) -> Any:  # Any: a number or a tensor
    """The share of the element after the one at the rank's whole part."""
    part = rank % 1
    if method == "nearest":  # a half goes to the even rank
        return (round(rank) if isinstance(rank, float) else rank.round()) - (rank - part)
    return {"linear": part, "lower": part * 0, "higher": -(-part // 1), "midpoint": -(-part // 1) / 2}[method]


def quantile(
    x: Tensor[Any, DT, Dev, Any],
    q: Tensor[Any, DT, Dev, Any] | float,
    axis: Axes = None,
    keepdims: bool = False,
    *,
    method: Literal["linear", "lower", "higher", "nearest", "midpoint"] = "linear",
) -> Tensor[Any, DT, Dev, Any]:
    """The value that a share q of the elements lie below, or NaN if there is one. A vector q adds a first axis.

    `method` says what a q that falls between two elements gives, as in NumPy.

    >>> x = tt.tensor([4.0, 0.0, 2.0, 10.0])
    >>> x.quantile(0.5).item(), x.quantile(tt.tensor([0.0, 0.5]), method="higher").tolist()
    (3.0, [0.0, 4.0])
    """
    name, dtype = "quantile", _checks.operands("quantile", x)
    _checks.choice(name, "method", method, "linear", "lower", "higher", "nearest", "midpoint")
    q = _checks.beside(name, x, q)
    shape = searching.quantile(x.shape, q.shape if is_tensor(q) else (), axis, _checks.flag(name, "keepdims", keepdims))
    rows = _rows(name, x, axis)
    last = rows.shape[1] - 1
    if is_tensor(q):
        rank: Any = q.flatten().astype(computed_as(dtype)) * last
        order, low = rows.argsort(1), rank.astype(int64).clip(0, last)
        low = low.masked_fill(~((q >= 0) & (q <= 1)).flatten(), BAD_SHARE)
        places = [order.take(low, 1), order.take((low + 1).clip(0, last), 1)]
    elif 0 <= q <= 1:
        rank = q * last
        order = ranked(name, rows, 1, False, math.floor(rank), smaller(2, last + 1 - math.floor(rank)))
        places = [narrow(name, order, 1, at, 1) for at in (0, order.shape[1] - 1)]
    else:
        raise ValueError(f"{name}: q must be from 0 to 1, not {q}")
    found = apply(name, MAP, (_BETWEEN, dtype), *[rows.gather(each, 1) for each in places], _weight(method, rank))
    return reshaped(name, _with_nans(name, found, rows).T, shape)


def nansum(x: Tensor[Any, DT, Dev, Tp], axis: Axes = None, keepdims: bool = False) -> Tensor[Any, DT, Dev, Tp]:
    """The sum, in which NaN counts as 0.

    >>> tt.tensor([1.0, float("nan"), 2.0]).nansum().item()
    3.0
    """
    shape = _rules.reduce("nansum", x.shape, axis, _checks.flag("nansum", "keepdims", keepdims))
    if x.dtype.kind != "float":
        return x.sum(axis, keepdims)
    total = total_of("nansum", _WITHOUT_NAN, formulas.SUM, _rules.axes_of("nansum", x.shape, axis), x)
    return reshaped("nansum", total.astype(x.dtype), shape)


def nanmean(x: Tensor[Any, DT, Dev, Tp], axis: Axes = None, keepdims: bool = False) -> Tensor[Any, DT, Dev, Tp]:
    """The mean of the elements that are not NaN, which is NaN if all are.

    >>> tt.tensor([1.0, float("nan"), 2.0]).nanmean().item()
    1.5
    """
    name, dtype = "nanmean", _checks.operands("nanmean", x)
    shape = _rules.reduce(name, x.shape, axis, _checks.flag(name, "keepdims", keepdims))
    summed = formulas.SUM, _rules.axes_of(name, x.shape, axis)
    total, count = total_of(name, _WITHOUT_NAN, *summed, x), total_of(name, _IS_NUMBER, *summed, fixed(x))
    return reshaped(name, apply(name, MAP, (_OVER_COUNT, dtype), total, count), shape)
