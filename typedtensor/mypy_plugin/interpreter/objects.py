"""Definitions, modules, and the attributes and items of each kind of value."""

import ast
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from mypy import nodes
from mypy.types import FunctionLike, Instance, TypeType, get_proper_type

from typedtensor._rules import shape_strings
from typedtensor._rules.dims import UNKNOWN
from typedtensor._rules.solver import Rest, Shape, rest_at
from typedtensor.mypy_plugin.checks import writes
from typedtensor.mypy_plugin.encoding.names import MODULE, TENSOR, TYPES, class_named, find, in_library, instance
from typedtensor.mypy_plugin.encoding.shapes import count_of
from typedtensor.mypy_plugin.encoding.tensors import kind_of
from typedtensor.mypy_plugin.interpreter import arrays, constants, containers, files, layers
from typedtensor.mypy_plugin.interpreter.encoding import value_of
from typedtensor.mypy_plugin.interpreter.files import File
from typedtensor.mypy_plugin.interpreter.functions import FUNCTIONS
from typedtensor.mypy_plugin.interpreter.heap import content
from typedtensor.mypy_plugin.interpreter.machine import Frame, PathEnds
from typedtensor.mypy_plugin.interpreter.statements import Statements
from typedtensor.mypy_plugin.interpreter.values import (
    ANY_ITEMS,
    ANYTHING,
    MISSING,
    Applied,
    Array,
    Bound,
    Class,
    Dict,
    External,
    Function,
    Items,
    List,
    Native,
    Object,
    Scope,
    Tensor,
    Typed,
    Value,
    is_size,
    some,
)
from typedtensor.mypy_plugin.reading.site import Site

# What these give does to shapes what the function or the class that they are given does.
TRANSPARENT = frozenset(
    {
        "typedtensor.checked",
        "typedtensor.compile",
        "typedtensor.recompute",
        "abc.abstractmethod",
        "functools.cache",
        "functools.lru_cache",
        "typing.final",
        "typing.override",
        "typing_extensions.override",
    }
)
_KINDS = {
    "builtins.staticmethod": "staticmethod",
    "builtins.classmethod": "classmethod",
    "builtins.property": "property",
    "functools.cached_property": "property",
}
_OF_NAMED_TUPLES = {"_replace": "dataclasses.replace", "_asdict": "dataclasses.asdict"}
_EMPTY_BASES = ("builtins.object", "abc.ABC", "typing.Generic", "typing.Protocol", "typing.NamedTuple", "enum.Enum")


def is_transparent(callee: Value) -> bool:
    if not isinstance(callee, External):
        return False
    return (
        f"typedtensor.{callee.fullname.rpartition('.')[2]}" if in_library(callee.fullname) else callee.fullname
    ) in TRANSPARENT


class Objects(Statements):
    def __init__(self, site: Site, file: File) -> None:
        super().__init__(site, file)
        self.modules: dict[str, Value] = {}
        self._members: dict[tuple[str, str], Value] = {}

    # Modules

    def module(self, name: str) -> Value:
        if name not in self.modules:
            tree = self.site.checker.modules.get(name)
            file = files.read(name, tree.path) if tree and files.is_users(name, tree.path) else None
            self.modules[name] = Scope(file) if file else External(name)
            if file:
                # An import happens once, and is not undone with the path that led to it.
                state = self.heap.log, self.frames, self.building
                self.heap.log, self.frames, self.building = [], [], []
                try:
                    with self.muted():
                        self.run_module(self.modules[name], name)
                finally:
                    self.heap.log, self.frames, self.building = state
        return self.modules[name]

    def run_module(self, scope: Scope, name: str) -> None:
        self.heap.write(scope, "__name__", name)
        for statement in scope.file.tree.body:
            mark = self.heap.mark()
            try:
                with self.entering(Frame(scope, statement)):
                    self.run([statement])
            except PathEnds:  # what is defined further down is still worth checking
                self.heap.undo(mark)

    def _member(self, home: str, name: str) -> Value:
        """A name in a module or a class that is not followed."""
        fullname = f"{home}.{name}"
        if home == TENSOR:
            return Native(
                lambda given, named: self.call(self.attribute(given[0], name), given[1:], named) if given else ANYTHING
            )
        if home.partition(".")[0] == "numpy":  # its names are aliases, variables and functions by turns
            return {"newaxis": None, "pi": math.pi}.get(name, External(fullname))
        if in_library(home) and name in shape_strings.KINDS:  # to mypy, the three are one
            return External(TYPES + name)
        if fullname in self.site.checker.modules and not isinstance(
            find(fullname), (nodes.FuncDef, nodes.OverloadedFuncDef, nodes.Decorator)
        ):
            return self.module(fullname)
        node = find(fullname)
        if (
            isinstance(node, nodes.TypeAlias)
            and node.no_args
            and isinstance(target := get_proper_type(node.target), Instance)
        ):
            node = target.type
        if isinstance(node, nodes.MypyFile):
            return self.module(node.fullname)
        if isinstance(node, nodes.Var) and isinstance(get_proper_type(node.type), FunctionLike):
            return External(fullname)
        if isinstance(node, nodes.Var) and not node.fullname.startswith(("typing.", TYPES)):
            return value_of(self.heap, node.type) if node.type and not node.info else ANYTHING
        if fullname == "typing.TYPE_CHECKING":  # what is imported under it is there for annotations
            return True
        return (
            External(node.fullname if isinstance(node, nodes.SymbolNode) else fullname)
            if node or home != "builtins"
            else MISSING
        )

    # Definitions

    def define(self, node: ast.FunctionDef | ast.ClassDef) -> Value:
        made: Value = self.function(node) if isinstance(node, ast.FunctionDef) else self._define_class(node)
        for decorator in reversed(node.decorator_list):
            plain = self.evaluate(decorator.func if isinstance(decorator, ast.Call) else decorator)
            name = plain.fullname if isinstance(plain, External) else ""
            if name in _KINDS and isinstance(made, Function):
                made = replace(made, kind=_KINDS[name])
            elif name == "dataclasses.dataclass" and isinstance(made, Class):
                made.record = "dataclass"
            elif not is_transparent(plain):
                is_followed = isinstance(plain, (Function, Bound, Native)) or name in FUNCTIONS
                made = self.call(self.evaluate(decorator), [made], {}) if is_followed else ANYTHING
        return made

    def _define_class(self, node: ast.ClassDef) -> Value:
        bases = [each.origin if isinstance(each := self.evaluate(base), Applied) else each for base in node.bases]
        parents = [each for each in bases if isinstance(each, Class)]
        others = [each.fullname if isinstance(each, External) else "" for each in bases if not isinstance(each, Class)]
        infos = [find(name) for name in others if name not in _EMPTY_BASES]
        modules = [
            each
            for each in infos
            if isinstance(each, nodes.TypeInfo) and each.has_base(MODULE) and in_library(each.fullname)
        ]
        if {"typing.TypedDict", "typing_extensions.TypedDict"} & set(others):
            return External("builtins.dict")
        if len(modules) != len(infos) or any(ast.unparse(each.value) != "ABCMeta" for each in node.keywords):
            return ANYTHING
        inherited = [*modules, *(each.base for each in parents if each.base)]
        outer = self.frame.scope
        made = Class(node, outer, parents, max(inherited, key=lambda each: len(each.mro), default=None))
        made.record = "namedtuple" if "typing.NamedTuple" in others else "enum" if "enum.Enum" in others else None
        body = Scope(outer.file, outer)
        with self.entering(Frame(body, node)):
            self.run(node.body)
        for name, value in body.fields.items():
            if isinstance(value, Function) and value.scope is body:
                value = replace(value, scope=outer, owner=made)
            elif made.record == "enum":
                member = Object(made, None, ())
                self.heap.write(member, "name", name)
                self.heap.write(member, "value", value)
                value = member
            self.heap.write(made, name, value)
        return ANYTHING if {"__new__", "__setattr__", "__getattribute__"} & set(body.fields) else made

    # Attributes

    def attribute(self, holder: Value, name: str) -> Value:
        match holder:
            case Tensor():
                return self._of_tensor(holder, name)
            case Object():
                return self._of_object(holder, name)
            case External(fullname=home):
                if (home, name) not in self._members or isinstance(self._members[home, name], List):
                    self._members[home, name] = self._member(home, name)
                return self._members[home, name]
            case Scope():
                below = f"{holder.file.module}.{name}"
                return (
                    holder.fields.get(name, MISSING)
                    if name in holder.fields or below not in self.site.checker.modules
                    else self.module(below)
                )
            case Class():
                return self.bound(holder.lookup(name), holder, MISSING)
            case Applied(
                origin=External(fullname="builtins.super"),
                arguments=(Class() as owner, Object(cls=Class() as cls) as receiver),
            ):
                found = self.bound(cls.lookup(name, after=owner), cls, receiver)
                return (
                    layers.attribute(self.library, receiver, name)
                    if found is MISSING and receiver.base
                    else Native(lambda *_: None)
                    if found is MISSING
                    else found
                )
            case List():
                return Native(lambda arguments, _: containers.list_method(self, holder, name, arguments))
            case Dict():
                return Native(partial(containers.dict_method, self, holder, name))
            case Array():
                return arrays.attribute(self.library, holder, name)
            case str() if name in constants.TEXT_METHODS:
                return Native(partial(self._of_text, getattr(holder, name)))
            case Typed(type=Instance() as typ) if in_library(typ.type.fullname):
                member = self.library.type_named(name, typ)
                return (
                    Native(partial(self.library.method, holder, name))
                    if isinstance(member, FunctionLike)
                    else value_of(self.heap, member)
                )
            case Typed(type=Instance() as typ) if typ.type.has_base("logging.Logger"):  # it changes no argument
                return Native(lambda *_: ANYTHING)
        self.may_be_frozen |= name == "freeze"
        return ANYTHING

    def _of_text(self, method: Callable[..., object], arguments: list[Value], keywords: dict[str, Value]) -> Value:
        found = constants.computed(self.heap, method, *arguments, **keywords)
        return ANYTHING if found is MISSING else found

    def _of_tensor(self, x: Tensor, name: str) -> Value:
        self.may_be_frozen |= name == "freeze"
        shape = x.type.shape
        match name:
            case "shape":
                return shape
            case "ndim":
                return len(shape) if rest_at(shape) is None else UNKNOWN
            case "size":
                return count_of(shape)
            case "dtype":
                return Typed(TypeType(get_proper_type(x.type.dtype)))
            case "device":
                return value_of(self.heap, x.type.device)
            case "numpy":
                return Native(lambda *_: arrays.of_tensor(x))
            case "tolist":
                return Native(lambda *_: self._as_list(x.type.shape, kind_of(x.type.dtype)))
            case "T" | "mT":
                return self.library.method(x, name)
            case "at":
                return Typed(instance(writes.AT, x.type.write()))
        return Native(partial(self.library.method, x, name)) if class_named(TENSOR).get(name) else ANYTHING

    def _as_list(self, shape: Shape, kind: str | None) -> Value:
        if not shape:
            return UNKNOWN if kind == "int" else some(kind) if kind else ANYTHING
        if isinstance(shape[0], Rest):
            return ANYTHING
        return self.heap.new_list(Items((), self._as_list(shape[1:], kind), shape[0]))

    def _of_object(self, holder: Object, name: str) -> Value:
        if name == "__dict__":
            return containers.fields_of(self, holder)
        if name in _OF_NAMED_TUPLES and holder.cls and holder.cls.record == "namedtuple":
            return Bound(External(_OF_NAMED_TUPLES[name]), (holder,))
        if name == "__class__":
            return holder.cls or ANYTHING
        if name in self.unsure_attributes:
            return ANYTHING
        if name in holder.fields:
            found = holder.fields[name]
            for each in self.building if holder.cls and holder.cls.record and is_size(found) else ():
                each.sizes.setdefault(name, found)  # a field of its config that it is built from
            return found
        found = self.bound(holder.cls.lookup(name), holder.cls, holder) if holder.cls else MISSING
        if found is MISSING:
            found = layers.attribute(self.library, holder, name)
        # It may have been set where that was not seen.
        return ANYTHING if found is MISSING and not name.startswith("__") else found

    def bound(self, found: Value, cls: Class, receiver: Value) -> Value:
        if not isinstance(found, Function) or found.kind == "staticmethod":
            return found
        if found.kind == "classmethod" or receiver is MISSING:
            return Bound(found, (cls,)) if found.kind == "classmethod" else found
        return self.call(found, [receiver], {}) if found.kind == "property" else Bound(found, (receiver,))

    def set_attribute(self, holder: Value, name: str, value: Value) -> None:
        if isinstance(holder, Object):
            layers.set_attribute(self.library, holder, name, value)
        if isinstance(holder, (Object, Class, Scope)):
            self.heap.write(holder, name, value)
        elif holder is ANYTHING or isinstance(holder, External):  # as in `Tensor.view = Tensor.reshape`
            self.unsure_attributes.add(name)

    def items(self, iterable: Value) -> Items:
        match iterable:
            case List():
                return replace(content(iterable), added=0)
            case tuple():
                gap = rest_at(iterable)
                return Items(iterable) if gap is None else Items(iterable[:gap], UNKNOWN)
            case str():
                return constants.items_of(self.heap, iterable)
            case Array(shape=(size, *_)) if not isinstance(size, Rest):
                return Items((), self.item(iterable, UNKNOWN), size)
            case Class(record="enum"):
                return Items(tuple(each for each in iterable.fields.values() if isinstance(each, Object)))
            case Dict() if content(iterable) is not ANYTHING:
                return Items(tuple(content(iterable)))
            case Object(cls=Class(record="namedtuple") as cls):
                return Items(tuple(iterable.fields.get(name, ANYTHING) for name in cls.declared()))
            case Object() if layers.is_sequential(iterable):
                return layers.steps(iterable)
            case Object() | Typed() | Tensor():
                method = self.attribute(iterable, "__iter__")
                found = self.call(method, [], {}) if isinstance(method, (Bound, Native)) else ANYTHING
                items = content(found) if isinstance(found, List) else ANY_ITEMS
                first = iterable.type.shape[:1] if isinstance(iterable, Tensor) else ()
                if isinstance(items.rest, Tensor) and isinstance(iterable, Tensor):
                    items = replace(
                        items, rest=replace(items.rest, history=replace(iterable.history, shape=self.place))
                    )
                if (
                    isinstance(iterable, Typed)
                    and isinstance(items.rest, tuple)
                    and len(items.rest) == len(iterable.sources)
                ):
                    pairs = zip(items.rest, iterable.sources, strict=True)
                    items = replace(
                        items,
                        rest=tuple(
                            replace(x, history=whole.history) if isinstance(x, Tensor) else x for x, whole in pairs
                        ),
                    )
                return replace(items, count=first[0]) if first and not isinstance(first[0], Rest) else items
        return ANY_ITEMS
