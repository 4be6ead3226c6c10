"""Numbers that are computed from dynamic dims, as terms: what they come to, and what is certain of them."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

from typedtensor._rules import dims
from typedtensor._rules.dims import Atom, Floor, Poly

# Any: a Python number, a `Poly` if it is whole, or else a `Call`. A symbol whose origin is a `Call` stands for that.
Term: TypeAlias = Any

LARGEST_DIM = 2**31 - 1

# By their names in `Expr`. Any: each has its own number of arguments
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{
        name: getattr(operator, name)
        for name in ("add", "sub", "mul", "floordiv", "mod", "pow", "abs", "lt", "le", "eq")
    },
    "div": operator.truediv,
    "ne": operator.ne,
    "min": min,
    "max": max,
    "floor": math.floor,
    "ceil": math.ceil,
    "rint": round,
}
_SIGNS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "pow": "**", "lt": "<", "le": "<=", "eq": "==", "ne": "!="}


class Call(NamedTuple):
    op: str
    args: tuple[Term, ...]

    def __repr__(self) -> str:
        if self.op not in _SIGNS:
            return f"{self.op}({', '.join(map(repr, self.args))})"
        is_test = self.op in ("lt", "le", "eq", "ne")
        are_bare = [is_test or isinstance(each, int | float) or repr(each).isidentifier() for each in self.args]
        texts = [repr(each) if is_bare else f"({each})" for each, is_bare in zip(self.args, are_bare, strict=True)]
        return f" {_SIGNS[self.op]} ".join(texts)


def whole(call: Call) -> Term:
    """A call that gives an int, as a dim."""
    return dims.symbol(repr(call), origin=call)


def call_of(atom: Atom) -> Call | None:
    """How an atom is computed, unless it is a named dim."""
    if isinstance(atom, Floor):
        return Call("floordiv", (atom.top, atom.bottom))
    return atom.origin if isinstance(atom.origin, Call) else None


def atoms_in(term: Term) -> list[Atom]:
    """At every depth."""
    if isinstance(term, Call):
        return [atom for each in term.args for atom in atoms_in(each)]
    outermost = [atom for monomial in dims.terms_of(term) for atom, _ in monomial]
    return [each for atom in outermost for each in (atom, *atoms_in(call_of(atom)))]


def names_in(term: Term) -> set[str]:
    return {repr(atom) for atom in atoms_in(term) if call_of(atom) is None}


def evaluate(term: Term, sizes: Mapping[str, int]) -> Any:  # Any: an int, a float or a bool
    if isinstance(term, Call):
        return FUNCTIONS[term.op](*[evaluate(each, sizes) for each in term.args])
    return dims.rebuild(term, lambda atom: evaluate(call, sizes) if (call := call_of(atom)) else sizes[repr(atom)])


def bounds(term: Term, least: Mapping[str, int]) -> tuple[float, float]:
    """A lowest and a highest value, given the least size of each named dim."""
    if isinstance(term, int | float):
        return term, term
    if isinstance(term, Call):
        return _call_bounds(term, least)
    low: Any = 0  # Any: an int, which stays exact, unless an end is infinite
    high = low
    for monomial, factor in term.terms:
        ends = [factor]
        for atom, power in monomial:
            own = _call_bounds(call, least) if (call := call_of(atom)) else (least[repr(atom)], LARGEST_DIM)
            for _ in range(power):
                ends = [a and b and a * b for a in (min(ends), max(ends)) for b in own]
        low, high = low + min(ends), high + max(ends)
    return low, high


def _call_bounds(call: Call, least: Mapping[str, int]) -> tuple[float, float]:
    ranges = [bounds(each, least) for each in call.args]
    if call.op in ("min", "max"):
        low, high = map(FUNCTIONS[call.op], zip(*ranges, strict=True))
        return low, high
    if call.op == "floordiv" and ranges[1][0] > 0 and math.isfinite(sum(map(sum, ranges))):
        corners = [a // b for a in ranges[0] for b in ranges[1]]
        return min(corners), max(corners)
    return -math.inf, math.inf


def is_never_negative(term: Term, least: Mapping[str, int]) -> bool:
    """Whether that can be shown, of a whole number."""
    if bounds(term, least)[0] >= 0:
        return True
    for monomial, factor in dims.terms_of(term).items():
        call = call_of(monomial[0][0]) if [power for _, power in monomial] == [1] else None
        if call is None:
            continue
        rest = term - dims.from_terms({monomial: factor})
        if call.op in ("min", "max"):
            one_will_do = (call.op == "min") == (factor < 0)
            return (any if one_will_do else all)(is_never_negative(rest + factor * each, least) for each in call.args)
        if call.op == "floordiv" and type(bottom := call.args[1]) is int and bottom > 0:
            top = call.args[0] if factor < 0 else call.args[0] - bottom + 1
            return is_never_negative((rest + 1) * bottom + factor * top - 1, least)  # which says that it is above -1
    if not isinstance(term, Poly) or any(map(call_of, atoms_in(term))):
        return False
    # With each dim counted from its least size, as in `batch * time - batch`, no coefficient may be negative.
    shifted = dims.rebuild(term, lambda atom: dims.of_atom(atom) + least[repr(atom)])
    return all(factor >= 0 for factor in dims.terms_of(shifted).values())
