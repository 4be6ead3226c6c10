"""The records that define an elementwise op or a reduction."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Generic, NamedTuple, TypeVar

from typedtensor._dtypes import DType
from typedtensor._kernels.calculus import differentiate, times
from typedtensor._kernels.expr import Expr, Formula, Term, walk

Value = TypeVar("Value")


class _Lazy(Generic[Value]):
    """`cached_property` without the lock that it has in Python 3.11, which a forked child could find held for good."""

    def __init__(self, compute: Callable[[Pointwise], Value]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, record: Pointwise, kind: type) -> Value:
        if record is None:
            return self  # asked of the class, as `doctest` does
        value: Value = vars(record).setdefault(self._compute.__name__, self._compute(record))
        return value


class Derivative(NamedTuple):
    """The gradient of one operand, as an op of the result's gradient and then of the values that it reads."""

    op: Pointwise
    reads: tuple[int, ...]  # places in (*operands, result); the tape saves these and nothing else
    passes_through: bool  # the derivative is 1, so no kernel need run


class Pointwise:
    """An elementwise op: its value, and its derivative by each of its first operands.

    A derivative is a function of all the operands and then the result. Operands past the last derivative, such as a
    slope or a mask, get no gradient. If none is given, all are worked out from the value.
    """

    def __init__(self, value: Callable[..., Term], *derivatives: Callable[..., Term], arity: int | None = None) -> None:
        self._value = value
        self._derivatives = derivatives
        self._arity = arity

    # Lazy, since a program uses few of the records that importing the library defines.
    @_Lazy
    def value(self) -> Formula:
        return Formula(self._value, self._arity)

    @_Lazy
    def _slopes(self) -> list[Formula]:
        value = self.value

        def worked_out(place: int, *values: Expr) -> Term:
            return differentiate(value(*values)[0], values[place])

        functions = self._derivatives or [partial(worked_out, place) for place in range(value.arity)]
        return [Formula(function, value.arity + 1) for function in functions]

    @_Lazy
    def derivatives(self) -> dict[int, Derivative]:
        """By the operand's place."""
        return dict(enumerate(map(_derive, self._slopes)))

    @_Lazy
    def with_position(self) -> Pointwise:
        """The same op with one more operand, which takes the place of the element's position."""
        last = self.value.arity

        def moved(formula: Formula, *values: Expr) -> Expr:
            return formula(*values[:last], *values[last + 1 :], position=values[last])[0]

        return Pointwise(*[partial(moved, each) for each in (self.value, *self._slopes)], arity=last + 1)

    @_Lazy
    def reads(self) -> Callable[[int], tuple[int, ...]]:
        """What the derivatives read, for the operands whose bits are set in an int."""
        each = [derivative.reads for derivative in self.derivatives.values()]
        return cache(
            lambda wanted: tuple({at for place, reads in enumerate(each) if wanted >> place & 1 for at in reads})
        )


class Unary(Pointwise):
    """y = value(x, ...), with dy/dx = derivative(x, ..., y)."""

    def __init__(self, value: Callable[..., Term], derivative: Callable[..., Term]) -> None:
        super().__init__(value, derivative)


class Binary(Pointwise):
    """y = value(a, b, ...), with dy/da = left(a, b, ..., y) and dy/db = right(a, b, ..., y)."""

    def __init__(self, value: Callable[..., Term], left: Callable[..., Term], right: Callable[..., Term]) -> None:
        super().__init__(value, left, right)


def _derive(slope: Formula) -> Derivative:
    used = {node.value for node in walk(slope.results) if node.op == "operand"}
    reads = tuple(place for place in range(slope.arity) if place in used)

    def gradient(grad: Expr, *saved: Expr) -> Term:
        known = dict(zip(reads, saved, strict=True))
        return times(grad, *slope(*[known.get(place, grad) for place in range(slope.arity)]))

    (result,) = slope.results
    return Derivative(Pointwise(gradient, arity=1 + len(reads)), reads, result.op == "const" and result.value == 1)


@dataclass(frozen=True, eq=False)
class Reduction:
    """An associative way to combine two values, and the value that it starts from for a dtype."""

    name: str
    combine: Pointwise
    identity: Callable[[type[DType]], float]
