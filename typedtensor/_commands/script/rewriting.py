"""Compiles the program's own modules so that a turn of a loop, and an assertion about values, can be passed over.

A loop `for step, x in batches: ...` becomes

    loop = skipper.loop()
    for step, x in batches:
        if loop.runs_a_model() and loop.skips((step, x), [lambda: step % 100 == 0], [lambda: losses]):
            if loop.is_over:
                break
            count += 1
            continue
        ...

with the body's own tests of the turn's number, the lists that it adds to, and its counters.
"""

import ast
import builtins
import copy
import re
import sys
from collections.abc import Iterator, Sequence
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType

from typedtensor._dry_run.lines import is_the_programs

ABOUT_TYPES = re.compile(r"\.(shape|ndim|dtype|device|tape)\b")

_SKIPPER = "__typedtensor_skipper__"
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)
_PURE_CALLS = {"len", "int", "max", "min", "abs", "round"}


def _within(nodes: Sequence[ast.AST]) -> Iterator[ast.AST]:
    """The nodes and all in them that belongs to the same scope."""
    for node in nodes:
        yield node
        if not isinstance(node, _SCOPES):
            yield from _within(list(ast.iter_child_nodes(node)))


def _is_pure(expression: ast.expr) -> bool:
    for node in ast.walk(expression):
        is_call = isinstance(node, ast.Call) and ast.unparse(node.func) not in _PURE_CALLS
        if is_call or isinstance(node, ast.NamedExpr | ast.Await):
            return False
    return True


def _is_counter(node: ast.AugAssign) -> bool:
    return isinstance(node.op, ast.Add | ast.Sub) and _is_pure(node.target) and ast.unparse(node.value) == "1"


class _Counted(ast.NodeTransformer):
    """Turns a test into what it will be, once the counters before it have been changed."""

    def __init__(self, counters: Sequence[ast.AugAssign]) -> None:
        self._counters = {ast.unparse(each.target): each for each in counters}

    def visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, ast.expr) and (counter := self._counters.get(ast.unparse(node))):
            return ast.BinOp(node, counter.op, counter.value)
        return self.generic_visit(node)


def _tests(body: Sequence[ast.stmt], names: Sequence[str], counters: Sequence[ast.AugAssign]) -> Iterator[ast.AST]:
    moving = {*names, *[ast.unparse(each.target) for each in counters]}
    for node in _within(body):
        if isinstance(node, ast.If | ast.IfExp):
            for test in node.test.values if isinstance(node.test, ast.BoolOp) else ():
                yield from _tests([ast.If(test, [], [])], names, counters)  # since the others may not be pure
            if _is_pure(node.test) and any(ast.unparse(each) in moving for each in ast.walk(node.test)):
                before = [each for each in counters if each.lineno < node.test.lineno]
                yield _Counted(before).visit(copy.deepcopy(node.test))


def _lists(body: Sequence[ast.stmt]) -> Iterator[ast.expr]:
    for node in _within(body):
        match node:
            case ast.Call(ast.Attribute(owner, "append" | "extend")) if _is_pure(owner):
                yield owner
            case ast.AugAssign(owner, ast.Add(), ast.List()) if _is_pure(owner):
                yield owner


def _parsed(source: str, at: ast.stmt) -> list[ast.stmt]:
    statements = ast.parse(source).body
    for node in (node for each in statements for node in ast.walk(each)):
        ast.copy_location(node, at)
    return statements


class _Rewriter(ast.NodeTransformer):
    def _loop(self, loop: ast.For | ast.While) -> list[ast.stmt]:
        nodes = list(_within(loop.body))
        # What happens between a generator's turns is not its own work, and a list that is written out has no repeats.
        is_left = any(isinstance(node, ast.Yield | ast.YieldFrom) for node in nodes)
        is_left |= isinstance(loop, ast.For) and isinstance(loop.iter, ast.List | ast.Tuple)
        if is_left or not any(isinstance(node, ast.Call) for node in nodes):
            self.generic_visit(loop)
            return [loop]
        targets = ast.walk(loop.target) if isinstance(loop, ast.For) else ()
        names = [node.id for node in targets if isinstance(node, ast.Name)]
        counters = [node for node in loop.body if isinstance(node, ast.AugAssign) and _is_counter(node)]
        tests, lists = (
            ", ".join(dict.fromkeys(f"lambda: ({ast.unparse(each)})" for each in found))
            for found in (_tests(loop.body, names, counters), _lists(loop.body))
        )
        name, can_end = f"__loop_{loop.lineno}__", isinstance(loop, ast.For) or bool(counters)
        start = f"{name} = {_SKIPPER}.loop({can_end})"
        check = f"if {name}.runs_a_model() and {name}.skips([{', '.join(names)}], [{tests}], [{lists}]):"
        skip = [f"if {name}.is_over: break", *map(ast.unparse, counters), "continue"]
        self.generic_visit(loop)
        loop.body[:0] = _parsed("\n ".join([check, *skip]), loop)
        return [*_parsed(start, loop), loop]

    def visit_For(self, node: ast.For) -> list[ast.stmt]:
        return self._loop(node)

    def visit_While(self, node: ast.While) -> list[ast.stmt]:
        return self._loop(node)

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.ClassDef:
        """A loop in the class's own body would leave an attribute behind."""
        node.body = [self.visit(each) if isinstance(each, _SCOPES) else each for each in node.body]
        return node

    def visit_Assert(self, node: ast.Assert) -> ast.Assert:
        if not ABOUT_TYPES.search(ast.unparse(node.test)):
            (excuse,) = _parsed(f"{_SKIPPER}.excuses()", node)
            assert isinstance(excuse, ast.Expr)
            node.test = ast.copy_location(ast.BoolOp(ast.Or(), [node.test, excuse.value]), node.test)
        return node


def compiled(source: bytes, path: str) -> CodeType:
    code: CodeType = compile(_Rewriter().visit(ast.parse(source, path)), path, "exec", dont_inherit=True)
    return code


class _Loader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        """Not through `__pycache__`, where a real run would find it."""
        return compiled(self.get_data(self.path), self.path)


class _Finder(MetaPathFinder):
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target)
        if spec is not None and spec.origin and type(spec.loader) is SourceFileLoader and is_the_programs(spec.origin):
            spec.loader = _Loader(name, spec.origin)
        return spec


def install(skipper: object) -> None:
    vars(builtins)[_SKIPPER] = skipper
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder())
