"""A tensor's type taken apart, and how dtypes, devices and tapes compare and combine."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from mypy.subtypes import is_same_type
from mypy.types import AnyType, Instance, Type, TypeOfAny, TypeVarType, UnionType, get_proper_type

from typedtensor import _dtypes
from typedtensor._rules.solver import Shape
from typedtensor._rules.tapes import GRADIENT, INFERRED, PLAIN, TRACED, WEIGHT, merge
from typedtensor.mypy_plugin import report
from typedtensor.mypy_plugin.encoding import ranks
from typedtensor.mypy_plugin.encoding.names import (
    CHOSEN,
    DTYPES,
    TENSOR,
    TYPES,
    anything,
    instance,
    is_a,
    members,
    mentions_ours,
    transform,
)
from typedtensor.mypy_plugin.encoding.shapes import UNKNOWN_SHAPE, read_shape, shape_type

Slot: TypeAlias = Literal["dtype", "device", "tape"]
SLOTS: tuple[Slot, ...] = ("dtype", "device", "tape")

_TAPES = {INFERRED: "Inferred.NoTape", GRADIENT: "Gradient.NoTape", PLAIN: "NoTape", WEIGHT: "Weight", TRACED: "Traced"}
_SOME_INT = "the caller's int"
_DTYPES = {DTYPES + dtype.__name__: dtype for dtype in _dtypes.DTYPES}


@dataclass(frozen=True)
class TensorType:
    shape: Shape
    dtype: Type
    device: Type
    tape: Type

    def write(self) -> Instance:
        return instance(TENSOR, shape_type(self.shape), self.dtype, self.device, self.tape)


def unknown_tensor() -> TensorType:
    return TensorType(UNKNOWN_SHAPE, anything(), anything(), anything())


def read_tensor(typ: Type | None) -> TensorType | None:
    """The tensor that `typ` is. Of a union of tensors, it keeps what they share."""
    found = []
    for member in members(typ) if typ else ():
        if isinstance(member, TypeVarType):
            member = get_proper_type(member.upper_bound)
        if not is_a(member, TENSOR) or len(member.args) != 4:
            return None
        found.append(TensorType(read_shape(member.args[0]), *map(get_proper_type, member.args[1:])))
    if len(found) < 2:
        return found[0] if found else None
    slots = [[getattr(tensor, slot) for tensor in found] for slot in SLOTS]
    shared = [types[0] if all(each == types[0] for each in types) else anything() for types in slots]
    return TensorType(ranks.common([tensor.shape for tensor in found]), *shared)


def described(span: report.Span, tensor: TensorType | None, is_checked: bool | None) -> report.Expression:
    if tensor is None:
        return report.Expression(span, None, None, is_checked)
    dtype = kind_of(tensor.dtype) if is_any(tensor.dtype) else name_of(tensor.dtype)
    return report.Expression(span, tuple(map(repr, tensor.shape)), dtype, is_checked)


def omitted(slot: Slot) -> AnyType:
    """A parameter that a signature leaves out, which is the caller's.

    To mypy it is Any, so mypy never objects to it. The label is in the one field of an Any that reaches the cache.
    """
    return _labelled(f"the caller's {slot}")


def some_dtype(kind: str) -> Type:
    """A dtype of which only the kind is known."""
    return dtype_named("bool_") if kind == "bool" else omitted("dtype") if kind == "float" else _labelled(_SOME_INT)


def _labelled(label: str) -> AnyType:
    source = AnyType(TypeOfAny.from_unimported_type, missing_import_name=label)
    return AnyType(TypeOfAny.from_another_any, source_any=source)


def is_omitted(typ: Type, slot: Slot) -> bool:
    proper = get_proper_type(typ)
    return isinstance(proper, AnyType) and proper.missing_import_name == f"the caller's {slot}"


def is_any(typ: Type) -> bool:
    return isinstance(get_proper_type(typ), AnyType)


def name_of(typ: Type) -> str:
    proper = get_proper_type(typ)
    if isinstance(proper, Instance):
        return proper.type.name
    if isinstance(proper, UnionType):
        return " | ".join(map(name_of, proper.items))
    if isinstance(proper, AnyType):
        return "the caller's float" if is_omitted(proper, "dtype") else proper.missing_import_name or "Any"
    return proper.name if isinstance(proper, TypeVarType) else str(proper)


def dtype_named(name: str) -> Instance:
    return instance(DTYPES + name)


def dtype_class(dtype: Type) -> type[_dtypes.DType] | None:
    proper = get_proper_type(dtype)
    return _DTYPES.get(proper.type.fullname) if isinstance(proper, Instance) else None


def kind_of(dtype: Type) -> str | None:
    """ "float", "int" or "bool", if that is known."""
    known = dtype_class(dtype)
    if known or not is_any(dtype):
        return known.kind if known else None
    return "float" if is_omitted(dtype, "dtype") else "int" if name_of(dtype) == _SOME_INT else None


def _is_vague(dtype: Type) -> bool:
    """Whether nothing is known of a dtype but, at most, its kind."""
    proper = get_proper_type(dtype)
    is_definite = isinstance(proper, TypeVarType) or is_a(proper, CHOSEN)
    return not is_definite and (is_any(dtype) or kind_of(dtype) is None)


def dtypes_differ(a: Type, b: Type) -> bool:
    if _is_vague(a) or _is_vague(b):
        kinds = kind_of(a), kind_of(b)
        return None not in kinds and kinds[0] != kinds[1]
    return not is_same_type(a, b)


def devices_differ(a: Type, b: Type) -> bool:
    if is_any(a) or is_any(b) or is_same_type(a, b):
        return False
    # `Cuda(0) if fast else Cpu()` is chosen at run time, just as a `Device` is.
    return not all(len(members(each)) > 1 or name_of(each) == "Device" for each in (a, b))


def clearest(types: Sequence[Type]) -> Type:
    """Of dtypes or devices that agree, the one that says most."""
    return max(types, key=lambda each: (not is_any(each), is_omitted(each, "dtype") or is_omitted(each, "device")))


def tape_named(name: str) -> Instance:
    return instance(TYPES + name)


def is_tape(typ: Type, name: str) -> bool:
    return is_a(get_proper_type(typ), TYPES + name)


def tape_in(state: int) -> Instance:
    return tape_named(_TAPES[state])


def state_of(tape: Type) -> int | None:
    """The state that the run time would have, unless the tape is the caller's or is not known."""
    return next((state for state, name in _TAPES.items() if is_tape(tape, name)), None)


def untainted(tape: Type) -> Type:
    """The tape, less the reason why it must not meet another."""
    return tape_in(PLAIN) if is_tape(tape, "NoTape") else tape


def public(typ: Type) -> Type:
    """`typ` in the terms that users can write."""

    def change(part: Type) -> Type | None:
        return untainted(part) if is_tape(part, "NoTape") else dtype_named("DType") if is_a(part, CHOSEN) else None

    return transform(typ, change) if mentions_ours(typ) else typ


def is_callers(tape: Type) -> bool:
    return is_omitted(tape, "tape") or isinstance(get_proper_type(tape), TypeVarType)


def merge_tapes(tapes: Sequence[Type], is_trainable: bool = False) -> Type:
    """The tape of a result. Traced wins over the caller's, and that over the others."""
    states = [state for state in map(state_of, tapes) if state is not None]
    if TRACED in states or not tapes:
        return tape_in(TRACED if tapes else PLAIN)
    if open_ := [tape for tape in tapes if state_of(tape) is None]:
        return open_[0] if all(is_callers(tape) and tape == open_[0] for tape in open_) else anything()
    return tape_in(merge("", states, is_trainable))
