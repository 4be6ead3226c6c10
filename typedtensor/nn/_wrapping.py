"""The same module with something around its `__call__`."""

from collections.abc import Callable
from typing import Any

from typedtensor.nn._tree import attributes

Function = Callable[..., Any]  # Any: whatever the module gives


def wrapped(module: Any, decorate: Callable[[Function], Function]) -> Any:  # Any: a module that can be called
    """It shares the module's attributes, so it can still be trained, saved and put into another.

    `decorate` is given the class's `__call__`. To be pickled, it must do the same for a module.
    """
    kind = type(module)
    members = {
        "__call__": decorate(kind.__call__),
        "__reduce__": lambda self: (decorate, (_same_module(self, kind),)),
        "__module__": kind.__module__,
        "__doc__": kind.__doc__,
    }
    return _same_module(module, type(kind.__name__, (kind,), members))


def _same_module(module: object, kind: type) -> object:
    same: object = object.__new__(kind)
    object.__setattr__(same, "__dict__", vars(module))
    for name, value in attributes(module).items():  # those in slots cannot be shared
        object.__setattr__(same, name, value)
    return same
