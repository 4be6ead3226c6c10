"""Modules: building one, moving it, and calling the layers that annotations alone cannot describe."""

from dataclasses import replace
from typing import Any

from mypy import nodes
from mypy.checkmember import analyze_member_access
from mypy.errorcodes import OPERATOR
from mypy.maptype import map_instance_to_supertype
from mypy.typeops import make_simplified_union
from mypy.types import (
    CallableType,
    Instance,
    Overloaded,
    TupleType,
    Type,
    TypeVarType,
    UnionType,
    UnpackType,
    get_proper_type,
)
from mypy.types_utils import remove_optional

from typedtensor import _rules
from typedtensor._rules import layers, pytorch_names
from typedtensor._rules.dims import Undecided
from typedtensor._rules.solver import Shape, clash
from typedtensor.mypy_plugin.checks import functions, operations
from typedtensor.mypy_plugin.checks.calls import Argument, Call, no_signature
from typedtensor.mypy_plugin.encoding import ranks
from typedtensor.mypy_plugin.encoding.names import (
    CPU,
    MODULE,
    TENSOR,
    TUPLE,
    anything,
    class_named,
    in_library,
    instance,
    is_a,
    members,
    parts,
    transform,
    tuple_of,
)
from typedtensor.mypy_plugin.encoding.shapes import UNKNOWN_SHAPE
from typedtensor.mypy_plugin.encoding.signatures import own_variables, role_of
from typedtensor.mypy_plugin.encoding.tensors import (
    Slot,
    TensorType,
    dtype_named,
    is_any,
    is_tape,
    kind_of,
    read_tensor,
    unknown_tensor,
)
from typedtensor.mypy_plugin.reading.site import SHAPE, Problem, Site, placement_of
from typedtensor.mypy_plugin.reading.source import called_names, is_anothers, path_of
from typedtensor.mypy_plugin.reading.values import from_type, is_int, item_type, to_type
from typedtensor.mypy_plugin.summaries import assumptions, notes

SEQUENTIAL = "typedtensor.nn._containers.Sequential"
NAMED_SEQUENTIAL = "typedtensor.nn._containers.NamedSequential"
RESIDUAL = "typedtensor.nn._containers.Residual"

_ALWAYS_RUN = ("__init__", "__post_init__", "__call__", "forward")


def _rule_of(module: Instance) -> tuple[Any, Type] | None:
    """The rule of a layer that has one, and the type in which its constructor's arguments are kept."""
    for info in module.type.mro:
        if in_library(info.fullname) and info.name in layers.RULES:
            pairs = zip(info.defn.type_vars, map_instance_to_supertype(module, info).args, strict=False)
            return layers.RULES[info.name], next((arg for each, arg in pairs if role_of(each) == "args"), anything())
    return None


def _settings(call: Call, rule: Any) -> Type:
    """The constructor's arguments that a layer's rule takes, in the rule's order."""
    values = []
    for parameter in operations.parameters_of(rule):
        given = call.argument(parameter.name)
        try:
            if (given is None and parameter.default is parameter.empty) or (given and given.is_starred):
                raise Undecided
            values.append(operations.value_of(call, given) if given else parameter.default)
        except Undecided:
            return anything()
    operations.guarded(call, lambda: rule(*values))
    return anything() if call.problems else tuple_of(list(map(to_type, values)))


def construct(call: Call) -> Type:
    """A new object. A module is float32 on the CPU, unless it is built to be part of another."""
    declared = get_proper_type(call.signature.ret_type)
    if isinstance(declared, Instance) and declared.type.fullname == SEQUENTIAL:
        return _construct_sequential(call, declared)
    if isinstance(declared, Instance) and declared.type.fullname == RESIDUAL:
        declared = declared.copy_modified(args=[call.arguments[0].type])
    matcher = functions.matched(call)
    if not isinstance(declared, Instance):
        return matcher.filled(declared)
    if is_a(declared, MODULE):
        dtype, device = call.site.placement or (dtype_named("float32"), instance(CPU))
        if _may_hold_nothing(call, declared.type):
            dtype = device = anything()
        rule = _rule_of(declared) if in_library(declared.type.fullname) else None
        defaults = {"dtype": dtype, "device": device, "args": _settings(call, rule[0]) if rule else anything()}
        for variable in call.signature.variables:
            if (role := role_of(variable)) in defaults:
                matcher.solution.setdefault(variable.id, defaults[role])
    given = {part.id for each in call.arguments for part in parts(each.declared) if isinstance(part, TypeVarType)}
    for variable in call.signature.variables:
        if variable.id not in given and variable.has_default():
            earlier = matcher.solution.get(variable.default.id) if isinstance(variable.default, TypeVarType) else None
            matcher.solution.setdefault(variable.id, earlier or variable.default)
    result = get_proper_type(matcher.filled(declared))
    if isinstance(result, Instance):
        if is_a(result, RESIDUAL) and in_library(result.type.fullname):
            _check_residual(call, result.args[0])
        for info in result.type.mro:
            methods = [notes.of_method(call.site, info, name) for name in _ALWAYS_RUN if name in info.names]
            kept = [each for noted in methods for each in assumptions.kept_in(noted)]
            functions.check_sizes(call, kept, functions.class_sizes(result, info) if kept else {})
    return result


def _may_hold_nothing(call: Call, layer: nodes.TypeInfo) -> bool:
    """A norm with no weights and no statistics takes any dtype and device, and wants no gradient."""
    if not in_library(layer.fullname) or layer.name.startswith("BatchNorm"):
        return False
    given = call.argument("affine") or call.argument("elementwise_affine")
    return getattr(given.expr, "fullname", "") != "builtins.True" if given else layer.name.startswith("InstanceNorm")


def _is_bare_norm(module: Instance) -> bool:
    """Whether `_may_hold_nothing` has left its dtype and device open. An unknown `astype` opens only the dtype."""
    dtype, device = map_instance_to_supertype(module, class_named(MODULE)).args
    is_open = is_any(dtype) and is_any(device) and not kind_of(dtype)
    return is_open and in_library(module.type.fullname) and "Norm" in module.type.name


def _check_residual(call: Call, layer: Type) -> None:
    """A layer that keeps its input's shape must take its own output."""
    trial = replace(call, problems=[])
    output = _through(trial, layer, unknown_tensor(), call.label)
    _through(trial, layer, output, call.label)
    if any(problem.code is SHAPE for problem in trial.problems):
        shape = _rules.show(output.shape)
        call.complain(SHAPE, f"Residual: the layer must keep its input's shape, but cannot take its own output {shape}")


def _construct_sequential(call: Call, declared: Instance) -> Type:
    steps: list[tuple[Type, nodes.Expression | None]] = []
    for argument in call.arguments:
        steps += (
            _spread(call, argument.expr, argument.type) if argument.is_starred else [(argument.type, argument.expr)]
        )
    if len(steps) == 1 and is_a(steps[0][0], "typing.Mapping"):
        declared, written = instance(NAMED_SEQUENTIAL), call.values.definition(steps[0][1])
        if isinstance(written, nodes.DictExpr) and all(key for key, _ in written.items):
            steps = [(call.site.type_of(layer) or anything(), layer) for _, layer in written.items]
        else:
            steps = [(UnpackType(instance(TUPLE, anything())), None)]
    unknown = declared.copy_modified(args=[UnpackType(instance(TUPLE, anything()))])
    if sum(isinstance(step, UnpackType) for step, _ in steps) > 1:
        return unknown
    problems = _clashes(call, steps)
    call.problems += problems
    return unknown if problems else declared.copy_modified(args=[step for step, _ in steps])


def _clashes(call: Call, steps: list[tuple[Type, nodes.Expression | None]]) -> list[Problem]:
    """Try each layer on whatever the ones before it can give, so that a clash shows before there is any input."""
    x = unknown_tensor()
    for place, (step, expr) in enumerate(steps):
        trial = replace(call, problems=[])
        if isinstance(expr, nodes.LambdaExpr):
            x = _through_lambda(call, expr, x)
        else:
            x = _through(trial, step, x, f"Sequential layer {place}")
        if trial.has_failed:
            return [replace(problem, where=expr) for problem in trial.problems if problem.code.default_enabled]
    return []


def _through_lambda(call: Call, function: nodes.LambdaExpr, x: TensorType) -> TensorType:
    """A lambda has no annotations, so its body is read again with x for its argument."""
    wanted = no_signature().copy_modified(arg_types=[x.write()], arg_kinds=[nodes.ARG_POS], arg_names=[None])
    found = call.site.infer(function, wanted)
    return (read_tensor(found.ret_type) if isinstance(found, CallableType) else None) or unknown_tensor()


def _spread(call: Call, expr: nodes.Expression | None, typ: Type) -> list[tuple[Type, nodes.Expression | None]]:
    """The layers of `*layers`."""
    defined, proper = call.values.definition(expr), get_proper_type(typ)
    if isinstance(defined, (nodes.ListExpr, nodes.TupleExpr)) and not any(
        isinstance(each, nodes.StarExpr) for each in defined.items
    ):
        return [(call.site.type_of(item) or anything(), item) for item in defined.items]
    if isinstance(proper, TupleType):
        return [(item, expr) for item in proper.items]
    each, count = item_type(proper) or anything(), call.values.length(expr) if expr else None
    if type(count) is int and count <= 2:
        return [(each, expr)] * count
    return [(UnpackType(instance(TUPLE, each)), expr)]


def _signature_of(call: Call, layer: Type) -> CallableType | None:
    if isinstance(layer, Instance) and layer.type.has_readable_member("__call__"):
        with call.site.checker.msg.filter_errors():
            member = analyze_member_access(
                "__call__",
                layer,
                call.site.context,
                is_lvalue=False,
                is_super=False,
                is_operator=True,
                original_type=layer,
                chk=call.site.checker,
                in_literal_context=False,
            )
        layer = get_proper_type(member)
    signature = layer.items[0] if isinstance(layer, Overloaded) else layer
    return (
        signature
        if isinstance(signature, CallableType) and signature.arg_types and not signature.is_type_obj()
        else None
    )


def _through(call: Call, step: Type, x: TensorType, label: str, is_trainable: bool = False) -> TensorType:
    """What one step of a container makes of x."""
    if isinstance(step, UnpackType):  # any number of one layer, which says something only if it keeps the shape
        y = _through(call, item_type(step.type) or anything(), x, label, is_trainable)
        return y if not clash(x.shape, y.shape) else replace(y, shape=ranks.common([x.shape, y.shape]))
    options = members(step)
    if len(options) > 1:  # nothing says which of them it is, so none is blamed
        outputs = [_through(replace(call, problems=[]), each, x, label).write() for each in options]
        return read_tensor(UnionType(outputs)) or unknown_tensor()
    layer = options[0]
    signature = _signature_of(call, layer)
    if signature is None:
        return unknown_tensor()
    name = layer.type.name if isinstance(layer, Instance) else (signature.name or "function").split()[0]
    key = f"{layer.type.fullname}.__call__" if isinstance(layer, Instance) else name
    argument = Argument(signature.arg_names[0] or "", signature.arg_types[0], x.write())
    signature = signature.copy_modified(variables=own_variables(signature))
    inner = Call(call.site, f"{label} ({name})", key, signature, [argument], problems=call.problems)
    result = call_module(inner, layer, is_trainable) if isinstance(layer, Instance) else functions.result_of(inner)
    return read_tensor(result) or unknown_tensor()


def holds_parameters(call: Call, typ: Type, depth: int = 0) -> bool:
    """Whether a module is sure to use a parameter that would want a gradient."""
    for part in parts(typ) if depth < 6 else ():
        if is_a(part, TENSOR) and is_tape(part.args[-1], "Weight"):
            return True
        if is_a(part, MODULE) and not _is_bare_norm(part):
            # Only this file's classes can be read, and one that detaches or freezes may want no gradient.
            is_here = part.type.module_name == call.site.checker.tree.fullname
            if not in_library(part.type.fullname) and (
                not is_here or {"detach", "freeze"} & called_names(part.type.defn)
            ):
                return False
            symbols = [symbol.node for info in part.type.mro[:-2] for symbol in info.names.values()]
            held = [symbol.type for symbol in symbols if isinstance(symbol, nodes.Var)]
            if any(each and holds_parameters(call, each, depth + 1) for each in held):
                return True
    return False


def may_be_replaced(site: Site, module: Instance, expr: nodes.Expression | None) -> bool:
    """Whether the module, or a layer in it, may be another than its type says, as after `model.head = other`."""
    source = site.source
    if not is_a(module, MODULE):
        return False
    if source.replaces_at_large or is_reassigned(site, module, expr):
        return True
    if path_of(expr)[:1] != ["self"]:
        return bool(source.replaced) and (
            not source.replaced.isdisjoint(path_of(expr)[1:]) or _holds_a_layer(module, source.replaced)
        )
    symbol = site.owner.get(expr.name) if site.owner and isinstance(expr, nodes.MemberExpr) else None
    if symbol and isinstance(symbol.node, nodes.Var) and is_built_again(site, symbol.node):
        return True
    return not source.replaced_by_self.isdisjoint(path_of(expr)[2:]) or _holds_a_layer(module, source.replaced_by_self)


def is_reassigned(site: Site, module: Instance, expr: nodes.Expression | None) -> bool:
    """Whether it is a `Sequential` whose layers may have been replaced, as after `model[2] = other`."""
    source = site.source
    return is_a(module, SEQUENTIAL) and (
        source.replaces_at_large
        or not source.mutated.isdisjoint(path_of(expr)[-1:])
        or (is_a(module, NAMED_SEQUENTIAL) and bool(source.replaced))
    )


def is_built_again(site: Site, attribute: nodes.Var) -> bool:
    """Whether a class gives its own attribute, which has no annotation, more than one layer."""
    found = site.source.attribute_bindings(attribute.name, attribute)
    later = [each for each in found if each.target.node is None and not is_anothers(each.target)]
    lines = (
        range(attribute.info.line, (attribute.info.defn.end_line or 0) + 1) if attribute.info is site.owner else None
    )
    rebuilt = [each for each in later if path_of(each.value)[:2] != ["self", attribute.name]]
    return attribute.is_inferred and any(lines is None or each.target.line in lines for each in rebuilt)


def _holds_a_layer(module: Type, names: set[str], depth: int = 0) -> bool:
    for part in parts(module) if names and depth < 6 else ():
        symbols = (
            [each.node for info in part.type.mro[:-2] for each in info.names.values()] if is_a(part, MODULE) else []
        )
        held = {each.name: each.type for each in symbols if isinstance(each, nodes.Var) and each.type}
        for name, typ in held.items():
            if any(is_a(each, MODULE) for each in parts(typ)) and (
                name in names or _holds_a_layer(typ, names, depth + 1)
            ):
                return True
    return False


def call_module(call: Call, module: Instance, may_train: bool) -> Type:
    """`module(x)`. With `may_train`, the module is known not to be frozen."""
    definer = module.type.get_containing_type_info("__call__")
    x = operations.tensor_in(call.arguments[0]) if call.arguments else None
    if definer and definer.fullname == MODULE:  # some layer or other, from a list of several kinds
        if module.type.has_readable_member("forward"):
            call.complain(OPERATOR, f"{module.type.name} {pytorch_names.FORWARD}")
        given = read_tensor(call.arguments[0].type) if call.arguments else None
        return functions.finished(call, [given], unknown_tensor().write()) if given else anything()
    if x and definer and definer.fullname in (SEQUENTIAL, RESIDUAL):
        steps = map_instance_to_supertype(module, definer).args
        y = x
        for place, step in enumerate(steps):
            y = _through(call, step, y, f"{call.label} layer {place}" if len(steps) > 1 else call.label, may_train)
            if call.has_failed:
                return replace(y, shape=UNKNOWN_SHAPE).write()
        if definer.fullname == RESIDUAL:
            if clash(x.shape, y.shape):
                operations.guarded(call, lambda: _rules.residual(x.shape, y.shape))
            y = replace(y, shape=y.shape if x.shape == UNKNOWN_SHAPE else x.shape)
        return y.write()

    if x and definer and definer.fullname.startswith("typedtensor.nn.") and definer.fullname != MODULE:
        operations.require(call, x.dtype, layers.INPUTS.get(definer.name, "float"))
    is_trainable = may_train and bool(x) and holds_parameters(call, module)
    if x and _is_bare_norm(module):
        result = _layer_result(call, module, definer, is_trainable)
        return functions.map_tensors(result, lambda each: replace(each, dtype=x.dtype, device=x.device))
    return _layer_result(call, module, definer, is_trainable)


def _layer_result(call: Call, module: Instance, definer: nodes.TypeInfo | None, is_trainable: bool) -> Type:
    found = _rule_of(module) if definer and in_library(definer.fullname) else None
    shapes = operations.guarded(call, lambda: _shapes_by_rule(call, *found)) if found else None
    if shapes is None:
        return functions.result_of(call, module, is_trainable)
    # The rule has the last word on shapes, and the annotations say the rest.
    rest = replace(call, problems=[])
    result = functions.result_of(rest, module, is_trainable)
    if (asked := call.argument("need_weights")) and getattr(asked.expr, "fullname", "") == "builtins.True":
        result = transform(result, lambda part: remove_optional(part) if isinstance(part, UnionType) else None)
    call.problems += [problem for problem in rest.problems if not problem.code.code.startswith("shape")]
    remaining = iter(shapes if isinstance(shapes, list) else [shapes])
    return functions.map_tensors(result, lambda each: replace(each, shape=next(remaining, each.shape)))


def _shapes_by_rule(call: Call, rule: Any, settings: Type) -> Shape | list[Shape]:
    values = from_type(settings)
    if not isinstance(values, tuple) or len(values) != len(operations.parameters_of(rule)):
        raise Undecided
    layer = rule(*values)
    positional, keywords = operations.rule_arguments(call, layer)
    shapes: Shape | list[Shape] = ranks.apply(layer, *positional, **keywords)
    return shapes


def steps_of(call: Call, module: Instance) -> Type:
    """`sequential[index]`, or iteration over it."""
    container = map_instance_to_supertype(module, class_named(SEQUENTIAL))
    steps = container.args
    anyone = make_simplified_union(
        [item_type(each.type) or anything() if isinstance(each, UnpackType) else each for each in steps] or [anything()]
    )
    if not call.arguments:
        return instance("typing.Iterator", anyone)
    index = call.arguments[0]
    if is_a(index.type, "builtins.str"):
        return anything()
    try:
        if any(isinstance(each, UnpackType) for each in steps):
            raise Undecided
        picked = steps[call.values.of(index.expr, index.type)]
    except (Undecided, IndexError, TypeError, ValueError):
        return anyone if is_int(index.type) else container.copy_modified(args=[UnpackType(instance(TUPLE, anything()))])
    return container.copy_modified(args=list(picked)) if isinstance(picked, tuple) else picked


def moved(module: Type, slot: Slot, target: Type) -> Type:
    """The type of `module.to(device)` or `module.astype(dtype)`."""

    def change(part: Type) -> Type | None:
        placement = placement_of(part.type) if is_a(part, MODULE) else None
        if placement is None or not isinstance(part, Instance) or _is_bare_norm(part):
            return None
        variable = placement[0 if slot == "dtype" else 1]
        args = [moved(arg, slot, target) for arg in part.args]
        for index, each in enumerate(part.type.defn.type_vars):
            if (
                isinstance(variable, TypeVarType)
                and each.id == variable.id
                and len(args) == len(part.type.defn.type_vars)
            ):
                args[index] = target
        return part.copy_modified(args=args)

    return transform(module, change)
