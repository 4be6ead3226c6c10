"""Runs a file: as a program, and then each function on its own, with symbols for what its callers would give."""

import ast
from collections.abc import Callable, Iterator
from dataclasses import replace

from typedtensor._errors import ShapeError
from typedtensor._rules import dims, shape_strings
from typedtensor._rules.solver import Rest
from typedtensor.mypy_plugin import report
from typedtensor.mypy_plugin.encoding.names import anything
from typedtensor.mypy_plugin.encoding.tensors import some_dtype, tape_named
from typedtensor.mypy_plugin.interpreter import layers, signatures
from typedtensor.mypy_plugin.interpreter.calls import Interpreter, parameters_of
from typedtensor.mypy_plugin.interpreter.doubts import Symbols
from typedtensor.mypy_plugin.interpreter.files import File
from typedtensor.mypy_plugin.interpreter.machine import Finding, Frame, OutOfSteps, PathEnds
from typedtensor.mypy_plugin.interpreter.values import (
    ANY_ITEMS,
    ANYTHING,
    MISSING,
    Applied,
    Class,
    External,
    Function,
    Object,
    Scope,
    Shaped,
    Tensor,
    Value,
)
from typedtensor.mypy_plugin.reading.site import SHAPE, Site, failure_note
from typedtensor.mypy_plugin.reading.source import CONSTRUCTORS

# A step is a statement or an operation. These bound the time that one file can take to a few seconds.
_PROGRAM_STEPS = 60_000
_FUNCTION_STEPS = 6_000
_ALL_FUNCTIONS_STEPS = 60_000


class Run:
    def __init__(self, site: Site, file: File, faulty_lines: set[int], keeps_values: bool) -> None:
        self.machine = machine = Interpreter(site, file)
        self.file = file
        machine.met = {} if keeps_values else None
        machine.faulty_lines = {(file, line) for line in faulty_lines}
        self._unexplained = set(machine.faulty_lines)
        self.findings: list[Finding] = []
        self.failures: list[tuple[int, str]] = []  # the plugin's own, by line
        self._steps_left = _ALL_FUNCTIONS_STEPS

        # The program shows which sizes are equal in truth. Short signatures then go first, for the user's own names.
        in_program = self._run_program()
        shown = machine.expressions, machine.met
        machine.expressions, machine.met = {}, machine.met and {}
        entries = list(self._entries())
        for cls, function in entries:
            if self._shapes_of(function):
                self._keep(self._run_alone(cls, function))
        if self._errors:
            machine.heap.undo(0)
            in_program = self._run_program()
            entries = list(self._entries())
        for expression in shown[0].values():
            report.keep(machine.expressions, expression)
        if machine.met is not None:
            machine.met = {**(shown[1] or {}), **machine.met}
        self._keep([*unreadable_shapes(machine), *in_program])
        for cls, function in entries:
            if not self._shapes_of(function):
                self._keep(self._run_alone(cls, function))

    @property
    def _errors(self) -> list[Finding]:
        return [each for each in self.findings if not each.is_echo]

    def _keep(self, findings: list[Finding]) -> None:
        """One mistake gives one error, however many paths and later lines it spoils."""
        for new in findings:
            where = new.stack[-1].file, new.stack[-1].line
            if where in self._unexplained:  # mypy's types have given the error, and this adds the notes
                self._unexplained.remove(where)
                self.findings.append(replace(new, is_echo=True))
            elif new.is_echo:
                continue
            elif where not in self.machine.faulty_lines and not any(map(new.repeats, self._errors)):
                self.findings.append(new)
            self.machine.faulty_lines.add(where)

    def _attempt(self, run: Callable[[], object], symbols: Symbols, steps: int) -> list[Finding]:
        machine = self.machine
        machine.findings, machine.symbols, machine.steps_left, machine.stale_sizes = [], symbols, steps, set()
        try:
            run()
        except (PathEnds, OutOfSteps):
            pass
        except Exception as error:
            self.failures.append((machine.last_line, failure_note(error)))
        return machine.findings

    def _run_program(self) -> list[Finding]:
        machine = self.machine
        machine.unsure_attributes, machine.may_be_frozen = set(), False
        self.scope = machine.modules[self.file.module] = Scope(self.file)
        found = self._attempt(lambda: machine.run_module(self.scope, "__main__"), Symbols(), _PROGRAM_STEPS)
        self._after_program = machine.unsure_attributes, machine.may_be_frozen
        return found

    def _entries(self) -> Iterator[tuple[Class | None, Function]]:
        """Each function of the file, and each method with a class that has no subclass to change it."""
        held = [
            each
            for each in self.scope.fields.values()
            if isinstance(each, (Function, Class)) and each.scope is self.scope
        ]
        parents = {parent for each in held if isinstance(each, Class) for parent in each.mro[1:]}
        for each in sorted(set(held), key=lambda each: each.node.lineno):
            if isinstance(each, Function):
                yield None, each
            elif each not in parents or each.base:
                names = dict.fromkeys(name for cls in each.mro for name in cls.fields)
                methods = [found for name in names if isinstance(found := each.lookup(name), Function)]
                yield from ((each, method) for method in methods if method.scope is self.scope)

    def _hints(self, function: Function) -> list[Value]:
        written = [*(each.annotation for each in parameters_of(function)), getattr(function.node, "returns", None)]
        self.machine.steps_left = _FUNCTION_STEPS
        return [signatures.read_hint(self.machine, each, function.scope) for each in written]

    def _shapes_of(self, function: Function) -> list[Shaped]:
        return [found for hint in self._hints(function) for found in signatures.shapes_in(hint)]

    def _run_alone(self, cls: Class | None, function: Function) -> list[Finding]:
        machine, mark = self.machine, self.machine.heap.mark()
        machine.unsure_attributes, machine.may_be_frozen = (
            set(self._after_program[0]),
            self._after_program[1] or cls is not None,
        )
        for name in self.file.changing_globals & set(self.scope.fields):
            machine.heap.write(self.scope, name, ANYTHING)
        caller = _Caller(machine, self._hints(function))
        steps = min(_FUNCTION_STEPS, self._steps_left)
        found = self._attempt(lambda: caller.call(cls, function), Symbols(is_made_up=True), steps)
        self._steps_left -= steps - machine.steps_left
        machine.heap.undo(mark)
        return [
            replace(
                each, stack=each.stack[1:], notes=tuple(note for note in each.notes if note[0].node is not caller.node)
            )
            for each in found
            if each.stack[1:]
        ]


class _Caller:
    """Makes up a call of one function."""

    def __init__(self, machine: Interpreter, hints: list[Value]) -> None:
        self.machine, self.hints = machine, hints
        shapes = [found for hint in hints for found in signatures.shapes_in(hint)]
        self.named = {name for each in shapes for name in shape_strings.names_in(each.text)}
        self.node = ast.Pass(lineno=0, col_offset=0)
        self._variables: dict[Value, Value] = {}

    def _symbol(self, name: str) -> Value:
        symbols = self.machine.symbols
        size = signatures.new_symbol(name, f"{name} {len(symbols.parameters)}")
        symbols.parameters.update(each.scope for each in dims.symbols_in(size))
        return size

    def _argument(self, name: str, hint: Value, default: Value, depth: int) -> Value:
        """An int is a symbol, unless it has a default and no shape names it."""
        hint = signatures.unless_none(hint)
        if isinstance(hint, Applied) and signatures.is_int(hint):
            variable = hint.arguments[0]
            if not isinstance(variable, Applied) or variable.origin != External("typing.TypeVar"):
                return dims.UNKNOWN
            return self._variables.setdefault(variable, self._symbol(str(variable.arguments[0])))
        if signatures.is_int(hint) and (default is MISSING or name in self.named):
            return self._symbol(name)
        cls = hint.origin if isinstance(hint, Applied) else hint
        if isinstance(cls, Class) and cls.record and not cls.base and depth < 3 and default is not None:
            return self._instance(cls, depth + 1)
        return ANYTHING if default is MISSING or signatures.shapes_in(hint) else default

    def _arguments(self, function: Function, skip: int, depth: int = 0) -> dict[str, Value]:
        return {
            each.arg: self._argument(
                each.arg,
                signatures.read_hint(self.machine, each.annotation, function.scope),
                function.defaults.get(each.arg, MISSING),
                depth,
            )
            for each in parameters_of(function)[skip:]
        }

    def _instance(self, cls: Class, depth: int = 0) -> Value:
        machine, build = self.machine, cls.lookup("__init__")
        given = self._arguments(build, 1, depth) if isinstance(build, Function) else {}
        for name, (annotation, scope) in cls.declared().items() if build is MISSING else ():
            default = cls.lookup(name)
            value = self._argument(name, signatures.read_hint(machine, annotation, scope), default, depth)
            given |= {} if value is default else {name: value}
        takes_any = isinstance(build, Function) and (build.node.args.vararg or build.node.args.kwarg)
        return machine.construct(cls, [ANY_ITEMS] if takes_any else [], given)

    def call(self, cls: Class | None, function: Function) -> None:
        machine = self.machine
        with machine.entering(Frame(function.scope, self.node)):
            receiver = MISSING
            if cls and function.kind in ("function", "property"):
                receiver = self._instance(cls)
                if getattr(function.node, "name", "") in CONSTRUCTORS:
                    return
                # By now it may be anywhere, and other methods may have changed it.
                receiver = layers.moved(machine.library, receiver, "device", anything())
                receiver = layers.moved(machine.library, receiver, "dtype", some_dtype("float"))
                machine.unsure_attributes |= function.scope.file.changing_attributes
            self._run(function, receiver)

    def _traced(self, bound: dict[str, Value]) -> dict[str, Value]:
        """In full types, a forward pass that leaves the tape to its caller must work when the caller brings one."""
        traced = {
            name: replace(value, type=replace(value.type, tape=tape_named("Traced")))
            for (name, value), hint in zip(bound.items(), self.hints, strict=False)
            if isinstance(value, Tensor) and signatures.tape_of(hint) is MISSING
        }
        if traced:
            self.machine.may_be_frozen = bool(self.machine.site.source.frozen)
        return traced

    def _run(self, function: Function, receiver: Value) -> None:
        machine, parameters, declared = self.machine, parameters_of(function), function.node.args
        bound = self._arguments(function, 0)
        if receiver is not MISSING and parameters:
            bound[parameters[0].arg] = receiver
        names = signatures.names_for(receiver, bound, machine.stale_sizes)
        for name in machine.unsure_attributes - set(bound):
            names.sizes |= {name: dims.UNKNOWN} if name in names.sizes else {}
        for shaped in (found for hint in self.hints[:-1] for found in signatures.shapes_in(hint)):
            for size in signatures.shape_of(shaped, names):
                for each in [size] if isinstance(size, Rest) else dims.symbols_in(size):
                    if each.scope == "free" and each not in names.solver.known:
                        made = (
                            (signatures.new_rest(each.name, each.name),)
                            if isinstance(each, Rest)
                            else signatures.new_symbol(each.name, each.name)
                        )
                        names.solver.known[each] = made
        # Optional arguments may have to come together, so their own names promise nothing.
        required = [hint for hint in self.hints if None not in signatures.options_of(hint)]
        for shaped in (found for hint in required for found in signatures.shapes_in(hint)):
            shape = names.solver.filled(signatures.shape_of(shaped, names))
            machine.symbols.neighbours.append({each for size in shape for each in dims.symbols_in(size)})
            for size in shape:
                machine.symbols.named.update(
                    each.scope for each in ([size] if isinstance(size, Rest) else dims.symbols_in(size))
                )
                machine.symbols.numbers.update([size] if type(size) is int else [])
        bound = {
            name: signatures.refined(machine, names, signatures.unless_none(hint), value)
            for (name, value), hint in zip(bound.items(), self.hints, strict=False)
        }
        if isinstance(receiver, Object) and receiver.base and getattr(function.node, "name", "") == "__call__":
            bound |= self._traced(bound)
        bound |= {each.arg: ANYTHING for each in (declared.vararg, declared.kwarg) if each}
        machine.enter(
            function,
            bound,
            Frame(Scope(function.scope.file, function.scope), function.node, function, receiver, names=names),
        )


def unreadable_shapes(machine: Interpreter) -> Iterator[Finding]:
    for shaped in dict.fromkeys(found for hint in machine.hints.values() for found in signatures.shapes_in(hint)):
        try:
            shape_strings.parse(shaped.text, dims.symbol, Rest)
        except ShapeError as error:
            yield Finding(SHAPE, str(error), (shaped.place,), (), shaped.text)
