"""Tuples, lists and dicts: their items and their methods."""

from collections.abc import Sequence
from dataclasses import replace

from typedtensor._rules import dims
from typedtensor._rules.dims import UNKNOWN, Undecided
from typedtensor._rules.solver import rest_at
from typedtensor.mypy_plugin.interpreter.constants import computed
from typedtensor.mypy_plugin.interpreter.heap import Heap, content, scalar_kind
from typedtensor.mypy_plugin.interpreter.machine import Machine
from typedtensor.mypy_plugin.interpreter.values import (
    ANY_ITEMS,
    ANYTHING,
    CONTENT,
    MISSING,
    Dict,
    Items,
    List,
    Object,
    Tensor,
    Value,
    Window,
    is_constant,
    is_size,
)
from typedtensor.mypy_plugin.reading.values import pick


def _is_fixed(index: Value) -> bool:
    if isinstance(index, slice):
        return index.step != 0 and all(
            each is None or type(each) is int for each in (index.start, index.stop, index.step)
        )
    return isinstance(index, int)


def unordered(heap: Heap, items: Items, count: Value = UNKNOWN) -> Items:
    return Items((), heap.each_of(items), count, UNKNOWN)


def item_of_tuple(heap: Heap, held: tuple[Value, ...], index: Value) -> Value:
    """`MISSING` if the index is out of range."""
    if not _is_fixed(index):
        return heap.each_of(Items(held)) if is_size(index) and rest_at(held) is None else ANYTHING
    try:
        return pick(held, index)
    except Undecided:
        return ANYTHING if isinstance(index, slice) else UNKNOWN
    except IndexError:
        return MISSING


def clamped(window: Window, size: Value) -> Value:
    """A window is taken to be whole, as it is for every batch but the last, if there is room for it at all."""
    return size if dims.at_most(size, window.length) else window.length


def item_of_list(heap: Heap, items: Items, index: Value) -> Value:
    if isinstance(index, Window):
        return heap.new_list(unordered(heap, items, clamped(index, items.length)))
    if isinstance(index, slice):
        if items.is_closed and _is_fixed(index):
            return heap.new_list(Items(items.known[index]))
        is_whole = index.start is None and index.stop is None and index.step in (None, -1)
        return heap.new_list(unordered(heap, items, items.length if is_whole else UNKNOWN))
    if isinstance(index, int) and (-len(items.known) if items.is_closed else 0) <= index < len(items.known):
        return items.known[index]
    return heap.each_of(items) if is_size(index) else ANYTHING


def item_of_dict(heap: Heap, entries: Value, key: Value, default: Value = MISSING) -> Value:
    if entries is ANYTHING:
        return ANYTHING
    if is_key(key):
        return entries.get(key, ANYTHING if default is MISSING else default)
    found = heap.join_all((*entries.values(), default))
    return found if scalar_kind(found) or isinstance(found, Tensor) else ANYTHING


def is_key(value: Value) -> bool:
    """Whether it is equal to itself alone."""
    return is_constant(value) or (isinstance(value, Object) and value.cls is not None and value.cls.record == "enum")


def fields_of(machine: Machine, holder: Value) -> Value:
    """`vars(holder)`, as a copy. If the program may write to it, the holder is forgotten."""
    if machine.frame.node not in machine.frame.scope.file.read_only:
        machine.heap.forget(holder, records=True)
        return ANYTHING
    is_known = isinstance(holder, Object) and not holder.base and not machine.unsure_attributes & set(holder.fields)
    return machine.heap.new_dict(dict(holder.fields)) if is_known else ANYTHING


def set_item(heap: Heap, holder: Value, index: Value, value: Value) -> None:
    if isinstance(holder, Dict):
        entries = content(holder)
        heap.write(
            holder, CONTENT, {**entries, index: value} if entries is not ANYTHING and is_key(index) else ANYTHING
        )
    elif isinstance(holder, List):
        items = content(holder)
        if items.is_closed and isinstance(index, int) and -len(items.known) <= index < len(items.known):
            known = list(items.known)
            known[index] = value
            items = replace(items, known=tuple(known))
        else:
            items = items.map(lambda each: heap.join(each, value)) if is_size(index) else ANY_ITEMS
        heap.write(holder, CONTENT, items)


def list_method(machine: Machine, holder: List, name: str, arguments: Sequence[Value]) -> Value:
    heap, items, result = machine.heap, content(holder), None
    match name, arguments:
        case "append", [value]:
            items = heap.chain(items, Items((value,)))
        case "extend", [values]:
            items = heap.chain(items, machine.items(values))
        case "insert", [int(index), value] if items.is_closed:
            items = Items((*items.known[:index], value, *items.known[index:]), added=items.added + 1)
        case "pop", [] | [int()] if items.is_closed and items.known:
            known = list(items.known)
            index = arguments[0] if arguments else -1
            result = known.pop(index) if -len(known) <= index < len(known) else ANYTHING
            items = Items(tuple(known), added=items.added - 1)
        case "pop", _:
            result, items = heap.each_of(items), unordered(heap, items)
        case "reverse", []:
            items = reverse(heap, items)
        case "clear", []:
            items = Items(added=UNKNOWN)
        case "copy", []:
            return heap.new_list(items)
        case "index" | "count", _:
            found = computed(heap, getattr(list, name), holder, *arguments)
            return UNKNOWN if found is MISSING else found
        case _:
            result, items = ANYTHING, ANY_ITEMS
    heap.write(holder, CONTENT, items)
    return result


def reverse(heap: Heap, items: Items) -> Items:
    return replace(items, known=items.known[::-1]) if items.is_closed else unordered(heap, items, items.length)


def dict_method(
    machine: Machine, holder: Dict, name: str, arguments: Sequence[Value], keywords: dict[str, Value]
) -> Value:
    heap, entries = machine.heap, content(holder)
    match name, arguments:
        case _ if entries is ANYTHING:
            return ANYTHING
        case "keys" | "values" | "items", []:
            return heap.new_list(Items(tuple(getattr(entries, name)())))
        case "get", [key, *default]:
            return item_of_dict(heap, entries, key, default[0] if default else None)
        case "copy", []:
            return heap.new_dict(entries)
        case "update", [] | [_]:
            more = as_entries(machine, arguments[0]) if arguments else {}
            heap.write(holder, CONTENT, ANYTHING if more is ANYTHING else entries | more | keywords)
            return None
        case "pop", [key, *default] if is_key(key):
            heap.write(holder, CONTENT, {each: held for each, held in entries.items() if each != key})
            return item_of_dict(heap, entries, key, *default[:1])
        case "setdefault", [key, default] if is_key(key):
            heap.write(holder, CONTENT, entries | {key: entries.get(key, default)})
            return entries.get(key, default)
    heap.write(holder, CONTENT, ANYTHING)
    return ANYTHING


def as_entries(machine: Machine, pairs: Value) -> Value:
    """What `dict(pairs)` holds."""
    if isinstance(pairs, Dict):
        return content(pairs)
    items = machine.items(pairs)
    fits = all(isinstance(each, tuple) and len(each) == 2 and is_key(each[0]) for each in items.known)
    return dict(items.known) if fits and items.is_closed else ANYTHING
