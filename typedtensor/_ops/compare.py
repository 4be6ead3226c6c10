"""Comparisons, which give `bool_`, and the logic of `bool_` tensors."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from typedtensor import _rules, _tensor
from typedtensor._backends.host import decode, encode
from typedtensor._dtypes import DType, bool_
from typedtensor._kernels import formulas
from typedtensor._kernels.records import Pointwise
from typedtensor._ops import _checks
from typedtensor._ops._pointwise import apply, binary
from typedtensor._ops._typing import DT, Dev, S, Tp

if TYPE_CHECKING:
    from typedtensor._tensor import AnyTensor, Tensor


def _compare(name: str, op: Pointwise, x: AnyTensor, other: AnyTensor | float, swap: bool = False) -> AnyTensor:
    if name in ("==", "!=") and not isinstance(
        other, _tensor.Tensor | float | int | np.generic | np.ndarray | list | tuple
    ):
        return NotImplemented  # so that `x in (None, ...)` is merely false
    if isinstance(other, _tensor.Tensor):
        _checks.alike(name, x, other)
        shape = _rules.broadcast(name, x.shape, other.shape)
    else:
        shape, other = x.shape, _comparable(_checks.number(name, other), x.dtype)
    return apply(name, op, (other, x) if swap else (x, other), shape, bool_)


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
    return _compare("==", formulas.EQUAL, x, other)


def not_equal(x: Tensor[Any, DT, Dev, Any], other: Tensor[Any, DT, Dev, Any] | float) -> Tensor[Any, bool_, Dev, Any]:
    """x != other, for each element.

    >>> (tt.tensor([1, 2, 3]) != 2).tolist()
    [True, False, True]
    """
    return _compare("!=", formulas.NOT_EQUAL, x, other)


def less(x: Tensor[Any, DT, Dev, Any], other: Tensor[Any, DT, Dev, Any] | float) -> Tensor[Any, bool_, Dev, Any]:
    """x < other, for each element.

    >>> (tt.tensor([1, 2, 3]) < 2).tolist()
    [True, False, False]
    """
    return _compare("<", formulas.LESS, x, other)


def less_equal(x: Tensor[Any, DT, Dev, Any], other: Tensor[Any, DT, Dev, Any] | float) -> Tensor[Any, bool_, Dev, Any]:
    """x <= other, for each element.

    >>> (tt.tensor([1, 2, 3]) <= 2).tolist()
    [True, True, False]
    """
    return _compare("<=", formulas.LESS_EQUAL, x, other)


def greater(x: Tensor[Any, DT, Dev, Any], other: Tensor[Any, DT, Dev, Any] | float) -> Tensor[Any, bool_, Dev, Any]:
    """x > other, for each element.

    >>> (tt.tensor([1, 2, 3]) > 2).tolist()
    [False, False, True]
    """
    return _compare(">", formulas.LESS, x, other, swap=True)


def greater_equal(
    x: Tensor[Any, DT, Dev, Any], other: Tensor[Any, DT, Dev, Any] | float
) -> Tensor[Any, bool_, Dev, Any]:
    """x >= other, for each element.

    >>> (tt.tensor([1, 2, 3]) >= 2).tolist()
    [False, True, True]
    """
    return _compare(">=", formulas.LESS_EQUAL, x, other, swap=True)


def logical_and(x: Tensor[Any, DT, Dev, Any], other: Tensor[Any, DT, Dev, Any] | bool) -> Tensor[Any, bool_, Dev, Any]:
    """x & other.

    >>> (tt.tensor([True, True, False]) & tt.tensor([True, False, False])).tolist()
    [True, False, False]
    """
    return binary("&", formulas.AND, x, other, "bool")


def logical_or(x: Tensor[Any, DT, Dev, Any], other: Tensor[Any, DT, Dev, Any] | bool) -> Tensor[Any, bool_, Dev, Any]:
    """x | other.

    >>> (tt.tensor([True, True, False]) | tt.tensor([True, False, False])).tolist()
    [True, True, False]
    """
    return binary("|", formulas.OR, x, other, "bool")


def logical_xor(x: Tensor[Any, DT, Dev, Any], other: Tensor[Any, DT, Dev, Any] | bool) -> Tensor[Any, bool_, Dev, Any]:
    """x ^ other.

    >>> (tt.tensor([True, True, False]) ^ tt.tensor([True, False, False])).tolist()
    [False, True, False]
    """
    return binary("^", formulas.XOR, x, other, "bool")


def logical_not(x: Tensor[S, DT, Dev, Tp]) -> Tensor[S, bool_, Dev, Tp]:
    """~x.

    >>> (~tt.tensor([True, False])).tolist()
    [False, True]
    """
    if x.dtype is not bool_:
        raise _checks.wrong_kind("~", "bool", x.dtype)
    return apply("~", formulas.NOT, (x,), x.shape, bool_)
