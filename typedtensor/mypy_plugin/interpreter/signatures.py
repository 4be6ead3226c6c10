"""Short signatures: checks values against `Float[Tensor, "batch width"]`, and fills in what they leave unknown."""

import ast
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from mypy.types import TypeVarId, TypeVarTupleType, TypeVarType

from typedtensor import _rules
from typedtensor._errors import ShapeError
from typedtensor._rules import dims, shape_strings, show
from typedtensor._rules.dims import UNKNOWN
from typedtensor._rules.solver import ANY_DIMS, Rest, Shape, Solver, align, rest_at
from typedtensor.mypy_plugin.encoding.names import INT, TENSOR, TUPLE, TYPES, anything, instance
from typedtensor.mypy_plugin.encoding.shapes import read_dim, rest_of
from typedtensor.mypy_plugin.encoding.tensors import is_tape, kind_of, name_of, some_dtype, unknown_tensor
from typedtensor.mypy_plugin.interpreter import blame
from typedtensor.mypy_plugin.interpreter.heap import content
from typedtensor.mypy_plugin.interpreter.machine import Frame, Machine, Names
from typedtensor.mypy_plugin.interpreter.values import (
    ANYTHING,
    MISSING,
    Applied,
    Dict,
    External,
    History,
    Items,
    List,
    Object,
    Scope,
    Shaped,
    Tensor,
    Value,
    is_size,
    some,
)
from typedtensor.mypy_plugin.reading.site import DTYPE, SHAPE, TAPE, Problem

_TUPLES = (External(TUPLE), External("typing.Tuple"))
_SEQUENCES = tuple(
    map(External, ["builtins.list", "typing.List", "typing.Sequence", "typing.Iterable", "typing.Iterator"])
)
_MAPPINGS = tuple(map(External, ["builtins.dict", "typing.Dict", "typing.Mapping"]))


def new_symbol(name: str, scope: str) -> Value:
    """A dim that can pass through mypy's types."""
    return read_dim(TypeVarType(name, name, TypeVarId(-1, namespace=scope), [], instance(INT), anything()))


def new_rest(name: str, scope: str) -> Rest:
    bound = instance(TUPLE, anything())
    return rest_of(TypeVarTupleType(name, name, TypeVarId(-1, namespace=scope), bound, bound, anything()))


def read_hint(machine: Machine, annotation: ast.expr | None, scope: Scope) -> Value:
    """An annotation's value. An optional one is read as what it is when it is not None."""
    if annotation is None:
        return ANYTHING
    if (annotation, scope) not in machine.hints:
        node = annotation
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            try:
                node = ast.increment_lineno(ast.parse(node.value.strip(), mode="eval").body, node.lineno - 1)
            except SyntaxError:
                return ANYTHING
        with machine.muted(), machine.entering(Frame(scope, node)):
            machine.hints[annotation, scope] = machine.evaluate(node)
    return machine.hints[annotation, scope]


def options_of(hint: Value) -> list[Value]:
    if not isinstance(hint, Applied) or hint.origin not in (
        None,
        External("typing.Union"),
        External("typing.Optional"),
    ):
        return [hint]
    found = [option for each in hint.arguments for option in options_of(each)]
    return [*found, None] if hint.origin == External("typing.Optional") else found


def unless_none(hint: Value) -> Value:
    options = [each for each in options_of(hint) if each is not None]
    return options[0] if len(options) == 1 else ANYTHING


def shapes_in(hint: Value) -> list[Shaped]:
    if isinstance(hint, Applied):
        return [found for each in hint.arguments for found in shapes_in(each)]
    return [hint] if isinstance(hint, Shaped) else []


def tape_of(hint: Value) -> Value:
    """The tape in a tensor's full type. `MISSING` if that omits it, and None for any other annotation."""
    while isinstance(hint, Applied) and isinstance(hint.origin, Applied):  # an alias with variables
        hint = hint.origin
    if not isinstance(hint, Applied) or hint.origin != External(TENSOR):
        return None
    return hint.arguments[3] if hint.arguments[3:] else MISSING


def is_int(hint: Value) -> bool:
    return hint == External(INT) or (isinstance(hint, Applied) and hint.origin == External(TYPES + "Dim"))


def names_for(receiver: Value, arguments: Mapping[str, Value], stale: Collection[Value] = ()) -> Names:
    """A name means the int argument, or else the attribute, or else the size that the object was built from."""
    held = [receiver.sizes, receiver.fields] if isinstance(receiver, Object) else []
    sizes = {name: value for each in held for name, value in each.items() if is_size(value)}
    sizes |= {name: UNKNOWN for name, size in sizes.items() if size in stale}
    sizes |= {name: value for name, value in arguments.items() if is_size(value)}
    return Names(sizes, Solver(lambda each: each.scope.startswith("free")))


def shape_of(hint: Shaped, names: Names) -> Shape:
    try:
        return shape_strings.parse(
            hint.text,
            lambda name: names.sizes[name] if name in names.sizes else dims.symbol(name, "free"),
            lambda name: Rest(name, "free", name),
        )
    except ShapeError:  # which is reported where it is written
        return (ANY_DIMS,)


def _parts(hint: Value, value: Value) -> Iterator[tuple[Shaped, Tensor]]:
    """Each tensor of a value that has a shape declared for it."""
    hint = unless_none(hint)
    if isinstance(hint, Shaped) and isinstance(value, Tensor):
        yield hint, value
    elif isinstance(hint, Applied) and isinstance(value, (tuple, List)):
        items = Items(value) if isinstance(value, tuple) else content(value)
        if hint.origin in _SEQUENCES or (hint.origin in _TUPLES and hint.arguments[-1:] == (...,)):
            yield from (part for each in (*items.known, items.rest) for part in _parts(hint.arguments[0], each))
        elif hint.origin in _TUPLES and items.length == len(hint.arguments):
            yield from (part for pair in zip(hint.arguments, items.known, strict=False) for part in _parts(*pair))
    elif (
        isinstance(hint, Applied)
        and hint.origin in _MAPPINGS
        and isinstance(value, Dict)
        and content(value) is not ANYTHING
    ):
        yield from (part for each in content(value).values() for part in _parts(hint.arguments[-1], each))


def check(
    machine: Machine, names: Names, given: Sequence[tuple[str, Value, Value]], layer: Object | None = None
) -> bool:
    """Match each label's hint and value. False if one of them is a mistake."""
    for label, hint, value in given:
        if (
            tape_of(hint) == External(TYPES + "Traced")
            and isinstance(value, Tensor)
            and is_tape(value.type.tape, "NoTape")
        ):
            blame.complain(machine, Problem(TAPE, _rules.untraced_backward(label)), [value])
    found = [
        (label, each, shape_of(each, names), tensor)
        for label, hint, value in given
        for each, tensor in _parts(hint, value)
    ]
    names.solver.solve([(declared, tensor.type.shape) for *_, declared, tensor in found])
    is_known = bool(found)
    for label, hint, declared, tensor in found:
        shape = tensor.type.shape
        with dims.noting_assumptions() as noted:
            reason = names.solver.mismatch(declared, shape)
        if reason:
            wanted = (
                ""
                if (sizes := show(names.solver.filled(declared))) == show(hint.text.split()).replace("'", "")
                else f", which is {sizes}"
            )
            problem = Problem(SHAPE, f'{label}: expected shape "{hint.text}"{wanted}, got {show(shape)}: {reason}')
        elif kind_of(tensor.type.dtype) not in (None, hint.kind):
            problem = Problem(DTYPE, _rules.wrong_kind(label, hint.kind, name_of(tensor.type.dtype)))
        else:
            is_known = is_known and UNKNOWN not in shape and ANY_DIMS not in shape
            continue
        is_known, clash = False, blame.first_clash(noted)
        if blame.is_mistake(machine, problem, clash, [tensor]):
            blame.report(machine, problem, clash, [tensor], layer, [(hint.place, f'"{hint.text}" is declared here')])
            return False
    if is_known and not machine.symbols.is_made_up:
        machine.evidence.passed.add(machine.frame.node)
    return True


def refined(machine: Machine, names: Names, hint: Value, value: Value) -> Value:
    """The value, with what is not known of it taken from its annotation."""
    if value is ANYTHING and None in options_of(hint):
        return value
    hint = unless_none(hint)
    if isinstance(hint, Shaped) and (value is ANYTHING or isinstance(value, Tensor)):
        tensor = Tensor(unknown_tensor(), History(hint.place, hint.place)) if value is ANYTHING else value
        shape = _clearer(tensor.type.shape, names.solver.filled(shape_of(hint, names), blank=True))
        dtype = tensor.type.dtype if kind_of(tensor.type.dtype) else some_dtype(hint.kind)
        return replace(tensor, type=replace(tensor.type, shape=shape, dtype=dtype))
    if isinstance(hint, Applied) and hint.origin in _TUPLES and ... not in hint.arguments:
        items = (ANYTHING,) * len(hint.arguments) if value is ANYTHING else value
        if isinstance(items, tuple) and len(items) == len(hint.arguments) and rest_at(items) is None:
            return tuple(refined(machine, names, *pair) for pair in zip(hint.arguments, items, strict=True))
    if value is not ANYTHING:
        return value
    if isinstance(hint, Applied) and hint.origin in _SEQUENCES:
        return machine.heap.new_list(Items(rest=refined(machine, names, hint.arguments[0], ANYTHING)))
    if hint == External(TENSOR) or tape_of(hint) is not None:
        return Tensor(unknown_tensor())
    scalars = [kind for kind in ("float", "bool", "str") if hint == External(f"builtins.{kind}")]
    return UNKNOWN if is_int(hint) else some(scalars[0]) if scalars else ANYTHING


def _clearer(found: Shape, declared: Shape) -> Shape:
    aligned = align(declared, found) if UNKNOWN in found or ANY_DIMS in found else None
    if aligned is None:
        return found
    shape: Shape = ()
    for wanted, size in zip(declared, aligned, strict=True):
        if isinstance(wanted, Rest):
            shape += (wanted,) if ANY_DIMS in size and wanted != ANY_DIMS else size
        else:
            shape += (wanted if size is UNKNOWN else size,)
    return shape
