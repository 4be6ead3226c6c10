"""Runs a shape rule on shapes whose rank is not known.

The rules know nothing of `*Bs`. So a rule is tried at several ranks, and what the answers share is the result.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from typedtensor._errors import ShapeError
from typedtensor._rules import Indices, Mask, dims
from typedtensor._rules.dims import UNKNOWN, Symbolic, Undecided
from typedtensor._rules.solver import ANY_DIMS, Rest, Shape, rest_at
from typedtensor.mypy_plugin.encoding.shapes import count_of

_NAMED_RANKS = (2, 3)  # at 1, `*Bs` could not be told from its product
_UNKNOWN_RANKS = {1: range(10), 2: range(6)}  # by the number of unknown shapes


def _rests(value: object) -> Iterator[Rest]:
    if isinstance(value, Rest):
        yield value
    elif isinstance(value, (tuple, list)):
        for item in value:
            yield from _rests(item)
    elif isinstance(value, (Indices, Mask)):
        yield from _rests(value.shape)


class _Trial:
    """One choice of ranks."""

    def __init__(self, named: Sequence[Rest], rank: int, unknown: Sequence[int]) -> None:
        self.unknown = iter(unknown)
        self.dims = {
            rest: tuple(dims.symbol(f"{rest.name}[{at}]", rest.scope) for at in range(-rank, 0)) for rest in named
        }

    def expand(self, value: Any) -> Any:
        if isinstance(value, (Indices, Mask)):
            return replace(value, shape=self.expand(value.shape))
        if isinstance(value, Symbolic):
            counts = {_symbol(count_of((rest,))): math.prod(run) for rest, run in self.dims.items()}
            return dims.substitute(value, counts)
        if not isinstance(value, (tuple, list)):
            return value
        items: list[Any] = []
        for item in value:
            if item == ANY_DIMS:
                items += [UNKNOWN] * next(self.unknown)
            else:
                items += self.dims[item] if isinstance(item, Rest) else [self.expand(item)]
        return type(value)(items)

    def fold(self, shape: Shape) -> Shape:
        for rest, run in self.dims.items():
            start = next((at for at in range(len(shape)) if shape[at : at + len(run)] == run), None)
            if start is not None and rest_at(shape) is None:
                shape = (*shape[:start], rest, *shape[start + len(run) :])
            shape = tuple(size if isinstance(size, Rest) else _recount(size, rest, run) for size in shape)
        return shape

    def reword(self, error: Exception) -> Exception:
        text = str(error)
        for rest, run in self.dims.items():
            text = text.replace(", ".join(map(repr, run)), repr(rest))
        return type(error)(text)


def _symbol(size: Any) -> dims.Symbol:
    (symbol,) = dims.symbols_in(size)
    return symbol


def _recount(size: Any, rest: Rest, run: Shape) -> Any:
    """A dim in terms of the product of `run`, which is all that can be said of those dims."""
    size = dims.substitute(size, {_symbol(run[0]): dims.ratio(count_of((rest,)), math.prod(run[1:]))})
    return UNKNOWN if dims.symbols_in(size) & set(map(_symbol, run)) else size


def _shared(sizes: Sequence[Any]) -> Any:
    return sizes[0] if all(size == sizes[0] for size in sizes) else UNKNOWN


def common(shapes: Sequence[Shape]) -> Shape:
    """The most that can be said of a shape that is one of `shapes`."""
    if len({(len(shape), rest_at(shape)) for shape in shapes}) == 1:
        merged = map(_shared, zip(*shapes, strict=True))
        return tuple(
            ANY_DIMS if size is UNKNOWN and isinstance(first, Rest) else size
            for size, first in zip(merged, shapes[0], strict=True)
        )

    def agreed(views: Sequence[Shape]) -> Shape:
        column = map(_shared, zip(*views, strict=False))
        return tuple(itertools.takewhile(lambda size: size is not UNKNOWN and not isinstance(size, Rest), column))

    front = agreed(shapes)
    return (*front, ANY_DIMS, *agreed([shape[len(front) :][::-1] for shape in shapes])[::-1])


def apply(rule: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
    """The rule's shape, or list of shapes. It is an error only if it is one at every rank."""
    rests = list(_rests([args, list(keywords.values())]))
    if not rests:
        return rule(*args, **keywords)
    named = list(dict.fromkeys(rest for rest in rests if rest != ANY_DIMS))
    unknowns = rests.count(ANY_DIMS)
    if unknowns > 2:
        raise Undecided
    choices = itertools.product(_UNKNOWN_RANKS.get(unknowns, ()), repeat=unknowns)
    results: list[Any] = []
    errors: list[Exception] = []
    for rank, unknown in itertools.product(_NAMED_RANKS if named else (0,), choices):
        trial = _Trial(named, rank, unknown)
        try:
            result = rule(*trial.expand(args), **{name: trial.expand(each) for name, each in keywords.items()})
        except (ShapeError, IndexError) as error:
            errors.append(trial.reword(error))
        else:
            results.append([*map(trial.fold, result)] if isinstance(result, list) else trial.fold(result or ()))
    if not results:
        # Too few dims is seldom the reason, so the most common complaint is the one to give.
        kinds = ["".join(filter(str.isalpha, str(error))) for error in errors]
        raise Undecided if unknowns > 1 else errors[kinds.index(max(kinds, key=kinds.count))]
    if isinstance(results[0], list):
        return [common(column) for column in zip(*results, strict=False)]
    return common(results)
