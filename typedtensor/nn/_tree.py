"""Finds what a module holds."""

from __future__ import annotations

import dataclasses
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from typing import TYPE_CHECKING, Any, TypeVar

from typing_extensions import TypeIs

from typedtensor import _rules
from typedtensor._core.context import change
from typedtensor._core.variables import is_mutable, is_parameter
from typedtensor._errors import TapeError
from typedtensor._rules.tapes import WEIGHT
from typedtensor._tensor import AnyTensor, Tensor

if TYPE_CHECKING:
    from typedtensor.nn._module import Module

_Part = TypeVar("_Part")


class ModuleBase:
    """What this file needs of `Module`, which is built on it."""

    __slots__ = ()

    def _children(self) -> dict[str, object]:
        return attributes(self)

    def _set_child(self, name: str, value: object) -> None:
        change(self, name, value)


def is_module(x: object) -> TypeIs[Module[Any, Any]]:
    return isinstance(x, ModuleBase)


def attributes(holder: object) -> dict[str, object]:
    """An object's attributes, those in slots too."""
    # The default state for pickling is the dict, or where there are slots a pair of it and their values.
    state = object.__getstate__(holder)
    in_slots: dict[str, object] = state[1] if isinstance(state, tuple) else {}
    return in_slots | vars(holder) if in_slots else vars(holder)


def children(holder: object) -> Iterable[tuple[str, object]]:
    """What lies directly inside a module, a dataclass, a list, a tuple or a dict, with each name."""
    if isinstance(holder, list | tuple):
        return [(str(place), item) for place, item in enumerate(holder)]
    if isinstance(holder, Mapping):
        return [(str(key), item) for key, item in holder.items()]
    found: dict[str, object] = {}
    if dataclasses.is_dataclass(holder) and not isinstance(holder, type):
        found = {field.name: getattr(holder, field.name, None) for field in dataclasses.fields(holder)}
    if is_module(holder):
        found |= holder._children()
    return found.items()


def walk(holder: object, name: str = "", above: tuple[int, ...] = ()) -> Iterator[tuple[str, object]]:
    """`holder` and all that is in it, by dotted name. What two names reach comes twice, but a cycle is cut."""
    yield name, holder
    above = (*above, id(holder))
    for key, child in children(holder):
        if not isinstance(child, int | float | str) and id(child) not in above:
            yield from walk(child, f"{name}.{key}" if name else key, above)


def submodules(holder: object, above: tuple[int, ...]) -> Iterator[tuple[str, Module[Any, Any]]]:
    """The modules that lie in `holder` with no other module between. `above` has the ids of what holds them."""
    for name, child in children(holder):
        if id(child) in above:
            continue
        if is_module(child):
            yield name, child
        else:
            yield from ((f"{name}.{rest}", module) for rest, module in submodules(child, (*above, id(child))))


def with_part(holder: object, name: str, part: object) -> object:
    """`holder` with `part` at a dotted name that it has. It is changed in place, unless it is a tuple."""
    key, child = max(
        ((key, child) for key, child in children(holder) if f"{name}.".startswith(f"{key}.")),
        key=lambda item: len(item[0]),  # a dict's key may have a dot
    )
    new = part if key == name else with_part(child, name[len(key) + 1 :], part)
    if new is child:
        return holder
    if isinstance(holder, tuple):
        items = (*holder[: int(key)], new, *holder[int(key) + 1 :])
        return getattr(holder, "_make", type(holder))(items)  # a named tuple is made from its items one by one
    if isinstance(holder, list):
        holder[int(key)] = new
    elif isinstance(holder, MutableMapping):
        holder[next(each for each in holder if str(each) == key)] = new
    elif is_module(holder):
        holder._set_child(key, new)
    else:
        change(holder, key, new)
    return holder


def all_names(holder: object) -> list[tuple[str, AnyTensor]]:
    """Every tensor under every name that it has."""
    found = [(name, x) for name, x in walk(holder) if isinstance(x, Tensor)]
    named: dict[str, AnyTensor] = {}
    for name, x in found:
        check_stored(name, x)  # a list may have grown since it was stored
        if named.setdefault(name, x) is not x:
            raise ValueError(f"two tensors would both be saved as {name}. Give the dict that holds them other keys.")
    return found


def named_tensors(holder: object) -> list[tuple[str, AnyTensor]]:
    """Every tensor once, under its first name."""
    return each_once(all_names(holder))


def each_once(named: Iterable[tuple[str, _Part]]) -> list[tuple[str, _Part]]:
    first: dict[int, tuple[str, _Part]] = {}
    for name, x in named:
        first.setdefault(id(x), (name, x))
    return list(first.values())


def check_stored(name: str, value: object, replacing: object = None) -> None:
    """Refuse what would look like a parameter and never be trained."""
    if isinstance(value, list | tuple | dict):
        for key, child in children(value):
            check_stored(f"{name}.{key}", child)
    elif isinstance(value, set | frozenset | deque):
        if any(is_module(x) or (isinstance(x, Tensor) and is_parameter(x)) for x in value):
            raise TypeError(
                f"{name}: layers and parameters in a {type(value).__name__} would not be found. Use a list."
            )
    elif isinstance(value, Tensor) and not is_parameter(value):
        if value._state == WEIGHT:
            raise TapeError(_rules.stored_expression(name))
        if isinstance(replacing, Tensor) and is_parameter(replacing):
            raise TapeError(
                f"{name}: a plain tensor would replace a parameter, which would no longer be trained. Change its"
                " values with .assign(value), or make a new one with nn.parameter(value)."
            )
        if isinstance(replacing, Tensor) and is_mutable(replacing) and not is_mutable(value):
            raise TapeError(
                f"{name}: a plain tensor would replace a buffer, which would no longer be saved. Change its values with"
                " .assign(value)."
            )
