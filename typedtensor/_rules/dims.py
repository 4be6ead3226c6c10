"""The algebra of dims.

A dim is a plain int, a `Poly` over named symbols, or `UNKNOWN`. The last two stand in for ints: they add, subtract,
multiply and floor-divide. So a rule is written, and annotated, for ints, and compares dims only through the
functions at the foot of this file. Using a symbol where only a number will do raises `Undecided`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, Literal, NamedTuple, NoReturn, TypeAlias


class Undecided(Exception):
    """A rule needs the value of something that is known only at run time."""


class Symbolic:
    """A dim that is not a plain number."""

    def _undecided(self, *_: object) -> NoReturn:
        raise Undecided(repr(self))

    __index__ = __bool__ = __lt__ = __le__ = __gt__ = __ge__ = __mod__ = __rmod__ = _undecided

    def __add__(self, other: Size) -> Any:
        return _add(self, other)

    def __sub__(self, other: Size) -> Any:
        return _add(self, _multiply(other, -1))

    def __rsub__(self, other: Size) -> Any:
        return _add(other, -self)

    def __neg__(self) -> Any:
        return _multiply(self, -1)

    def __mul__(self, other: Size) -> Any:
        return _multiply(self, other)

    def __floordiv__(self, other: Size) -> Any:
        return _floor_divide(self, other)

    def __rfloordiv__(self, other: Size) -> Any:
        return _floor_divide(other, self)

    __radd__ = __add__
    __rmul__ = __mul__


class Dynamic:
    """A number of a function that is being exported. It passes for an int or a float, and the rules take it for one."""

    def clamp(self, op: str, a: int, b: int) -> int:
        """The "min" or the "max"."""
        raise NotImplementedError


class _Unknown(Symbolic):
    def __repr__(self) -> str:
        return "?"


Size: TypeAlias = int | Symbolic

# Typed as Any, like the results of the functions below, so that it can stand where a rule's annotations say int.
UNKNOWN: Any = _Unknown()
_FOUND = "found"


@dataclass(frozen=True)
class Symbol:
    """A named size. `scope` keeps apart two that share a name, and `origin` is whatever the caller made it from.

    `usually` is a size that it may be taken for, as a batch's length is for the batch size.
    """

    name: str
    scope: str = ""
    origin: object = field(default=None, compare=False)
    usually: Size | None = None

    def __repr__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Floor:
    """A quotient, rounded down, that does not simplify."""

    top: Size
    bottom: Size

    def __repr__(self) -> str:
        return f"{_bracket(self.top, '+-')}//{_bracket(self.bottom, '+-*/')}"


Atom: TypeAlias = Symbol | Floor
Monomial: TypeAlias = tuple[tuple[Atom, int], ...]
# Whole coefficients are kept as ints, which are many times quicker than fractions.
Factor: TypeAlias = int | Fraction
Terms: TypeAlias = Mapping[Monomial, Factor]


@dataclass(frozen=True)
class Poly(Symbolic):
    """A sum of products of atoms, in one canonical order.

    An exact quotient, such as a chunk's size, is a fractional coefficient or a negative power, so it cancels again.
    """

    terms: tuple[tuple[Monomial, Factor], ...]

    def __repr__(self) -> str:
        text = "".join(_show_term(monomial, factor) for monomial, factor in self.terms)
        return text.removeprefix("+")


def _bracket(size: object, operators: str) -> str:
    text = repr(size)
    return f"({text})" if any(operator in text.lstrip("*") for operator in operators) else text


def _show_term(monomial: Monomial, factor: Factor) -> str:
    alone = abs(factor) == 1 and [power for _, power in monomial] == [1]
    above = [repr(atom) if alone else _bracket(atom, "/") for atom, power in monomial for _ in range(power)]
    below = [_bracket(atom, "/") for atom, power in monomial for _ in range(-power)]
    if abs(factor.numerator) != 1 or not above:
        above.insert(0, str(abs(factor.numerator)))
    if factor.denominator != 1:
        below.insert(0, str(factor.denominator))
    return ("-" if factor < 0 else "+") + "/".join(["*".join(above), *below])


def _order(atom: Atom) -> tuple[str, str]:
    return repr(atom), atom.scope if isinstance(atom, Symbol) else ""


def terms_of(size: Size) -> Terms:
    """Each monomial of a known dim with its coefficient. The constant's monomial is `()`."""
    if isinstance(size, Poly):
        return dict(size.terms)
    return {(): size} if isinstance(size, int) and size else {}


def from_terms(terms: Terms) -> Any:
    kept = [(key, factor.numerator if factor.denominator == 1 else factor) for key, factor in terms.items() if factor]
    if all(not monomial and factor.denominator == 1 for monomial, factor in kept):
        return int(terms.get((), 0))
    if len(kept) > 1:
        kept.sort(key=lambda term: (term[1] < 0, not term[0], [(_order(atom), power) for atom, power in term[0]]))
    return Poly(tuple(kept))


def of_atom(atom: Atom) -> Any:
    return Poly(((((atom, 1),), 1),))


def symbol(name: str, scope: str = "", origin: object = None) -> Any:
    """A dim that is equal only to itself."""
    return of_atom(Symbol(name, scope, origin))


def found_symbol(name: str, origin: object) -> Any:
    """A size that depends on values, such as how many are unique. It may turn out to be any number."""
    return of_atom(Symbol(name, _FOUND, origin))


def _combine(first: Monomial, second: Monomial, sign: int) -> Monomial:
    if not second:
        return first
    powers = dict(first)
    for atom, power in second:
        powers[atom] = powers.get(atom, 0) + sign * power
    return tuple(sorted(((atom, power) for atom, power in powers.items() if power), key=lambda item: _order(item[0])))


def _add(a: Size, b: Size) -> Any:
    if a is UNKNOWN or b is UNKNOWN:
        return UNKNOWN
    if a == 0 or b == 0:
        return b if a == 0 else a
    total = dict(terms_of(a))
    for monomial, factor in terms_of(b).items():
        total[monomial] = total.get(monomial, 0) + factor
    return from_terms(total)


def _multiply(a: Size, b: Size) -> Any:
    if a is UNKNOWN or b is UNKNOWN:
        return UNKNOWN
    if a == 1 or b == 1:
        return b if a == 1 else a
    total: dict[Monomial, Factor] = {}
    for left, left_factor in terms_of(a).items():
        for right, right_factor in terms_of(b).items():
            monomial = _combine(left, right, 1)
            total[monomial] = total.get(monomial, 0) + left_factor * right_factor
    return from_terms(total)


def ratio(a: Size, b: Size) -> Any:
    """`a / b` without rounding, or `UNKNOWN` if no `Poly` says it."""
    if a is UNKNOWN or b is UNKNOWN or b == 0:
        return UNKNOWN
    divisor = terms_of(b)
    if len(divisor) == 1:
        ((below, scale),) = divisor.items()
        return from_terms(
            {_combine(above, below, -1): Fraction(factor, scale) for above, factor in terms_of(a).items()}
        )

    atoms = sorted({atom for size in (a, b) for monomial in terms_of(size) for atom, _ in monomial}, key=_order)

    def leading(size: Size) -> Any:
        terms = terms_of(size)
        highest = max(terms, key=lambda monomial: [dict(monomial).get(atom, 0) for atom in atoms])
        return from_terms({highest: terms[highest]})

    quotient: Size = 0
    for _ in range(len(terms_of(a)) * len(divisor) + 1):  # long division, which need not end
        if a == 0:
            return quotient
        step = ratio(leading(a), leading(b))
        quotient, a = quotient + step, a - step * b
    return UNKNOWN


def is_whole(size: Size) -> bool:
    """Whether the dim is a whole number for every value of its symbols."""
    return size is not UNKNOWN and all(
        factor.denominator == 1 and all(power > 0 for _, power in monomial)
        for monomial, factor in terms_of(size).items()
    )


def denominator(size: Size) -> Any:
    """The least multiplier that makes the dim whole."""
    powers: dict[Atom, int] = {}
    for monomial in terms_of(size):
        for atom, power in monomial:
            powers[atom] = max(powers.get(atom, 0), -power)
    scale = math.lcm(*(factor.denominator for factor in terms_of(size).values()))
    return from_terms({_combine((), tuple(powers.items()), 1): Fraction(scale)})


def _floor_divide(a: Size, b: Size) -> Any:
    if a is UNKNOWN or b is UNKNOWN or b == 0:
        return UNKNOWN
    if isinstance(a, int) and isinstance(b, int):
        return a // b
    quotient = ratio(a, b)
    if b == 1 or is_whole(quotient):
        return quotient
    if quotient is not UNKNOWN:  # in lowest terms
        b = denominator(quotient)
        a = quotient * b
    if not isinstance(b, int):
        return of_atom(Floor(a, b))
    if isinstance(a, int):
        return a // b
    outside = from_terms({monomial: Fraction(factor // b) for monomial, factor in terms_of(a).items()})
    inside = a - outside * b
    if isinstance(inside, int):  # a remainder, as the 1 of (2*n + 1) // 2
        return outside
    for monomial, factor in terms_of(inside).items():
        if factor == 1 and len(monomial) == 1 and monomial[0][1] == 1 and isinstance(inner := monomial[0][0], Floor):
            # (p // q + r) // b is (p + r * q) // (q * b), so two strides of 2 equal one of 4.
            return outside + (inner.top + (inside - of_atom(inner)) * inner.bottom) // (inner.bottom * b)
    return outside + of_atom(Floor(inside, b))


def rebuild(size: Size, replace: Callable[[Atom], Size]) -> Any:
    """The dim with each of its atoms replaced."""
    if not isinstance(size, Poly):
        return size
    total: Size = 0
    for monomial, factor in size.terms:
        term = from_terms({(): factor})
        for atom, power in monomial:
            value = replace(atom)
            for _ in range(abs(power)):
                term = term * value if power > 0 else ratio(term, value)
        total = total + term
    return total


def substitute(size: Size, values: Mapping[Symbol, Size]) -> Any:
    """The dim with some of its symbols given values."""

    def replace(atom: Atom) -> Any:
        if isinstance(atom, Floor):
            return _floor_divide(substitute(atom.top, values), substitute(atom.bottom, values))
        return values.get(atom, of_atom(atom))

    return rebuild(size, replace)


def symbols_in(size: object) -> set[Symbol]:
    found: set[Symbol] = set()
    for monomial, _ in size.terms if isinstance(size, Poly) else ():
        for atom, _ in monomial:
            found |= {atom} if isinstance(atom, Symbol) else symbols_in(atom.top) | symbols_in(atom.bottom)
    return found


def evenly(size: Size) -> Any:
    """The dim's value if every symbol divides evenly by whatever it is divided by.

    `heads * (d // heads)` is `d` in every program that runs, and a U-Net relies on `2 * (h // 2)` being `h`.
    """

    def replace(atom: Atom) -> Any:
        if isinstance(atom, Symbol):
            return of_atom(atom) if atom.usually is None else atom.usually
        quotient = ratio(evenly(atom.top), evenly(atom.bottom))
        if quotient is UNKNOWN:
            return of_atom(atom)
        # What has no symbol above the line is a remainder: (h - 1) // s is h / s - 1.
        terms = terms_of(quotient)
        parts = [key for key in terms if key and all(power < 0 for _, power in key)] if len(terms) > 1 else []
        constant = math.floor(terms.get((), 0)) - any(terms[key] < 0 for key in parts)
        return from_terms({**terms, **dict.fromkeys(parts, 0), (): constant})

    return rebuild(size, replace)


class Assumption(NamedTuple):
    """Something that a rule took on trust: `a` is equal to `b`, a multiple of it, no more than it, or not it."""

    relation: Literal["equal", "multiple", "within", "differs"]
    a: Size
    b: Size


_notes: list[list[Assumption]] = []


@contextmanager
def noting_assumptions() -> Iterator[list[Assumption]]:
    _notes.append([])
    try:
        yield _notes[-1]
    finally:
        _notes.pop()


_equalities: list[Mapping[Symbol, Size]] = []


@contextmanager
def taking_as_equal(values: Mapping[Symbol, Size]) -> Iterator[None]:
    """For where a program has tested that some symbols have these values."""
    _equalities.append(values)
    try:
        yield
    finally:
        _equalities.pop()


def _assume(assumption: Assumption) -> None:
    if _notes:
        _notes[-1].append(assumption)


def differ(a: Size, b: Size) -> bool:
    """Whether two dims are known to disagree. Two symbols do, since nothing makes them equal."""
    if a == b or a is UNKNOWN or b is UNKNOWN:
        return False
    if not isinstance(a, int) or not isinstance(b, int):
        if _equalities and _equalities[-1]:
            a, b = substitute(a, _equalities[-1]), substitute(b, _equalities[-1])
        first, second = evenly(a), evenly(b)
        if first is UNKNOWN or second is UNKNOWN or any(each.scope == _FOUND for each in symbols_in(a - b)):
            return False
        if first == second or _equal_if_odd(a, b):
            _assume(Assumption("equal", a, b))
            return False
    _assume(Assumption("differs", a, b))
    return True


def _equal_if_odd(a: Size, b: Size) -> bool:
    """Whether a symbol that only one has cancels once it is odd, as a kernel's size does with a padding of `k // 2`."""
    for each in symbols_in(a) ^ symbols_in(b):
        odd = {each: 2 * of_atom(each) + 1}
        if evenly(substitute(a, odd)) == evenly(substitute(b, odd)):
            return True
    return False


def shapes_differ(a: tuple[int, ...], b: tuple[int, ...]) -> bool:
    return a != b and (len(a) != len(b) or any(map(differ, a, b)))


def better(a: int, b: int) -> int:
    """Of two dims that agree, the one that says more."""
    if a == b or b is UNKNOWN:
        return a
    return b if a is UNKNOWN or len(repr(b)) < len(repr(a)) else a


def at_most(a: Size, b: Size) -> bool:
    """Whether `a <= b` is certain, given that every symbol is at least 1."""
    if isinstance(a, int) and isinstance(b, int):
        return a <= b
    gap = b - a
    if any(each.usually is not None for each in symbols_in(gap)):
        return False
    gap = evenly(gap)
    if gap is UNKNOWN:
        return False
    gap = gap * denominator(gap)
    shifted = rebuild(gap, lambda atom: of_atom(atom) + 1)
    return all(factor >= 0 for factor in terms_of(shifted).values())


def below(a: Size, b: Size) -> bool:
    """Whether `a < b` is certain."""
    return a < b if isinstance(a, int) and isinstance(b, int) else at_most(a + 1, b)


def smaller(a: int, b: int) -> int:
    """`min` for ints, which leaves a dynamic one free to be either."""
    return (
        a.clamp("min", a, b)
        if isinstance(a, Dynamic)
        else b.clamp("min", a, b)
        if isinstance(b, Dynamic)
        else min(a, b)
    )


def larger(a: int, b: int) -> int:
    return (
        a.clamp("max", a, b)
        if isinstance(a, Dynamic)
        else b.clamp("max", a, b)
        if isinstance(b, Dynamic)
        else max(a, b)
    )


def exceeds(a: Size, b: Size) -> bool:
    """Whether `a` is certain to be more than `b`, where it must not be."""
    if isinstance(a, int) and isinstance(b, int):
        return a > b
    if a is not UNKNOWN and b is not UNKNOWN:
        _assume(Assumption("within", a, b))
    return below(b, a)


def divide(a: Size, b: Size) -> Any:
    """`a / b` for a split that must come out even, or None if it is known not to."""
    if isinstance(a, int) and isinstance(b, int):
        return a // b if b and a % b == 0 else None
    quotient = ratio(a, b)
    if quotient is UNKNOWN or is_whole(quotient):
        return quotient
    if not symbols_in(quotient):
        return None
    _assume(Assumption("multiple", a, b))
    if any(each.usually is not None for each in symbols_in(quotient)):
        return quotient
    relaxed = ratio(evenly(a), evenly(b))
    return relaxed if is_whole(relaxed) else quotient


def show(shape: Iterable[object]) -> str:
    """A shape as Python writes a tuple."""
    return repr(tuple(shape))
