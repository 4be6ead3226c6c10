"""The arithmetic operators. They broadcast as in NumPy, and a Python number takes the tensor's dtype."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from typedtensor._kernels import formulas
from typedtensor._ops import _checks
from typedtensor._ops._pointwise import binary, on_numbers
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
    return on_numbers("-", formulas.NEGATE, x)


def add(x: Tensor[Any, DT, Dev, Any], other: Tensor[Any, DT, Dev, Any] | float) -> Tensor[Any, DT, Dev, Any]:
    """x + other.

    >>> (tt.tensor([[10], [20]]) + tt.tensor([[1, 2]])).tolist()
    [[11, 12], [21, 22]]
    """
    return binary("+", formulas.ADD, x, other, "number")


def reflected_add(x: Tensor[S, DT, Dev, Tp], other: float) -> Tensor[S, DT, Dev, Tp]:
    return binary("+", formulas.ADD, other, x, "number")


def subtract(x: Tensor[Any, DT, Dev, Any], other: Tensor[Any, DT, Dev, Any] | float) -> Tensor[Any, DT, Dev, Any]:
    """x - other.

    >>> (1 - tt.tensor([1.0, 3.0])).tolist()
    [0.0, -2.0]
    """
    return binary("-", formulas.SUBTRACT, x, other, "number")


def reflected_subtract(x: Tensor[S, DT, Dev, Tp], other: float) -> Tensor[S, DT, Dev, Tp]:
    return binary("-", formulas.SUBTRACT, other, x, "number")


def multiply(x: Tensor[Any, DT, Dev, Any], other: Tensor[Any, DT, Dev, Any] | float) -> Tensor[Any, DT, Dev, Any]:
    """x * other.

    >>> (tt.tensor([1.0, 3.0]) * 2).tolist()
    [2.0, 6.0]
    """
    return binary("*", formulas.MULTIPLY, x, other, "number")


def reflected_multiply(x: Tensor[S, DT, Dev, Tp], other: float) -> Tensor[S, DT, Dev, Tp]:
    return binary("*", formulas.MULTIPLY, other, x, "number")


def divide(x: Tensor[Any, DT, Dev, Any], other: Tensor[Any, DT, Dev, Any] | float) -> Tensor[Any, DT, Dev, Any]:
    """x / other, for floats.

    >>> (tt.tensor([1.0, 3.0]) / 2).tolist()
    [0.5, 1.5]
    """
    return binary("/", formulas.DIVIDE, x, other, "float")


def reflected_divide(x: Tensor[S, DT, Dev, Tp], other: float) -> Tensor[S, DT, Dev, Tp]:
    return binary("/", formulas.DIVIDE, other, x, "float")


def floor_divide(x: Tensor[Any, DT, Dev, Any], other: Tensor[Any, DT, Dev, Any] | float) -> Tensor[Any, DT, Dev, Any]:
    """x // other, rounded down as in Python. An integer divided by 0 gives 0.

    >>> (tt.tensor([7, -7]) // 2).tolist()
    [3, -4]
    """
    return binary("//", formulas.FLOOR_DIVIDE, x, other, "number")


def reflected_floor_divide(x: Tensor[S, DT, Dev, Tp], other: float) -> Tensor[S, DT, Dev, Tp]:
    return binary("//", formulas.FLOOR_DIVIDE, other, x, "number")


def remainder(x: Tensor[Any, DT, Dev, Any], other: Tensor[Any, DT, Dev, Any] | float) -> Tensor[Any, DT, Dev, Any]:
    """x % other, with the sign of `other` as in Python. An integer modulo 0 gives 0.

    >>> (tt.tensor([7, -7]) % 3).tolist()
    [1, 2]
    """
    return binary("%", formulas.MODULO, x, other, "number")


def reflected_remainder(x: Tensor[S, DT, Dev, Tp], other: float) -> Tensor[S, DT, Dev, Tp]:
    return binary("%", formulas.MODULO, other, x, "number")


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
            return on_numbers("**", _CHEAP_POWERS[exponent], x)
    return binary("**", formulas.POWER, x, other, "number")


def reflected_power(x: Tensor[S, DT, Dev, Tp], other: float) -> Tensor[S, DT, Dev, Tp]:
    return binary("**", formulas.POWER, other, x, "number")
