"""Checks a value that is returned or assigned against its annotation, and keeps inferred lists of tensors honest."""

from mypy import nodes
from mypy.join import join_types
from mypy.plugin import MethodContext
from mypy.subtypes import is_subtype
from mypy.types import CallableType, Instance, Type, UnionType, get_proper_type

from typedtensor.mypy_plugin import calls
from typedtensor.mypy_plugin.calls import Argument, Call
from typedtensor.mypy_plugin.matching import Matcher
from typedtensor.mypy_plugin.names import anything, instance
from typedtensor.mypy_plugin.signatures import erased
from typedtensor.mypy_plugin.site import TAPE, Site
from typedtensor.mypy_plugin.tensors import is_any, is_tape


def _declared_type(site: Site) -> Type | None:
    checker, probe = site.checker, site.context
    if isinstance(probe, nodes.CallExpr) and probe in site.source.annotated:
        return site.source.annotated[probe].type
    function = checker.scope.current_function()
    if function is None or not checker.return_types:
        return None
    declared = checker.return_types[-1]
    return checker.get_coroutine_return_type(declared) if function.is_coroutine else declared


def signature(site: Site, default: CallableType) -> CallableType:
    """Anything passes, but an empty list or a lambda still learns from the annotation what it is."""
    declared = _declared_type(site)
    hint = anything() if declared is None else UnionType([erased(declared), anything()])
    return default.copy_modified(arg_types=[hint])


def check(site: Site, context: MethodContext, is_returned: bool) -> Type:
    declared, given, expr = _declared_type(site), context.arg_types[0][0], context.args[0][0]
    if declared is None:
        return given

    def run(call: Call) -> Type:
        matcher = Matcher(call)
        matcher.add(call.label, declared, site.adopt(call.arguments[0].type), expr)
        matcher.solve()
        # Inside its function, an omitted dtype fits any float and an omitted device any device.
        matcher.omitted["dtype"].clear()
        matcher.omitted["device"].clear()
        matcher.check()
        if any(is_tape(tape, "Traced") for tape in matcher.omitted["tape"]) and not _takes_traced(site):
            call.complain(
                TAPE,
                f"{call.label}: the result is Traced, but an omitted tape is the caller's. "
                "Say Traced in the annotation, or return it detached.",
            )
        return declared

    label = "return" if is_returned else "assignment"
    nothing = CallableType([], [], [], anything(), instance("builtins.function"))
    calls.check(Call(site, label, label, nothing, [Argument("", declared, given, expr)]), run)
    # What is left to mypy is whatever else may be wrong, such as a tensor where a pair was declared.
    return declared if not is_any(given) and is_subtype(erased(given), erased(declared)) else given


def _takes_traced(site: Site) -> bool:
    """Whether a parameter is declared Traced, so that the arguments' merged tape is too."""
    function = site.checker.scope.current_function()
    signature = function.type if function else None
    return isinstance(signature, CallableType) and any("_types.Traced" in str(each) for each in signature.arg_types)


def widen(site: Site, container: Instance, expr: nodes.Expression | None, item: Type) -> bool:
    """Let a list or dict whose type came from its first item hold this one too. False if its type was declared."""
    variable = expr.node if isinstance(expr, nodes.NameExpr) else None
    if isinstance(expr, nodes.MemberExpr) and isinstance(owner := site.type_of(expr.expr), Instance):
        symbol = owner.type.get(expr.name)
        variable = symbol.node if symbol and owner.type is site.owner else None
    if not isinstance(variable, nodes.Var) or not variable.is_inferred or expr is None:
        return False
    held = get_proper_type(container.args[-1])
    if not is_subtype(item, held):
        variable.type = container.copy_modified(args=[*container.args[:-1], join_types(held, item)])
        if isinstance(expr, nodes.NameExpr):
            site.checker.binder.put(expr, variable.type)
    return True
