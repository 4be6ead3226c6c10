"""Whether two dims that differ are a mistake, or may be equal in every call that the program makes.

Nothing promises that `heads * head_width` is not `width`, or that "channels" is not 3. What a signature names side by
side is meant to differ, though, and so are two plain parameters unless a call shows them to be equal.
"""

import ast
from dataclasses import dataclass, field

from typedtensor._rules import dims
from typedtensor._rules.dims import Size, Symbol


def _are_lone(a: Size, b: Size) -> bool:
    """Whether each is one name or one number, once their common factors have cancelled."""
    quotient = dims.ratio(a, b)
    below = dims.denominator(quotient)
    sides = (a, b) if len(dims.terms_of(quotient)) != 1 else (quotient * below, below)
    return all(isinstance(each, int) or repr(each).isidentifier() for each in (a, b)) or all(
        repr(each).isidentifier() for each in sides
    )


@dataclass
class Evidence:
    """What the program's own calls have shown."""

    passed: set[ast.AST] = field(default_factory=set)
    failed: set[ast.AST] = field(default_factory=set)


@dataclass
class Symbols:
    """The symbols of one run, by their scopes. A function that is checked on its own has made-up arguments."""

    is_made_up: bool = False
    parameters: set[str] = field(default_factory=set)  # those that stand for ints
    named: set[str] = field(default_factory=set)  # those in the function's short signature
    numbers: set[Size] = field(default_factory=set)  # likewise
    neighbours: list[set[Symbol]] = field(default_factory=list)  # those that one of its shapes names side by side
    compared: set[Symbol] = field(default_factory=set)  # the program has asked whether these equal something

    def _is_named(self, size: Size) -> bool:
        found = dims.symbols_in(size)
        return all(each.scope in self.named for each in found) if found else size in self.numbers

    def _is_beside(self, name: Size, other: Size) -> bool:
        """Whether one is a name, and the other a part of its neighbour, as in `time` and `width // heads`."""
        terms, own = dims.terms_of(other), dims.symbols_in(name)
        if not repr(name).isidentifier() or len(terms) != 1 or own & dims.symbols_in(other):
            return False
        above = {atom for monomial in terms for atom, power in monomial if power > 0}
        return len(above) == 1 and any(own | above <= each for each in self.neighbours)

    def is_mistake(self, a: Size, b: Size, has_passed: bool, is_conditional: bool) -> bool:
        """`is_conditional` says that the code may be run only when the sizes fit."""
        a, b = dims.evenly(a), dims.evenly(b)
        left, right = dims.symbols_in(a), dims.symbols_in(b)
        if not left and not right:
            return not has_passed
        if is_conditional or (left | right) & self.compared:
            return False
        if (
            self._is_named(a)
            and self._is_named(b)
            and ((left and right and (left <= right or right <= left)) or _are_lone(a, b))
        ):
            return True
        if has_passed or left == right:
            return not has_passed
        if self._is_beside(a, b) or self._is_beside(b, a):
            return True
        are_parameters = all(each.scope in self.parameters for each in left | right)
        are_whole = dims.is_whole(a) and dims.is_whole(b)
        return are_parameters and are_whole and (left <= right or right <= left or len(left) == len(right) == 1)
