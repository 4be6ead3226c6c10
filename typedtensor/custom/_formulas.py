"""Elementwise ops from a formula, exactly as the library's own are made."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from typedtensor._kernels.expr import Expr
from typedtensor._kernels.records import Pointwise
from typedtensor._ops import _checks
from typedtensor._ops._pointwise import binary, unary
from typedtensor._ops._typing import DT, Dev, S, Tp
from typedtensor._tensor import Tensor


def _checked(kind: str, op: Pointwise) -> Pointwise:
    """Builds the formulas now, so that a mistake in one is reported where it is written."""
    try:
        if len(op.value.results) != 1:
            raise TypeError("the value must be one expression")
        _ = op.derivatives
    except TypeError as error:
        raise TypeError(f"{kind}: {error}. A derivative takes the value's arguments and then the result y.") from error
    return op


class Unary:
    """y = value(x, ...), with dy/dx = derivative(x, ..., y). Any further arguments are Python numbers.

    >>> from typedtensor.custom import Unary, exp
    >>> bump = Unary(value=lambda x, k: exp(-k * x * x), derivative=lambda x, k, y: -2 * k * x * y)
    >>> bump(tt.tensor([0.0]), 2.0).tolist()
    [1.0]
    >>> tt.testing.check_gradients(bump, tt.randn((3,)), 2.0)
    """

    def __init__(self, value: Callable[..., Expr | float], derivative: Callable[..., Expr | float]) -> None:
        self._op = _checked("Unary", Pointwise(value, derivative))

    def __call__(self, x: Tensor[S, DT, Dev, Tp], *parameters: float) -> Tensor[S, DT, Dev, Tp]:
        if len(parameters) != self._op.value.arity - 1:
            raise TypeError(f"Unary: the formula takes {self._op.value.arity} arguments, not {len(parameters) + 1}")
        numbers = [float(_checks.number("Unary", each)) for each in parameters]
        return unary("Unary", self._op, _checks.tensor("Unary", x), *numbers)

    def __deepcopy__(self, memo: object) -> Unary:
        return self  # it never changes, and a copy would build its kernels again


class Binary:
    """y = value(a, b), with dy/da = left(a, b, y) and dy/db = right(a, b, y). The operands broadcast.

    >>> from typedtensor.custom import Binary, sqrt
    >>> hypot = Binary(value=lambda a, b: sqrt(a * a + b * b), left=lambda a, b, y: a / y, right=lambda a, b, y: b / y)
    >>> hypot(tt.tensor([3.0, 0.0]), 4).tolist()
    [5.0, 4.0]
    """

    def __init__(
        self,
        value: Callable[[Expr, Expr], Expr | float],
        left: Callable[[Expr, Expr, Expr], Expr | float],
        right: Callable[[Expr, Expr, Expr], Expr | float],
    ) -> None:
        self._op = _checked("Binary", Pointwise(value, left, right))
        if self._op.value.arity != 2:
            raise TypeError(f"Binary: the value must take 2 arguments, not {self._op.value.arity}")

    def __call__(
        self, a: Tensor[Any, DT, Dev, Any] | float, b: Tensor[Any, DT, Dev, Any] | float
    ) -> Tensor[Any, DT, Dev, Any]:
        return binary("Binary", self._op, a, b)

    def __deepcopy__(self, memo: object) -> Binary:
        return self  # as for Unary
