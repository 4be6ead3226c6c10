"""The logic of `bool_` tensors, and the same operators on the bits of integers."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from typedtensor._dtypes import bool_
from typedtensor._kernels import formulas
from typedtensor._ops._pointwise import binary, unary
from typedtensor._ops._typing import DT, Dev, S, Tp

if TYPE_CHECKING:
    from typedtensor._tensor import Tensor


def and_(x: Tensor[Any, DT, Dev, Any], other: Tensor[Any, DT, Dev, Any] | int) -> Tensor[Any, DT, Dev, Any]:
    """x & other.

    >>> (tt.tensor([True, True]) & tt.tensor([True, False])).tolist(), (tt.tensor([6, -1]) & 3).tolist()
    ([True, False], [2, 3])
    """
    return binary("__and__", formulas.AND if x.dtype is bool_ else formulas.BIT_AND, x, other)


def reflected_and_(x: Tensor[S, DT, Dev, Tp], other: int) -> Tensor[S, DT, Dev, Tp]:
    return binary("__and__", formulas.AND if x.dtype is bool_ else formulas.BIT_AND, other, x)


def or_(x: Tensor[Any, DT, Dev, Any], other: Tensor[Any, DT, Dev, Any] | int) -> Tensor[Any, DT, Dev, Any]:
    """x | other.

    >>> (tt.tensor([True, False]) | tt.tensor([False, False])).tolist(), (tt.tensor([6, 0]) | 3).tolist()
    ([True, False], [7, 3])
    """
    return binary("__or__", formulas.OR if x.dtype is bool_ else formulas.BIT_OR, x, other)


def reflected_or_(x: Tensor[S, DT, Dev, Tp], other: int) -> Tensor[S, DT, Dev, Tp]:
    return binary("__or__", formulas.OR if x.dtype is bool_ else formulas.BIT_OR, other, x)


def xor(x: Tensor[Any, DT, Dev, Any], other: Tensor[Any, DT, Dev, Any] | int) -> Tensor[Any, DT, Dev, Any]:
    """x ^ other.

    >>> (tt.tensor([True, True]) ^ tt.tensor([True, False])).tolist(), (tt.tensor([6, 0]) ^ 3).tolist()
    ([False, True], [5, 3])
    """
    return binary("__xor__", formulas.NOT_EQUAL if x.dtype is bool_ else formulas.BIT_XOR, x, other)


def reflected_xor(x: Tensor[S, DT, Dev, Tp], other: int) -> Tensor[S, DT, Dev, Tp]:
    return binary("__xor__", formulas.NOT_EQUAL if x.dtype is bool_ else formulas.BIT_XOR, other, x)


def invert(x: Tensor[S, DT, Dev, Tp]) -> Tensor[S, DT, Dev, Tp]:
    """~x.

    >>> (~tt.tensor([True, False])).tolist(), (~tt.tensor([0, 5])).tolist()
    ([False, True], [-1, -6])
    """
    return unary("__invert__", formulas.NOT if x.dtype is bool_ else formulas.BIT_NOT, x)


def shift_left(x: Tensor[Any, DT, Dev, Any], other: Tensor[Any, DT, Dev, Any] | int) -> Tensor[Any, DT, Dev, Any]:
    """x << other. A count that is negative, or is the dtype's width or more, shifts every bit out.

    >>> (1 << tt.tensor([0, 4, 64])).tolist()
    [1, 16, 0]
    """
    return binary("__lshift__", formulas.SHIFT_LEFT, x, other)


def reflected_shift_left(x: Tensor[S, DT, Dev, Tp], other: int) -> Tensor[S, DT, Dev, Tp]:
    return binary("__lshift__", formulas.SHIFT_LEFT, other, x)


def shift_right(x: Tensor[Any, DT, Dev, Any], other: Tensor[Any, DT, Dev, Any] | int) -> Tensor[Any, DT, Dev, Any]:
    """x >> other, which keeps the sign.

    >>> (tt.tensor([16, -16]) >> 2).tolist()
    [4, -4]
    """
    return binary("__rshift__", formulas.SHIFT_RIGHT, x, other)


def reflected_shift_right(x: Tensor[S, DT, Dev, Tp], other: int) -> Tensor[S, DT, Dev, Tp]:
    return binary("__rshift__", formulas.SHIFT_RIGHT, other, x)
