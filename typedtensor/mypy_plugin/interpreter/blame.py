"""Decides whether a problem is a mistake, names the layer, and finds the lines that led to it."""

import ast
import itertools
import re
from collections.abc import Iterator, Sequence

from typedtensor._rules import dims, show
from typedtensor._rules.dims import Size
from typedtensor.mypy_plugin.encoding.tensors import is_any, is_tape, kind_of, name_of
from typedtensor.mypy_plugin.interpreter.files import Place
from typedtensor.mypy_plugin.interpreter.heap import children, content
from typedtensor.mypy_plugin.interpreter.machine import Finding, Machine
from typedtensor.mypy_plugin.interpreter.values import (
    ANYTHING,
    List,
    Mutable,
    Object,
    Step,
    Tensor,
    Value,
    is_constant,
    is_size,
)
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
    sizes = [size for size in clash or () if size != 1 and size in sizes_given(own)]
    givers = list(itertools.takewhile(lambda call: any(size in sizes_given(call) for size in sizes), reversed(outer)))
    for call in givers[-1:]:
        yield call.place, f"{name or own.name} has its size from {_spelled(call)}, here"


def sizes_given(call: Step) -> list[Value]:
    given = [*call.arguments, *call.keywords.values()]
    held = [inner for each in given if isinstance(each, List) for inner in content(each).known]
    return [each for each in (*given, *held) if is_size(each)]


def _is_inside(place: Place, function: ast.AST) -> bool:
    return isinstance(function, ast.stmt) and function.lineno <= place.line <= (function.end_lineno or 0)


def _of_size(machine: Machine, x: Tensor, clash: Clash | None) -> list[Note]:
    """The op or the layer that gave a tensor a size at fault."""
    notes: list[Note] = []
    for size in clash or ():
        place, layer = x.history.sizes.get(size, (None, None))
        if place and size != 1:
            notes += [*(_built(machine, layer, clash) if layer else ()), (place, f"the size {size} comes from here")]
    return notes


def _of_tensor(machine: Machine, x: Tensor, aspect: str, clash: Clash | None) -> Iterator[Note]:
    history, function, call = x.history, machine.frame.function, machine.frame.call
    place: Place | None = getattr(history, aspect)
    if aspect == "shape":
        sized = _of_size(machine, x, clash)
        if history.layer and not any(history.sizes.get(size, (None, None))[1] for size in clash or ()):
            yield from _built(machine, history.layer, clash)
        yield from [(place, f"the shape {show(x.type.shape)} comes from here")] if place else ()
        yield from sized
    elif place and (not is_any(slot := getattr(x.type, aspect)) or (aspect == "dtype" and kind_of(slot))):
        yield place, f"the {aspect} {kind_of(slot) if is_any(slot) else name_of(slot)} comes from here"
    if history.variable:
        yield history.variable[1], f"{history.variable[0]} gets its value here"
    if place and function and call and not _is_inside(place, function.node):
        yield call.place, f"{call.name} is called from here"


def _of_names(machine: Machine, place: Place, sizes: Sequence[Value]) -> Iterator[Note]:
    """Where the variables that a line reads were given the sizes at fault."""
    for node in ast.walk(place.node) if isinstance(place.node, ast.expr) else ():
        name = node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""
        yield from (
            (found, f"{name} gets the size {size} here") for size in sizes if (found := machine.given.get((name, size)))
        )


def _notes(
    machine: Machine, problem: Problem, clash: Clash | None, tensors: Sequence[Tensor], layer: Object | None
) -> list[Note]:
    aspect = "shape" if "shape" in problem.code.code or "scalar" in problem.message else problem.code.code
    at_fault = [each for each in tensors if aspect != "tape" or not is_tape(each.type.tape, "Traced")]
    notes = [note for each in at_fault for note in _of_tensor(machine, each, aspect, clash)]
    if aspect != "shape":
        models = [each.receiver for each in machine.frames if isinstance(each.receiver, Object) and each.receiver.base]
        whole = next(iter(models), layer) if layer and aspect != "tape" else None  # which is what is moved
        return [*(_built(machine, whole, None) if whole else ()), *notes]
    notes = [*(_built(machine, layer, clash) if layer else ()), *notes]
    sizes = [size for size in clash or map(int, re.findall(r"\d+", problem.message)) if size != 1]
    places = [machine.place, *(place for place, _ in notes)]
    return notes + [note for place in places for note in _of_names(machine, place, sizes)]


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
    _spoil(machine, tensors)


def _spoil(machine: Machine, tensors: Sequence[Tensor]) -> None:
    """What a function has worked out up to a mistake may be wrong, so nothing more is said of it, or of its result."""
    frame = machine.frame
    if frame.function is None:
        return
    frame.is_spoiled = True
    for name, value in list(frame.scope.fields.items()):
        is_assigned = isinstance(value, Tensor) and value.history.variable and value.history.variable[0] == name
        if is_assigned and any(each.history.shape is value.history.shape for each in tensors if each == value):
            machine.heap.write(frame.scope, name, ANYTHING)


def complain(machine: Machine, problem: Problem, tensors: Sequence[Value] = ()) -> None:
    """Report a problem that no two dims explain, if it is a mistake."""
    tensors = [each for each in tensors if isinstance(each, Tensor)]
    if is_mistake(machine, problem, None, tensors):
        report(machine, problem, None, tensors)
