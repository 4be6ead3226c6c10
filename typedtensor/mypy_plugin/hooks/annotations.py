"""Gives annotations their meaning: `Dim` and its arithmetic, and the parameters that a tensor or a module omits."""

from mypy import nodes
from mypy.plugin import AnalyzeTypeContext
from mypy.semanal import SemanticAnalyzer
from mypy.semanal_shared import has_placeholder
from mypy.typeanal import TypeAnalyser
from mypy.types import Type, TypeVarType, UnboundType, UnionType, UnpackType

from typedtensor.mypy_plugin.encoding.names import (
    DEFAULTED,
    MODULE,
    PLUGIN_TYPES,
    TENSOR,
    TUPLE,
    TYPES,
    anything,
    find,
    in_library,
    instance,
    members,
    mentions_ours,
    transform,
)
from typedtensor.mypy_plugin.encoding.shapes import dim_type, simplified
from typedtensor.mypy_plugin.encoding.signatures import role_of
from typedtensor.mypy_plugin.encoding.tensors import SLOTS, is_omitted, omitted
from typedtensor.mypy_plugin.reading import rewriting
from typedtensor.mypy_plugin.reading.site import placement_of

_ARITIES = {TYPES + "Dim": 1, TYPES + "Add": 2, TYPES + "Sub": 2, TYPES + "Mul": 2, TYPES + "Div": 2}

_BACKWARD_HOMES = ("typedtensor._gradients", "typedtensor.optim._optimizer")

# The names for which mypy is to do its usual analysis, just once. A hook has no other way to ask for it.
_declined: set[str] = set()


def is_handled(fullname: str) -> bool:
    if fullname in _declined:
        _declined.remove(fullname)
        return False
    if fullname == TENSOR or fullname in _ARITIES:
        return True
    node = find(fullname)
    if isinstance(node, nodes.TypeAlias):
        return not node.no_args and not has_placeholder(node.target) and mentions_ours(node.target)
    return isinstance(node, nodes.TypeInfo) and node.has_base(MODULE)


def _usual(analyzer: TypeAnalyser, fullname: str, written: UnboundType, args: list[Type]) -> Type:
    _declined.add(fullname)
    try:
        padded = UnboundType(
            written.name, args, line=written.line, column=written.column, empty_tuple_index=written.empty_tuple_index
        )
        return analyzer.visit_unbound_type_nonoptional(padded, False)
    finally:
        _declined.discard(fullname)


def _padded(info: nodes.TypeInfo, given: list[Type], is_base: bool) -> list[Type]:
    """A class's arguments, with those put in that may be left out."""
    variables = info.defn.type_vars
    if info.has_type_var_tuple_type and len(variables) == 1 and not given:
        return [UnpackType(instance(TUPLE, anything()))]
    if info.has_type_var_tuple_type or len(given) >= len(variables):
        return given
    roles = [role_of(variable) for variable in variables]
    args = list(given)
    if "args" in roles and len(args) >= roles.index("args"):
        args.insert(roles.index("args"), anything())
    missing = roles[len(args) :]
    # A bare `Tensor`, `nn.Module` or `MLP` says nothing at all.
    if is_base or info.fullname == MODULE or (not given and any(role not in SLOTS for role in missing)):
        return args + [anything() for _ in missing] if all(missing) else given
    slots = [slot for role in missing for slot in SLOTS if slot == role]
    return args + [omitted(slot) for slot in slots] if len(slots) == len(missing) else given


def pad_application(callee: nodes.Expression) -> None:
    """`MLP[In, Out](...)` may leave out what an annotation may, though mypy reads it as an expression."""
    applied = callee.analyzed if isinstance(callee, nodes.IndexExpr) else None
    if isinstance(applied, nodes.TypeApplication) and isinstance(applied.expr, nodes.RefExpr):
        info = applied.expr.node
        if isinstance(info, nodes.TypeInfo) and info.has_base(MODULE):
            applied.types = _padded(info, applied.types, is_base=True)


def _settled(typ: Type, semantics: SemanticAnalyzer) -> Type:
    """Outside a signature there is no caller. In a module, the dtype and the device are the module's."""
    statement = semantics.statement
    is_signature = isinstance(statement, nodes.FuncDef)
    is_method = (
        isinstance(statement, nodes.FuncDef)
        and semantics.is_class_scope()
        and not statement.is_static
        and not statement.is_class
    )
    in_module = semantics.type is not None and (is_method or isinstance(statement, nodes.AssignmentStmt))
    placement = placement_of(semantics.type) if semantics.type and in_module else None

    def change(part: Type) -> Type | None:
        for index, slot in enumerate(SLOTS):
            if is_omitted(part, slot):
                if placement and slot != "tape":
                    return _invariant(placement[index])
                return part if is_signature else anything()
        return None

    return transform(typ, change)


def _invariant(typ: Type) -> Type:
    if isinstance(typ, TypeVarType):
        typ = typ.copy_modified()
        typ.variance = nodes.INVARIANT
    return typ


def _is_backward(statement: nodes.Statement | None) -> bool:
    return isinstance(statement, nodes.FuncDef) and statement.name in ("backward", "backward_step")


def analyze(fullname: str, context: AnalyzeTypeContext) -> Type:
    analyzer, written = context.api, context.type
    assert isinstance(analyzer, TypeAnalyser)
    semantics, node, args = analyzer.api, find(fullname), list(written.args)
    if not isinstance(semantics, SemanticAnalyzer):
        return _usual(analyzer, fullname, written, args)
    if fullname in _ARITIES:
        holder = PLUGIN_TYPES + fullname.removeprefix(TYPES)
        if len(args) != _ARITIES[fullname] or not find(holder):
            return _usual(analyzer, fullname, written, args)
        typ: Type = instance(holder, *analyzer.anal_array(args))
        default = rewriting.default_for(semantics, written) if fullname == TYPES + "Dim" else None
        if default is not None:
            typ = instance(DEFAULTED, *analyzer.anal_array(args), dim_type(default))
    else:
        is_renaming = analyzer.defining_alias and not args and analyzer.nesting_level == 0
        if isinstance(node, nodes.TypeInfo) and not is_renaming:
            args = _padded(node, args, is_base=isinstance(semantics.statement, nodes.ClassDef))
        if fullname == TENSOR and semantics.cur_mod_id in _BACKWARD_HOMES and _is_backward(semantics.statement):
            # Its annotation is for other checkers. mypy would answer it with "Invalid self argument".
            args[:] = [anything()] * len(args)
        typ = _usual(analyzer, fullname, written, args)
        if not analyzer.defining_alias and not has_placeholder(typ):
            typ = _settled(typ, semantics)
    if not analyzer.defining_alias:
        rewriting.expose(semantics, written)
    if fullname in _ARITIES and fullname != TYPES + "Dim" and not has_placeholder(typ) and not analyzer.defining_alias:
        typ = simplified(typ)
    typ.set_line(written)
    return typ


def relax_variance(info: nodes.TypeInfo) -> None:
    """Make tensors and modules covariant to mypy, while the plugin goes on holding them to invariance.

    Otherwise a list of two tensors of different sizes is a list of objects, and no tensor fits `Shape[B, int]`.
    """
    if info.fullname != TENSOR and not info.has_base(MODULE):
        return
    for index, variable in enumerate(info.defn.type_vars):
        if isinstance(variable, TypeVarType) and (role_of(variable) or in_library(info.fullname)):
            relaxed = variable.copy_modified()
            relaxed.variance = nodes.COVARIANT
            if (
                role_of(variable) == "dim"
            ):  # mypy joins `C` and `2*C` to `object`, and gives up if that is out of bounds
                relaxed.upper_bound = UnionType([members(variable.upper_bound)[0], anything()])
            info.defn.type_vars[index] = relaxed
