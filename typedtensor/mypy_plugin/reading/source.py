"""What can be read off a file's syntax: where names get their values, what is frozen, what is thrown away."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from mypy import nodes
from mypy.nodes import Expression, MemberExpr, NameExpr, Statement
from mypy.server.subexpr import get_subexpressions
from mypy.types import Type

from typedtensor.mypy_plugin import report
from typedtensor.mypy_plugin.report import Span

CONSTRUCTORS = ("__init__", "__post_init__")
MUTATORS = frozenset({"append", "extend", "insert", "pop", "remove", "clear", "sort", "reverse"})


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


def span_of(node: nodes.Context) -> Span:
    return Span(node.line, node.column, node.end_line or node.line, node.end_column or node.column)


def path_of(expr: Expression | None) -> list[str]:
    """The names in `a.b[0].c()`."""
    if isinstance(expr, NameExpr):
        return [expr.name]
    if isinstance(expr, MemberExpr):
        return [*path_of(expr.expr), expr.name]
    if isinstance(expr, nodes.IndexExpr):
        return path_of(expr.base)
    return path_of(expr.callee) if isinstance(expr, nodes.CallExpr) else []


def is_anothers(expr: Expression | None) -> bool:
    """Whether it is an attribute of something other than `self`."""
    return isinstance(expr, MemberExpr) and not (isinstance(expr.expr, NameExpr) and expr.expr.name == "self")


def called_names(root: nodes.Node) -> set[str]:
    calls = [expr for expr in get_subexpressions(root) if isinstance(expr, nodes.CallExpr)]
    return {call.callee.name for call in calls if isinstance(call.callee, (NameExpr, MemberExpr))}


def _compared(test: Expression, comparison: str, conjunction: str) -> Iterator[tuple[Expression, Expression]]:
    if isinstance(test, nodes.OpExpr) and test.op == conjunction:
        for side in (test.left, test.right):
            yield from _compared(side, comparison, conjunction)
    elif isinstance(test, nodes.ComparisonExpr):
        yield from ((left, right) for found, left, right in test.pairwise() if found == comparison)


def _branches_on_the_turn(loop: nodes.ForStmt) -> Iterator[range]:
    """The lines under `if i == 0` and its like, where `i` is the loop's variable."""
    counters = {each.name for each in get_subexpressions(loop.index) if isinstance(each, NameExpr)}
    branches: list[tuple[Expression, nodes.Context]] = [
        (each.expr[0], each) for each in statements(loop.body) if isinstance(each, nodes.IfStmt)
    ]
    branches += [(each.cond, each) for each in get_subexpressions(loop.body) if isinstance(each, nodes.ConditionalExpr)]
    for test, branch in branches:
        left = test.operands[0] if isinstance(test, nodes.ComparisonExpr) else test
        if isinstance(left, NameExpr) and left.name in counters:
            yield range(branch.line, (branch.end_line or branch.line) + 1)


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
        self.replaced: set[str] = set()  # the attributes that are set from outside their objects
        self.replaced_by_self: set[str] = set()  # those of them that are set as `self.part.attribute`
        self.equalities: list[tuple[range, Expression, Expression]] = []  # and the lines on which each holds
        self.freezes_at_large = False  # whether some `freeze` does not name the layers that it reaches
        self.replaces_at_large = False  # whether `set_submodule` is used, which may reach any layer
        self.called: set[str] = set()
        self.discarded: set[Expression] = set()
        self.restated: set[nodes.Context] = set()
        self.assignments: dict[Expression, nodes.AssignmentStmt] = {}
        self.faulty_lines: set[int] = set()  # where a mistake has been reported, as the file is checked
        self.followed: Callable[[nodes.Context], Type | None] | None = None  # what the interpreter knows
        self.expressions: dict[Span, report.Expression] = {}
        self._for_some_turns: list[range] = []
        self._conditional: list[range] = []
        self._note_equalities(tree.defs)
        for top in tree.defs:
            for statement in statements(top):
                self._read_statement(statement)
        for expr in get_subexpressions(tree):
            self._read_expression(expr)

    def _read_statement(self, statement: Statement) -> None:
        if isinstance(statement, nodes.Block):
            self._note_equalities(statement.body)
        if isinstance(statement, nodes.AssignmentStmt):
            self.assignments[statement.rvalue] = statement
            for target in statement.lvalues:
                self._bind(target, statement.rvalue)
        elif isinstance(statement, nodes.OperatorAssignmentStmt):
            self._bind(statement.lvalue, None)
        elif isinstance(statement, nodes.ForStmt):
            self._bind(statement.index, None)
            self._for_some_turns += _branches_on_the_turn(statement)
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
        elif isinstance(expr, MemberExpr) and expr.name in MUTATORS:
            self.mutated.update(path_of(expr.expr)[-1:])
        elif isinstance(expr, MemberExpr) and expr.name == "freeze":
            self.frozen.update(path_of(expr))
            root = path_of(expr)[0]
            is_loop_variable = any(each.value is None for each in self.bindings.get(root, ()))
            self.freezes_at_large |= path_of(expr.expr) == ["self"] or is_loop_variable
        elif isinstance(expr, MemberExpr) and expr.name == "expect_shape":
            self.restated.update(get_subexpressions(expr.expr))
        elif isinstance(expr, nodes.CallExpr):
            self.called.update(name := path_of(expr.callee)[-1:])
            self.replaces_at_large |= name == ["set_submodule"]
            if name == ["add_lora"] and expr.args:
                self.frozen.update(path_of(expr.args[0]))
                self.freezes_at_large |= path_of(expr.args[0]) == ["self"]

    def _note_equalities(self, block: list[Statement]) -> None:
        """`assert a == b`, `if a != b: raise`, and the body of `if a == b`."""
        for each in block:
            after = range((each.end_line or each.line) + 1, (block[-1].end_line or block[-1].line) + 1)
            if isinstance(each, nodes.AssertStmt):
                self.equalities += [(after, *sides) for sides in _compared(each.expr, "==", "and")]
            elif isinstance(each, nodes.IfStmt) and each.body[0].body:  # mypy empties one that cannot be reached
                last = each.body[0].body[-1]
                inside = range(each.line, (last.end_line or last.line) + 1)
                self.equalities += [(inside, *sides) for sides in _compared(each.expr[0], "==", "and")]
                if isinstance(last, (nodes.RaiseStmt, nodes.ReturnStmt, nodes.ContinueStmt)):
                    self.equalities += [(after, *sides) for sides in _compared(each.expr[0], "!=", "or")]

    def _note_conditional(self, node: nodes.Context) -> None:
        self._conditional.append(range(node.line, (node.end_line or node.line) + 1))

    def _bind(self, target: Expression, value: Expression | None, part: int | slice | None = None) -> None:
        outer = target.base if isinstance(target, nodes.IndexExpr) else target
        if (
            isinstance(outer, MemberExpr)
            and is_anothers(outer)
            and path_of(value)[: len(path_of(outer))] != path_of(outer)
        ):
            self.replaced.add(outer.name)
            self.replaced_by_self.update([outer.name] if path_of(outer)[:1] == ["self"] else [])
        if isinstance(target, (NameExpr, MemberExpr)):
            self.bindings[target.name].append(Binding(target, value, part))
            if value is not None and {"freeze", "add_lora"} & set(path_of(value)):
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

    def attribute_bindings(self, name: str, variable: object) -> list[Binding]:
        """Any `x.name = ...` may be setting an attribute, unless it defines another class's."""
        found = [each for each in self.bindings.get(name, ()) if isinstance(each.target, MemberExpr)]
        return [each for each in found if each.target.node in (None, variable)]

    def only_binding(self, name: str, variable: object) -> Binding | None:
        """The assignment that gives a variable its value, if there is just one."""
        if not isinstance(variable, nodes.Var) or variable.is_argument:
            return None
        if variable.info:
            found = self.attribute_bindings(name, variable)
        else:
            found = [each for each in self.bindings.get(name, ()) if each.target.node is variable]
        return found[0] if len(found) == 1 and found[0].target.node is variable else None

    def is_for_some_turns(self, line: int) -> bool:
        return any(line in lines for lines in self._for_some_turns)

    def is_conditional(self, line: int) -> bool:
        return any(line in lines for lines in self._conditional)
