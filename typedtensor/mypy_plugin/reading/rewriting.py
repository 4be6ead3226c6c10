"""Shows the plugin the expressions that mypy has no hook for, by wrapping them in calls of a `Probe`.

This changes only the syntax tree in mypy's memory. Each wrapping is done once, however often a tree is analysed.
"""

from collections.abc import Iterator

from mypy import nodes
from mypy.constant_fold import constant_fold_expr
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


def probed(method: str, expr: Expression) -> Expression:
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
                    inner.expr = probed("returned", inner.expr)
        for argument, annotation in zip(statement.arguments, statement.type.arg_types, strict=False):
            default = argument.initializer
            if default and written.name.endswith("Dim") and declares(annotation) and not _is_absent(default):
                argument.initializer = probed("default", default)
    elif isinstance(statement, nodes.AssignmentStmt) and declares(statement.unanalyzed_type):
        is_field = semantics.is_class_scope() and isinstance(statement.rvalue, CallExpr)  # dataclasses look for field()
        if not isinstance(statement.rvalue, nodes.TempNode) and not is_field and not _is_absent(statement.rvalue):
            is_default = semantics.is_class_scope() and written.name.endswith("Dim")
            statement.rvalue = probed("default" if is_default else "assigned", statement.rvalue)


def default_for(semantics: SemanticAnalyzer, written: UnboundType) -> int | None:
    """The default of the parameter or the field that has just this annotation.

    A method's is left out, or else mypy would hold an override to the same default.
    """
    statement, default = semantics.statement, None
    if isinstance(statement, nodes.FuncDef) and isinstance(statement.type, CallableType):
        pairs = zip(statement.arguments, statement.type.arg_types, strict=False)
        if not semantics.is_class_scope() or statement.name == "__init__":
            default = next((each.initializer for each, annotation in pairs if annotation is written), None)
    elif isinstance(statement, nodes.AssignmentStmt) and statement.unanalyzed_type is written:
        default = statement.rvalue if semantics.is_class_scope() else None
    default = default.args[0] if isinstance(default, CallExpr) and is_probe(default) else default
    value = default and constant_fold_expr(default, semantics.cur_mod_id)
    return value if type(value) is int else None


def _is_absent(expr: Expression) -> bool:
    return isinstance(expr, nodes.EllipsisExpr) or (isinstance(expr, nodes.NameExpr) and expr.name == "None")


def name_callees(tree: nodes.MypyFile) -> None:
    """Turn `super().f(x)`, `fs[0](x)` and `wrap(f)(x)` into calls of `Held.call`, since only a named call has hooks.

    What `reveal_type` and `assert_type` are given is wrapped too, to take the plugin's private notes off it.
    """
    if _prepared.get(tree.fullname) is tree or tree.is_stub or not find(PROBE):
        return
    _prepared[tree.fullname] = tree
    for block in [each for top in tree.defs for each in statements(top) if isinstance(each, nodes.Block)]:
        block.body = _with_sums_closed(block.body)
    tree.defs = _with_sums_closed(tree.defs)
    for expr in get_subexpressions(tree):
        if (
            isinstance(expr, CallExpr)
            and expr.args
            and isinstance(expr.callee, (nodes.SuperExpr, nodes.IndexExpr, CallExpr))
        ):
            expr.callee = _member(probed("hold", expr.callee), "call", expr.callee)
        elif (
            isinstance(expr, CallExpr) and expr.args and path_of(expr.callee)[-1:] in (["reveal_type"], ["assert_type"])
        ):
            expr.args[0] = probed("revealed" if path_of(expr.callee)[-1] == "reveal_type" else "shown", expr.args[0])
            if isinstance(expr.analyzed, (nodes.RevealExpr, nodes.AssertTypeExpr)):
                expr.analyzed.expr = expr.args[0]


def _with_sums_closed(block: list[nodes.Statement]) -> list[nodes.Statement]:
    """After `total = 0` and a loop that adds tensors to it, the total is a tensor. mypy would allow for no turns."""
    closed, zeros = [], set()
    for statement in block:
        closed.append(statement)
        if isinstance(statement, nodes.AssignmentStmt):
            targets, value = statement.lvalues[0], statement.rvalue
            pairs = (
                zip(targets.items, value.items, strict=False)
                if isinstance(targets, nodes.TupleExpr) and isinstance(value, nodes.TupleExpr)
                else [(each, value) for each in statement.lvalues]
            )
            zeros |= {
                name.name
                for name, start in pairs
                if isinstance(name, nodes.NameExpr)
                and isinstance(start, (nodes.IntExpr, nodes.FloatExpr))
                and start.value == 0
            }
        elif zeros and not isinstance(statement, nodes.OperatorAssignmentStmt):
            added = {name.name: name for each in statements(statement, nested=False) if (name := _added_to(each))}
            for name in (
                added[each]
                for each in sorted(zeros & set(added))
                if not isinstance(statement, (nodes.FuncDef, nodes.Decorator, nodes.ClassDef))
            ):
                closed.append(nodes.AssignmentStmt([name], probed("summed", name)))
                closed[-1].set_line(statement.end_line or statement.line)
    return closed if len(closed) > len(block) else block


def _added_to(statement: nodes.Statement) -> nodes.NameExpr | None:
    """The variable of `total += x` or `total = total + x`."""
    target: Expression | None = None
    if isinstance(statement, nodes.OperatorAssignmentStmt):
        target = statement.lvalue
    elif isinstance(statement, nodes.AssignmentStmt) and isinstance(statement.rvalue, nodes.OpExpr):
        target = statement.rvalue.left
        while isinstance(target, nodes.OpExpr):
            target = target.left
        target = target if path_of(target) == path_of(statement.lvalues[0]) else None
    return target if isinstance(target, nodes.NameExpr) else None


def unwrapped(callee: Expression) -> Expression:
    """The callee as it was written."""
    if isinstance(callee, MemberExpr) and isinstance(callee.expr, CallExpr) and is_probe(callee.expr):
        return callee.expr.args[0]
    return callee


def uses_tensors(tree: nodes.MypyFile) -> bool:
    return _prepared.get(tree.fullname) is tree
