"""Calls: of the user's functions and classes, whose bodies are run with the call's values, and of all else."""

import ast
import inspect
import sys
from collections.abc import Sequence
from functools import cache

from mypy import nodes
from mypy.types import FunctionLike

from typedtensor._rules.solver import Rest
from typedtensor.mypy_plugin.checks import dispatch
from typedtensor.mypy_plugin.encoding.names import MODULE, find, in_library
from typedtensor.mypy_plugin.interpreter import (  # noqa: F401  (some only add to FUNCTIONS)
    arrays,
    configs,
    constants,
    habits,
    layers,
    loaders,
    signatures,
    transforms,
)
from typedtensor.mypy_plugin.interpreter.encoding import value_of
from typedtensor.mypy_plugin.interpreter.expressions import YIELDED
from typedtensor.mypy_plugin.interpreter.functions import FUNCTIONS
from typedtensor.mypy_plugin.interpreter.heap import scalar_kind
from typedtensor.mypy_plugin.interpreter.machine import Frame, Junction, PathEnds
from typedtensor.mypy_plugin.interpreter.objects import Objects, is_transparent
from typedtensor.mypy_plugin.interpreter.values import (
    ANYTHING,
    MISSING,
    Applied,
    Bound,
    Class,
    External,
    Function,
    Items,
    Native,
    Object,
    Scope,
    Step,
    Typed,
    Value,
    is_constant,
    is_size,
)
from typedtensor.mypy_plugin.reading.source import CONSTRUCTORS

_MAX_DEPTH = 48
_MAX_RECURSION = 8
_signature_of = cache(inspect.signature)


def parameters_of(function: Function) -> list[ast.arg]:
    given = function.node.args
    return [*given.posonlyargs, *given.args, *given.kwonlyargs]


def _is_generator(node: ast.AST) -> bool:
    inner = [
        each for each in ast.iter_child_nodes(node) if not isinstance(each, (ast.FunctionDef, ast.Lambda, ast.ClassDef))
    ]
    return isinstance(node, (ast.Yield, ast.YieldFrom)) or any(map(_is_generator, inner))


class Interpreter(Objects):
    def call(self, callee: Value, arguments: Sequence[Value], keywords: dict[str, Value]) -> Value:
        """An argument that is `Items` stands for any number of them."""
        node = self.frame.node
        try:
            return self._call_value(callee, arguments, keywords)
        finally:
            self.frame.node = node

    def _call_value(self, callee: Value, arguments: Sequence[Value], keywords: dict[str, Value]) -> Value:
        is_spread = any(isinstance(each, Items) for each in arguments)
        match callee:
            case Native(run) if not is_spread or getattr(run, "func", None) is layers.build:
                return run(list(arguments), keywords)
            case Bound():
                return self.call(callee.callee, [*callee.arguments, *arguments], dict(callee.keywords) | keywords)
            case Function():
                return self._call_function(callee, arguments, keywords)
            case Object():
                habits.check_forward(self, callee)
                return self.call(self.attribute(callee, "__call__"), arguments, keywords)
            case Class(record="enum"):
                members = [each for each in self.items(callee).known if [each.fields["value"]] == list(arguments)]
                return members[0] if members and is_constant(arguments[0]) else ANYTHING
            case Class():
                return self.construct(callee, arguments, keywords)
            case Applied(origin=Class() | External() as origin):
                return self.call(origin, arguments, keywords)
            case External(fullname=name):
                return self._call_external(name, arguments, keywords, is_spread)
        return self.give_up_on(*arguments, *keywords.values())

    def _call_external(
        self, name: str, arguments: Sequence[Value], keywords: dict[str, Value], is_spread: bool
    ) -> Value:
        node, frame = find(name), self.frame
        if name == "builtins.super":
            return Applied(External(name), (frame.function.owner, frame.receiver)) if frame.function else ANYTHING
        if is_transparent(External(name)) and arguments and not is_spread:
            return arguments[0]
        if (
            name in constants.PURE
            and (found := constants.computed(self.heap, constants.PURE[name], *arguments, **keywords)) is not MISSING
        ):
            return found
        if name.startswith("numpy.") and not is_spread:
            return arrays.call(self.library, name, arguments, keywords)
        if name in FUNCTIONS and not is_spread and not any(isinstance(each, Rest) for each in arguments):
            try:
                _signature_of(FUNCTIONS[name]).bind(self.library, *arguments, **keywords)
            except TypeError:
                return ANYTHING
            return FUNCTIONS[name](self.library, *arguments, **keywords)
        if in_library(name) and isinstance(node, nodes.TypeInfo) and node.has_base(MODULE):
            layer = self.new_object(None, node, Step(self.place, node.name, tuple(arguments), keywords))
            layers.build(self.library, layer, arguments, keywords)
            return layer
        if in_library(name) or name in dispatch.SPECIAL:
            return ANYTHING if is_spread or node is None else self.library.function(name, arguments, keywords)
        # The standard library may reorder a list, but leaves a model alone.
        for each in (*arguments, *keywords.values()) if not name.startswith("builtins.") else ():
            self.heap.forget(each, objects=name.partition(".")[0] not in sys.stdlib_module_names)
        callee = self.library.type_named(name) if node else None
        results = (
            [value_of(self.heap, each.ret_type) for each in callee.items] if isinstance(callee, FunctionLike) else []
        )
        is_inert = all(scalar_kind(each) or isinstance(each, Typed) for each in results)
        return self.heap.join_all(results) if results and is_inert else ANYTHING

    def construct(self, cls: Class, arguments: Sequence[Value], keywords: dict[str, Value]) -> Value:
        made = self.new_object(cls, cls.base, Step(self.place, cls.node.name, tuple(arguments), keywords))
        definer = next((each for each in cls.mro if "__init__" in each.fields or each.record), None)
        self.building.append(made)
        try:
            if definer is None:
                layers.build(self.library, made, arguments, keywords)
            elif "__init__" in definer.fields:
                self.call(definer.fields["__init__"], [made, *arguments], keywords)
            elif not self._fill_record(made, cls, arguments, keywords):
                return ANYTHING
        finally:
            self.building.pop()
        return made

    def _fill_record(self, made: Object, cls: Class, arguments: Sequence[Value], keywords: dict[str, Value]) -> bool:
        """The `__init__` of a dataclass or a named tuple. False if it cannot be followed."""
        left, given = list(arguments), []
        if any(isinstance(each, (Items, Rest)) for each in left):
            return False
        for name, (annotation, scope) in cls.declared().items():
            default, factory, takes_one = cls.lookup(name), MISSING, True
            if isinstance(default, Applied) and default.origin == External("dataclasses.field"):
                default, factory, takes_one = default.arguments
            value = keywords[name] if name in keywords else left.pop(0) if left and takes_one is True else default
            if "InitVar" in ast.dump(annotation):
                return False
            if value is MISSING:
                value = ANYTHING if factory is MISSING else self.call(factory, [], {})
            given.append((name, signatures.read_hint(self, annotation, scope), value))
        names = signatures.names_for(None, {name: value for name, _, value in given})
        fits = signatures.check(
            self, names, [(f'{cls.node.name}, argument "{name}"', hint, value) for name, hint, value in given]
        )
        for name, hint, value in given:
            self.heap.write(made, name, signatures.refined(self, names, hint, value) if fits else ANYTHING)
        if (finish := cls.lookup("__post_init__")) is not MISSING:
            self.call(finish, [made], {})
        return True

    def _bind(
        self, function: Function, arguments: Sequence[Value], keywords: dict[str, Value]
    ) -> dict[str, Value] | None:
        """Each parameter's value, or None if the call does not fit, which mypy itself reports."""
        declared, named = function.node.args, dict(keywords)
        positional = [each.arg for each in (*declared.posonlyargs, *declared.args)]
        gap = next((index for index, each in enumerate(arguments) if isinstance(each, (Items, Rest))), None)
        bound = dict(zip(positional, arguments[:gap], strict=False))
        extra = tuple(arguments[len(positional) : gap])
        for name in (each.arg for each in parameters_of(function) if each.arg not in bound):
            bound[name] = named.pop(name, function.defaults.get(name, MISSING) if gap is None else ANYTHING)
        if declared.vararg:
            bound[declared.vararg.arg], extra = extra if gap is None else ANYTHING, ()
        if declared.kwarg:
            bound[declared.kwarg.arg], named = self.heap.new_dict(named if gap is None else ANYTHING), {}
        return None if extra or named or any(each is MISSING for each in bound.values()) else bound

    def _call_function(self, function: Function, arguments: Sequence[Value], keywords: dict[str, Value]) -> Value:
        bound = self._bind(function, arguments, keywords)
        depth = sum(frame.function is not None and frame.function.node is function.node for frame in self.frames)
        if bound is None or len(self.frames) > _MAX_DEPTH or depth > (0 if self.is_conditional else _MAX_RECURSION):
            return self.give_up_on(*arguments, *keywords.values())
        receiver = arguments[0] if function.owner and arguments and isinstance(arguments[0], Object) else MISSING
        name = getattr(function.node, "name", "lambda")
        if name in CONSTRUCTORS and receiver is not MISSING:
            receiver.sizes = {key: value for key, value in bound.items() if is_size(value)} | receiver.sizes
        hints = {
            each.arg: signatures.read_hint(self, each.annotation, function.scope) for each in parameters_of(function)
        }
        names = signatures.names_for(receiver, bound, self.stale_sizes)
        shaped = [key for key, hint in hints.items() if signatures.shapes_in(hint)]
        label = function.owner.node.name if function.owner and name in ("__call__", "__init__") else name
        given = [(f'{label}, argument "{key}"' if len(shaped) > 1 else label, hints[key], bound[key]) for key in shaped]
        lines = range(function.node.lineno, (function.node.end_lineno or 0) + 1)
        # Where the body has a mistake, the signature may be that mistake.
        with self.muted(bool(shaped) and any((function.scope.file, line) in self.faulty_lines for line in lines)):
            if not signatures.check(
                self, names, given, receiver if isinstance(receiver, Object) and name == "__call__" else None
            ):
                return ANYTHING
        bound |= {key: signatures.refined(self, names, hint, bound[key]) for key, hint in hints.items()}
        frame = Frame(Scope(function.scope.file, function.scope), function.node, function, receiver, names=names)
        frame.call = Step(self.place, label, tuple(arguments[receiver is not MISSING :]), keywords)
        return self.enter(function, bound, frame)

    def enter(self, function: Function, bound: dict[str, Value], frame: Frame) -> Value:
        node = function.node
        for name, value in bound.items():
            self.heap.write(frame.scope, name, value)
        if node not in self.generators:
            self.generators[node] = _is_generator(node)
        if self.generators[node]:
            self.heap.write(frame.scope, YIELDED, self.heap.new_list(Items()))
        frame.returns = Junction(self.heap)
        with self.entering(frame):
            for each in parameters_of(function) if self.met is not None else ():
                self.show(
                    ast.Name(
                        each.arg,
                        ast.Store(),
                        lineno=each.lineno,
                        col_offset=each.col_offset,
                        end_lineno=each.lineno,
                        end_col_offset=each.col_offset + len(each.arg.encode()),
                    ),
                    bound[each.arg],
                )
            try:
                self.leave(self.evaluate(node.body) if isinstance(node, ast.Lambda) else self.run(node.body))  # type: ignore[func-returns-value]  # as in Python
            except PathEnds:
                result = frame.returns.close()
        return frame.scope.fields[YIELDED] if self.generators[node] else result
