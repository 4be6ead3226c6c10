"""The containers that arguments and results may come in."""

from __future__ import annotations

import dataclasses
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from typedtensor._core.tensor import is_tensor
from typedtensor._tensor import AnyTensor
from typedtensor.nn import Module


class Opened(NamedTuple):
    label: object  # hashable: all that tells it from another container, but for its items
    items: Sequence[object]
    close: Callable[[list[Any]], object]  # makes one like it with other items. Any: those may be anything


def opened(value: object) -> Opened | None:
    """A tuple, named tuple, list, dict or dataclass, taken apart."""
    kind = type(value)
    if isinstance(value, tuple | list):
        close = kind if kind in (tuple, list) else getattr(kind, "_make", None)
        return close and Opened((kind, len(value)), value, close)
    if isinstance(value, dict) and kind in (dict, OrderedDict):
        keys = tuple(value)
        return Opened((kind, keys, tuple(map(type, keys))), list(value.values()), partial(_dict, kind, keys))
    if hasattr(kind, "__dataclass_fields__") and not isinstance(value, Module):
        fields = [field.name for field in dataclasses.fields(value)]  # type: ignore[arg-type]  # as just checked
        names = tuple(
            [name for name in dict.fromkeys([*fields, *getattr(value, "__dict__", ())]) if hasattr(value, name)]
        )
        return Opened((kind, names), [getattr(value, name) for name in names], partial(_dataclass, kind, names))
    return None


def tensors_in(value: object) -> Iterator[AnyTensor]:
    if is_tensor(value):
        yield value
    elif (container := opened(value)) is not None:
        for item in container.items:
            yield from tensors_in(item)


def map_tensors(change: Callable[[AnyTensor], object], value: object) -> Any:  # Any: like the value
    """The value in new containers, with each tensor changed, in the order of `tensors_in`."""
    if is_tensor(value):
        return change(value)
    container = opened(value)
    return value if container is None else container.close([map_tensors(change, item) for item in container.items])


def layout(value: object) -> object:
    """What is equal for two values that have tensors, and nothing else, in the same places."""
    container = opened(value)
    if container is None:
        return None if is_tensor(value) else object()
    return container.label, list(map(layout, container.items))


def _dict(kind: type, keys: Sequence[object], items: list[object]) -> object:
    return kind(zip(keys, items, strict=True))


def _dataclass(kind: type, names: Sequence[str], items: list[object]) -> object:
    # Not by its constructor, which has done its work on these values once already.
    made: object = object.__new__(kind)
    for name, item in zip(names, items, strict=True):
        object.__setattr__(made, name, item)
    return made
