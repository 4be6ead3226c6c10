"""Scalar expressions: the language that a formula is written in, once, for every back end."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable

from typedtensor._dtypes import DType


class Expr:
    """A node of an expression. Python's operators build larger ones; `equal` stands in for `==`."""

    __slots__ = ("args", "op", "value")

    def __init__(self, op: str, *args: Term, value: float | type[DType] = 0) -> None:
        self.op = op
        self.args = tuple(map(as_expr, args))
        self.value = value  # a constant's number, an operand's place, or a cast's dtype

    def __add__(self, other: Term) -> Expr:
        return Expr("add", self, other)

    def __radd__(self, other: float) -> Expr:
        return Expr("add", other, self)

    def __sub__(self, other: Term) -> Expr:
        return Expr("sub", self, other)

    def __rsub__(self, other: float) -> Expr:
        return Expr("sub", other, self)

    def __mul__(self, other: Term) -> Expr:
        return Expr("mul", self, other)

    def __rmul__(self, other: float) -> Expr:
        return Expr("mul", other, self)

    def __truediv__(self, other: Term) -> Expr:
        return Expr("div", self, other)

    def __rtruediv__(self, other: float) -> Expr:
        return Expr("div", other, self)

    def __floordiv__(self, other: Term) -> Expr:
        return Expr("floordiv", self, other)

    def __mod__(self, other: Term) -> Expr:
        return Expr("mod", self, other)

    def __pow__(self, other: Term) -> Expr:
        return Expr("pow", self, other)

    def __rpow__(self, other: float) -> Expr:
        return Expr("pow", other, self)

    def __neg__(self) -> Expr:
        return Expr("neg", self)

    def __abs__(self) -> Expr:
        return Expr("abs", self)

    def __lt__(self, other: Term) -> Expr:
        return Expr("lt", self, other)

    def __le__(self, other: Term) -> Expr:
        return Expr("le", self, other)

    def __gt__(self, other: Term) -> Expr:
        return Expr("lt", other, self)

    def __ge__(self, other: Term) -> Expr:
        return Expr("le", other, self)

    def __and__(self, other: Expr) -> Expr:
        return Expr("and", self, other)

    def __or__(self, other: Expr) -> Expr:
        return Expr("or", self, other)

    def __invert__(self) -> Expr:
        return Expr("not", self)

    def __bool__(self) -> bool:
        raise TypeError("a formula cannot branch in Python: write where(condition, a, b), and & or | for and and or")


Term = Expr | float


def as_expr(term: Term) -> Expr:
    if isinstance(term, Expr):
        return term
    if isinstance(term, int | float):
        return Expr("const", value=term)
    raise TypeError(f"a formula is made of its arguments and Python numbers, not {type(term).__name__}")


def operand(place: int) -> Expr:
    return Expr("operand", value=place)


def _function(op: str) -> Callable[[Term], Expr]:
    return lambda x: Expr(op, x)


FLOAT_FUNCTIONS = ("sqrt", "exp", "expm1", "log", "log1p", "sin", "cos", "tanh", "erf", "floor", "ceil", "rint")
sqrt, exp, expm1, log, log1p, sin, cos, tanh, erf, floor, ceil, rint = map(_function, FLOAT_FUNCTIONS)

# The row-major index of the element being computed, whatever the layout in memory.
POSITION = Expr("position")


def sigmoid(x: Expr) -> Expr:
    """An op of its own, whose second argument defines it: the derivative of that definition is NaN far below 0."""
    return Expr("sigmoid", x, 1 / (1 + exp(-x)))


def where(condition: Expr, a: Term, b: Term) -> Expr:
    """`a` where the condition holds, else `b`."""
    return Expr("where", condition, a, b)


def maximum(a: Term, b: Term) -> Expr:
    """The larger one, or NaN if either is NaN."""
    return Expr("max", a, b)


def minimum(a: Term, b: Term) -> Expr:
    """The smaller one, or NaN if either is NaN."""
    return Expr("min", a, b)


def equal(a: Term, b: Term) -> Expr:
    """Whether the two are equal."""
    return Expr("eq", a, b)


def bit_and(a: Expr, b: Expr) -> Expr:
    """For integers. `&` is for conditions."""
    return Expr("bit_and", a, b)


def isnan(x: Expr) -> Expr:
    return ~equal(x, x)


def isfinite(x: Expr) -> Expr:
    return abs(x) < float("inf")


def cast(x: Term, dtype: type[DType]) -> Expr:
    """x as `dtype` would store it."""
    return Expr("cast", x, value=dtype)


def uniform(key: Expr) -> Expr:
    """A float32 in [0, 1) with 24 random bits, which depends on nothing but the integer key and the position."""
    return Expr("uniform", key, POSITION)


def walk(roots: Iterable[Expr]) -> list[Expr]:
    """Every node under `roots`, once, with arguments before their users."""
    seen: dict[Expr, None] = {}

    def visit(node: Expr) -> None:
        if node not in seen:
            for arg in node.args:
                visit(arg)
            seen[node] = None

    for root in roots:
        visit(root)
    return list(seen)


class Formula:
    """One or more results as expressions of the operands. Back ends cache kernels by it, so make each one once."""

    __slots__ = ("__weakref__", "arity", "positional", "results")

    def __init__(self, function: Callable[..., Term | tuple[Term, ...]], arity: int | None = None) -> None:
        self.arity = len(inspect.signature(function).parameters) if arity is None else arity
        results = function(*map(operand, range(self.arity)))
        self.results = tuple(map(as_expr, results if isinstance(results, tuple) else (results,)))
        self.positional = POSITION in walk(self.results)

    def __call__(self, *operands: Term, position: Expr = POSITION) -> tuple[Expr, ...]:
        """The results with `operands` put in, which is how one formula becomes part of another."""
        new: dict[Expr, Expr] = {}
        for node in walk(self.results):
            if node.op == "operand" and isinstance(node.value, int):
                new[node] = as_expr(operands[node.value])
            elif node is POSITION:
                new[node] = position
            else:
                new[node] = Expr(node.op, *(new[arg] for arg in node.args), value=node.value) if node.args else node
        return tuple(new[result] for result in self.results)
