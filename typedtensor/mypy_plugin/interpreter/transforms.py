"""`grad`, `vmap`, `jacobian`, `hessian` and `jvp`, whose annotations cannot say what they do to shapes."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from typedtensor import _rules
from typedtensor._errors import ShapeError
from typedtensor._rules import dims, show
from typedtensor._rules.dims import UNKNOWN
from typedtensor._rules.solver import ANY_DIMS, Shape, clash, rest_at
from typedtensor.mypy_plugin.checks.dispatch import GRAD
from typedtensor.mypy_plugin.encoding import ranks
from typedtensor.mypy_plugin.encoding.names import anything
from typedtensor.mypy_plugin.encoding.tensors import is_tape, tape_named, unknown_tensor
from typedtensor.mypy_plugin.interpreter import blame
from typedtensor.mypy_plugin.interpreter.functions import models
from typedtensor.mypy_plugin.interpreter.heap import content
from typedtensor.mypy_plugin.interpreter.library import Library
from typedtensor.mypy_plugin.interpreter.machine import Machine
from typedtensor.mypy_plugin.interpreter.values import ANYTHING, Dict, List, Native, Object, Tensor, Value
from typedtensor.mypy_plugin.reading.site import SHAPE, TAPE, Problem

_HOME = "typedtensor._transforms."


def _mapped(machine: Machine, value: Value, axes: Value, change: Callable[[Tensor, Value], Value]) -> Value:
    """A tree of tensors with each one changed, given its part of `axes`."""
    if axes is None:
        return value
    if isinstance(axes, (tuple, List)):
        items, parts = machine.items(value), machine.items(axes)
        if not isinstance(value, tuple) or not parts.is_closed or items.length != parts.length:
            return ANYTHING
        return tuple(_mapped(machine, *pair, change) for pair in zip(value, parts.known, strict=True))
    if not isinstance(axes, int):
        return ANYTHING
    each = partial(_mapped, machine, axes=axes, change=change)
    match value:
        case Tensor():
            return change(value, axes)
        case tuple():
            return tuple(map(each, value))
        case List():
            return machine.heap.new_list(content(value).map(each))
        case Dict() if content(value) is not ANYTHING:
            return machine.heap.new_dict({key: each(held) for key, held in content(value).items()})
    return ANYTHING if isinstance(value, Object) else value


def _reshaped(machine: Machine, x: Tensor, shape: Shape) -> Tensor:
    tape = anything() if is_tape(x.type.tape, "Weight") else x.type.tape  # a row of a parameter is none itself
    return Tensor(replace(x.type, shape=shape, tape=tape), replace(x.history, shape=machine.place))


def _agree(machine: Machine, message: str, tensors: list[Tensor], shapes: list[Shape]) -> bool:
    with dims.noting_assumptions() as noted:
        differs = clash(*shapes)
    problem, pair = Problem(SHAPE, message), blame.first_clash(noted)
    if differs and blame.is_mistake(machine, problem, pair, tensors):
        blame.report(machine, problem, pair, tensors)
    return not differs


@models(_HOME + "vmap.vmap")
def _vmap(library: Library, function: Value, in_axes: Value = 0, out_axes: Value = 0) -> Value:
    machine = library.machine

    def mapped(arguments: list[Value], keywords: dict[str, Value]) -> Value:
        sizes: list[tuple[Value, Tensor]] = []

        def to_last(shape: Shape, axis: int) -> Shape:
            axis = _rules.axis_index("vmap", shape, axis)
            return (*shape[:axis], *shape[axis + 1 :], shape[axis])

        def row_of(x: Tensor, axis: int) -> Value:
            try:
                *rest, size = ranks.apply(to_last, x.type.shape, axis)
            except ShapeError as error:
                blame.complain(machine, Problem(SHAPE, str(error)), [x])
                return ANYTHING
            is_known = rest_at((size,)) is None
            sizes.append((size if is_known else UNKNOWN, x))
            return _reshaped(machine, x, tuple(rest) if is_known else (ANY_DIMS,))

        def stacked(y: Tensor, axis: int) -> Value:
            def insert(shape: Shape) -> Shape:
                at = _rules.axis_index("vmap", (1, *shape), axis)
                return (*shape[:at], count, *shape[at:])

            try:
                return _reshaped(machine, y, ranks.apply(insert, y.type.shape))
            except ShapeError as error:
                blame.complain(machine, Problem(SHAPE, str(error)), [y])
                return ANYTHING

        rows = _mapped(machine, tuple(arguments), in_axes, row_of)
        named = {name: _mapped(machine, each, 0, row_of) for name, each in keywords.items()}
        known = [each for each in sizes if each[0] is not UNKNOWN]
        count = known[0][0] if known else UNKNOWN
        for size, x in known[1:]:
            found = f"{count} in {show(known[0][1].type.shape)} and {size} in {show(x.type.shape)}"
            if not _agree(machine, f"vmap: the mapped axes differ: {found}", [known[0][1], x], [(count,), (size,)]):
                return ANYTHING
        return (
            ANYTHING if rows is ANYTHING else _mapped(machine, machine.call(function, rows, named), out_axes, stacked)
        )

    return Native(mapped)


@models(GRAD)
def _grad(library: Library, loss: Value, x: Value) -> Value:
    if isinstance(loss, Tensor) and library.function(GRAD, [loss, Tensor(unknown_tensor())], {}) is ANYTHING:
        return ANYTHING
    return _mapped(library.machine, x, 0, _traced)


def _traced(x: Tensor, _: Value = 0) -> Tensor:
    return replace(x, type=replace(x.type, tape=tape_named("Traced")))


@models(_HOME + "grad.jacobian")
def _jacobian(library: Library, function: Value) -> Value:
    machine = library.machine

    def differentiated(arguments: list[Value], keywords: dict[str, Value]) -> Value:
        def by_each_input(y: Tensor, _: Value) -> Value:
            if is_tape(y.type.tape, "NoTape"):
                message = "jacobian: the result is not traced. The function must not detach all of it."
                blame.complain(machine, Problem(TAPE, message), [y])
                return ANYTHING
            return _mapped(machine, own, 0, lambda x, _: _reshaped(machine, x, _after(y.type.shape, x.type.shape)))

        if not arguments:
            return ANYTHING
        own = _mapped(machine, arguments[0], 0, _traced)
        return _mapped(machine, machine.call(function, [own, *arguments[1:]], keywords), 0, by_each_input)

    return Native(differentiated)


def _after(first: Shape, second: Shape) -> Shape:
    return (*first, *second) if None in (rest_at(first), rest_at(second)) else (ANY_DIMS,)


@models(_HOME + "grad.hessian")
def _hessian(library: Library, function: Value) -> Value:
    return _jacobian(library, _jacobian(library, function))


@models(_HOME + "jvp.jvp")
def _jvp(library: Library, function: Value, inputs: Value, tangents: Value) -> Value:
    machine = library.machine
    given, along = machine.items(inputs), machine.items(tangents)
    for x, tangent in zip(given.known, along.known, strict=False):
        if isinstance(x, Tensor) and isinstance(tangent, Tensor):
            shapes = [x.type.shape, tangent.type.shape]
            message = f"jvp: the tangent {show(shapes[1])} must have the shape of its input, {show(shapes[0])}"
            if not _agree(machine, message, [x, tangent], shapes):
                return ANYTHING
    result = machine.call(function, given.known if given.is_closed else [given], {})
    # A tangent is traced if either it or the function's result is, so its tape is left open.
    slope = _mapped(machine, result, 0, lambda y, _: replace(y, type=replace(y.type, tape=anything())))
    return result, slope
