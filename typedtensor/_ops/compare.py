"""Comparisons, which give `bool_`, and the logic of `bool_` tensors."""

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
from typedtensor._kernels import formulas
from typedtensor._kernels.records import Pointwise
from typedtensor._ops import _checks
from typedtensor._ops._pointwise import binary, unary
from typedtensor._ops._typing import DT, Dev, S, Tp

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


def logical_and(x: Tensor[Any, DT, Dev, Any], other: Tensor[Any, DT, Dev, Any] | bool) -> Tensor[Any, bool_, Dev, Any]:
    """x & other.

    >>> (tt.tensor([True, True, False]) & tt.tensor([True, False, False])).tolist()
    [True, False, False]
    """
    return binary("__and__", formulas.AND, x, other)


def logical_or(x: Tensor[Any, DT, Dev, Any], other: Tensor[Any, DT, Dev, Any] | bool) -> Tensor[Any, bool_, Dev, Any]:
    """x | other.

    >>> (tt.tensor([True, True, False]) | tt.tensor([True, False, False])).tolist()
    [True, True, False]
    """
    return binary("__or__", formulas.OR, x, other)


def logical_xor(x: Tensor[Any, DT, Dev, Any], other: Tensor[Any, DT, Dev, Any] | bool) -> Tensor[Any, bool_, Dev, Any]:
    """x ^ other.

    >>> (tt.tensor([True, True, False]) ^ tt.tensor([True, False, False])).tolist()
    [False, True, False]
    """
    return binary("__xor__", formulas.XOR, x, other)


def logical_not(x: Tensor[S, DT, Dev, Tp]) -> Tensor[S, bool_, Dev, Tp]:
    """~x.

    >>> (~tt.tensor([True, False])).tolist()
    [False, True]
    """
    return unary("__invert__", formulas.NOT, x)
