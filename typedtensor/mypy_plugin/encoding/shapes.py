"""Dims and shapes, to and from the mypy types that carry them."""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

from mypy.types import (
    Instance,
    LiteralType,
    TupleType,
    Type,
    TypeAliasType,
    TypeVarLikeType,
    TypeVarTupleType,
    TypeVarType,
    UnpackType,
    get_proper_type,
)

from typedtensor._rules import dims
from typedtensor._rules.dims import UNKNOWN, Floor, Poly, Symbol
from typedtensor._rules.solver import ANY_DIMS, Rest, Shape
from typedtensor.mypy_plugin.encoding.names import (
    BATCH,
    DEFAULTED,
    DIM,
    INT,
    PLUGIN_TYPES,
    TENSOR,
    TUPLE,
    anything,
    instance,
    is_a,
    transform,
    tuple_of,
)

UNKNOWN_SHAPE: Shape = (ANY_DIMS,)

_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    PLUGIN_TYPES + "Add": operator.add,
    PLUGIN_TYPES + "Sub": operator.sub,
    PLUGIN_TYPES + "Mul": operator.mul,
    PLUGIN_TYPES + "Div": lambda a, b: UNKNOWN if b == 0 else a // b,
    PLUGIN_TYPES + "Ratio": dims.ratio,
}


def scope_of(variable: TypeVarLikeType) -> str:
    return f"{variable.id.namespace}:{variable.id.raw_id}:{variable.id.meta_level}"


def rest_of(variable: TypeVarLikeType) -> Rest:
    return Rest(variable.name, scope_of(variable), variable)


def count_of(shape: Shape) -> Any:
    """The number of elements."""
    total: Any = 1
    for size in shape:
        if size == ANY_DIMS:
            return UNKNOWN
        if isinstance(size, Rest):
            size = dims.symbol(f"prod({size.name})", size.scope, instance(PLUGIN_TYPES + "Count", shape_type((size,))))
        total = total * size
    return total


def found_size(name: str) -> Any:
    return read_dim(instance(PLUGIN_TYPES + "Found", LiteralType(name, instance("builtins.str"))))


def read_dim(typ: Type) -> Any:
    size = _read_dim(typ)
    return UNKNOWN if isinstance(size, Poly) and not dims.symbols_in(size) else size


def _read_dim(typ: Type) -> Any:
    if isinstance(typ, TypeAliasType) and typ.is_recursive:
        return UNKNOWN
    proper = get_proper_type(typ)
    if isinstance(proper, Instance) and proper.last_known_value is not None:
        proper = proper.last_known_value
    if isinstance(proper, LiteralType):
        return proper.value if type(proper.value) is int else UNKNOWN
    if isinstance(proper, TypeVarType):
        return dims.symbol(proper.name, scope_of(proper), proper)
    if not is_a(proper, INT):
        return UNKNOWN
    name = proper.type.fullname
    if name in (DIM, DEFAULTED):
        return _read_dim(proper.args[0])
    if name in _ARITHMETIC:
        return _ARITHMETIC[name](*map(_read_dim, proper.args))
    if name == PLUGIN_TYPES + "Count":
        return count_of(read_shape(proper.args[0]))
    if name == PLUGIN_TYPES + "Found":
        return dims.found_symbol(str(getattr(proper.args[0], "value", "")), proper)
    if name in (PLUGIN_TYPES + "Batch", BATCH):
        return dims.of_atom(Symbol("Batch", name, proper, usually=read_dim(proper.args[0]) if proper.args else UNKNOWN))
    return dims.symbol(proper.type.name, name, proper) if proper.type.is_newtype else UNKNOWN


def read_shape(typ: Type) -> Shape:
    proper = get_proper_type(typ)
    if isinstance(proper, TypeVarType):
        return (rest_of(proper),)
    if not isinstance(proper, TupleType):
        return UNKNOWN_SHAPE
    shape: list[Any] = []
    for item in proper.items:
        if not isinstance(item, UnpackType):
            shape.append(read_dim(item))
        elif isinstance(item.type, TypeVarTupleType):
            shape.append(rest_of(item.type))
        else:
            shape += read_shape(item.type)
    return tuple(shape) if sum(isinstance(size, Rest) for size in shape) < 2 else UNKNOWN_SHAPE


def _chain(operation: str, types: list[Type]) -> Type:
    return reduce(lambda a, b: instance(PLUGIN_TYPES + operation, a, b), types)


def _atom_type(atom: Symbol | Floor) -> Type:
    if isinstance(atom, Floor):
        return instance(PLUGIN_TYPES + "Div", dim_type(atom.top), dim_type(atom.bottom))
    return atom.origin if isinstance(atom.origin, Type) else anything()


def _term_type(monomial: dims.Monomial, factor: dims.Factor) -> Type:
    above = [_atom_type(atom) for atom, power in monomial for _ in range(power)]
    below = [_atom_type(atom) for atom, power in monomial for _ in range(-power)]
    if factor.numerator != 1 or not above:
        above.insert(0, dim_type(factor.numerator))
    if factor.denominator != 1:
        below.insert(0, dim_type(factor.denominator))
    top = _chain("Mul", above)
    return _chain("Ratio", [top, _chain("Mul", below)]) if below else top


def dim_type(size: object) -> Type:
    """One type for each dim, however it was computed."""
    if isinstance(size, int):
        return LiteralType(int(size), instance(INT))
    if not isinstance(size, Poly):
        return anything()
    total = _term_type(*size.terms[0])
    for monomial, factor in size.terms[1:]:
        total = _chain("Add" if factor > 0 else "Sub", [total, _term_type(monomial, factor if factor > 0 else -factor)])
    return total


def value_type(size: object) -> Type:
    """The type of an int whose value is a dim."""
    return instance(INT) if size is UNKNOWN else instance(DIM, dim_type(size))


def shape_type(shape: Shape) -> Type:
    if shape == UNKNOWN_SHAPE:
        return instance(TUPLE, anything())
    if len(shape) == 1 and isinstance(shape[0], Rest) and isinstance(shape[0].origin, TypeVarType):
        return shape[0].origin
    items: list[Type] = []
    for size in shape:
        if not isinstance(size, Rest):
            items.append(dim_type(size))
        else:  # a variable for a whole shape cannot be unpacked beside other dims
            named = isinstance(size.origin, TypeVarTupleType)
            items.append(UnpackType(size.origin if size.origin and named else instance(TUPLE, anything())))
    return tuple_of(items)


def simplified(typ: Type) -> Type:
    """`typ` with its arithmetic worked out, so that equal dims are equal types."""

    def change(part: Type) -> Type | None:
        if is_a(part, TENSOR):
            return part.copy_modified(args=[shape_type(read_shape(part.args[0])), *part.args[1:]])
        if is_a(part, DIM):
            return value_type(read_dim(part))
        if is_a(part, INT) and part.type.fullname.startswith(PLUGIN_TYPES):
            return dim_type(read_dim(part))
        return None

    return transform(typ, change)
