"""`compile`, and the cache of replays that each compiled function has."""

from __future__ import annotations

import functools
import warnings
import weakref
from collections.abc import Callable, Hashable
from itertools import count
from types import MethodType
from typing import TypeVar, cast

from typedtensor._compile.arguments import Arguments
from typedtensor._compile.replayable import Replay, first_call
from typedtensor._core.context import context
from typedtensor.nn import Module
from typedtensor.nn._wrapping import wrapped

F = TypeVar("F", bound=Callable[..., object])

SIGNATURES = 32  # that one function keeps
VARIANTS = 8  # replays for one signature, which differ in what their guards hold

_clock = count()


def compile(function: F) -> F:
    """A function with the same results and effects, which runs without Python after its first call.

    The first call with each signature captures the work, forward, backward and update alike. The Python code is not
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


class _Signature:
    __slots__ = ("__weakref__", "last_used", "replays", "stores", "watchers")

    def __init__(self) -> None:
        self.replays: list[Replay] = []
        self.stores = 0  # how many captures in a row have stored a tensor
        self.last_used = next(_clock)
        self.watchers: list[object] = []


class Cache:
    """The replays of one function, or of one object's method."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.signatures: dict[Hashable, _Signature] = {}
        self._dropped = 0

    def call(self, function: Callable[..., object], args: tuple[object, ...], kwargs: dict[str, object]) -> object:
        # Inside a capture it becomes part of that. A transform and a recomputation must see its ops.
        if context.capture is not None or context.levels or context.recomputation is not None:
            return function(*args, **kwargs)
        arguments = Arguments(args, kwargs)
        key = tuple(arguments.key)
        signature = self.signatures.get(key) or self._add(key, arguments.objects)
        signature.last_used = next(_clock)
        for guards, program, results in signature.replays:
            if guards.hold():
                return results.make(arguments.tensors, program.run(arguments.buffers))

        # Storing once is how a table is built on first use. Storing every time needs the Python code to run.
        if signature.stores >= 2:
            if signature.stores == 2:
                signature.stores += 1
                self._warn("stores a tensor outside itself on every call, so it runs in eager mode. Return the tensor.")
            return function(*args, **kwargs)
        result, new = first_call(function, args, kwargs, arguments)
        signature.stores = 0 if new else signature.stores + 1
        if new:
            if len(signature.replays) >= VARIANTS:
                self._count_drop()
            signature.replays = [new, *signature.replays[: VARIANTS - 1]]
        return result

    def _add(self, key: Hashable, objects: list[object]) -> _Signature:
        signatures, signature = self.signatures, _Signature()
        for old, _ in sorted(signatures.copy().items(), key=lambda item: -item[1].last_used)[SIGNATURES - 1 :]:
            signatures.pop(old, None)
            self._count_drop()
        for known in objects:
            # The key has its `id`, which another object may get once it is gone.
            try:
                signature.watchers.append(weakref.ref(known, lambda _: signatures.pop(key, None)))
            except TypeError:
                signature.watchers.append(known)
        signatures[key] = signature
        return signature

    def _count_drop(self) -> None:
        self._dropped += 1
        if self._dropped == SIGNATURES:
            self._warn(
                "is captured again and again, for new shapes, Python numbers or attributes of modules. Pass what"
                " changes as a tensor."
            )

    def _warn(self, problem: str) -> None:
        warnings.warn(f"tt.compile: {self.name} {problem}", RuntimeWarning, stacklevel=2)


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
        import copy

        return Compiled(copy.deepcopy(self._function, memo))

    def __reduce__(self) -> str | tuple[type[Compiled], tuple[object]]:
        import sys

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
