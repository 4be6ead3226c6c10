"""The arithmetic operators. They broadcast as in NumPy, and a Python number takes the tensor's dtype."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from typedtensor._kernels import formulas
from typedtensor._ops import _checks
from typedtensor._ops._pointwise import binary, unary
from typedtensor._ops._typing import DT, Dev, S, Tp

if TYPE_CHECKING:
    from typedtensor._tensor import Tensor

_CHEAP_POWERS = {
    2: formulas.SQUARE,
    3: formulas.CUBE,
    0.5: formulas.SQRT,
    -0.5: formulas.RSQRT,
    -1: formulas.RECIPROCAL,
}


def negative(x: Tensor[S, DT, Dev, Tp]) -> Tensor[S, DT, Dev, Tp]:
    """-x.

    >>> (-tt.tensor([1, -2])).tolist()
    [-1, 2]
    """
    return unary("__neg__", formulas.NEGATE, x)


def add(x: Tensor[Any, DT, Dev, Any], other: Tensor[Any, DT, Dev, Any] | float) -> Tensor[Any, DT, Dev, Any]:
    """x + other.

    >>> (tt.tensor([[10], [20]]) + tt.tensor([[1, 2]])).tolist()
    [[11, 12], [21, 22]]
    """
    return binary("__add__", formulas.ADD, x, other)


def reflected_add(x: Tensor[S, DT, Dev, Tp], other: float) -> Tensor[S, DT, Dev, Tp]:
    return binary("__add__", formulas.ADD, other, x)


def subtract(x: Tensor[Any, DT, Dev, Any], other: Tensor[Any, DT, Dev, Any] | float) -> Tensor[Any, DT, Dev, Any]:
    """x - other.

    >>> (1 - tt.tensor([1.0, 3.0])).tolist()
    [0.0, -2.0]
    """
    return binary("__sub__", formulas.SUBTRACT, x, other)


def reflected_subtract(x: Tensor[S, DT, Dev, Tp], other: float) -> Tensor[S, DT, Dev, Tp]:
    return binary("__sub__", formulas.SUBTRACT, other, x)


def multiply(x: Tensor[Any, DT, Dev, Any], other: Tensor[Any, DT, Dev, Any] | float) -> Tensor[Any, DT, Dev, Any]:
    """x * other.

    >>> (tt.tensor([1.0, 3.0]) * 2).tolist()
    [2.0, 6.0]
    """
    return binary("__mul__", formulas.MULTIPLY, x, other)


def reflected_multiply(x: Tensor[S, DT, Dev, Tp], other: float) -> Tensor[S, DT, Dev, Tp]:
    return binary("__mul__", formulas.MULTIPLY, other, x)


def divide(x: Tensor[Any, DT, Dev, Any], other: Tensor[Any, DT, Dev, Any] | float) -> Tensor[Any, DT, Dev, Any]:
    """x / other, for floats.

    >>> (tt.tensor([1.0, 3.0]) / 2).tolist()
    [0.5, 1.5]
    """
    return binary("__truediv__", formulas.DIVIDE, x, other)


def reflected_divide(x: Tensor[S, DT, Dev, Tp], other: float) -> Tensor[S, DT, Dev, Tp]:
    return binary("__truediv__", formulas.DIVIDE, other, x)


def floor_divide(x: Tensor[Any, DT, Dev, Any], other: Tensor[Any, DT, Dev, Any] | float) -> Tensor[Any, DT, Dev, Any]:
    """x // other, rounded down as in Python. An integer divided by 0 gives 0.

    >>> (tt.tensor([7, -7]) // 2).tolist()
    [3, -4]
    """
    return binary("__floordiv__", formulas.FLOOR_DIVIDE, x, other)


def reflected_floor_divide(x: Tensor[S, DT, Dev, Tp], other: float) -> Tensor[S, DT, Dev, Tp]:
    return binary("__floordiv__", formulas.FLOOR_DIVIDE, other, x)


def remainder(x: Tensor[Any, DT, Dev, Any], other: Tensor[Any, DT, Dev, Any] | float) -> Tensor[Any, DT, Dev, Any]:
    """x % other, with the sign of `other` as in Python. An integer modulo 0 gives 0.

    >>> (tt.tensor([7, -7]) % 3).tolist()
    [1, 2]
    """
    return binary("__mod__", formulas.MODULO, x, other)


def reflected_remainder(x: Tensor[S, DT, Dev, Tp], other: float) -> Tensor[S, DT, Dev, Tp]:
    return binary("__mod__", formulas.MODULO, other, x)


def power(x: Tensor[Any, DT, Dev, Any], other: Tensor[Any, DT, Dev, Any] | float) -> Tensor[Any, DT, Dev, Any]:
    """x ** other.

    >>> (tt.tensor([2.0, -3.0]) ** 2).tolist()
    [4.0, 9.0]
    """
    if isinstance(other, int | float):
        exponent = _checks.scalar("**", other, x.dtype)
        if exponent < 0 and x.dtype.kind == "int":
            raise ValueError(f"**: an integer cannot be raised to {other}. Convert it with .astype(tt.float32)")
        if exponent in _CHEAP_POWERS:
            return unary("__pow__", _CHEAP_POWERS[exponent], x)
    return binary("__pow__", formulas.POWER, x, other)


def reflected_power(x: Tensor[S, DT, Dev, Tp], other: float) -> Tensor[S, DT, Dev, Tp]:
    return binary("__pow__", formulas.POWER, other, x)
