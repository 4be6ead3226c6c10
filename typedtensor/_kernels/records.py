"""The records that define an elementwise op or a reduction."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

from typedtensor._dtypes import DType
from typedtensor._kernels.expr import Expr, Formula, Term, as_expr, operand, walk, where


class Derivative(NamedTuple):
    """The gradient of one operand, as a formula of the result's gradient and then of the values that it reads."""

    formula: Formula
    reads: tuple[int, ...]  # places in (*operands, result); the tape saves these and nothing else
    passes_through: bool  # the derivative is 1, so no kernel need run


class Pointwise:
    """An elementwise op: its value, and its derivative by each of its first operands.

    A derivative is a function of all the operands and then the result. Operands past the last derivative, such as a
    slope or a mask, get no gradient.
    """

    def __init__(self, value: Callable[..., Term], *derivatives: Callable[..., Term]) -> None:
        self._value = value
        self._derivatives = derivatives

    # Lazy, since a program uses few of the records that importing the library defines.
    @cached_property
    def value(self) -> Formula:
        return Formula(self._value)

    @cached_property
    def derivatives(self) -> tuple[Derivative, ...]:
        return tuple(_derive(function, self.value.arity) for function in self._derivatives)


class Unary(Pointwise):
    """y = value(x, ...), with dy/dx = derivative(x, ..., y)."""

    def __init__(self, value: Callable[..., Term], derivative: Callable[..., Term]) -> None:
        super().__init__(value, derivative)


class Binary(Pointwise):
    """y = value(a, b, ...), with dy/da = left(a, b, ..., y) and dy/db = right(a, b, ..., y)."""

    def __init__(self, value: Callable[..., Term], left: Callable[..., Term], right: Callable[..., Term]) -> None:
        super().__init__(value, left, right)


def _derive(function: Callable[..., Term], arity: int) -> Derivative:
    values = [operand(place) for place in range(arity + 1)]
    slope = as_expr(function(*values))
    used = walk([slope])
    reads = tuple(place for place, value in enumerate(values) if value in used)

    def gradient(grad: Expr, *saved: Expr) -> Term:
        known = dict(zip(reads, saved, strict=True))
        return _times(grad, as_expr(function(*(known.get(place, grad) for place in range(arity + 1)))))

    return Derivative(Formula(gradient, 1 + len(reads)), reads, slope.op == "const" and slope.value == 1)


def _times(grad: Expr, slope: Expr) -> Term:
    """grad * slope, except that a branch with slope 0 gives exactly 0, even for an infinite gradient."""
    if slope.op == "const" and slope.value in (0, 1):
        return grad if slope.value else 0
    if slope.op == "where":
        condition, a, b = slope.args
        return where(condition, _times(grad, a), _times(grad, b))
    return grad * slope


class Reduction(NamedTuple):
    """An associative way to combine two values, and the value that it starts from for a dtype."""

    name: str
    combine: Formula
    identity: Callable[[type[DType]], float]
