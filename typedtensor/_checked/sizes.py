"""Solves the dim variables of one call from the sizes that it meets."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar, TypeVarTuple, get_args, get_origin

from typedtensor._checked import hints
from typedtensor._rules import dims
from typedtensor._rules.dims import UNKNOWN
from typedtensor._types import Add, Dim, Div, Mul, Sub

_ARITHMETIC: dict[object, Any] = {Add: operator.add, Sub: operator.sub, Mul: operator.mul, Div: operator.floordiv}


@dataclass(frozen=True)
class Rest:
    """Any number of dims: those of a variable such as `*Bs`, or with None any at all."""

    variable: object = None

    def __repr__(self) -> str:
        return "..."


def read_dim(hint: Any) -> Any:
    """A number, an expression in the symbols that stand for variables, or `UNKNOWN`."""
    hint = hints.expand(hint)
    origin, arguments = get_origin(hint), get_args(hint)
    if isinstance(hint, TypeVar) or hints.is_named_size(hint):
        return dims.symbol(hint.__name__, str(id(hint)), hint)
    if origin is Literal and len(arguments) == 1 and type(arguments[0]) is int:
        return arguments[0]
    if origin is Dim:
        return read_dim(arguments[0])
    if origin in _ARITHMETIC:
        left, right = map(read_dim, arguments)
        return UNKNOWN if origin is Div and right == 0 else _ARITHMETIC[origin](left, right)
    return UNKNOWN


def read_shape(hint: Any) -> tuple[Any, ...]:
    hint = hints.expand(hint)
    if isinstance(hint, TypeVar | TypeVarTuple):
        return (Rest(hint),)
    if get_origin(hint) is not tuple or ... in get_args(hint):
        return (Rest(),)
    shape: tuple[Any, ...] = ()
    for item in get_args(hint):
        starred = hints.unpacked(item)
        shape += (read_dim(item),) if starred is None else read_shape(starred)
    return shape


def _align(declared: Sequence[Any], found: tuple[int, ...]) -> list[Any] | None:
    """The size that each declared dim has, and a tuple of them for a `Rest`. None if the ranks cannot agree."""
    at = next((index for index, size in enumerate(declared) if isinstance(size, Rest)), None)
    if at is None:
        return list(found) if len(found) == len(declared) else None
    end = len(found) - (len(declared) - at - 1)
    return [*found[:at], found[at:end], *found[end:]] if end >= at else None


class Sizes:
    """What is known so far. A key of `known` is a symbol, a `Rest`, or an expression that could not be solved."""

    def __init__(self, known: dict[Any, Any] | None = None) -> None:
        self.known = dict(known or {})

    def of_variable(self, variable: object) -> int | None:
        return self.known.get(read_dim(variable))

    def _value(self, size: Any) -> Any:
        """The dim with all that is known put in."""
        if size in self.known:
            return self.known[size]
        if not isinstance(size, dims.Poly):
            return size
        values = {each: self.known.get(dims.of_atom(each), dims.of_atom(each)) for each in dims.symbols_in(size)}
        return dims.substitute(size, values)

    def solve(self, pairs: Sequence[tuple[Sequence[Any], tuple[int, ...]]]) -> None:
        """Give sizes to variables: first those that stand alone, then whatever those make solvable."""
        equations = [
            (wanted, size)
            for declared, found in pairs
            for wanted, size in zip(declared, _align(declared, found) or (), strict=False)
        ]
        compound = []
        for wanted, size in equations:
            if _is_variable(wanted):
                self.known.setdefault(wanted, size)
            elif isinstance(wanted, dims.Poly):
                compound.append((wanted, size))
        while any(self._solve_linear(wanted, size) for wanted, size in compound):
            pass

    def _solve_linear(self, wanted: Any, size: int) -> bool:
        line = _as_line(self._value(wanted))
        if line is None:
            return False
        variable, slope, offset = line
        value, remainder = divmod(size - offset, slope)
        if remainder or value < 0:
            return False
        self.known[variable] = value
        return True

    def _reason(self, wanted: Any, size: Any) -> str | None:
        value = self._value(wanted)
        if isinstance(wanted, Rest):
            return None if value is wanted or value == size else f"{dims.show(size)} is not {dims.show(value)}"
        if isinstance(value, int):
            return None if value == size else f"the dims {value} and {size} differ"
        if line := _as_line(value):  # still unsolved, so no size will do
            return f"{size} is not a multiple of {line[1]}" if line[2] == 0 else f"{value} cannot be {size}"
        if value is not UNKNOWN:
            self.known[wanted] = size  # whatever A and B are, A * B has one value
        return None

    def clash(self, declared: Sequence[Any], found: tuple[int, ...]) -> str | None:
        """Why `found` is not the declared shape, or None if it is."""
        aligned = _align(declared, found)
        if aligned is None:
            return "the numbers of dims differ"
        return next(filter(None, map(self._reason, declared, aligned)), None)

    def shown(self, declared: Sequence[Any]) -> list[Any]:
        """The declared shape with the sizes of its dims put in."""
        return [size if isinstance(size, Rest) else self._value(size) for size in declared]


def _is_variable(size: Any) -> bool:
    if isinstance(size, Rest):
        return size.variable is not None
    line = _as_line(size)
    return line is not None and line[0] == size


def _as_line(size: Any) -> tuple[Any, int, int] | None:
    """The variable, the slope and the offset of a dim such as `2*D + 1`."""
    terms = dict(dims.terms_of(size)) if isinstance(size, dims.Poly) else {}
    offset = terms.pop((), 0)
    if len(terms) != 1:
        return None
    ((monomial, slope),) = terms.items()
    if len(monomial) != 1 or monomial[0][1] != 1 or not isinstance(monomial[0][0], dims.Symbol):
        return None
    return dims.of_atom(monomial[0][0]), int(slope), int(offset)
