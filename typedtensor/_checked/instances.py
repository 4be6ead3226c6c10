"""What an object says about the type variables of its class, which Python itself does not keep."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Mapping
from functools import lru_cache
from numbers import Integral
from typing import Any, get_args, get_origin

from typedtensor._checked import hints
from typedtensor._checked.sizes import new_solver, read_dim, read_shape, symbol_of
from typedtensor._rules.solver import Solver
from typedtensor._tensor import AnyTensor, Tensor
from typedtensor._types import Dim
from typedtensor.nn import Module
from typedtensor.nn._tree import walk

# The attribute that holds the sizes which a checked `__init__` was given. It has only names and numbers, so that it
# can be copied and pickled.
_REMEMBERED = "_checked_sizes"


def class_of_method(function: Callable[..., Any], receiver: object) -> type | None:
    """The class in whose body the function stands, if `receiver` is an instance of it."""
    name = function.__qualname__.rpartition(".")[0]
    mro = type(receiver).__mro__
    return next((each for each in mro if each.__qualname__ == name and each.__module__ == function.__module__), None)


def _dim_variables(owner: type) -> list[Any]:
    return [each for each in getattr(owner, "__parameters__", ()) if hints.is_variable_for(each, int)]


def ints_in(values: Mapping[str, object]) -> dict[str, int]:
    return {
        name: int(each) for name, each in values.items() if isinstance(each, Integral) and not isinstance(each, bool)
    }


def named_sizes(instance: object) -> dict[str, object]:
    """The object's attributes, and the ints that a checked `__init__` was given."""
    given = {name: size for (owner, name), size in getattr(instance, _REMEMBERED, {}).items() if not owner}
    return {**given, **getattr(instance, "__dict__", {})}


def remember(instance: object, owner: type, sizes: Solver, arguments: Mapping[str, object]) -> None:
    found: dict[tuple[str, str], int | None] = {("", name): size for name, size in ints_in(arguments).items()}
    found |= {(owner.__qualname__, each.__name__): sizes.known.get(symbol_of(each)) for each in _dim_variables(owner)}
    if found and hasattr(instance, "__dict__"):
        vars(instance)[_REMEMBERED] = vars(instance).get(_REMEMBERED, {}) | found


@lru_cache(maxsize=256)
def _fields(owner: type) -> list[tuple[str, tuple[Any, ...]]]:
    """The shape of each attribute that the class declares as a tensor. A dim counts as a shape of one."""
    module = sys.modules.get(owner.__module__)
    variables = {each.__name__: each for each in getattr(owner, "__parameters__", ())}
    scope = hints.Scope(owner.__qualname__, vars(module) if module else {}, variables)
    fields = []
    for name, written in inspect.get_annotations(owner).items():
        try:
            hint = hints.expand(scope.resolve(written))
        except TypeError:  # the class did not ask to be checked
            continue
        if get_origin(hint) is Tensor:
            fields.append((name, read_shape(get_args(hint)[0])))
        elif get_origin(hint) is Dim or hints.is_variable_for(hint, int):
            fields.append((name, (read_dim(hint),)))
    return fields


def sizes_of(instance: object, owner: type) -> dict[Any, int]:
    """The size of each of the class's dim variables that shows in a declared attribute, or that `__init__` saw."""
    variables = _dim_variables(owner)
    if not variables:
        return {}
    values = [(declared, getattr(instance, name, None)) for name, declared in _fields(owner)]
    shown = new_solver()
    shown.solve([(declared, x.shape) for declared, x in values if isinstance(x, Tensor)])
    shown.solve([(declared, (size,)) for declared, size in values if isinstance(size, int)])
    remembered = getattr(instance, _REMEMBERED, {})
    found = {
        each: remembered.get((owner.__qualname__, each.__name__), shown.known.get(symbol_of(each)))
        for each in variables
    }
    return {variable: size for variable, size in found.items() if size is not None}


def is_plain_module(owner: type) -> bool:
    """Whether it derives from `nn.Module` with no brackets, and so says nothing of dtype and device."""
    bases = [get_origin(base) for each in owner.__mro__ for base in vars(each).get("__orig_bases__", ())]
    return issubclass(owner, Module) and not any(isinstance(base, type) and issubclass(base, Module) for base in bases)


def first_float(instance: object) -> AnyTensor | None:
    """The tensor whose dtype and device count as a module's."""
    held = walk(instance) if isinstance(instance, Module) else ()
    return next((x for _, x in held if isinstance(x, Tensor) and x.dtype.kind == "float"), None)
