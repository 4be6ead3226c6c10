"""The state of the program, which can be wound back to try another path, and joined where paths meet."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import reduce
from typing import TypeAlias, overload

from typedtensor._rules.dims import UNKNOWN
from typedtensor._rules.solver import rest_at
from typedtensor.mypy_plugin.encoding import ranks
from typedtensor.mypy_plugin.encoding.names import DEVICE, MODULE, anything, instance, is_a
from typedtensor.mypy_plugin.encoding.tensors import SLOTS, TensorType
from typedtensor.mypy_plugin.interpreter.values import (
    ANY_ITEMS,
    ANYTHING,
    CONTENT,
    MISSING,
    Array,
    Bound,
    Class,
    Dict,
    Function,
    Items,
    List,
    Mutable,
    Object,
    Scope,
    Tensor,
    Typed,
    Value,
    is_size,
    some,
)

Key: TypeAlias = tuple[Mutable, str]
Changes: TypeAlias = dict[Key, Value]

_MAX_DEPTH = 12  # objects may hold one another
_MAX_ITEMS = 512


def is_same(a: Value, b: Value) -> bool:
    return a is b or (type(a) is type(b) and bool(a == b))


@overload
def content(holder: List) -> Items: ...
@overload
def content(holder: Dict) -> Value: ...
def content(holder: List | Dict) -> Value:
    return holder.fields.get(CONTENT, ANY_ITEMS if isinstance(holder, List) else ANYTHING)


class Heap:
    def __init__(self) -> None:
        self.log: list[tuple[Mutable, str, Value]] = []  # each write, with the value that it replaced

    def _put(self, holder: Mutable, name: str, value: Value) -> None:
        self.log.append((holder, name, holder.fields.pop(name, MISSING)))
        if value is not MISSING:
            holder.fields[name] = value

    def write(self, holder: Mutable, name: str, value: Value) -> None:
        self._put(holder, name, value)
        for each in list(holder.aliases):  # it may or may not be the one that is written to
            self._put(each, name, self.join(each.fields.get(name, MISSING), value))

    def new_list(self, items: Items) -> List:
        self._put(made := List(), CONTENT, items)
        return made

    def new_dict(self, entries: Value) -> Dict:
        self._put(made := Dict(), CONTENT, entries)
        return made

    # Paths

    def mark(self) -> int:
        return len(self.log)

    def changes(self, mark: int) -> Changes:
        return {(holder, name): holder.fields.get(name, MISSING) for holder, name, _ in self.log[mark:]}

    def earlier(self, mark: int) -> Changes:
        """What the fields that have changed since the mark held at that time."""
        return {(holder, name): old for holder, name, old in reversed(self.log[mark:])}

    def undo(self, mark: int) -> None:
        while len(self.log) > mark:
            holder, name, old = self.log.pop()
            holder.fields.pop(name, None)
            if old is not MISSING:
                holder.fields[name] = old

    def merge(self, paths: list[Changes]) -> None:
        """Go on from any of several paths, each of which is given by its changes to the present state."""
        keys = dict.fromkeys(key for path in paths for key in path)
        options = {key: [path.get(key, key[0].fields.get(key[1], MISSING)) for path in paths] for key in keys}
        # An object that one path made needs its fields before it can be joined to another's.
        for key, values in options.items():
            self._put(*key, next((each for each in values if each is not MISSING), MISSING))
        for key, values in options.items() if len(paths) > 1 else ():
            if (joined := self.join_all(values)) is not key[0].fields.get(key[1], MISSING):
                self._put(*key, joined)

    def widen(self, changes: Changes) -> bool:
        """Let the present state cover some other values too. True if it did not already."""
        has_grown = False
        for (holder, name), value in changes.items():
            old = holder.fields.get(name, MISSING)
            if not is_same(old, joined := self.join(old, value)):
                self._put(holder, name, joined)
                has_grown |= old is not MISSING
        return has_grown

    # Values

    def join_all(self, values: Iterable[Value]) -> Value:
        return reduce(self.join, values, MISSING)

    def join(self, a: Value, b: Value, depth: int = 0) -> Value:
        """The most that can be said of something that is either."""
        if a is MISSING or b is MISSING or a is b:
            return b if a is MISSING else a
        if isinstance(a, Items) and isinstance(b, Items):
            return self._join_items(a, b, depth)
        if is_same(a, b):
            return a
        if depth > _MAX_DEPTH:
            return ANYTHING
        match a, b:
            case Tensor(), Tensor():
                return replace(a, type=_join_tensors(a.type, b.type))
            case Array(), Array():
                return Array(ranks.common([a.shape, b.shape]), a.dtype if a.dtype == b.dtype else None)
            case (Tensor() as total, 0) | (0, Tensor() as total):  # a sum that starts at nothing
                return total
            case tuple(), tuple() if len(a) == len(b) and rest_at(a) is None and rest_at(b) is None:
                return tuple(self.join(*pair, depth + 1) for pair in zip(a, b, strict=True))
            case dict(), dict() if list(a) == list(b):
                return {key: self.join(a[key], b[key], depth + 1) for key in a}
            case (List(), List()) | (Dict(), Dict()):
                return self._join_holders(a, b, depth)
            case Object(cls=Class(record="enum")), _:
                return ANYTHING
            case Object(), Object() if (a.cls, a.base) == (b.cls, b.base):
                return self._join_holders(a, b, depth)
            case Typed(), Typed() if is_a(a.type, DEVICE) and is_a(b.type, DEVICE):
                return Typed(instance(DEVICE))
            case Typed(), Typed() if is_a(a.type, MODULE) and is_a(b.type, a.type.type.fullname):
                pairs = zip(a.type.args, b.type.args, strict=False)
                return Typed(a.type.copy_modified(args=[x if x == y else anything() for x, y in pairs]))
        kinds = {scalar_kind(a), scalar_kind(b)}
        if kinds == {"int", "float"} or (len(kinds) == 1 and None not in kinds):
            return UNKNOWN if kinds == {"int"} else some(min(filter(None, kinds)))
        return ANYTHING

    def _join_items(self, a: Items, b: Items, depth: int) -> Items:
        known = tuple(self.join(*pair, depth + 1) for pair in zip(a.known, b.known, strict=False))
        rest = MISSING
        for each in (*a.known[len(known) :], a.rest, *b.known[len(known) :], b.rest):
            rest = self.join(rest, each, depth + 1)
        count = a.length if a.length == b.length and rest is not MISSING else UNKNOWN
        return Items(known, rest, count, a.added if a.added == b.added else UNKNOWN)

    def _join_holders(self, a: Mutable, b: Mutable, depth: int) -> Mutable:
        names = {**a.fields, **b.fields}
        fields = {
            name: self.join(a.fields.get(name, MISSING), b.fields.get(name, MISSING), depth + 1) for name in names
        }
        sizes: tuple[dict[str, Value], ...] = (
            (a.sizes, b.sizes) if isinstance(a, Object) and isinstance(b, Object) else ({}, {})
        )
        shared = {name: size if sizes[1].get(name) == size else UNKNOWN for name, size in sizes[0].items()}
        joined = a
        if not a.aliases or shared != sizes[0] or not all(is_same(a.fields.get(name), fields[name]) for name in names):
            joined = a.blank()
            for name, value in fields.items():
                self._put(joined, name, value)
            joined.aliases = [a, *a.aliases]
            if isinstance(joined, Object):
                joined.sizes = shared
        joined.aliases = list(dict.fromkeys([*joined.aliases, b, *b.aliases]))
        return joined

    def each_of(self, items: Items, start: int = 0) -> Value:
        """Any one of the items from `start` on."""
        joined = self.join_all((*items.known[start:], items.rest))
        return ANYTHING if joined is MISSING else joined

    def chain(self, a: Items, b: Items) -> Items:
        added = a.added + b.length
        if a.is_closed and len(a.known) + len(b.known) <= _MAX_ITEMS:
            return Items(a.known + b.known, b.rest, UNKNOWN if b.is_closed else a.length + b.length, added)
        return Items(a.known, self.join_all((a.rest, *b.known, b.rest)), a.length + b.length, added)

    def forget(self, value: Value, objects: bool = True, records: bool = False) -> None:
        """Code that is not followed has been given the value, and may change anything in it."""
        for holder in reachable(value):
            if isinstance(holder, (List, Dict)):
                self.write(holder, CONTENT, ANY_ITEMS if isinstance(holder, List) else ANYTHING)
            elif (
                isinstance(holder, Object)
                and objects
                and (records or holder.base or not holder.cls or not holder.cls.record)
            ):
                for name in list(holder.fields):
                    self.write(holder, name, ANYTHING)
            if not objects:
                return

    def copy(self, value: Value, change: Callable[[Value], Value], seen: dict[Mutable, Mutable] | None = None) -> Value:
        """A deep copy, in which `change` has been applied to whatever holds nothing else."""
        seen = {} if seen is None else seen

        def each(inner: Value) -> Value:
            return self.copy(inner, change, seen)

        match value:
            case Class() | Scope(parent=None) | Object(cls=Class(record="enum")):
                return value
            case Mutable() if value not in seen:
                made = seen[value] = value.blank()
                for name, held in list(value.fields.items()):
                    self._put(made, name, each(held))
                if isinstance(made, Scope):
                    made.parent = each(made.parent)
                return made
            case Mutable():
                return seen[value]
            case Items():
                return value.map(each)
            case tuple():
                return tuple(map(each, value))
            case dict():
                return {key: each(held) for key, held in value.items()}
            case Function():  # a module's copy has closures over the copy
                return replace(value, scope=each(value.scope))
            case Bound():
                return Bound(each(value.callee), each(value.arguments), each(value.keywords))
        return change(value)


def children(value: Value) -> list[tuple[str, Value]]:
    """What a value holds, each with the text that reaches it."""
    match value:
        case Object() | List() | Dict():
            return [("" if name == CONTENT else f".{name}", held) for name, held in value.fields.items()]
        case Items():
            return [*children(value.known), ("[...]", value.rest)]
        case tuple() | dict():
            return [
                (f"[{key!r}]", held) for key, held in (value.items() if isinstance(value, dict) else enumerate(value))
            ]
    return []


def reachable(value: Value) -> list[Mutable]:
    """The objects, lists and dicts in a value, the outer ones first."""
    found: dict[Mutable, None] = {}
    waiting = [value]
    for each in waiting:
        if isinstance(each, Mutable):
            if each in found:
                continue
            found[each] = None
        waiting += [held for _, held in children(each)]
    return list(found)


def scalar_kind(value: Value) -> str | None:
    """ "int", "float", "bool" or "str", whether or not the value is known."""
    if isinstance(value, Typed):
        return next((kind for kind in ("bool", "float", "str") if is_a(value.type, f"builtins.{kind}")), None)
    return "int" if is_size(value) else type(value).__name__ if isinstance(value, (bool, float, str)) else None


def _join_tensors(a: TensorType, b: TensorType) -> TensorType:
    slots = [getattr(a, slot) if getattr(a, slot) == getattr(b, slot) else anything() for slot in SLOTS]
    return TensorType(ranks.common([a.shape, b.shape]), *slots)
