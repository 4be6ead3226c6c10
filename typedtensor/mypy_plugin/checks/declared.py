"""Checks a value that is returned or assigned against its annotation, and keeps inferred lists of tensors honest."""

from mypy import nodes
from mypy.join import join_types
from mypy.plugin import MethodContext, MethodSigContext
from mypy.subtypes import is_subtype
from mypy.types import CallableType, Instance, TupleType, Type, TypeVarType, UnionType, UnpackType, get_proper_type

from typedtensor._rules import mismatches
from typedtensor.mypy_plugin.checks import calls
from typedtensor.mypy_plugin.checks.calls import Argument, Call, no_signature
from typedtensor.mypy_plugin.checks.matching import Matcher
from typedtensor.mypy_plugin.encoding.names import TUPLE, anything, instance, parts, transform
from typedtensor.mypy_plugin.encoding.signatures import erased, role_of
from typedtensor.mypy_plugin.encoding.tensors import SLOTS, Slot, is_any, is_tape
from typedtensor.mypy_plugin.reading.site import SHAPE, TAPE, Problem, Site
from typedtensor.mypy_plugin.summaries import results


def _declared_type(site: Site) -> Type | None:
    checker, probe = site.checker, site.context
    if isinstance(probe, nodes.CallExpr) and probe in site.source.assignments:
        return site.source.assignments[probe].type
    function = checker.scope.current_function()
    if function is None or not checker.return_types:
        return None
    declared = checker.return_types[-1]
    return checker.get_coroutine_return_type(declared) if function.is_coroutine else declared


def signature(site: Site, context: MethodSigContext) -> CallableType:
    """Anything passes, but an empty list or a lambda still learns from the annotation what it is."""
    declared = _declared_type(site)
    hint = anything() if declared is None else UnionType([erased(declared), anything()])
    return context.default_signature.copy_modified(arg_types=[hint])


def match(site: Site, label: str, declared: Type, given: Type, expr: nodes.Expression | None) -> dict[Slot, list[Type]]:
    """Check a value against its annotation, and give what it has where that omits something."""
    found: dict[Slot, list[Type]] = {slot: [] for slot in SLOTS}

    def run(call: Call) -> Type:
        matcher = Matcher(call)
        matcher.add(label, site.adopt(declared), site.adopt(call.arguments[0].type), expr)
        matcher.solve()
        for slot in SLOTS:
            found[slot] += matcher.omitted[slot]
        # Inside its function, an omitted dtype fits any float and an omitted device any device.
        matcher.omitted["dtype"].clear()
        matcher.omitted["device"].clear()
        matcher.check()
        starts_a_tape = any(is_tape(tape, "Traced") for tape in matcher.omitted["tape"]) and not _takes_traced(site)
        if starts_a_tape and label == "return":
            call.complain(TAPE, mismatches.omitted_tape(label))
        return declared

    calls.check(Call(site, label, label, no_signature(), [Argument("", declared, given, expr)]), run)
    return found


def _without_strays(site: Site, declared: Type) -> Type:
    """A result can say Traced only after a dtype and a device. A `DT` or `Dev` that no argument has says nothing."""
    function = site.checker.scope.current_function()
    if function is None or not isinstance(signature := function.type, CallableType):
        return declared
    given = {part.id for each in signature.arg_types for part in parts(each) if isinstance(part, TypeVarType)}
    strays = {each.id for each in signature.variables if role_of(each) in ("dtype", "device")} - given
    if not strays:
        return declared
    return transform(declared, lambda part: anything() if isinstance(part, TypeVarType) and part.id in strays else None)


def check(label: str, site: Site, context: MethodContext) -> Type:
    declared, given = _declared_type(site), context.arg_types[0][0]
    if declared is None:
        return given
    expr = context.args[0][0]
    found = match(site, label, _without_strays(site, declared), given, expr)
    if label == "return":
        results.record(site, found)
    _fill_in(site, declared, given)
    # What is left to mypy is whatever else may be wrong, such as a tensor where a pair was declared.
    return declared if not is_any(given) and is_subtype(erased(given), erased(declared)) else given


def _fill_in(site: Site, declared: Type, given: Type) -> None:
    """Let a variable keep what its annotation leaves out: a layer's settings, and more if it is assigned only once."""
    statement = site.source.assignments.get(site.context) if isinstance(site.context, nodes.CallExpr) else None
    target = statement.lvalues[0] if statement else None
    wanted, found = get_proper_type(declared), get_proper_type(given)
    if not isinstance(target, nodes.RefExpr) or not isinstance(variable := target.node, nodes.Var):
        return
    if isinstance(wanted, Instance) and isinstance(found, Instance) and wanted.type is found.type:
        is_constant = isinstance(target, nodes.NameExpr) and site.source.only_binding(target.name, variable)
        roles = ("args", *SLOTS) if is_constant and not variable.info else ("args",)
        rows = zip(wanted.type.defn.type_vars, wanted.args, found.args, strict=False)
        args = [new if role_of(each) in roles and is_any(old) else old for each, old, new in rows]
        if len(args) == len(wanted.args):
            variable.type = wanted.copy_modified(args=args)


def _takes_traced(site: Site) -> bool:
    """Whether a parameter is declared Traced, so that the arguments' merged tape is too."""
    function = site.checker.scope.current_function()
    given = function.type.arg_types if function and isinstance(function.type, CallableType) else []
    return any(is_tape(part, "Traced") for each in given for part in parts(each))


def unpacked(site: Site, result: Type, subject: str) -> Type:
    """A tuple, unless it is assigned to another number of names. `subject` words that, given its length."""
    items = get_proper_type(result)
    statement = site.source.assignments.get(site.context) if isinstance(site.context, nodes.Expression) else None
    target = statement.lvalues[0] if statement else None
    if not isinstance(items, TupleType) or not isinstance(target, (nodes.TupleExpr, nodes.ListExpr)):
        return result
    is_open = any(isinstance(each, (UnpackType, nodes.StarExpr)) for each in (*items.items, *target.items))
    if is_open or len(items.items) == len(target.items):
        return result
    site.report(Problem(SHAPE, f"{subject.format(len(items.items))}, but {len(target.items)} names take them"))
    return instance(TUPLE, anything())


def inferred_variable(site: Site, expr: nodes.Expression | None) -> nodes.Var | None:
    """The variable or own attribute that `expr` is, if it has no annotation."""
    variable = expr.node if isinstance(expr, nodes.NameExpr) else None
    if isinstance(expr, nodes.MemberExpr) and isinstance(owner := site.type_of(expr.expr), Instance):
        symbol = owner.type.get(expr.name)
        variable = symbol.node if symbol and owner.type is site.owner else None
    return variable if isinstance(variable, nodes.Var) and variable.is_inferred else None


def widen(site: Site, container: Instance, expr: nodes.Expression | None, item: Type) -> bool:
    """Let a list or dict whose type came from its first item hold this one too. False if its type was declared."""
    variable = inferred_variable(site, expr)
    if variable is None or expr is None:
        return False
    held = get_proper_type(container.args[-1])
    if not is_subtype(item, held):
        variable.type = container.copy_modified(args=[*container.args[:-1], join_types(held, item)])
        if isinstance(expr, nodes.NameExpr):
            site.checker.binder.put(expr, variable.type)
    return True
