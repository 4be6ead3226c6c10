"""Comparisons, which give `bool_`."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from typedtensor import _rules
from typedtensor._backends.host import decode, encode
from typedtensor._core.apply import apply
from typedtensor._core.primitives.elementwise import MAP
from typedtensor._core.tensor import is_tensor
from typedtensor._dtypes import DType, bool_
from typedtensor._kernels import expr, formulas
from typedtensor._kernels.expr import Expr, isfinite, isnan
from typedtensor._kernels.records import Pointwise
from typedtensor._ops import _checks
from typedtensor._ops._typing import DT, Dev

if TYPE_CHECKING:
    from typedtensor._tensor import AnyTensor, Tensor


def _compare(name: str, op: Pointwise, x: AnyTensor, other: AnyTensor | float, swap: bool = False) -> AnyTensor:
    label, dtype = _checks.dtype_rule(name, x._data.dtype)
    if is_tensor(other):
        _checks.alike(label, x, other)
        _rules.broadcast(label, x.shape, other.shape)
    elif label in ("==", "!=") and not isinstance(other, float | int | np.generic | np.ndarray | list | tuple):
        return NotImplemented  # so that `x in (None, ...)` is merely false
    else:
        other = _comparable(_checks.number(label, other), x.dtype)
    return apply(label, MAP, (op, dtype), *((other, x) if swap else (x, other)))


def _comparable(value: float, dtype: type[DType]) -> float:
    if dtype.kind == "float":
        # Rounded as the tensor's own values were, so that full(0.1, float16) == 0.1.
        return float(decode(encode(np.array(float(value)), dtype), dtype)) if dtype.itemsize == 2 else float(value)
    low, high = formulas.limits(dtype)
    if isinstance(value, float) or low <= value <= high:
        return value
    return math.inf if value > high else -math.inf  # as an int it would wrap around


def equal(x: Tensor[Any, DT, Dev, Any], other: Tensor[Any, DT, Dev, Any] | float) -> Tensor[Any, bool_, Dev, Any]:
    """x == other, for each element.

    >>> (tt.tensor([1, 2, 3]) == 2).tolist()
    [False, True, False]
    """
    return _compare("__eq__", formulas.EQUAL, x, other)


def not_equal(x: Tensor[Any, DT, Dev, Any], other: Tensor[Any, DT, Dev, Any] | float) -> Tensor[Any, bool_, Dev, Any]:
    """x != other, for each element.

    >>> (tt.tensor([1, 2, 3]) != 2).tolist()
    [True, False, True]
    """
    return _compare("__ne__", formulas.NOT_EQUAL, x, other)


def less(x: Tensor[Any, DT, Dev, Any], other: Tensor[Any, DT, Dev, Any] | float) -> Tensor[Any, bool_, Dev, Any]:
    """x < other, for each element.

    >>> (tt.tensor([1, 2, 3]) < 2).tolist()
    [True, False, False]
    """
    return _compare("__lt__", formulas.LESS, x, other)


def less_equal(x: Tensor[Any, DT, Dev, Any], other: Tensor[Any, DT, Dev, Any] | float) -> Tensor[Any, bool_, Dev, Any]:
    """x <= other, for each element.

    >>> (tt.tensor([1, 2, 3]) <= 2).tolist()
    [True, True, False]
    """
    return _compare("__le__", formulas.LESS_EQUAL, x, other)


def greater(x: Tensor[Any, DT, Dev, Any], other: Tensor[Any, DT, Dev, Any] | float) -> Tensor[Any, bool_, Dev, Any]:
    """x > other, for each element.

    >>> (tt.tensor([1, 2, 3]) > 2).tolist()
    [False, False, True]
    """
    return _compare("__gt__", formulas.LESS, x, other, swap=True)


def greater_equal(
    x: Tensor[Any, DT, Dev, Any], other: Tensor[Any, DT, Dev, Any] | float
) -> Tensor[Any, bool_, Dev, Any]:
    """x >= other, for each element.

    >>> (tt.tensor([1, 2, 3]) >= 2).tolist()
    [False, True, True]
    """
    return _compare("__ge__", formulas.LESS_EQUAL, x, other, swap=True)


def _close(a: Expr, b: Expr, rtol: Expr, atol: Expr, equal_nan: Expr) -> Expr:
    is_near = isfinite(a - b) & (abs(a - b) <= atol + rtol * abs(b))
    return is_near | expr.equal(a, b) | (isnan(a) & isnan(b) & (equal_nan > 0))


_CLOSE = Pointwise(_close)


def _is_close(name: str, a: AnyTensor, b: AnyTensor | float, rtol: float, atol: float, equal_nan: bool) -> AnyTensor:
    _checks.operands(name, _checks.tensor(name, a), b if is_tensor(b) else None)
    other = b if is_tensor(b) else _comparable(_checks.number(name, b), a.dtype)
    _rules.broadcast(name, a.shape, b.shape if is_tensor(b) else ())
    tolerances = [float(_checks.number(name, each)) for each in (rtol, atol)]
    if not all(each >= 0 for each in tolerances):
        raise ValueError(f"{name}: rtol and atol must be at least 0, not {rtol} and {atol}")
    return apply(name, MAP, (_CLOSE, bool_), a, other, *tolerances, int(_checks.flag(name, "equal_nan", equal_nan)))


def isclose(
    a: Tensor[Any, DT, Dev, Any],
    b: Tensor[Any, DT, Dev, Any] | float,
    rtol: float = 1e-5,
    atol: float = 1e-8,
    equal_nan: bool = False,
) -> Tensor[Any, bool_, Dev, Any]:
    """Where |a - b| <= atol + rtol * |b|, for floats. An infinity is close only to itself.

    >>> tt.isclose(tt.tensor([1.000001, 1.1]), 1).tolist()
    [True, False]
    """
    return _is_close("isclose", a, b, rtol, atol, equal_nan)


def allclose(
    a: Tensor[Any, DT, Dev, Any],
    b: Tensor[Any, DT, Dev, Any] | float,
    rtol: float = 1e-5,
    atol: float = 1e-8,
    equal_nan: bool = False,
) -> bool:
    """Whether `isclose` holds everywhere. It reads the answer back from the device.

    >>> tt.allclose(tt.tensor([0.1, 0.2]).sum(), 0.3)
    True
    """
    return bool(_is_close("allclose", a, b, rtol, atol, equal_nan).all())
