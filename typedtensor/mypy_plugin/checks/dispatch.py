"""Turns what mypy hands a hook into a `Call`, and sends it to the check for its kind of callee."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

from mypy import nodes
from mypy.plugin import FunctionContext, FunctionSigContext, MethodContext, MethodSigContext
from mypy.types import CallableType, Instance, TupleType, Type, UnpackType, get_proper_type

from typedtensor._rules.ops import OPS
from typedtensor._rules.tapes import GRADIENT
from typedtensor.mypy_plugin.checks import (
    calls,
    declared,
    einops,
    functions,
    modules,
    operations,
    tapes,
    writes,
)
from typedtensor.mypy_plugin.checks.calls import Argument, Call
from typedtensor.mypy_plugin.encoding import signatures
from typedtensor.mypy_plugin.encoding.names import (
    BATCH,
    BATCHES,
    MODULE,
    PLUGIN_TYPES,
    TENSOR,
    anything,
    in_library,
    instance,
    is_a,
    members,
    mentions_ours,
    transform,
)
from typedtensor.mypy_plugin.encoding.shapes import dim_type
from typedtensor.mypy_plugin.encoding.tensors import tape_in, unknown_tensor
from typedtensor.mypy_plugin.reading import operands
from typedtensor.mypy_plugin.reading.rewriting import unwrapped, uses_tensors
from typedtensor.mypy_plugin.reading.site import DEVICE, DTYPE, TAPE, Problem, Site
from typedtensor.mypy_plugin.reading.source import is_anothers
from typedtensor.mypy_plugin.reading.values import Values, item_type

Run: TypeAlias = Callable[[Call], Type]

# These change nothing in place, so a call whose result is dropped is a mistake.
_CONVERSIONS = {"to": DEVICE, "astype": DTYPE, "trace": TAPE, "detach": TAPE, "on_tape_of": TAPE}
GRAD = "typedtensor._transforms.grad.grad"
_OP_HOMES = (TENSOR + ".", "typedtensor._ops.", "typedtensor.nn._")
_CONTAINER_METHODS = frozenset({"append", "insert", "__setitem__", "extend", "__iadd__"})


def is_container_method(key: str) -> bool:
    owner, _, name = key.rpartition(".")
    return owner in ("builtins.list", "builtins.dict", "collections.deque") and name in _CONTAINER_METHODS


def op_name(key: str) -> str | None:
    """The name in the table of ops of the op that `key` is."""
    owner, _, name = key.rpartition(".")
    is_method = owner.rpartition(".")[2][:1].isupper()
    if not key.startswith(_OP_HOMES) or (is_method and owner != TENSOR):
        return None
    return name if name in OPS else None


def _operands_of(node: nodes.Context) -> list[nodes.Expression]:
    """The expressions of which one is the object whose method a node calls."""
    if isinstance(node, nodes.CallExpr):
        callee = unwrapped(node.callee)
        return [callee, callee.expr] if isinstance(callee, nodes.MemberExpr) else [callee]
    if isinstance(node, nodes.OpExpr):
        return [node.left, node.right]
    if isinstance(node, nodes.ComparisonExpr):
        return node.operands
    if isinstance(node, nodes.OperatorAssignmentStmt):
        return [node.lvalue, node.rvalue]
    if isinstance(node, nodes.AssignmentStmt):
        return [target.base for target in node.lvalues if isinstance(target, nodes.IndexExpr)]
    if isinstance(node, nodes.IndexExpr):
        return [node.base]
    return [node.expr] if isinstance(node, (nodes.UnaryExpr, nodes.MemberExpr)) else []


def receiver_of(site: Site, typ: Type) -> Argument:
    """mypy calls a method of a union member by member, but a member can only be judged beside the others."""
    for expr in _operands_of(site.context):
        whole = site.type_of(expr)
        if whole is not None and typ in members(whole):
            return Argument("x", typ, site.adopt(whole if is_a(typ, TENSOR) else typ), expr)
    return Argument("x", typ, site.adopt(typ))


def _arguments(site: Site, signature: CallableType, context: FunctionContext | MethodContext) -> list[Argument]:
    found = []
    seen: Counter[nodes.Expression] = Counter()  # mypy lists a starred tuple once for each of its items
    for index, (name, wanted) in enumerate(zip(signature.arg_names, signature.arg_types, strict=True)):
        rows = context.arg_types[index], context.args[index], context.arg_kinds[index], context.arg_names[index]
        for typ, expr, kind, keyword in zip(*rows, strict=True):
            given, place = get_proper_type(site.adopt(typ)), seen[expr]
            seen[expr] += 1
            items = given.items if isinstance(given, TupleType) and kind == nodes.ARG_STAR else []
            if place < len(items) and not any(isinstance(item, UnpackType) for item in items):
                item_expr = nodes.IndexExpr(expr, nodes.IntExpr(place))
                item_expr.set_line(expr)
                found.append(Argument(name or "", wanted, get_proper_type(items[place]), item_expr))
            elif not place or signature.arg_kinds[index] != nodes.ARG_STAR:
                found.append(Argument(name or "", wanted, given, expr, kind.is_star(), keyword))
    return found


def _warn_if_discarded(site: Site, name: str) -> None:
    if name in _CONVERSIONS and site.context in site.source.discarded:
        message = f"{name}: this gives a copy and changes nothing, but the copy is dropped. Write x = x.{name}(...)."
        site.report(Problem(_CONVERSIONS[name], message))


def check_op(call: Call, name: str) -> Type:
    _warn_if_discarded(call.site, name)
    call.label = OPS[name].label
    result = calls.check(call, lambda each: operations.Operation(each, name, OPS[name]).run())
    if name != "parameter":
        tapes.check_stored(call.site, result)
    return (
        declared.unpacked(call.site, result, f"{name}: there are {{}} parts") if name in ("chunk", "split") else result
    )


def _behind_alias(site: Site, key: str) -> str:
    """After `loss_of = nn.mse_loss`, a call of the first is one of the second."""
    callee = site.context.callee if isinstance(site.context, nodes.CallExpr) else None
    defined = Values(site).definition(callee)
    is_alias = defined is not callee and isinstance(defined, nodes.RefExpr) and isinstance(defined.node, nodes.FuncDef)
    return defined.fullname if is_alias and isinstance(defined, nodes.RefExpr) else key


def _batched(call: Call) -> Type:
    """The loader's `Batch`, with the batch size noted in it."""
    given, drops = call.argument("size"), call.argument("drop_last")
    size = dim_type(call.values.size(given.expr, given.type)) if given else anything()
    batch = operands.batch_length(size, drops.expr if drops else None)
    return transform(functions.result_of(call), lambda part: batch if is_a(part, BATCH) else None)


def _gradient(call: Call) -> Type:
    return functions.map_tensors(functions.result_of(call), lambda each: replace(each, tape=tape_in(GRADIENT)))


def _grad(call: Call) -> Type:
    """The loss is held to the rule of `backward`."""
    if loss := call.argument("loss"):
        as_backward = replace(call, key="backward", arguments=[replace(loss, name="x")])
        operations.Operation(as_backward, "backward", OPS["backward"]).run()
    return functions.result_of(replace(call, arguments=[each for each in call.arguments if each is not loss]))


def _formula(call: Call, owner: Instance) -> Type:
    """A user's elementwise op, which follows the rule of the library's own."""
    call.label = owner.type.name
    op = replace(OPS["maximum"], takes="float") if owner.type.name == "Binary" else OPS["exp"]
    return operations.Operation(call, owner.type.name, op).run()


SPECIAL: dict[str, Run] = {
    "typedtensor._ops.interop.tensor": operations.make_tensor,
    "typedtensor._ops.interop.from_numpy": operations.make_tensor,
    "typedtensor._gradients.Gradients.__getitem__": _gradient,
    GRAD: _grad,
    BATCHES: _batched,
    **dict.fromkeys(einops.FUNCTIONS, einops.check),
}


def _method(call: Call, owner: Instance, expr: nodes.Expression | None) -> Run:
    site, name = call.site, call.key.rpartition(".")[2]
    definer = owner.type.get_containing_type_info(name)
    if definer and definer.fullname == MODULE and name in ("to", "astype") and call.arguments:
        _warn_if_discarded(site, name)
        given = call.arguments[0]
        target = operations.device_given(given) if name == "to" else operands.dtype_given(given.type, given.expr)
        return lambda _: modules.moved(owner, "device" if name == "to" else "dtype", target)
    if definer and definer.fullname == modules.SEQUENTIAL and name in ("__getitem__", "__iter__"):
        if modules.is_reassigned(site, owner, expr):
            return lambda each: each.signature.ret_type
        return lambda each: modules.steps_of(each, owner)
    if owner.type.fullname in (writes.AT, writes.PLACES):
        return lambda each: writes.check(owner, each)
    if name == "__call__" and definer and definer.fullname.startswith("typedtensor.custom."):
        return lambda each: _formula(each, owner)
    if name == "__call__" and is_a(owner, MODULE):
        return lambda each: modules.call_module(each, owner, may_train=not site.may_be_frozen(expr))
    return lambda each: functions.result_of(each, owner)


def _definer(context: FunctionSigContext | MethodSigContext, key: str) -> str | None:
    """The class that defines a method that is being called."""
    owner = get_proper_type(context.type) if isinstance(context, MethodSigContext) else None
    definer = owner.type.get_containing_type_info(key.rpartition(".")[2]) if isinstance(owner, Instance) else None
    return definer.fullname if definer else None


def is_wanted(site: Site, key: str, context: FunctionSigContext | MethodSigContext) -> bool:
    """Whether the plugin has anything to say about a call."""
    signature = context.default_signature
    if signature.is_type_obj():
        made = signature.type_object()
        if made.is_abstract or made.is_protocol:  # mypy's own refusal must stand
            return False
        if any(signatures.role_of(each) == "dim" for each in signature.variables) and uses_tensors(site.checker.tree):
            return True
    if op_name(key) and key.startswith((TENSOR, "typedtensor._ops.")):
        return not site.is_internal
    if key.endswith((".__call__", ".__getitem__", ".__iter__")) and _definer(context, key) in (
        MODULE,
        modules.SEQUENTIAL,
    ):
        return True
    return mentions_ours(signature) or (key in einops.FUNCTIONS and site.uses_library)


def loosened(site: Site, key: str, context: FunctionSigContext | MethodSigContext) -> CallableType:
    loose = signatures.loosened(context.default_signature)
    if is_container_method(key) and isinstance(context, MethodSigContext):
        # A list that began with one kind of layer may go on with another.
        expr, any_layer = receiver_of(site, context.type).expr, instance(MODULE, anything(), anything())
        if is_a(_item_added(key, loose.arg_types[-1]), MODULE) and (
            declared.inferred_variable(site, expr) or is_anothers(expr)
        ):
            wider = transform(loose.arg_types[-1], lambda part: any_layer if is_a(part, MODULE) else None)
            return loose.copy_modified(arg_types=[*loose.arg_types[:-1], wider])
    return loose


def _item_added(key: str, argument: Type) -> Type:
    return (item_type(argument) or anything()) if key.endswith(("extend", "__iadd__")) else get_proper_type(argument)


def _add_to(call: Call, container: Instance, expr: nodes.Expression | None) -> Type:
    item = _item_added(call.key, call.arguments[-1].type) if call.arguments else None
    if item is None or declared.widen(call.site, container, expr, item) or (is_anothers(expr) and is_a(item, MODULE)):
        return (call.site.type_of(expr) or container) if call.key.endswith("__iadd__") else call.signature.ret_type
    return calls.check(call, functions.result_of)


def check_call(key: str, site: Site, context: FunctionContext | MethodContext) -> Type:
    signature = signatures.pending(context.default_return_type)
    if signature is None:
        return context.default_return_type
    rows = zip(signature.arg_kinds, context.args, strict=False)
    if len(context.args) != len(signature.arg_kinds) or any(kind.is_required() and not given for kind, given in rows):
        # mypy has said what is missing, or has spread a variadic signature over other places.
        return signatures.left_unsolved(context.default_return_type)
    owner = get_proper_type(context.type) if isinstance(context, MethodContext) else None
    owner = owner if isinstance(owner, Instance) and not is_a(owner, PLUGIN_TYPES + "Held") else None
    if (named := _behind_alias(site, key)) != key:
        key, owner = named, None
    method = key.rpartition(".")[2]
    label = owner.type.name if owner and method == "__call__" else (signature.name or method).split(" of ")[0]
    call = Call(site, label, key, signature, _arguments(site, signature, context))
    receiver = receiver_of(site, owner) if owner else None

    name = op_called(key, owner)
    if name is not None:
        if receiver and is_a(owner, TENSOR):
            call.receiver = receiver
            call.arguments.insert(0, receiver)
        return site.adopt(check_op(call, name))
    if owner and receiver and is_container_method(key):
        return _add_to(call, owner, receiver.expr)

    run = check_for(call, owner, receiver.expr if receiver else None)
    # Of `for layer in (first, second)`, mypy tries each layer on each input, though only some ever meet.
    callee = site.type_of(site.context.callee) if isinstance(site.context, nodes.CallExpr) else None
    is_outdated = is_a(owner, MODULE) and site.is_rebound_later(functions.holder_of(call))
    is_replaced = owner is not None and modules.may_be_replaced(site, owner, functions.holder_of(call))
    callee_varies = is_replaced or is_outdated or (callee is not None and len(members(callee)) > 1)
    if is_a(owner, MODULE) and method == "__call__":
        site.layer = functions.holder_of(call)
    result = calls.check(call, run, callee_varies)
    if is_replaced:
        result = functions.map_tensors(result, lambda _: unknown_tensor())
    if is_a(owner, MODULE) and "with_parameters" in site.source.called:  # its weights may bring a tape of their own
        result = functions.map_tensors(result, lambda each: replace(each, tape=anything()))
    if is_outdated:
        result = functions.map_tensors(result, lambda each: replace(each, dtype=anything(), device=anything()))
    return site.adopt(result)


def is_counted(key: str) -> bool:
    """Whether a callee of the library's counts as an op in a report: layers do, and optimizers do not."""
    name = key.rpartition(".")[2]
    return name in OPS or name == "__call__" or key in einops.FUNCTIONS


def op_called(key: str, owner: Instance | None) -> str | None:
    """An optimizer's `backward` and `backward_step` are known by their names, whichever subclass they are called on."""
    method = key.rpartition(".")[2]
    return method if method in ("backward", "backward_step") and _is_ours(owner, method) else op_name(key)


def check_for(call: Call, owner: Instance | None, expr: nodes.Expression | None) -> Run:
    """The check of a call that is not an op's. `expr` is the object whose method it is."""
    if call.signature.is_type_obj():
        return modules.construct
    return SPECIAL.get(call.key) or (_method(call, owner, expr) if owner else functions.result_of)


def _is_ours(owner: Instance | None, method: str) -> bool:
    definer = owner.type.get_containing_type_info(method) if owner else None
    return definer is not None and in_library(definer.fullname)
