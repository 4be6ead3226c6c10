"""Checks a call of anything that is annotated with tensors: a user's function, a layer, a constructor."""

from collections.abc import Callable
from dataclasses import replace

from mypy import nodes
from mypy.maptype import map_instance_to_supertype
from mypy.types import Instance, Type, get_proper_type

from typedtensor._rules import dims, show
from typedtensor._rules.tapes import INFERRED
from typedtensor.mypy_plugin.checks import tapes
from typedtensor.mypy_plugin.checks.calls import Call
from typedtensor.mypy_plugin.checks.matching import Matcher
from typedtensor.mypy_plugin.checks.strict import check_kept
from typedtensor.mypy_plugin.encoding.names import (
    DEFAULTED,
    TENSOR,
    anything,
    in_library,
    is_a,
    is_ours,
    mentions_ours,
    parts,
    transform,
)
from typedtensor.mypy_plugin.encoding.shapes import UNKNOWN_SHAPE, read_dim
from typedtensor.mypy_plugin.encoding.signatures import role_of
from typedtensor.mypy_plugin.encoding.tensors import (
    SLOTS,
    TensorType,
    is_any,
    is_tape,
    kind_of,
    merge_tapes,
    read_tensor,
    tape_in,
    untainted,
)
from typedtensor.mypy_plugin.reading.rewriting import unwrapped
from typedtensor.mypy_plugin.reading.site import SHAPE
from typedtensor.mypy_plugin.summaries import assumptions, notes, results


def matched(call: Call) -> Matcher:
    """The call's arguments, solved and checked against its signature."""
    matcher = Matcher(call, call.signature.variables)
    given = [each for each in call.arguments if each is not call.receiver and not each.is_starred]
    is_alone = sum(mentions_ours(each) for each in call.signature.arg_types) < 2
    for each in given:
        label = call.label if is_alone or not each.name else f'{call.label}, argument "{each.name}"'
        matcher.add(label, each.declared, each.type, each.expr)
    for name, declared in zip(call.signature.arg_names, call.signature.arg_types, strict=True):
        is_left_out = name and not call.argument(name) and not any(each.is_starred for each in call.arguments)
        if is_left_out and is_a(default := get_proper_type(declared), DEFAULTED):
            matcher.add(f'{call.label}, the default of "{name}"', default, default.args[1], None)
    matcher.solve()
    matcher.check()
    return matcher


def map_tensors(typ: Type, change: Callable[[TensorType], TensorType]) -> Type:
    def each(part: Type) -> Type | None:
        tensor = read_tensor(part) if is_a(part, TENSOR) else None
        return change(tensor).write() if tensor else part if is_ours(part) else None

    return transform(typ, each)


def check_sizes(call: Call, kept: list[object], sizes: dict[str, dims.Size]) -> None:
    if kept and not call.has_failed and (reason := assumptions.broken(kept, sizes)):
        call.complain(SHAPE, f"{call.label}: {reason}")


def class_sizes(owner: Instance, info: nodes.TypeInfo) -> dict[str, dims.Size]:
    """The dims that an instance gives the variables of one of its classes."""
    pairs = zip(info.defn.type_vars, map_instance_to_supertype(owner, info).args, strict=False)
    return {variable.name: read_dim(argument) for variable, argument in pairs if role_of(variable) == "dim"}


def _notes_of(call: Call, owner: Type | None) -> notes.Notes:
    """What is known of the callee's body."""
    method = call.key.rpartition(".")[2]
    info = owner.type.get_containing_type_info(method) if isinstance(owner, Instance) else None
    return notes.of_method(call.site, info, method) if info else notes.of_function(call.site, call.key)


def result_of(call: Call, owner: Type | None = None, is_trainable: bool = False) -> Type:
    """The type that a call gives. `owner` is the object whose method it is, if it is one."""
    matcher = matched(call)
    method = call.key.rpartition(".")[2]
    info = owner.type.get_containing_type_info(method) if isinstance(owner, Instance) else None
    noted = _notes_of(call, owner)
    sizes = class_sizes(owner, info) if isinstance(owner, Instance) and info else {}
    check_sizes(call, assumptions.kept_in(noted), sizes | matcher.sizes())

    for slot in SLOTS:
        matcher.omitted[slot] = matcher.omitted[slot] or results.returned(call.site, noted, slot)
    result = matcher.filled(call.signature.ret_type)
    omitted = matcher.omitted["tape"]
    result = matcher.inherited(result, untainted(merge_tapes(omitted)) if omitted else anything())
    is_layer = in_library(info.fullname if info else call.key) and call.key.endswith(".__call__")
    if is_layer and matcher.tensors:
        # The library's layers neither start nor cut a tape, whatever their annotations can say.
        merged = tapes.meet(call, [tensor.tape for tensor in matcher.tensors], is_trainable)
        result = map_tensors(result, lambda each: replace(each, tape=merged))
    elif is_trainable and omitted and is_tape(merge_tapes(omitted), "NoTape") and _omits_tape(call):
        result = map_tensors(result, _inferred)
    return finished(call, matcher.tensors, result)


def holder_of(call: Call) -> nodes.Expression | None:
    """The object that is called, or whose method is."""
    callee = unwrapped(call.site.context.callee) if isinstance(call.site.context, nodes.CallExpr) else None
    if isinstance(callee, nodes.RefExpr) and isinstance(callee.node, (nodes.FuncDef, nodes.Decorator)):
        return None
    return callee.expr if isinstance(callee, nodes.MemberExpr) and not call.key.endswith(".__call__") else callee


def _inferred(tensor: TensorType) -> TensorType:
    is_float = kind_of(tensor.dtype) not in ("int", "bool")
    return replace(tensor, tape=tape_in(INFERRED)) if is_float and is_tape(tensor.tape, "NoTape") else tensor


def _omits_tape(call: Call) -> bool:
    declared = [tensor for tensor in map(read_tensor, parts(call.signature.ret_type)) if tensor]
    return all(is_any(tensor.tape) for tensor in declared)


def finished(call: Call, inputs: list[TensorType], result: Type) -> Type:
    """The result, once its shapes have been looked over."""
    shapes = [
        tensor.shape for part in parts(get_proper_type(result)) if is_a(part, TENSOR) and (tensor := read_tensor(part))
    ]
    for shape in shapes:
        if any(type(size) is int and size < 0 for size in shape):
            call.complain(SHAPE, f"{call.label}: the input is too small, and would give the shape {show(shape)}")
            return map_tensors(result, lambda each: replace(each, shape=UNKNOWN_SHAPE))
    if read_tensor(result):
        check_kept(call, [tensor.shape for tensor in inputs], shapes, vague_dims=True)
    return result
