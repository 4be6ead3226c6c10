"""Finds the shapes that a function's annotations give its arguments, as `tt.checked` reads them."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from typedtensor._checked import hints, instances
from typedtensor._checked.matching import Matcher
from typedtensor._checked.sizes import read_shape
from typedtensor._rules import dims, shape_strings
from typedtensor._rules.solver import Rest, Shape
from typedtensor._types import Shaped


class _Collector(Matcher):
    """Notes each tensor's declared shape, and checks nothing."""

    def __init__(self) -> None:
        super().__init__()
        self.declared: dict[int, Shape] = {}

    def _add_tensor(self, label: str, arguments: tuple[Any, ...], value: object) -> None:
        self.declared[id(value)] = read_shape(arguments[0])

    def _add_shaped(self, label: str, hint: Shaped, value: object) -> None:
        self.declared[id(value)] = parse(hint.shape)


def parse(text: str) -> Shape:
    return shape_strings.parse(text, dims.symbol, lambda name: Rest(name, origin=name))


def declared_shapes(called: Callable[..., object], arguments: Mapping[str, object]) -> dict[int, Shape]:
    """By each tensor's `id`. The sizes that belong to the model, such as its width, are filled in."""
    while isinstance(called, functools.partial):
        called = called.func
    called = inspect.unwrap(called, stop=inspect.ismethod)
    receiver = getattr(called, "__self__", None) if inspect.isroutine(called) else called
    function = inspect.unwrap(
        getattr(called, "__func__", called) if inspect.isroutine(called) else type(called).__call__
    )
    if not inspect.isfunction(function):
        return {}
    collector, owner = _Collector(), instances.class_of_method(function, receiver)
    if owner is not None:
        collector.enter_method(receiver, owner)
        collector.name_sizes(instances.named_sizes(receiver))
    collector.name_sizes(arguments)
    names = hints.type_parameters(owner) | hints.type_parameters(function)
    scope = hints.Scope(function.__qualname__, function.__globals__, names)
    for name, hint in function.__annotations__.items():
        with suppress(TypeError):  # one that cannot be read, or that the argument does not fit, says nothing
            if name in arguments:
                collector.add(name, scope.resolve(hint), arguments[name])
    return {key: collector.sizes.filled(shape) for key, shape in collector.declared.items()}
