"""The user's files, parsed again, since mypy keeps no bodies for a module that it has finished or has cached."""

import ast
import builtins
import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from typedtensor.mypy_plugin.encoding.names import in_library, in_models
from typedtensor.mypy_plugin.reading.source import CONSTRUCTORS, MUTATORS
from typedtensor.mypy_plugin.report import Span

# The built-in classes above those that the library raises.
_ERRORS = re.compile(r"(Base)?Exception|(Value|Type|Runtime|Index|Lookup)Error")


def may_swallow(node: ast.AST) -> bool:
    """Whether it is a handler that may catch a mistake, and go on."""
    if not isinstance(node, ast.ExceptHandler) or isinstance(node.body[-1], ast.Raise):
        return False
    names = re.findall(r"\w+(?![\w.])", ast.unparse(node.type)) if node.type else ["Exception"]
    return any(_ERRORS.fullmatch(each) or not hasattr(builtins, each) for each in names)


@dataclass(eq=False)
class File:
    module: str
    path: str
    tree: ast.Module

    @cached_property
    def changing_attributes(self) -> set[str]:
        """The names of the attributes that are set, or are changed as lists, anywhere but in a constructor."""
        found, waiting = set(), [self.tree]
        while waiting:
            for node in ast.iter_child_nodes(waiting.pop()):
                match node:
                    case ast.FunctionDef(name=name) if name in CONSTRUCTORS:
                        continue
                    case ast.Attribute(attr=name, ctx=ast.Store()) | ast.Subscript(
                        ast.Attribute(attr=name), ctx=ast.Store()
                    ):
                        found.add(name)
                    case ast.Attribute(ast.Attribute(attr=name), method) if method in MUTATORS:
                        found.add(name)
                waiting.append(node)  # type: ignore[arg-type]  # any node has children
        return found

    @cached_property
    def changing_globals(self) -> set[str]:
        """The globals that have more than one value in the program's life."""
        scripts = [each for each in self.tree.body if not isinstance(each, (ast.FunctionDef, ast.ClassDef))]
        names = [node for each in scripts for node in ast.walk(each) if isinstance(node, ast.Name)]
        counts = Counter(each.id for each in names if isinstance(each.ctx, ast.Store))
        declared = {name for node in ast.walk(self.tree) if isinstance(node, ast.Global) for name in node.names}
        return declared | {name for name, count in counts.items() if count > 1}

    @cached_property
    def read_only(self) -> set[ast.AST]:
        """The expressions whose value is only spread, passed, shown or looked into, and so is not changed here."""
        found: set[ast.AST] = set()
        for parent in ast.walk(self.tree):
            match parent:
                case ast.Attribute(value, "items" | "keys" | "get" | "copy") | ast.Subscript(value, ctx=ast.Load()):
                    found.add(value)
                case ast.Call(args=values) | ast.Dict(values=values):
                    found.update(values)
                case ast.keyword(value=value) | ast.FormattedValue(value):
                    found.add(value)
        return found

    @cached_property
    def catchers(self) -> set[str]:
        """The functions and classes that, as context managers, may swallow an error."""
        found = set()
        for node in ast.walk(self.tree):
            if isinstance(node, ast.FunctionDef) and any(map(may_swallow, ast.walk(node))):
                found.add(node.name)
            elif isinstance(node, ast.ClassDef):
                exits = [each for each in node.body if getattr(each, "name", "") == "__exit__"]
                results = [each.value for method in exits for each in ast.walk(method) if isinstance(each, ast.Return)]
                if any(each and ast.unparse(each) not in ("None", "False") for each in results):
                    found.add(node.name)
        return found

    @cached_property
    def _spans(self) -> set[Span]:
        return {Place(self, node).span for node in ast.walk(self.tree) if isinstance(node, (ast.expr, ast.AugAssign))}

    def whole(self, span: Span) -> Span:
        """The span of the expression that mypy means, which leaves out the brackets around an outer operand."""
        if span in self._spans:
            return span
        around = [
            each for each in self._spans if each[:2] <= span[:2] and span[2:] <= each[2:] and each.line == span.line
        ]
        return min(around, key=lambda each: (each[2:], -each.column), default=span)


@dataclass(frozen=True)
class Place:
    file: File
    node: ast.expr | ast.stmt

    @property
    def line(self) -> int:
        """In a chain of methods over several lines, a call is on the line of its name."""
        callee = self.node.func if isinstance(self.node, ast.Call) else None
        return (callee.end_lineno if isinstance(callee, ast.Attribute) else None) or self.node.lineno

    @property
    def span(self) -> Span:
        node = self.node
        return Span(node.lineno, node.col_offset, node.end_lineno or node.lineno, node.end_col_offset or 0)


def is_users(module: str, path: str) -> bool:
    """Stubs are not followed, and nor are installed packages, apart from our own models."""
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(Path(path).parts) and not in_models(module)
    is_source = path.endswith(".py") or (not path.endswith(".pyi") and Path(path).is_file())  # as bin/train is
    return is_source and not is_installed and not in_library(module)


def read(module: str, path: str) -> File | None:
    try:
        return _parsed(module, path, Path(path).read_bytes())
    except (OSError, SyntaxError, ValueError):  # it has changed under mypy, or is for a newer Python than this one
        return None


@lru_cache(maxsize=128)
def _parsed(module: str, path: str, source: bytes) -> File:
    return File(module, path, ast.parse(source))
