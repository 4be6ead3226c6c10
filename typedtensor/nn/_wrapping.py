"""The same module with something around its `__call__`."""

from collections.abc import Callable
from typing import Any

from typedtensor._core.tensor import is_tensor, wants_gradient
from typedtensor.nn._tree import attributes, walk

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


def hooked(module: object, hook: Callable[[Any], object]) -> object:  # Any: the module's result
    def decorate(call: Function) -> Function:
        def call_and_show(*args: object, **keywords: object) -> object:
            result = call(*args, **keywords)
            for _, x in walk(result):
                if is_tensor(x) and wants_gradient(x):
                    x.trace()  # so that its gradient is kept
            replacement = hook(result)
            return result if replacement is None else replacement

        return call_and_show

    return wrapped(module, decorate)


def _same_module(module: object, kind: type) -> object:
    same: object = object.__new__(kind)
    object.__setattr__(same, "__dict__", vars(module))
    for name, value in attributes(module).items():  # those in slots cannot be shared
        object.__setattr__(same, name, value)
    return same
