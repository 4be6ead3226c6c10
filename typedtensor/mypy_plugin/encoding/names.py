"""The library's classes as mypy knows them, and small tools for looking at mypy's types."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeGuard

from mypy.nodes import SymbolTableNode, TypeInfo
from mypy.types import (
    AnyType,
    CallableType,
    Instance,
    TupleType,
    Type,
    TypeAliasType,
    TypeOfAny,
    TypeType,
    UnionType,
    UnpackType,
    get_proper_type,
)

TENSOR = "typedtensor._tensor.Tensor"
MODULE = "typedtensor.nn._module.Module"
BATCH = "typedtensor.data._batches.Batch"
BATCHES = "typedtensor.data._batches.batches"
DEVICE = "typedtensor._devices.Device"
CPU = "typedtensor._devices.Cpu"
DTYPES = "typedtensor._dtypes."
TYPES = "typedtensor._types."
CHOSEN = TYPES + "Chosen.DType"
PLUGIN_TYPES = "typedtensor._plugin_types."
DIM = PLUGIN_TYPES + "Dim"
DEFAULTED = PLUGIN_TYPES + "DimWithDefault"
INT = "builtins.int"
TUPLE = "builtins.tuple"

_lookups: list[Callable[[str], SymbolTableNode | None]] = []


def look_up_with(lookup: Callable[[str], SymbolTableNode | None]) -> None:
    """Say where the current build's symbols are."""
    _lookups[:] = [lookup]


def find(fullname: str) -> object:
    symbol = _lookups[0](fullname) if "." in fullname else None
    return symbol and symbol.node


def class_named(fullname: str) -> TypeInfo:
    info = find(fullname)
    if not isinstance(info, TypeInfo):
        raise LookupError(fullname)
    return info


def instance(fullname: str, *args: Type) -> Instance:
    return Instance(class_named(fullname), args)


def anything() -> AnyType:
    return AnyType(TypeOfAny.special_form)


def tuple_of(items: Sequence[Type]) -> TupleType:
    return TupleType(list(items), instance(TUPLE, anything()))


def is_a(typ: Type | None, fullname: str) -> TypeGuard[Instance]:
    """Whether a proper type is an instance of the class or of a subclass."""
    return isinstance(typ, Instance) and typ.type.has_base(fullname)


def in_library(fullname: str) -> bool:
    return f"{fullname}.".startswith("typedtensor.") and not in_models(fullname)


def in_models(fullname: str) -> bool:
    """The published models are written as a user's are, and have no rules of their own."""
    return f"{fullname}.".startswith("typedtensor.models.")


def members(typ: Type) -> list[Type]:
    """The members of a union, or the type itself, with aliases expanded."""
    proper = get_proper_type(typ)
    if isinstance(proper, UnionType):
        return [member for item in proper.items for member in members(item)]
    return [proper]


def parts(typ: Type) -> Iterator[Type]:
    """A type and all the types inside it, with aliases expanded."""
    if isinstance(typ, TypeAliasType) and (typ.alias is None or typ.is_recursive):
        return
    proper = get_proper_type(typ)
    yield proper
    inner: Sequence[Type] = ()
    if isinstance(proper, Instance):
        inner = proper.args
    elif isinstance(proper, (TupleType, UnionType)):
        inner = proper.items
    elif isinstance(proper, CallableType):
        inner = [*proper.arg_types, proper.ret_type]
    elif isinstance(proper, UnpackType):
        inner = [proper.type]
    elif isinstance(proper, TypeType):
        inner = [proper.item]
    for each in inner:
        yield from parts(each)


def is_ours(typ: Type) -> bool:
    return is_a(typ, TENSOR) or is_a(typ, MODULE) or is_a(typ, DIM)


def mentions_ours(typ: Type) -> bool:
    return any(map(is_ours, parts(typ)))


def transform(typ: Type, change: Callable[[Type], Type | None]) -> Type:
    """`typ` with each part replaced for which `change` gives a type. It is offered the outer parts first."""
    if isinstance(typ, TypeAliasType) and (typ.alias is None or typ.is_recursive):
        return typ
    proper = get_proper_type(typ)
    changed = change(proper)
    if changed is not None:
        return changed

    def each(types: Sequence[Type]) -> list[Type]:
        return [transform(inner, change) for inner in types]

    if isinstance(proper, Instance) and proper.args:
        return proper.copy_modified(args=each(proper.args))
    if isinstance(proper, TupleType):
        fallback = proper.partial_fallback
        return proper.copy_modified(items=each(proper.items), fallback=fallback.copy_modified(args=each(fallback.args)))
    if isinstance(proper, UnionType):
        return UnionType(each(proper.items), proper.line, proper.column, uses_pep604_syntax=proper.uses_pep604_syntax)
    if isinstance(proper, CallableType) and not proper.is_type_obj():
        return proper.copy_modified(arg_types=each(proper.arg_types), ret_type=transform(proper.ret_type, change))
    if isinstance(proper, UnpackType):
        return UnpackType(transform(proper.type, change), proper.line, proper.column)
    if isinstance(proper, TypeType):
        return TypeType.make_normalized(transform(proper.item, change))
    return typ
