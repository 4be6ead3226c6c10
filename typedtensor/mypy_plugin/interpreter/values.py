"""What the interpreter computes with.

Numbers, strings, None, tuples and slices stand for themselves. An int may also be a dim: a `Poly`, or `UNKNOWN`.
"""

from __future__ import annotations

import ast
import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

from mypy.nodes import TypeInfo
from mypy.types import Type

from typedtensor._rules.dims import UNKNOWN
from typedtensor._rules.solver import Shape
from typedtensor.mypy_plugin.encoding.names import instance
from typedtensor.mypy_plugin.encoding.tensors import TensorType
from typedtensor.mypy_plugin.interpreter.files import File, Place
from typedtensor.mypy_plugin.reading.values import is_size as is_size

Value: TypeAlias = Any  # one of the kinds in this file, which is told by `match`

ANYTHING: Value = type("Anything", (), {})()
MISSING: Value = type("Missing", (), {})()  # a name that has no value yet

_serials = itertools.count()


def next_serial() -> int:
    return next(_serials)


@dataclass(frozen=True)
class History:
    """Where a tensor got what it has, for the notes of an error. `layer` is the last that gave it a size."""

    shape: Place | None = None
    dtype: Place | None = None
    device: Place | None = None
    tape: Place | None = None
    layer: Object | None = None
    variable: tuple[str, Place] | None = None  # the last that held it or what it is made from
    is_unsqueezed: bool = False  # whether the program itself asked for the last dim of 1
    sizes: Mapping[Value, tuple[Place, Object | None]] = field(default_factory=dict)  # the op or layer that made each


@dataclass(frozen=True)
class Tensor:
    type: TensorType
    history: History = field(default=History(), compare=False)


@dataclass(frozen=True)
class Array:
    """One of NumPy's. Its dtype has the library's name for it."""

    shape: Shape
    dtype: str | None


@dataclass(frozen=True)
class Window:
    """The slice `start : start + length`, where only the length is known."""

    length: Value


@dataclass(frozen=True)
class Typed:
    """Something of which only the type is known: a float, a device, an optimizer."""

    type: Type
    sources: tuple[Tensor, ...] = field(default=(), compare=False)  # what a loader makes its batches of


def some(builtin: str) -> Typed:
    return Typed(instance(f"builtins.{builtin}"))


@dataclass(frozen=True)
class External:
    """A module, function or class whose code is not followed."""

    fullname: str


@dataclass(frozen=True)
class Applied:
    """`origin[arguments]` in an annotation. A union has the origin None."""

    origin: Value
    arguments: tuple[Value, ...]


@dataclass(frozen=True)
class Shaped:
    """`Float[Tensor, "batch width"]`."""

    kind: str
    text: str
    place: Place


@dataclass(frozen=True)
class Native:
    """Something to call that the interpreter itself provides, such as a bound method."""

    run: Callable[[list[Value], dict[str, Value]], Value]


@dataclass(frozen=True)
class Bound:
    """A callable with its first arguments: a method, or a `functools.partial`."""

    callee: Value
    arguments: tuple[Value, ...]
    keywords: tuple[tuple[str, Value], ...] = ()


class Mutable:
    """All that a program can change is in `fields`, and is changed through the `Heap`.

    Where two paths meet with two objects, one that has both as `aliases` stands for them.
    """

    def __init__(self) -> None:
        self.fields: dict[str, Value] = {}
        self.aliases: list[Mutable] = []
        self.serial = next_serial()

    def blank(self) -> Any:
        """Another of the same kind, with no fields."""
        other = object.__new__(type(self))
        vars(other).update(vars(self), fields={}, aliases=[], serial=next_serial())
        return other


class Scope(Mutable):
    def __init__(self, file: File, parent: Scope | None = None) -> None:
        super().__init__()
        self.file, self.parent = file, parent
        self.homes: dict[str, Scope] = {}  # of the names that are `global` or `nonlocal`


@dataclass(frozen=True, eq=False)
class Function:
    node: ast.FunctionDef | ast.Lambda
    scope: Scope
    defaults: Mapping[str, Value]
    owner: Class | None = None
    kind: str = "function"  # or "staticmethod", "classmethod" or "property"


class Class(Mutable):
    """A class of the user's. `base` is the library's module that it derives from, if any."""

    def __init__(self, node: ast.ClassDef, scope: Scope, parents: list[Class], base: TypeInfo | None) -> None:
        super().__init__()
        self.node, self.scope, self.base = node, scope, base
        ancestors = [each for parent in parents for each in parent.mro]
        self.mro: list[Class] = [self, *reversed(dict.fromkeys(reversed(ancestors)))]
        self.record: str | None = None  # "dataclass", "namedtuple" or "enum"

    def lookup(self, name: str, after: Class | None = None) -> Value:
        classes = self.mro[self.mro.index(after) + 1 :] if after in self.mro else self.mro
        return next((each.fields[name] for each in classes if name in each.fields), MISSING)

    def declared(self) -> dict[str, tuple[ast.expr, Scope]]:
        """The annotation of each field of a dataclass or a named tuple, with the scope to read it in."""
        return {
            statement.target.id: (statement.annotation, each.scope)
            for each in reversed(self.mro)
            for statement in (each.node.body if each.record else ())
            if isinstance(statement, ast.AnnAssign) and isinstance(statement.target, ast.Name)
            if "ClassVar" not in ast.dump(statement.annotation) and statement.target.id != "_"
        }


class Step(NamedTuple):
    """A call, as a note shows it."""

    place: Place
    name: str
    arguments: tuple[Value, ...]
    keywords: Mapping[str, Value]


class Object(Mutable):
    """An instance of a class of the user's, a layer of the library's, or both."""

    def __init__(self, cls: Class | None, base: TypeInfo | None, calls: tuple[Step, ...]) -> None:
        super().__init__()
        self.cls, self.base = cls, base
        self.calls = calls  # those that led to its making, and last its own
        self.sizes: dict[str, Value] = {}  # the ints that it was built from, by name


# The field that holds the mypy type of a library's layer, or the items of a list or a dict.
CONTENT = "<content>"


class List(Mutable):
    """Its content is `Items`."""


class Dict(Mutable):
    """Its content is a dict that is never changed in place, or `ANYTHING` once its keys are not known."""

    factory: Value = MISSING  # of a `defaultdict`


@dataclass(frozen=True)
class Items:
    """The `known` first items, and then, unless `rest` is missing, any number that are like `rest`."""

    known: tuple[Value, ...] = ()
    rest: Value = MISSING
    count: Value = UNKNOWN  # of them all, if there is a rest
    added: Value = field(default=0, compare=False)  # how many since a loop began to count

    @property
    def is_closed(self) -> bool:
        return self.rest is MISSING

    @property
    def length(self) -> Value:
        return len(self.known) if self.is_closed else self.count

    def map(self, change: Callable[[Value], Value]) -> Items:
        known = tuple(map(change, self.known))
        return replace(self, known=known, rest=MISSING if self.is_closed else change(self.rest))


ANY_ITEMS = Items(rest=ANYTHING, added=UNKNOWN)


def is_constant(value: Value) -> bool:
    """Whether it is a Python value through and through."""
    if isinstance(value, tuple):
        return all(map(is_constant, value))
    return value is None or isinstance(value, (int, float, str))
