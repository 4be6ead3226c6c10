"""Sizes that remember where they came from, so that a batch of 16 is not taken for a length of 16."""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence
from fractions import Fraction
from itertools import accumulate
from math import prod
from operator import mul
from typing import Any

from typedtensor._kernels.buffer import Dims
from typedtensor._rules import dims
from typedtensor._rules.arguments import Tracked


class Origin:
    """An axis, at the first tensor that had it."""

    __slots__ = ("size",)

    def __init__(self, size: int) -> None:
        self.size = size


Powers = dict[Origin, int]


class Size(Tracked):
    """A number times powers of origins. Products and exact quotients keep them, and other arithmetic gives an int."""

    powers: Powers

    def __new__(cls, value: int, powers: Powers) -> Size:
        size = super().__new__(cls, value)
        size.powers = powers
        return size

    def __mul__(self, other: int) -> int:
        value = int.__mul__(self, other)
        return value if value is NotImplemented else _combined(value, self, other, 1)

    __rmul__ = __mul__

    def __floordiv__(self, other: int) -> int:
        value = int.__floordiv__(self, other)
        return value if value is NotImplemented or self % other else _combined(value, self, other, -1)

    def __reduce__(self) -> tuple[type[int], tuple[int]]:
        return int, (int(self),)


# An axis of size 1 that the program asked for, as in `x[:, None]`.
ADDED = Size(1, {})


def powers_of(size: int) -> Powers:
    return size.powers if type(size) is Size else {}


def _combined(value: int, a: Size, b: int, sign: int) -> int:
    powers = a.powers
    if others := powers_of(b):
        powers = {each: n for each in powers | others if (n := powers.get(each, 0) + sign * others.get(each, 0))}
    return Size(value, powers) if powers and value > 1 else value


def new_size(value: int) -> int:
    return Size(value, {Origin(int(value)): 1}) if value > 1 else value


def symbolic(size: int, origins: Container[Origin]) -> Any:  # Any: a symbol stands in for an int
    """The size in the algebra of the shape rules. These origins are symbols, each named by its number."""
    powers = {origin: n for origin, n in powers_of(size).items() if origin in origins}
    factor = int(size) / prod([Fraction(origin.size) ** n for origin, n in powers.items()], start=Fraction(1))
    found = dims.from_terms({(): factor})
    for origin, n in powers.items():
        symbol = dims.symbol(str(origin.size), scope=str(id(origin)))
        for _ in range(abs(n)):
            found = found * symbol if n > 0 else dims.ratio(found, symbol)
    return found


def plain(value: Any) -> Any:  # Any: a primitive's settings
    """With ints in the place of sizes, so that none gets into the caches of a back end."""
    if isinstance(value, tuple):  # which may be a named one
        return tuple.__new__(type(value), map(plain, value))
    return int(value) if type(value) is Size else value


def inherited(shape: Dims, inputs: Sequence[Dims]) -> Dims:
    """A result's shape. Where its rule has given a plain int, that is an input's axis of that size, or a new origin."""
    found = list(shape)
    for axis, size in enumerate(shape):
        if type(size) is not Size:
            candidates = (x for x in _likeliest_first(axis, len(shape), size, inputs) if x == size and type(x) is Size)
            unused = (x for x in candidates if not any(x is other for other in found))
            found[axis] = next(unused, None) or new_size(size)
    return tuple(found)


def with_added_axes(old: Dims, new: Dims) -> Dims:
    """A view's sizes, in which those of 1 are marked if the view has added any."""
    return tuple([ADDED if size == 1 else size for size in new]) if new.count(1) > old.count(1) else new


def _likeliest_first(axis: int, rank: int, size: int, inputs: Sequence[Dims]) -> Iterator[int]:
    yield from (shape[axis - rank] for shape in inputs if len(shape) >= rank - axis)
    if size != 1:
        yield from (each for shape in inputs for each in shape)


def running_products(shape: Dims) -> list[int]:
    return list(accumulate(map(int, shape), mul, initial=1))


def regrouped(old: Dims, new: Dims) -> Dims:
    """A reshape's sizes. One that holds just the elements of some old axes is their product, however it was written."""
    starts = {count: axis for axis, count in enumerate(running_products(old))}
    counts, found = running_products(new), list(new)
    for axis, size in enumerate(new):
        if size > 1 and counts[axis] and counts[axis] in starts and counts[axis + 1] in starts:
            first, *rest = [each for each in old[starts[counts[axis]] : starts[counts[axis + 1]]] if each != 1]
            found[axis] = prod(rest, start=first)
    return tuple(found)
