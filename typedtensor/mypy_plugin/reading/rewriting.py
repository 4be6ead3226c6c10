"""Shows the plugin the expressions that mypy has no hook for, by wrapping them in calls of a `Probe`.

This changes only the syntax tree in mypy's memory. Each wrapping is done once, however often a tree is analysed.
"""

from collections.abc import Iterator

from mypy import nodes
from mypy.nodes import CallExpr, Expression, MemberExpr
from mypy.semanal import SemanticAnalyzer
from mypy.server.subexpr import get_subexpressions
from mypy.types import CallableType, Type, TypeList, UnboundType, UnionType

from typedtensor.mypy_plugin.encoding.names import PLUGIN_TYPES, find, in_library, instance
from typedtensor.mypy_plugin.reading.source import path_of, statements

PROBE = PLUGIN_TYPES + "Probe"

_prepared: dict[str, nodes.MypyFile] = {}


def _member(base: Expression, name: str, where: nodes.Context) -> MemberExpr:
    member = MemberExpr(base, name)
    member.set_line(where)
    return member


def is_probe(expr: Expression | None) -> bool:
    return (
        isinstance(expr, CallExpr)
        and isinstance(expr.callee, MemberExpr)
        and isinstance(expr.callee.expr, nodes.TempNode)
    )


def _probed(method: str, expr: Expression) -> Expression:
    if is_probe(expr):
        return expr
    call = CallExpr(
        _member(nodes.TempNode(instance(PROBE), context=expr), method, expr), [expr], [nodes.ARG_POS], [None]
    )
    call.set_line(expr)
    return call


def _written_in(annotation: Type | None) -> Iterator[Type]:
    if annotation is not None:
        yield annotation
        inner = (
            annotation.args
            if isinstance(annotation, UnboundType)
            else annotation.items
            if isinstance(annotation, (UnionType, TypeList))
            else ()
        )
        for each in inner:
            yield from _written_in(each)


def expose(semantics: SemanticAnalyzer, written: UnboundType) -> None:
    """Wrap the values that an annotation of ours is declared for: returned, assigned or given as a default."""
    statement = semantics.statement

    def declares(annotation: Type | None) -> bool:
        return any(each is written for each in _written_in(annotation))

    if not find(PROBE):
        return
    name_callees(semantics.cur_mod_node)
    if isinstance(statement, nodes.FuncDef) and isinstance(statement.type, CallableType):
        # mypy checks such a body before any caller, who needs the notes on it.
        statement.def_or_infer_vars = not in_library(semantics.cur_mod_id) or statement.def_or_infer_vars
        if declares(statement.type.ret_type) and not statement.is_generator:
            for inner in statements(statement.body, nested=False):
                if isinstance(inner, nodes.ReturnStmt) and inner.expr is not None:
                    inner.expr = _probed("returned", inner.expr)
        for argument, annotation in zip(statement.arguments, statement.type.arg_types, strict=False):
            default = argument.initializer
            if default and written.name.endswith("Dim") and declares(annotation) and not _is_absent(default):
                argument.initializer = _probed("default", default)
    elif isinstance(statement, nodes.AssignmentStmt) and declares(statement.unanalyzed_type):
        is_field = semantics.is_class_scope() and isinstance(statement.rvalue, CallExpr)  # dataclasses look for field()
        if not isinstance(statement.rvalue, nodes.TempNode) and not is_field and not _is_absent(statement.rvalue):
            statement.rvalue = _probed("assigned", statement.rvalue)


def _is_absent(expr: Expression) -> bool:
    return isinstance(expr, nodes.EllipsisExpr) or (isinstance(expr, nodes.NameExpr) and expr.name == "None")


def name_callees(tree: nodes.MypyFile) -> None:
    """Turn `super().f(x)`, `fs[0](x)` and `wrap(f)(x)` into calls of `Held.call`, since only a named call has hooks.

    What `reveal_type` and `assert_type` are given is wrapped too, to take the plugin's private notes off it.
    """
    if _prepared.get(tree.fullname) is tree or tree.is_stub or not find(PROBE):
        return
    _prepared[tree.fullname] = tree
    for expr in get_subexpressions(tree):
        if (
            isinstance(expr, CallExpr)
            and expr.args
            and isinstance(expr.callee, (nodes.SuperExpr, nodes.IndexExpr, CallExpr))
        ):
            expr.callee = _member(_probed("hold", expr.callee), "call", expr.callee)
        elif (
            isinstance(expr, CallExpr) and expr.args and path_of(expr.callee)[-1:] in (["reveal_type"], ["assert_type"])
        ):
            expr.args[0] = _probed("shown", expr.args[0])
            if isinstance(expr.analyzed, (nodes.RevealExpr, nodes.AssertTypeExpr)):
                expr.analyzed.expr = expr.args[0]


def unwrapped(callee: Expression) -> Expression:
    """The callee as it was written."""
    if isinstance(callee, MemberExpr) and isinstance(callee.expr, CallExpr) and is_probe(callee.expr):
        return callee.expr.args[0]
    return callee


def uses_tensors(tree: nodes.MypyFile) -> bool:
    return _prepared.get(tree.fullname) is tree
