"""Shapes that run without an error and are nearly always a mistake. The plugin and a dry run ask."""

import itertools
import math

from typedtensor._errors import ShapeError
from typedtensor._rules.arguments import Dims
from typedtensor._rules.dims import (
    UNKNOWN,
    Poly,
    Symbol,
    evenly,
    is_whole,
    ratio,
    show,
    substitute,
    symbols_in,
    terms_of,
)


class Ambiguous(ShapeError):
    """Legal, but probably not meant."""


def check_broadcast(op: str, *shapes: Dims) -> None:
    for first, second in itertools.combinations(shapes, 2):
        short, long = sorted((first, second), key=len)
        if not short or len(short) == len(long) or UNKNOWN in short:
            continue
        both = f"{op}: {show(first)} and {show(second)}"
        if long[-1] == 1 and short[-1] != 1 and long[-2] == short[-1]:
            raise Ambiguous(
                f"{both} broadcast to {show((*long[:-1], short[-1]))}, pairing every element with every other. To "
                f"pair them one to one, .squeeze(-1) the {show(long)}. "
                f"If it is meant, .unsqueeze(-2) the {show(short)}."
            )
        if 1 in short or short != long[-len(short) :]:
            continue
        for places in itertools.combinations(range(len(long)), len(short)):
            moved = [
                size for size, at, usual in zip(short, places, itertools.count(len(long) - len(short))) if at != usual
            ]
            if tuple(long[at] for at in places) == short and any(isinstance(size, Poly) for size in moved):
                raise Ambiguous(
                    f"{both}: {show(short)} fits {show(long)} in more than one way, and is lined up from the right. "
                    f"Did you forget keepdims=True? If it is meant, .unsqueeze(0) the {show(short)} to the same rank."
                )


def _running_products(shape: Dims) -> list[int]:
    return [math.prod(shape[:count]) for count in range(len(shape) + 1)]


def _ordered(a: int, b: int, quotients: list[int]) -> bool:
    """Whether one of two running products divides the other, given that each of `quotients` is whole."""
    for count in range(len(quotients) + 1):
        for chosen in itertools.combinations(quotients, count):
            known = math.prod(chosen)
            if is_whole(ratio(a, b * known)) or is_whole(ratio(b, a * known)):
                return True
    return False


def _moves_an_axis(old: Dims, new: Dims) -> bool:
    """Whether a symbolic dim of `new` is a run of the dims of `old`, with other elements ahead of it than there."""
    before_old, before_new = _running_products(old), _running_products(new)
    for size, ahead in zip(new, before_new, strict=False):
        runs = itertools.combinations(range(len(old) + 1), 2)
        starts = [before_old[start] for start, stop in runs if math.prod(old[start:stop]) == size]
        if isinstance(size, Poly) and starts and ahead not in starts:
            return True
    return False


def _crosses(a: int, b: int, outsiders: set[Symbol]) -> bool:
    """Whether each of two running products has a symbol that the other lacks. An outsider may well divide a dim."""
    quotient = substitute(ratio(a, b), dict.fromkeys(outsiders, 1))
    return len({power > 0 for monomial in terms_of(quotient) for _, power in monomial}) == 2


def _plain(size: int) -> int:
    return size if any(each.usually is not None for each in symbols_in(size)) else evenly(size)


def _passes_an_unknown(split: Dims, whole: Dims) -> bool:
    """Whether the shapes are (..., H, T, E) and (..., T, D) for an unknown H and E, as when `heads` is a plain int."""
    if len(split) != len(whole) + 1 or len(whole) < 2 or UNKNOWN in whole[:-1]:
        return False
    return isinstance(whole[-2], Poly) and split == (*whole[:-2], UNKNOWN, whole[-2], UNKNOWN)


def scrambles(x: Dims, result: Dims) -> Ambiguous:
    return Ambiguous(
        f"reshape: {show(x)} to {show(result)} does more than split and merge neighbours, so it scrambles the "
        "axes. Did you mean to transpose or permute first? If it is meant, write .flatten().reshape(...)."
    )


def check_reshape(x: Dims, result: Dims) -> None:
    """A reshape only splits and merges neighbours if the running products of its two shapes divide one another."""
    old, new = tuple(map(_plain, x)), tuple(map(_plain, result))
    if 0 in old or not any(isinstance(size, Poly) for size in old):
        return
    if UNKNOWN in old + new:
        if _passes_an_unknown(old, new) or _passes_an_unknown(new, old):
            raise scrambles(x, result)
        return
    quotients = [size for size in old + new if not is_whole(size)][:6]
    pairs = itertools.product(_running_products(old), _running_products(new))
    unordered = [(a, b) for a, b in pairs if not _ordered(a, b, quotients)]
    outsiders = set().union(*map(symbols_in, new)) ^ set().union(*map(symbols_in, old))
    moved = _moves_an_axis(old, new) or _moves_an_axis(new, old)
    if unordered and (moved or any(_crosses(a, b, outsiders) for a, b in unordered)):
        raise scrambles(x, result)
