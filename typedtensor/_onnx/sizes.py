"""The sizes that an exported function sees: each has the example's value, and a term that says how it was computed.

They are no subclass of int, whose value Python would read unasked. So whatever the code learns of one passes through
here. A comparison that could go either way becomes a condition, which the file checks when it runs, and a read of the
value means that the dim cannot be dynamic.

The ops are trusted further than the user's code. To them two sizes are equal only if they always are, since an op tests
for equality only to take a shortcut or to raise. Where it raises, the equality is learnt and the function is run again.
"""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partialmethod
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from typedtensor._onnx import places, terms
from typedtensor._onnx.places import Place
from typedtensor._onnx.terms import FUNCTIONS, Call, Term
from typedtensor._rules import dims

_OPPOSITES = {"eq": "ne", "ne": "eq", "lt": "le", "le": "lt"}  # the last two with their sides swapped
_REQUIRING = (dims.differ.__code__, dims.divide.__code__)  # the rules ask these only for what an op must have
_MOST_DENIALS = 64  # past this an op is in a loop such as `while n:`, which only the value can end
_LONGEST_TERM = 600  # in characters. A loop that halves a size would double its term at each step
_PAST_ANY_MEMORY = 2**40  # an op that refuses so many elements only guards its own kernel


class Condition(NamedTuple):
    test: Call
    place: Place
    is_read: bool = False  # the code has used the example's value itself


@dataclass
class Lessons:
    """What earlier runs of the function have shown."""

    equal_to: dict[str, Term] = field(default_factory=dict)  # named dims that follow from others, or are fixed
    history: list[tuple[str, Term, Condition]] = field(default_factory=list)  # each as it was learnt, and why
    needed: set[str] = field(default_factory=set)  # equalities that an op raises without, and clamps that must not act

    def count(self) -> int:
        return len(self.equal_to) + len(self.needed)

    def settle(self, name: str, term: Term, reason: Condition) -> None:
        for other in self.equal_to:
            self.equal_to[other] = dims.substitute(self.equal_to[other], {dims.Symbol(name): term})
        self.equal_to[name] = term
        self.history.append((name, term, reason))


class Sizes:
    """The dynamic dims of one run of the function, and all that the run assumes of them."""

    def __init__(self, example: Mapping[str, int], lessons: Lessons) -> None:
        self.example, self.lessons = example, lessons
        self.conditions: dict[str, Condition] = {}
        self.doubts: list[str] = []  # equalities that hold in the example, and were denied to the op that is running
        self.place: Place | None = None  # of the node that is being written
        self.is_open = True
        self._denied: dict[object, set[str]] = {}  # by the instruction that asked
        self._least = {name: min(size, 1) for name, size in example.items()}

    def number(self, term: Term) -> Any:  # Any: it stands in for an int or a float
        if isinstance(term, int | float):
            return term
        value = terms.evaluate(term, self.example)
        parts = [term] if isinstance(term, Call) else [atom for each in dims.terms_of(term) for atom, _ in each]
        if self.is_open and max(map(len, map(repr, parts))) > _LONGEST_TERM:
            self.note("eq", term, value, is_read=True)
            return value
        return (Real if isinstance(term, Call) else Size)(self, term, value) if self.is_open else value

    def dim(self, term: Term) -> Any:
        """An input's dim, with all that has been learnt put in."""
        return self.number(dims.substitute(term, {dims.Symbol(name): t for name, t in self.lessons.equal_to.items()}))

    def note(self, op: str, a: Term, b: Term, is_read: bool = False) -> Condition:
        condition = Condition(Call(op, (a, b)), self.place or places.here(), is_read)
        return self.conditions.setdefault(f"{condition.test} {is_read}", condition)

    def tests(self) -> list[Call]:
        """The conditions, without those that the others imply."""
        kept = [each.test for each in self.conditions.values()]
        for test in [*kept]:
            if any(other is not test and self._implies(other, test) for other in kept):
                kept = [each for each in kept if each is not test]
        return kept

    def _implies(self, a: Call, b: Call) -> bool:
        if not {a.op, b.op} <= {"lt", "le"} or any(isinstance(each, float | Call) for each in (*a.args, *b.args)):
            return False
        slack, other = (each.args[1] - each.args[0] - (each.op == "lt") for each in (a, b))
        return self.is_certain("le", slack, other, trusted=False)

    def is_certain(self, op: str, a: Term, b: Term, trusted: bool = True) -> bool:
        """The user's code may mean something by a size of 0. To an op that is one more shortcut."""
        if op != "eq" and (a == -math.inf or b == math.inf):
            return True
        least = self._least if trusted else dict.fromkeys(self._least, 0)
        if isinstance(a, float | Call) or isinstance(b, float | Call):
            (low, high), (other_low, other_high) = terms.bounds(a, least), terms.bounds(b, least)
            return (op != "eq" and high < other_low) or (op == "ne" and other_high < low)
        if op == "ne":
            return self.is_certain("lt", a, b, trusted) or self.is_certain("lt", b, a, trusted)
        return bool(a == b) if op == "eq" else terms.is_never_negative(b - a - (op == "lt"), least)

    def compare(self, op: str, a: Term, b: Term, asker: FrameType) -> bool:
        holds = bool(terms.evaluate(Call(op, (a, b)), self.example))
        if not self.is_open:
            return holds
        if not holds:
            op, a, b = (_OPPOSITES[op], a, b) if op == "eq" else (_OPPOSITES[op], b, a)
        trusted = places.is_ours(asker)
        is_idle = op == "ne" or (op != "eq" and isinstance(b, int) and b >= _PAST_ANY_MEMORY)
        if (trusted and is_idle) or self.is_certain(op, a, b, trusted):
            return holds
        key = repr(Call(op, (a, b)))
        if trusted and op == "eq" and asker.f_code not in _REQUIRING and key not in self.lessons.needed:
            denied = self._denied.setdefault((asker.f_code, asker.f_lasti), set())
            denied.add(key)
            if len(denied) > _MOST_DENIALS:
                self.note(op, a, b, is_read=True)
                return True
            self.doubts.append(key)
            return False
        condition = self.note(op, a, b)
        if op == "eq" and not isinstance(a, float | Call) and not isinstance(b, float | Call):
            self._learn(a - b, condition)
        return holds

    def _learn(self, zero: Term, reason: Condition) -> None:
        """Solve for the dim that was named last, if one stands alone."""
        calls = list(filter(None, map(terms.call_of, terms.atoms_in(zero))))
        self.lessons.needed |= {repr(call) for call in calls if call.op in ("min", "max")}
        is_stale = not terms.names_in(zero).isdisjoint(self.lessons.equal_to)  # the next run will come back to it
        if is_stale or any(call.op != "floordiv" for call in calls):
            return
        for name in self.example:  # batch * a == batch * b says nothing of the batch
            while dims.is_whole(quotient := dims.ratio(zero, dims.symbol(name))):
                zero = quotient
        zero //= math.gcd(*map(int, dims.terms_of(zero).values()))
        for name in reversed(list(self.example)):
            factor = int(dims.terms_of(zero).get(((dims.Symbol(name), 1),), 0))
            rest = zero - dims.symbol(name) * factor
            if abs(factor) == 1 and name not in terms.names_in(rest):
                self.lessons.settle(name, -rest * factor, reason)
                return

    def clamp(self, op: str, a: Any, b: Any) -> Any:  # Any: ints or sizes
        """The `min` or the `max`. Python's own would compare the two, and so hold only on the example's side."""
        x, y = term_of(a), term_of(b)
        call = Call(op, (x, y))
        for low, high in ((x, y), (y, x)):
            if self.is_certain("le", low, high):
                return self.number(low if op == "min" else high)
        if repr(call) not in self.lessons.needed:
            return self.number(terms.whole(call))
        chosen, other = (a, b) if type(a) is Size else (b, a)  # of two that are equal in the example, the dynamic one
        is_chosen = chosen <= other if op == "min" else chosen >= other
        return chosen if is_chosen else other


def term_of(number: object) -> Term:
    if isinstance(number, Number):
        return number.term if number.sizes.is_open else number.value
    return number.item() if isinstance(number, np.generic) else int(number) if type(number) is bool else number


def example_of(value: Any) -> Any:  # Any: settings of any kind
    """The value with the example's numbers in the place of dynamic ones."""
    if isinstance(value, tuple):
        return getattr(type(value), "_make", tuple)(map(example_of, value))
    return value.value if isinstance(value, Number) else value


class Number(dims.Dynamic):
    __array_priority__ = 1  # so that a NumPy scalar leaves arithmetic to the methods here

    def __init__(self, sizes: Sizes, term: Term, value: float) -> None:
        self.sizes, self.term, self.value = sizes, term, value

    def _compute(self, op: str, is_reflected: bool, other: object) -> Any:
        a, b = term_of(self), term_of(other)
        if not _is_term(b):
            return NotImplemented
        a, b = (b, a) if is_reflected else (a, b)
        sizes = other.sizes if isinstance(other, Number) and other.sizes.is_open else self.sizes
        call = Call(op, (a, b))
        is_whole = isinstance(terms.evaluate(call, sizes.example), int)  # which also raises what the example would
        if not is_whole:
            return sizes.number(call)
        if op == "mod":
            return sizes.number(a - a // b * b)
        if op == "pow":
            return sizes.number(_power(a, b) if isinstance(b, int) else terms.whole(call))
        return sizes.number(FUNCTIONS[op](a, b))

    def _compare(self, op: str, is_reflected: bool, other: object, asker: FrameType) -> Any:
        a, b = term_of(self), term_of(other)
        if not _is_term(b):
            return NotImplemented
        is_stale = isinstance(other, Number) and other.sizes is not self.sizes
        if is_stale and op == "eq" and places.is_ours(asker) and asker.f_code not in _REQUIRING:
            return False  # a key in a cache, from an earlier run
        sizes = other.sizes if isinstance(other, Number) and other.sizes.is_open else self.sizes
        return sizes.compare(op, b, a, asker) if is_reflected else sizes.compare(op, a, b, asker)

    def _read(self, convert: Callable[..., Any], *_: object, **__: object) -> Any:
        if self.sizes.is_open:
            self.sizes.note("eq", self.term, self.value, is_read=True)
        return convert(self.value)

    def _rounded(self, op: str) -> Any:
        return self if type(self) is Size else self.sizes.number(terms.whole(Call(op, (self.term,))))

    def __eq__(self, other: object) -> Any:
        return self._compare("eq", False, other, sys._getframe(1))

    def __ne__(self, other: object) -> Any:
        equal = self._compare("eq", False, other, sys._getframe(1))
        return equal if equal is NotImplemented else not equal

    def __lt__(self, other: object) -> Any:
        return self._compare("lt", False, other, sys._getframe(1))

    def __le__(self, other: object) -> Any:
        return self._compare("le", False, other, sys._getframe(1))

    def __gt__(self, other: object) -> Any:
        return self._compare("lt", True, other, sys._getframe(1))

    def __ge__(self, other: object) -> Any:
        return self._compare("le", True, other, sys._getframe(1))

    def __bool__(self) -> Any:
        return not self._compare("eq", False, 0, sys._getframe(1))

    def __hash__(self) -> int:
        """A look-up in a dict would go by the value, with no comparison to show for it."""
        return hash(self.term) if places.is_ours(sys._getframe(1)) else int(self._read(hash))

    def __neg__(self) -> Any:
        return self * -1

    def __pos__(self) -> Any:
        return self

    def __abs__(self) -> Any:
        if type(self) is Size:
            return self.sizes.clamp("max", self, -self)
        return self.sizes.number(Call("abs", (self.term,)))

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __round__(self, digits: int | None = None) -> Any:
        return self._rounded("rint") if digits is None else round(self._read(operator.pos), digits)

    def __repr__(self) -> str:
        return repr(term_of(self))

    def __format__(self, spec: str) -> str:
        return format(self._read(operator.pos), spec) if spec else repr(self)

    def __deepcopy__(self, memo: object) -> Number:
        return self

    def __reduce__(self) -> tuple[type, tuple[float]]:
        return type(self.value), (self._read(operator.pos),)

    def __getattr__(self, name: str) -> Any:
        """The methods of a number, such as `bit_length`."""
        if name.startswith("_") or not hasattr(self.value, name):
            raise AttributeError(f"{type(self.value).__name__!r} object has no attribute {name!r}")
        return getattr(self._read(operator.pos), name)

    __floor__, __ceil__ = partialmethod(_rounded, "floor"), partialmethod(_rounded, "ceil")
    __int__, __trunc__ = partialmethod(_read, int), partialmethod(_read, int)
    __float__, __array__ = partialmethod(_read, float), partialmethod(_read, np.array)
    __add__, __radd__ = partialmethod(_compute, "add", False), partialmethod(_compute, "add", True)
    __sub__, __rsub__ = partialmethod(_compute, "sub", False), partialmethod(_compute, "sub", True)
    __mul__, __rmul__ = partialmethod(_compute, "mul", False), partialmethod(_compute, "mul", True)
    __truediv__, __rtruediv__ = partialmethod(_compute, "div", False), partialmethod(_compute, "div", True)
    __floordiv__, __rfloordiv__ = partialmethod(_compute, "floordiv", False), partialmethod(_compute, "floordiv", True)
    __mod__, __rmod__ = partialmethod(_compute, "mod", False), partialmethod(_compute, "mod", True)
    __pow__, __rpow__ = partialmethod(_compute, "pow", False), partialmethod(_compute, "pow", True)


def _is_term(value: object) -> bool:
    return isinstance(value, int | float | Call | dims.Poly)


def _power(base: Term, exponent: int) -> Term:
    return base * _power(base, exponent - 1) if exponent else 1


class Size(Number):
    """A dynamic int."""

    __class__ = property(lambda self: int)  # for `isinstance`, which C code does not ask

    def __index__(self) -> Any:
        return self._read(int)

    def clamp(self, op: str, a: int, b: int) -> Any:
        is_open = self.sizes.is_open
        return self.sizes.clamp(op, a, b) if is_open else FUNCTIONS[op](a, b)


class Real(Number):
    """A dynamic float."""

    __class__ = property(lambda self: float)
