"""Python's own pure functions, which are simply run when all their arguments are known."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from typedtensor._rules.dims import UNKNOWN, Undecided
from typedtensor.mypy_plugin.interpreter.heap import Heap, content
from typedtensor.mypy_plugin.interpreter.values import MISSING, Dict, Items, List, Value, some

MAX_ITEMS = 256
_MAX_TEXT = 100_000
_LARGEST = 2**80


def _distinct(items: Iterable[Any] = ()) -> list[Any]:
    """A set is held as a list, in an order that is the same in every run."""
    return list(dict.fromkeys(items))


# None of these can take long, since a result is read only up to `MAX_ITEMS`.
PURE: dict[str, Callable[..., Any]] = {
    "builtins.set": _distinct,
    "builtins.frozenset": _distinct,
    **{f"builtins.{each.__name__}": each for each in (sorted, divmod, any, all, ord, chr, int, float, min, max)},
    "builtins.round": lambda number: round(number),
    **{f"itertools.{name}": getattr(itertools, name) for name in ("accumulate", "product", "zip_longest", "repeat")},
    **{f"math.{name}": getattr(math, name) for name in ("ceil", "floor", "trunc", "isqrt", "gcd", "lcm", "pow")},
    **{f"math.{name}": getattr(math, name) for name in ("sqrt", "exp", "log", "log2", "log10")},
}
TEXT_METHODS = frozenset(
    {"lower", "upper", "title", "capitalize", "strip", "lstrip", "rstrip", "removeprefix", "removesuffix", "join"}
    | {"startswith", "endswith", "isdigit", "count", "find", "index", "split", "rsplit", "splitlines", "partition"}
)


def _plain(value: Value, depth: int = 0) -> Any:
    if value is None or isinstance(value, (int, float, str)):
        return value
    held = content(value) if isinstance(value, (List, Dict)) and depth < 8 else None
    if isinstance(value, tuple):
        return tuple(_plain(each, depth + 1) for each in value)
    if isinstance(held, Items) and held.is_closed:
        return [_plain(each, depth + 1) for each in held.known]
    if isinstance(held, dict):  # these functions look at the keys alone
        return dict.fromkeys(held)
    raise Undecided


def as_value(heap: Heap, result: Any) -> Value:
    if isinstance(result, tuple):
        return tuple(as_value(heap, each) for each in result)
    if isinstance(result, float) and math.isnan(result):  # it would never settle in a loop
        return some("float")
    if isinstance(result, str):
        return result if len(result) <= _MAX_TEXT else some("str")
    if result is None or isinstance(result, (int, float)):
        return UNKNOWN if type(result) is int and abs(result) > _LARGEST else result
    return heap.new_list(items_of(heap, result))


def items_of(heap: Heap, result: Iterable[Any]) -> Items:
    """The first few items, and how many there are, of what is too long to take one by one."""
    first = tuple(as_value(heap, each) for each in itertools.islice(result, MAX_ITEMS + 1))
    if len(first) <= MAX_ITEMS:
        return Items(first)
    return Items(first[:2], heap.join_all(first), len(result) if isinstance(result, Sequence) else UNKNOWN)


def computed(heap: Heap, function: Callable[..., Any], *arguments: Value, **keywords: Value) -> Value:
    """`MISSING` if an argument is not known, or the function raises."""
    try:
        named = {name: _plain(each) for name, each in keywords.items()}
        return as_value(heap, function(*map(_plain, arguments), **named))
    except (Undecided, ArithmeticError, LookupError, TypeError, ValueError):
        return MISSING
