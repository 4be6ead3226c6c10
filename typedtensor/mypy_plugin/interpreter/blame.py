"""Decides whether a problem is a mistake, names the layer, and finds the lines that led to it."""

import ast
import itertools
from collections.abc import Iterator, Sequence

from typedtensor._rules import dims, show
from typedtensor._rules.dims import Size
from typedtensor.mypy_plugin.encoding.tensors import is_any, name_of
from typedtensor.mypy_plugin.interpreter.files import Place
from typedtensor.mypy_plugin.interpreter.heap import children, content
from typedtensor.mypy_plugin.interpreter.machine import Finding, Machine
from typedtensor.mypy_plugin.interpreter.values import List, Mutable, Object, Step, Tensor, Value, is_constant, is_size
from typedtensor.mypy_plugin.reading.site import AMBIGUOUS, SHAPE, Problem

Clash = tuple[Size, Size]
Note = tuple[Place, str]


def first_clash(noted: Sequence[dims.Assumption]) -> Clash | None:
    return next(((a, b) for relation, a, b in noted if relation == "differs"), None)


def is_mistake(machine: Machine, problem: Problem, clash: Clash | None, tensors: Sequence[Tensor]) -> bool:
    symbols, node = machine.symbols, machine.frame.node
    if problem.code is AMBIGUOUS:
        # Numbers may be equal by chance, so with no names to go by only a column that nobody asked for is suspect.
        columns = [each for each in tensors if each.type.shape[-1:] == (1,)]
        is_meant = any(each.history.is_unsqueezed for each in columns)
        return not is_meant and bool(symbols.named or (columns and len(tensors) > 1))
    if symbols.is_made_up and node in machine.evidence.failed:
        return True
    has_passed = symbols.is_made_up and node in machine.evidence.passed
    if problem.code is SHAPE and clash:
        return symbols.is_mistake(*clash, has_passed, machine.is_conditional)
    return not has_passed and not (symbols.is_made_up and machine.is_conditional)


def name_in_program(machine: Machine, layer: Object) -> str | None:
    """The shortest way to the layer from `self`, or else from a variable."""
    frames = machine.frames[::-1]
    starts = [[("self", frame.receiver)] for frame in frames[:1]] + [list(frames[0].scope.fields.items())]
    for waiting in starts + [list(frame.scope.fields.items()) for frame in frames[1:]]:
        seen: set[Mutable] = set()
        for name, value in waiting:
            if value is layer:
                return str(name)
            if isinstance(value, Mutable):
                if value in seen:
                    continue
                seen.add(value)
            waiting += [(name + step, held) for step, held in children(value)]
    return None


def _spelled(call: Step) -> str:
    given = [*(("", each) for each in call.arguments), *((f"{key}=", each) for key, each in call.keywords.items())]
    shown = [(key, repr(each) if is_size(each) or is_constant(each) else "...") for key, each in given]
    return f"{call.name}({', '.join(map(''.join, shown))})"


def _built(machine: Machine, layer: Object, clash: Clash | None) -> Iterator[Note]:
    """Where the layer is built, and the first call on the way there that is given one of the sizes at fault."""
    if not layer.calls:
        return
    *outer, own = layer.calls
    name = name_in_program(machine, layer)
    yield own.place, f"{name} is built here, as {_spelled(own)}" if name else f"{_spelled(own)} is built here"
    sizes = [size for size in clash or () if size != 1 and size in _sizes_given(own)]
    givers = list(itertools.takewhile(lambda call: any(size in _sizes_given(call) for size in sizes), reversed(outer)))
    for call in givers[-1:]:
        yield call.place, f"{name or own.name} has its size from {_spelled(call)}, here"


def _sizes_given(call: Step) -> list[Value]:
    given = [*call.arguments, *call.keywords.values()]
    held = [inner for each in given if isinstance(each, List) for inner in content(each).known]
    return [each for each in (*given, *held) if is_size(each)]


def _is_inside(place: Place, function: ast.AST) -> bool:
    return isinstance(function, ast.stmt) and function.lineno <= place.line <= (function.end_lineno or 0)


def _notes(
    machine: Machine, problem: Problem, clash: Clash | None, tensors: Sequence[Tensor], layer: Object | None
) -> Iterator[Note]:
    aspect = "shape" if "shape" in problem.code.code or "scalar" in problem.message else problem.code.code
    if layer and aspect == "shape":
        yield from _built(machine, layer, clash)
    function, function_call = machine.frame.function, machine.frame.call
    for each in tensors:
        history = each.history
        place: Place | None = getattr(history, aspect)
        found = show(each.type.shape) if aspect == "shape" else name_of(getattr(each.type, aspect))
        if aspect == "shape" and history.layer:
            yield from _built(machine, history.layer, clash)
        if place and place != machine.place and not is_any(each.type.dtype if aspect == "dtype" else each.type.write()):
            yield place, f"the {aspect} {found} comes from here"
        if history.variable:
            yield history.variable[1], f"{history.variable[0]} gets its value here"
        if place and function and function_call and not _is_inside(place, function.node):
            yield function_call.place, f"{function_call.name} is called from here"


def report(
    machine: Machine,
    problem: Problem,
    clash: Clash | None = None,
    tensors: Sequence[Tensor] = (),
    layer: Object | None = None,
    notes: Sequence[Note] = (),
) -> None:
    if machine.is_muted:
        return
    if not machine.symbols.is_made_up:
        machine.evidence.failed.add(machine.frame.node)
    name = layer and name_in_program(machine, layer)
    message = f"{name}: {problem.message}" if name else problem.message
    by_line = {
        (place.file, place.line): (place, text)
        for place, text in reversed([*notes, *_notes(machine, problem, clash, tensors, layer)])
    }
    by_line.pop((machine.place.file, machine.place.line), None)
    stack = tuple(Place(frame.scope.file, frame.node) for frame in machine.frames)
    cause = frozenset(map(repr, clash)) if clash else problem.message.partition(": ")[2]
    layers = [each for each in (layer, *(x.history.layer for x in tensors)) if each and each.calls]
    methods = [
        each for each in machine.frames if isinstance(each.receiver, Object) and each.receiver.base and each.call
    ]
    entry = methods[0].call.place if methods and methods[0].call and not machine.building else None
    built = frozenset(each.calls[-1].place for each in layers if not each.cls)
    machine.findings.append(Finding(problem.code, message, stack, tuple(by_line.values()), cause, built, entry))


def complain(machine: Machine, problem: Problem, tensors: Sequence[Value] = ()) -> None:
    """Report a problem that no two dims explain, if it is a mistake."""
    tensors = [each for each in tensors if isinstance(each, Tensor)]
    if is_mistake(machine, problem, None, tensors):
        report(machine, problem, None, tensors)
