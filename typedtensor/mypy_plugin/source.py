"""What can be read off a file's syntax: where names get their values, what is frozen, what is thrown away."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from mypy import nodes
from mypy.nodes import Expression, MemberExpr, NameExpr, Statement
from mypy.server.subexpr import get_subexpressions

_ACTIVATIONS = frozenset({"relu", "leaky_relu", "gelu", "silu", "elu", "tanh", "sigmoid", "dropout"})
_MUTATORS = frozenset({"append", "extend", "insert", "pop", "remove", "clear", "sort", "reverse"})


def _children(statement: Statement) -> Iterator[Statement | None]:
    if isinstance(statement, nodes.Block):
        yield from statement.body
    elif isinstance(statement, nodes.IfStmt):
        yield from (*statement.body, statement.else_body)
    elif isinstance(statement, (nodes.ForStmt, nodes.WhileStmt)):
        yield from (statement.body, statement.else_body)
    elif isinstance(statement, nodes.TryStmt):
        yield from (statement.body, *statement.handlers, statement.else_body, statement.finally_body)
    elif isinstance(statement, (nodes.WithStmt, nodes.FuncDef)):
        yield statement.body
    elif isinstance(statement, nodes.MatchStmt):
        yield from statement.bodies
    elif isinstance(statement, nodes.ClassDef):
        yield statement.defs
    elif isinstance(statement, nodes.Decorator):
        yield statement.func
    elif isinstance(statement, nodes.OverloadedFuncDef):
        yield from (*statement.items, statement.impl)


def statements(root: Statement, nested: bool = True) -> Iterator[Statement]:
    """`root` and the statements in it. Without `nested`, not those of inner functions and classes."""
    yield root
    for child in _children(root):
        if child is not None and (nested or not isinstance(child, (nodes.FuncDef, nodes.ClassDef))):
            yield from statements(child, nested)


def path_of(expr: Expression | None) -> list[str]:
    """The names in `a.b[0].c()`."""
    if isinstance(expr, NameExpr):
        return [expr.name]
    if isinstance(expr, MemberExpr):
        return [*path_of(expr.expr), expr.name]
    if isinstance(expr, nodes.IndexExpr):
        return path_of(expr.base)
    return path_of(expr.callee) if isinstance(expr, nodes.CallExpr) else []


def called_names(root: nodes.Node) -> set[str]:
    calls = [expr for expr in get_subexpressions(root) if isinstance(expr, nodes.CallExpr)]
    return {call.callee.name for call in calls if isinstance(call.callee, (NameExpr, MemberExpr))}


def _chained_call(loop: nodes.ForStmt) -> Expression | None:
    """The call in a loop whose whole body is `x = layer(x)`, perhaps with an activation after it."""
    step = loop.body.body[0]
    if len(loop.body.body) != 1 or not isinstance(step, nodes.AssignmentStmt) or not isinstance(loop.index, NameExpr):
        return None
    call = step.rvalue
    while isinstance(call, nodes.CallExpr) and isinstance(call.callee, MemberExpr) and call.callee.name in _ACTIVATIONS:
        call = call.callee.expr
    if not isinstance(call, nodes.CallExpr) or len(call.args) != 1:
        return None
    names = [each.name if isinstance(each, NameExpr) else None for each in (call.callee, call.args[0], step.lvalues[0])]
    return call if names[0] == loop.index.name and names[1] and names[1] == names[2] else None


@dataclass(frozen=True)
class Binding:
    """One assignment. The target gets `value[part]`, and `value` is None where that cannot be followed."""

    target: NameExpr | MemberExpr
    value: Expression | None
    part: int | slice | None = None


class Source:
    """Everything is filed by name, because the daemon makes new variables for the same syntax tree."""

    def __init__(self, tree: nodes.MypyFile) -> None:
        self.statements = tree.defs
        self.bindings: dict[str, list[Binding]] = defaultdict(list)
        self.mutated: set[str] = set()
        self.frozen: set[str] = set()
        self.called: set[str] = set()
        self.discarded: set[Expression] = set()
        self.restated: set[nodes.Context] = set()
        self.chains: dict[Expression, Expression] = {}  # the call in a loop that chains layers, and the layers
        self.assignments: dict[Expression, nodes.AssignmentStmt] = {}
        self._conditional: list[range] = []
        for top in tree.defs:
            for statement in statements(top):
                self._read_statement(statement)
        for expr in get_subexpressions(tree):
            self._read_expression(expr)

    def _read_statement(self, statement: Statement) -> None:
        if isinstance(statement, nodes.AssignmentStmt):
            self.assignments[statement.rvalue] = statement
            for target in statement.lvalues:
                self._bind(target, statement.rvalue)
        elif isinstance(statement, nodes.OperatorAssignmentStmt):
            self._bind(statement.lvalue, None)
        elif isinstance(statement, nodes.ForStmt):
            self._bind(statement.index, None)
            if (call := _chained_call(statement)) is not None:
                self.chains[call] = statement.expr
        elif isinstance(statement, nodes.WithStmt):
            for each in filter(None, statement.target):
                self._bind(each, None)
        elif isinstance(statement, nodes.DelStmt):
            self._bind(statement.expr, None)
        elif isinstance(statement, nodes.ExpressionStmt):
            self.discarded.add(statement.expr)
        elif isinstance(statement, (nodes.IfStmt, nodes.TryStmt, nodes.MatchStmt)):
            self._note_conditional(statement)

    def _read_expression(self, expr: Expression) -> None:
        if isinstance(expr, nodes.AssignmentExpr):
            self._bind(expr.target, None)
        elif isinstance(expr, nodes.ConditionalExpr):
            self._note_conditional(expr)
        elif isinstance(expr, MemberExpr) and expr.name in _MUTATORS:
            self.mutated.update(path_of(expr.expr)[-1:])
        elif isinstance(expr, MemberExpr) and expr.name == "freeze":
            self.frozen.update(path_of(expr))
        elif isinstance(expr, MemberExpr) and expr.name == "expect_shape":
            self.restated.update(get_subexpressions(expr.expr))
        elif isinstance(expr, nodes.CallExpr):
            self.called.update(path_of(expr.callee)[-1:])

    def _note_conditional(self, node: nodes.Context) -> None:
        self._conditional.append(range(node.line, (node.end_line or node.line) + 1))

    def _bind(self, target: Expression, value: Expression | None, part: int | slice | None = None) -> None:
        if isinstance(target, (NameExpr, MemberExpr)):
            self.bindings[target.name].append(Binding(target, value, part))
            if value is not None and "freeze" in path_of(value):
                self.frozen.add(target.name)
        elif isinstance(target, nodes.IndexExpr):
            self.mutated.update(path_of(target)[-1:])
        elif isinstance(target, (nodes.TupleExpr, nodes.ListExpr)):
            count, starred = len(target.items), False
            value = value if part is None else None
            for index, item in enumerate(target.items):
                if isinstance(item, nodes.StarExpr):
                    starred = True
                    self._bind(item.expr, value, slice(index, index + 1 - count or None))
                else:
                    self._bind(item, value, index - count if starred else index)

    def only_binding(self, name: str, variable: object) -> Binding | None:
        """The assignment that gives a variable its value, if there is just one."""
        if not isinstance(variable, nodes.Var) or variable.is_argument:
            return None
        if variable.info:  # an attribute, which any `x.name = ...` may be setting unless it defines another class's
            found = [each for each in self.bindings.get(name, ()) if isinstance(each.target, MemberExpr)]
            found = [each for each in found if each.target.node in (None, variable)]
        else:
            found = [each for each in self.bindings.get(name, ()) if each.target.node is variable]
        return found[0] if len(found) == 1 and found[0].target.node is variable else None

    def is_conditional(self, line: int) -> bool:
        return any(line in lines for lines in self._conditional)
