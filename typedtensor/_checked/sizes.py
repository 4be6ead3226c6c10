"""Reads the dims and the shapes in annotations."""

from __future__ import annotations

import operator
from typing import Any, Literal, TypeVar, TypeVarTuple, get_args, get_origin

from typedtensor._checked import hints
from typedtensor._rules import dims
from typedtensor._rules.dims import UNKNOWN
from typedtensor._rules.solver import ANY_DIMS, Rest, Solver
from typedtensor._types import Add, Dim, Div, Mul, Sub

_ARITHMETIC: dict[object, Any] = {Add: operator.add, Sub: operator.sub, Mul: operator.mul, Div: operator.floordiv}


def new_solver(known: dict[Any, Any] | None = None) -> Solver:
    """At run time every name in an annotation is there to be solved."""
    return Solver(lambda _: True, known)


def symbol_of(variable: Any) -> dims.Symbol:
    return dims.Symbol(variable.__name__, str(id(variable)), variable)


def read_dim(hint: Any) -> Any:
    """A number, an expression in the symbols that stand for variables, or `UNKNOWN`."""
    hint = hints.expand(hint)
    origin, arguments = get_origin(hint), get_args(hint)
    if isinstance(hint, TypeVar) or hints.is_named_size(hint):
        return dims.of_atom(symbol_of(hint))
    if origin is Literal and len(arguments) == 1 and type(arguments[0]) is int:
        return arguments[0]
    if origin is Dim:
        return read_dim(arguments[0])
    if origin in _ARITHMETIC:
        left, right = map(read_dim, arguments)
        return UNKNOWN if origin is Div and right == 0 else _ARITHMETIC[origin](left, right)
    return UNKNOWN


def read_shape(hint: Any) -> tuple[Any, ...]:
    hint = hints.expand(hint)
    if isinstance(hint, TypeVar | TypeVarTuple):
        return (Rest(hint.__name__, str(id(hint)), hint),)
    if get_origin(hint) is not tuple or ... in get_args(hint):
        return (ANY_DIMS,)
    shape: tuple[Any, ...] = ()
    for item in get_args(hint):
        starred = hints.unpacked(item)
        shape += (read_dim(item),) if starred is None else read_shape(starred)
    return shape
