"""Matches shapes against annotations. `tt.checked` solves for numbers here, and the mypy plugin for symbols."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from typedtensor._rules import dims
from typedtensor._rules.dims import UNKNOWN, Symbol


@dataclass(frozen=True)
class Rest:
    """Any number of dims: those of `*Bs` or of a shape variable, or unknown ones. The fields are as a `Symbol`'s."""

    name: str
    scope: str = ""
    origin: Any = field(default=None, compare=False)

    def __repr__(self) -> str:
        return "..." if self.origin is None else f"*{self.name}"


ANY_DIMS = Rest("...")

# Each item is an int, a Poly, UNKNOWN or (once at most) a Rest.
Shape: TypeAlias = tuple[Any, ...]


def rest_at(shape: Shape) -> int | None:
    return next((index for index, size in enumerate(shape) if isinstance(size, Rest)), None)


def align(declared: Shape, actual: Shape) -> list[Any] | None:
    """For each item of `declared`, its dim in `actual` (its dims, for a Rest). None if the ranks clash."""
    gap, hole = rest_at(declared), rest_at(actual)
    if hole is not None and actual[hole] == ANY_DIMS:
        before, after = actual[:hole], actual[hole + 1 :]
        if gap is None:
            actual = (*before, *[UNKNOWN] * (len(declared) - len(before) - len(after)), *after)
        else:
            front, back = gap - len(before), len(declared) - gap - 1 - len(after)
            actual = (*before, *[UNKNOWN] * front, ANY_DIMS, *[UNKNOWN] * back, *after)
    if gap is None:
        return list(actual) if len(actual) == len(declared) and rest_at(actual) is None else None
    end = len(actual) - (len(declared) - gap - 1)
    if end < gap or rest_at(actual[:gap] + actual[end:]) is not None:
        return None
    return [*actual[:gap], actual[gap:end], *actual[end:]]


def clash(declared: Shape, actual: Shape) -> str | None:
    """Why a tensor of one shape cannot stand for the other, or None if it can."""
    if ANY_DIMS in declared and ANY_DIMS not in actual:
        declared, actual = actual, declared
    aligned = align(declared, actual)
    if aligned is None:
        return "the numbers of dims differ"
    for wanted, found in zip(declared, aligned, strict=True):
        if not isinstance(wanted, Rest):
            if dims.differ(wanted, found):
                return f"the dims {wanted} and {found} differ"
        elif wanted != ANY_DIMS and found != (wanted,) and ANY_DIMS not in found:
            return f"{dims.show(found)} is not {wanted}"
    return None


class Solver:
    """Gives values to the symbols and the `Rest`s that `is_open` accepts.

    A value may hold the very symbols that are being solved, as in a recursive call, so it is put in only once.
    """

    def __init__(self, is_open: Callable[[Symbol | Rest], bool], known: dict[Any, Any] | None = None) -> None:
        self.is_open = is_open
        self.known = dict(known or {})

    def solve(self, matches: Sequence[tuple[Shape, Shape]]) -> None:
        """Each match is a declared shape and a found one. Bare variables go first, then what those make solvable."""
        equations = []
        for declared, found in matches:
            for wanted, size in zip(declared, align(declared, found) or (), strict=False):
                if isinstance(wanted, Rest):
                    self._solve_rest(wanted, size)
                elif size is not UNKNOWN:
                    equations.append((wanted, size))
        equations.sort(key=lambda equation: not repr(equation[0]).isidentifier())
        while sum(self._solve_linear(*equation) for equation in equations):
            pass

    def _solve_rest(self, rest: Rest, found: Shape) -> None:
        if rest != ANY_DIMS and self.is_open(rest):
            held = self.known.setdefault(rest, found)
            if (ANY_DIMS in held or UNKNOWN in held) and ANY_DIMS not in found and not clash(held, found):
                self.known[rest] = found

    def _unsolved(self, size: Any) -> list[Symbol]:
        return [each for each in dims.symbols_in(size) if each not in self.known and self.is_open(each)]

    def _line(self, wanted: Any) -> tuple[Symbol, Any, Any] | None:
        """The variable, the slope and the offset of a dim such as `2*D + 1`, if that variable alone is unsolved."""
        if len(unsolved := self._unsolved(wanted)) != 1:
            return None
        variable, probe = unsolved[0], dims.symbol("probe")
        if wanted == dims.of_atom(variable):
            return variable, 1, 0
        line, offset = (dims.substitute(wanted, {**self.known, variable: value}) for value in (probe, 0))
        slope = dims.ratio(line - offset, probe)
        is_linear = slope is not UNKNOWN and slope != 0 and not dims.symbols_in(probe) & dims.symbols_in(slope)
        return (variable, slope, offset) if is_linear else None

    def _solve_linear(self, wanted: Any, size: Any) -> bool:
        line = self._line(wanted)
        value = line and dims.divide(size - line[2], line[1])
        if line is None or value is None or value is UNKNOWN or dims.below(value, 0):
            return False
        self.known[line[0]] = value
        return True

    def filled(self, declared: Shape, blank: bool = False) -> Shape:
        """The shape with what is known put in. With `blank`, what is unsolved becomes unknown."""
        shape: Shape = ()
        for size in declared:
            if isinstance(size, Rest):
                shape += self.known.get(size, (ANY_DIMS if blank and self.is_open(size) else size,))
            else:
                shape += (UNKNOWN if blank and self._unsolved(size) else dims.substitute(size, self.known),)
        return shape

    def mismatch(self, declared: Shape, found: Shape) -> str | None:
        """Why `found` is not the declared shape, or None if it may be."""
        if reason := clash(self.filled(declared, blank=True), found):
            return reason
        if (aligned := align(declared, found)) is None:
            return None if ANY_DIMS in self.filled(declared) else "the numbers of dims differ"
        for wanted, size in zip(declared, aligned, strict=True):
            if not isinstance(size, int) or not self._unsolved(wanted):
                continue
            left = dims.substitute(wanted, self.known)
            terms = dims.terms_of(left)
            if len(terms) == 1 and dims.is_whole(left) and size % (factor := max(terms.values())):
                return f"{size} is not a multiple of {factor}"
            if (line := self._line(wanted)) and type(line[1]) is type(line[2]) is int:
                return f"{left} cannot be {size}"
            # Whatever A and B are, A * B has one value.
            if left is not UNKNOWN and self.known.setdefault(wanted, size) != size:
                return f"the dims {self.known[wanted]} and {size} differ"
        return None
