"""What an object has from the library's modules: `Module`'s own methods, a layer's call, and the containers."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from mypy.types import FunctionLike, Type

from typedtensor._rules import dims, functional
from typedtensor._rules.solver import clash
from typedtensor.mypy_plugin.checks import modules
from typedtensor.mypy_plugin.encoding.names import MODULE, anything, class_named, instance, is_a
from typedtensor.mypy_plugin.encoding.tensors import Slot, kind_of
from typedtensor.mypy_plugin.interpreter import blame, containers
from typedtensor.mypy_plugin.interpreter.encoding import type_of, value_of
from typedtensor.mypy_plugin.interpreter.heap import content, reachable
from typedtensor.mypy_plugin.interpreter.library import Library
from typedtensor.mypy_plugin.interpreter.values import (
    ANY_ITEMS,
    ANYTHING,
    CONTENT,
    MISSING,
    Dict,
    History,
    Items,
    List,
    Native,
    Object,
    Tensor,
    Typed,
    Value,
)
from typedtensor.mypy_plugin.reading.operands import class_given
from typedtensor.mypy_plugin.reading.site import SHAPE, Problem

_NAMES = "_names"  # of a Sequential's layers


def is_sequential(layer: Value) -> bool:
    return isinstance(layer, Object) and layer.base is not None and layer.base.has_base(modules.SEQUENTIAL)


def build(library: Library, layer: Object, arguments: Sequence[Value], keywords: dict[str, Value]) -> None:
    """The `__init__` of the library's class."""
    heap = library.machine.heap
    if layer.base is None or layer.base.fullname == MODULE:
        return
    if is_sequential(layer) and len(arguments) == 1 and isinstance(arguments[0], Dict):
        named = content(arguments[0])
        heap.write(layer, CONTENT, ANY_ITEMS if named is ANYTHING else Items(tuple(named.values())))
        heap.write(layer, _NAMES, ANYTHING if named is ANYTHING else tuple(named))
    elif is_sequential(layer) and len(arguments) == 1 and arguments[0] is ANYTHING:  # one layer, or a dict of them
        heap.write(layer, CONTENT, ANY_ITEMS)
    elif is_sequential(layer):
        heap.write(
            layer, CONTENT, arguments[0] if arguments and isinstance(arguments[0], Items) else Items(tuple(arguments))
        )
    elif layer.base.has_base(modules.RESIDUAL):
        heap.write(layer, "layer", next(iter([*arguments, *keywords.values()]), ANYTHING))
    else:
        heap.write(layer, CONTENT, library.function(layer.base.fullname, arguments, keywords))


def steps(layer: Object) -> Items:
    held = layer.fields.get(CONTENT)
    return held if isinstance(held, Items) else ANY_ITEMS


def _place(layer: Object, index: Value) -> Value:
    """The number of the layer that a name stands for."""
    names = layer.fields.get(_NAMES)
    if not isinstance(index, str):
        return index
    return names.index(index) if isinstance(names, tuple) and index in names else ANYTHING


def _note_replaced(library: Library, old: Value, new: Value) -> None:
    """A model with a new head no longer gives the `classes` that it was built with, though its signature says so."""

    def sizes(value: Value) -> set[Value]:
        held = [each for each in reachable(value) if isinstance(each, Object) and each.base and each.calls]
        return {size for each in held for size in blame.sizes_given(each.calls[-1])}

    if isinstance(old, Object):
        library.machine.stale_sizes |= sizes(old) - sizes(new)


def _set_step(library: Library, layer: Object, arguments: list[Value]) -> None:
    heap, (index, value) = library.machine.heap, arguments if len(arguments) == 2 else (ANYTHING, ANYTHING)
    held = heap.new_list(steps(layer))
    _note_replaced(library, containers.item_of_list(heap, steps(layer), _place(layer, index)), value)
    containers.set_item(heap, held, _place(layer, index), value)
    heap.write(layer, CONTENT, content(held))


def moved(library: Library, value: Value, slot: Slot, target: Type) -> Value:
    def change(held: Value) -> Value:
        if isinstance(held, Tensor) and (slot == "device" or kind_of(held.type.dtype) not in ("int", "bool")):
            return replace(held, type=replace(held.type, **{slot: target}))  # type: ignore[arg-type]  # not the shape
        return (
            Typed(modules.moved(held.type, slot, target))
            if isinstance(held, Typed) and is_a(held.type, MODULE)
            else held
        )

    return library.machine.heap.copy(value, change)


def attribute(library: Library, layer: Object, name: str) -> Value:
    """`MISSING` if the library's class has no such member."""
    machine = library.machine
    if _place(layer, name) is not ANYTHING:
        return _step(library, layer, [name], {})
    if layer.base is None or layer.base.get(name) is None:
        return MISSING
    if name in _METHODS:
        return Native(lambda arguments, keywords: _METHODS[name](library, layer, [*arguments, *keywords.values()]))
    if name == "__init__":
        return Native(partial(build, library, layer))
    if is_sequential(layer) and name in ("__call__", "__getitem__", "layers"):
        return (
            machine.heap.new_list(steps(layer))
            if name == "layers"
            else Native(partial(_run_steps if name == "__call__" else _step, library, layer))
        )
    if layer.base.has_base(modules.RESIDUAL) and name == "__call__":
        return Native(partial(_run_residual, library, layer))
    known = layer.fields.get(CONTENT)
    if not isinstance(known, Typed):
        if layer.base.get_containing_type_info(name) not in class_named(MODULE).mro or name == "__call__":
            return ANYTHING
        known = Typed(instance(MODULE, anything(), anything()))
    member = library.type_named(name, known.type)
    if isinstance(member, FunctionLike):
        return Native(lambda arguments, keywords: library.method(known, name, arguments, keywords, layer))
    found = value_of(machine.heap, member)
    return replace(found, history=History(layer=layer)) if isinstance(found, Tensor) else found


def set_attribute(library: Library, layer: Object, name: str, value: Value) -> None:
    """A layer whose weight gets another shape, or whose settings change, is no longer what its type says."""
    if _place(layer, name) is not ANYTHING or layer.fields.get(_NAMES) is ANYTHING:
        _set_step(library, layer, [name, value])
        return
    _note_replaced(library, layer.fields.get(name), value)
    old = attribute(library, layer, name) if CONTENT in layer.fields else MISSING
    is_alike = isinstance(old, Tensor) and (
        value is None or (isinstance(value, Tensor) and not clash(old.type.shape, value.type.shape))
    )
    if old is not MISSING and not is_alike:
        library.machine.heap.write(layer, CONTENT, ANYTHING)


def _run_steps(library: Library, layer: Object, arguments: list[Value], keywords: dict[str, Value]) -> Value:
    x = next(iter([*arguments, *keywords.values()]), ANYTHING)
    return library.machine.fold(x, steps(layer), lambda y, step: library.machine.call(step, [y], {}))


def _step(library: Library, layer: Object, arguments: list[Value], keywords: dict[str, Value]) -> Value:
    heap = library.machine.heap
    found = containers.item_of_list(heap, steps(layer), _place(layer, arguments[0]) if arguments else ANYTHING)
    if not isinstance(found, List):
        return found
    part = Object(None, instance(modules.SEQUENTIAL).type, layer.calls)
    heap.write(part, CONTENT, library.machine.items(found))
    return part


def _run_residual(library: Library, layer: Object, arguments: list[Value], keywords: dict[str, Value]) -> Value:
    machine, x = library.machine, next(iter([*arguments, *keywords.values()]), ANYTHING)
    y = machine.call(layer.fields.get("layer", ANYTHING), [x], {})
    if not isinstance(x, Tensor) or not isinstance(y, Tensor):
        return ANYTHING
    with dims.noting_assumptions() as noted:
        differs = clash(x.type.shape, y.type.shape)
    if not differs:
        return library.method(x, "__add__", [y])
    problem = Problem(SHAPE, functional.residual_mismatch(x.type.shape, y.type.shape))
    if blame.is_mistake(machine, problem, blame.first_clash(noted), [y]):
        blame.report(machine, problem, blame.first_clash(noted), [y], layer)
    return ANYTHING


def _freeze(library: Library, layer: Object, arguments: list[Value]) -> Value:
    library.machine.may_be_frozen = True
    return layer


def _modules(library: Library, layer: Object, arguments: list[Value]) -> Value:
    found = [each for each in reachable(layer) if isinstance(each, Object) and each.base]
    return library.machine.heap.new_list(Items(tuple(found), ANYTHING))  # the library's layers hold layers too


_METHODS: dict[str, Callable[[Library, Object, list[Value]], Value]] = {
    "to": lambda library, layer, given: moved(library, layer, "device", type_of(given[0]) if given else anything()),
    "astype": lambda library, layer, given: moved(
        library, layer, "dtype", class_given(type_of(given[0])) if given else anything()
    ),
    "freeze": _freeze,
    "modules": _modules,
    "__setitem__": _set_step,
    "set_submodule": lambda library, layer, given: library.machine.heap.forget(layer),
    **dict.fromkeys(["unfreeze", "train", "eval", "__enter__"], lambda library, layer, given: layer),
}
