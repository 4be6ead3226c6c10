"""`checked`: what the mypy plugin checks at a function's border, done at run time."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from typedtensor._checked import hints, instances
from typedtensor._checked.matching import Matcher

_Function = TypeVar("_Function", bound=Callable[..., Any])


def checked(function: _Function) -> _Function:
    """Check a function's arguments and result against its annotations at each call, for callers that mypy cannot see.

    Each dim's name takes its size from the first place that gives one, and must have it everywhere else. Dtypes,
    devices and tapes are checked too, and what a signature omits means what it does to mypy. Annotations that are not
    about tensors or dims are left alone.

    >>> @tt.checked
    ... def distance(a: tt.Float[tt.Tensor, "n"], b: tt.Float[tt.Tensor, "n"]) -> tt.Float[tt.Tensor, ""]:
    ...     return (a - b).abs().sum()
    >>> distance(tt.ones((3,)), tt.ones((1,)))
    Traceback (most recent call last):
    typedtensor._errors.ShapeError: distance, argument "b": expected shape (3,), got (1,): the dims 3 and 1 differ
    """
    nearby = sys._getframe(1).f_locals
    # To a checker, each of these returns the callable that it was given.
    wrapped: Any
    if isinstance(function, staticmethod | classmethod):
        wrapped = type(function)(_wrap(function.__func__, nearby))
    else:
        wrapped = _wrap(function, nearby)
    result: _Function = wrapped
    return result


def _wrap(function: Callable[..., Any], nearby: Mapping[str, object]) -> Callable[..., Any]:
    if isinstance(function, type) or not inspect.isroutine(inspect.unwrap(function)):
        raise TypeError(f"checked: {function!r} is not a function. In a class, decorate __init__ and __call__.")
    border = _Border(function, nearby)

    @functools.wraps(function)
    def call(*args: object, **kwargs: object) -> object:
        leave = border.enter(args, kwargs)
        return leave(function(*args, **kwargs))

    @functools.wraps(function)
    async def call_and_wait(*args: object, **kwargs: object) -> object:
        leave = border.enter(args, kwargs)
        return leave(await function(*args, **kwargs))

    return call_and_wait if inspect.iscoroutinefunction(function) else call


class _Border:
    """The checks of one function."""

    def __init__(self, function: Callable[..., Any], nearby: Mapping[str, object]) -> None:
        self._function = inspect.unwrap(function)
        self._signature = inspect.signature(function)
        self._written = dict(self._function.__annotations__)
        self._nearby = hints.names_used(self._written.values(), nearby)
        # Strings are read at the first call, since they may name what is defined after the function.
        self._hints: dict[str, object] | None = None

    def _read_hints(self, owner: type | None) -> dict[str, object]:
        if self._hints is None:
            names = self._nearby | hints.type_parameters(owner) | hints.type_parameters(self._function)
            if owner is not None:
                names[owner.__name__] = owner
            scope = hints.Scope(self._function.__qualname__, self._function.__globals__, names)
            self._hints = {name: scope.resolve(hint) for name, hint in self._written.items()}
        return self._hints

    def enter(self, args: tuple[object, ...], kwargs: dict[str, object]) -> Callable[[object], object]:
        """Check the arguments, and give the function that checks the result."""
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self._function.__qualname__}() {error}") from None
        bound.apply_defaults()
        receiver = next(iter(bound.arguments.values()), None)
        owner = instances.class_of_method(self._function, receiver)
        declared = self._read_hints(owner)
        is_constructor = self._function.__name__ == "__init__"

        matcher = Matcher()
        name = self._function.__name__
        if owner is not None and not is_constructor:
            matcher.enter_method(receiver, owner)
            matcher.name_sizes(instances.named_sizes(receiver))
        matcher.name_sizes(bound.arguments)
        if owner is not None and name in ("__init__", "__call__"):
            name = owner.__name__
        for key, value in bound.arguments.items():
            for item in self._each(key, value) if key in declared else ():
                matcher.add(f'{name}, argument "{key}"', declared[key], item)
        matcher.check_shapes()

        def leave(result: object) -> object:
            matcher.add_result(f"{name}, return", declared.get("return"), result)
            if owner is not None and is_constructor:
                instances.remember(receiver, owner, matcher.sizes, bound.arguments)
            return result

        return leave

    def _each(self, name: str, value: Any) -> Any:
        """The annotation of `*args` or `**kwargs` is that of each item."""
        kind = self._signature.parameters[name].kind
        if kind is inspect.Parameter.VAR_KEYWORD:
            return value.values()
        return value if kind is inspect.Parameter.VAR_POSITIONAL else [value]
