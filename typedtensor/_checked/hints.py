"""Reads annotations as they are at run time: strings, aliases and the spellings of several versions of Python."""

from __future__ import annotations

import types
import typing
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ForwardRef, Literal, TypeVar, TypeVarTuple, get_args, get_origin

from typedtensor._rules.shape_strings import names_in
from typedtensor._types import Add, Dim, Div, Mul, Shaped, Sub


def names_used(written: Iterable[object], nearby: Mapping[str, object]) -> dict[str, object]:
    """What annotations may need from the scope around a function, which will be gone by the time they are read."""
    words = {word for hint in written for word in names_in(str(hint))}
    return {word: nearby[word] for word in words if word in nearby}


def type_parameters(holder: object) -> dict[str, object]:
    """Those in the brackets of `def f[N]` or `class C[N]`."""
    return {variable.__name__: variable for variable in getattr(holder, "__type_params__", ())}


@dataclass
class Scope:
    """Where the strings in some annotations are to be read."""

    label: str
    module: dict[str, Any]
    names: dict[str, object]

    def resolve(self, hint: object) -> object:
        """The hint with no strings left in it. One that cannot be read says nothing, unless it is about tensors."""
        # This is the one public way to have strings read at every depth.
        holder = types.SimpleNamespace(__annotations__={"hint": hint})
        try:
            return typing.get_type_hints(holder, self.module | self.names, include_extras=True)["hint"]
        except (NameError, AttributeError, TypeError, SyntaxError) as error:
            if not {"Tensor", "Shape", "Dim"} & set(names_in(str(hint))):
                return Any
            raise TypeError(
                f"checked: the annotation {hint!r} of {self.label} cannot be read at run time: {error}. "
                "Its names must be there when the function is called, so not under TYPE_CHECKING."
            ) from error


def _is_alias(hint: object) -> bool:
    """Whether a `type` statement made it. The dims' own words are such aliases too, but keep their meaning."""
    return type(hint).__name__ == "TypeAliasType" and hint not in (Dim, Add, Sub, Mul, Div)


def expand(hint: Any) -> Any:
    """What the hint stands for, if it is an alias or has notes. A short signature gives its `Shaped`."""
    origin = get_origin(hint)
    if origin is Annotated:
        return next((each for each in get_args(hint) if isinstance(each, Shaped)), None) or expand(get_args(hint)[0])
    if isinstance(hint, ForwardRef | str):  # left in an alias, which may be defined by itself
        return Any
    if _is_alias(hint):
        return expand(hint.__value__)
    if not _is_alias(origin):
        return hint
    values = arguments_by_variable(origin.__type_params__, get_args(hint))
    target = origin.__value__
    if isinstance(target, TypeVar):
        return expand(values[target][0])
    filling = tuple(each for variable in getattr(target, "__parameters__", ()) for each in values.get(variable, [Any]))
    return expand(target[filling] if getattr(target, "__parameters__", ()) else target)


def arguments_by_variable(variables: tuple[Any, ...], arguments: tuple[Any, ...]) -> dict[Any, tuple[Any, ...]]:
    """Each variable's share of the arguments: one, or for a variadic one whatever the others leave."""
    shares, start = {}, 0
    for variable in variables:
        count = len(arguments) - len(variables) + 1 if isinstance(variable, TypeVarTuple) else 1
        shares[variable] = arguments[start : start + count] or ((Any,) if count else ())
        start += count
    return shares


def unpacked(hint: Any) -> Any:
    """What follows the star of `*Bs` or `*tuple[int, ...]`, or None if there is no star."""
    if getattr(hint, "__unpacked__", False):
        return hint.__origin__[hint.__args__]
    is_starred = getattr(get_origin(hint), "_name", "") == "Unpack"
    return expand(get_args(hint)[0]) if is_starred else None


def options(hint: Any) -> tuple[Any, ...]:
    """The members of a union, or else the hint alone."""
    hint = expand(hint)
    if get_origin(hint) in (typing.Union, types.UnionType):
        return tuple(option for member in get_args(hint) for option in options(member))
    if get_origin(hint) is Literal and len(get_args(hint)) > 1:
        return tuple(Literal.__getitem__(value) for value in get_args(hint))
    return (hint,)


def is_variable_for(hint: object, base: type) -> bool:
    """Whether it is a type variable that stands for `base` or its subclasses."""
    if not isinstance(hint, TypeVar):
        return False
    limit = expand(hint.__constraints__[0]) if hint.__constraints__ else hint.__bound__
    if isinstance(limit, ForwardRef):
        return limit.__forward_arg__.rpartition(".")[2] == base.__name__
    limit = options(limit)[0]
    limit = get_origin(limit) or limit
    return isinstance(limit, type) and issubclass(limit, base)


def is_named_size(hint: Any) -> bool:
    """Whether it is a `NewType` of int."""
    return isinstance(hint, typing.NewType) and (hint.__supertype__ is int or is_named_size(hint.__supertype__))
