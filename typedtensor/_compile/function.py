"""`compile`, and how a compiled function passes for the original."""

from __future__ import annotations

import copy
import functools
import sys
import weakref
from collections.abc import Callable
from types import MethodType
from typing import TypeVar, cast

from typedtensor._compile.cache import Cache
from typedtensor.nn import Module
from typedtensor.nn._wrapping import wrapped

F = TypeVar("F", bound=Callable[..., object])


def compile(function: F) -> F:
    """A function with the same results and effects, which runs without Python after its first call.

    The first call captures the work, forward, backward and update alike. For those shapes, the Python code is not
    run again until a global, an attribute or an item that it read has changed, and it may not read a tensor's values.
    Parameters, buffers, optimizers, random draws and the modes of modules go on changing. See docs/compile.md.

    >>> model = nn.Linear(3, 1)
    >>> optimizer = optim.SGD(model.parameters(), lr=0.1)
    >>> @tt.compile
    ... def step(x, target):
    ...     loss = ((model(x.trace()) - target) ** 2).mean()
    ...     optimizer.backward_step(loss)
    ...     return loss
    >>> losses = [step(tt.eye(3), tt.ones((3, 1))).item() for _ in range(3)]
    >>> losses[0] > losses[1] > losses[2], optimizer.steps
    (True, 3)
    """
    if not callable(function):
        raise TypeError(f"tt.compile takes a function or a module, not {type(function).__name__}")
    # The casts say that what comes back is called as the original is.
    return cast(F, wrapped(function, compile) if isinstance(function, Module) else Compiled(function))


class Compiled:
    def __init__(self, function: Callable[..., object]) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._cache = Cache(getattr(function, "__qualname__", "the function"))
        self._method = _method(function, self._cache)

    def __call__(self, /, *args: object, **kwargs: object) -> object:
        return self._cache.call(self._function, args, kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., object]:
        return self if instance is None else MethodType(self._method, instance)

    def __deepcopy__(self, memo: dict[int, object]) -> Compiled:
        """Replays hold the original's parameters, so a copied model must capture its own."""
        return Compiled(copy.deepcopy(self._function, memo))

    def __reduce__(self) -> str | tuple[type[Compiled], tuple[object]]:
        name = getattr(self, "__qualname__", "")
        is_global = getattr(sys.modules.get(self.__module__), name, None) is self
        return name if is_global else (Compiled, (self._function,))

    def __repr__(self) -> str:
        return f"tt.compile({self._function!r})"


def _method(function: Callable[..., object], shared: Cache) -> Callable[..., object]:
    """The function as a method, with a cache for each object, which goes when the object does."""
    caches: dict[int, Cache] = {}

    @functools.wraps(function)
    def method(instance: object, /, *args: object, **kwargs: object) -> object:
        if id(instance) not in caches:
            try:
                weakref.finalize(instance, caches.pop, id(instance), None).atexit = False
            except TypeError:  # it has slots, so it is an argument like any other
                return shared.call(function, (instance, *args), kwargs)
            caches[id(instance)] = Cache(shared.name)
        return caches[id(instance)].call(MethodType(function, instance), args, kwargs)

    return method
