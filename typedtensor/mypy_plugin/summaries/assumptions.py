"""Sizes that cannot work once they are known, such as 512 split into 7 heads.

While a generic function is checked, the rules take some things on trust: that H divides D, say. Those are kept with
the function, and tested wherever it is called or its module is built.
"""

from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import Any

from mypy import nodes
from mypy.types import TypeVarType

from typedtensor._rules import dims
from typedtensor._rules.dims import UNKNOWN, Assumption, Floor, Poly, Size, Symbol
from typedtensor.mypy_plugin.reading.site import Site
from typedtensor.mypy_plugin.summaries import notes

_MAX_KEPT = 64


def _to_json(size: Size) -> Any:
    def atom(each: Symbol | Floor) -> Any:
        if isinstance(each, Floor):
            return [_to_json(each.top), _to_json(each.bottom)]
        return each.name if isinstance(each.origin, TypeVarType) else f"{each.name.strip()} "  # never given a value

    terms = dims.terms_of(size).items()
    return [[str(factor), [[atom(each), power] for each, power in monomial]] for monomial, factor in terms]


def _from_json(terms: Any, values: Mapping[str, Size]) -> Any:
    total: Any = 0
    for factor, monomial in terms:
        term = dims.from_terms({(): Fraction(factor)})
        for atom, power in monomial:
            if isinstance(atom, str):
                value = values.get(atom, dims.symbol(atom, "assumed"))
            else:
                top, bottom = (_from_json(each, values) for each in atom)
                value = UNKNOWN if bottom == 0 else top // bottom
            for _ in range(abs(power)):
                term = term * value if power > 0 else dims.ratio(term, value)
        total = total + term
    return total


def _rounds(size: Size) -> bool:
    return any(isinstance(atom, Floor) for monomial in dims.terms_of(size) for atom, _ in monomial)


def _is_plain(a: Size, b: Size) -> bool:
    """Whether `a <= b` needs no more than that every symbol is at least 1."""
    return not _rounds(a) and not _rounds(b) and dims.at_most(a, b)


def record(site: Site, assumed: Iterable[Assumption]) -> None:
    function = site.function
    for relation, a, b in assumed:
        if not isinstance(function, nodes.FuncDef) or site.is_internal or site.source.is_conditional(site.context.line):
            return
        if relation == "differs":
            continue
        if relation != "within" and (quotient := dims.ratio(a, b)) is not UNKNOWN:  # in lowest terms
            b = dims.denominator(quotient)
            a = quotient * b
        if (relation == "equal" and not _rounds(a) and not _rounds(b)) or (relation == "within" and _is_plain(a, b)):
            continue
        entry = [relation, _to_json(a), _to_json(b)]
        notes.put(site, function, "assumptions", f"{a} {relation} {b}", entry)


def kept_in(noted: notes.Notes) -> list[Any]:
    return list(noted.get("assumptions", {}).values())[:_MAX_KEPT]


def broken(kept: list[Any], values: Mapping[str, Size]) -> str | None:
    """The first assumption that `values` break, in words. Those that they leave open pass to the caller."""
    for relation, first, second in kept:
        a, b = _from_json(first, values), _from_json(second, values)
        if a is UNKNOWN or b is UNKNOWN:
            continue
        if relation == "multiple":
            fails = dims.divide(a, b) is None
        elif relation == "within":
            fails = dims.exceeds(a, b)
        else:
            settled = not _rounds(a) and not _rounds(b) and dims.symbols_in(a) == dims.symbols_in(b)
            fails = dims.differ(a, b) and settled
        if fails:
            wanted, other = _from_json(first, {}), _from_json(second, {})
            names = sorted({each.name for each in dims.symbols_in(wanted) | dims.symbols_in(other)} & set(values))
            given = " and ".join(f"{name} = {values[name]}" for name in names)
            verb = {"multiple": "be a multiple of", "equal": "equal", "within": "fit within"}[relation]
            found = f", but they are {a} and {b}" if not isinstance(a, Poly) and relation != "multiple" else ""
            return f"{given} cannot work: {wanted} must {verb} {other}{found}"
    return None
