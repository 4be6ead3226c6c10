"""The places in Python's objects that captured code has read, each with the value that it first had."""

from __future__ import annotations

import functools
from array import array
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from numbers import Number
from operator import is_
from random import Random
from types import (
    BuiltinMethodType,
    CodeType,
    FunctionType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    NoneType,
)
from typing import Any
from weakref import ref

import numpy as np

from typedtensor._tensor import AnyTensor, Tensor
from typedtensor.nn._tree import children

ABSENT = object()  # the value of a place that holds nothing
UNKNOWN = object()  # a value that only running the code would give

# A place is an expression in an owner and a key. It is source code, so that a guard can read it without a call.
ATTRIBUTE = "getattr({owner}, {key}, ABSENT)"
OWN_ATTRIBUTE = "{owner}.__dict__.get({key}, ABSENT)"
OWN_NAMES = "(*{owner}.__dict__,)"
ENTRY = "{owner}.get({key}, ABSENT)"
ITEM = "{owner}[{key}]"
LENGTH = "len({owner})"
CELL = "{owner}.__closure__[{key}].cell_contents"
PARTS = "parts({owner})"
NEXT = "object()"  # what an iterator or a random generator gives, which is never the same again
_CONTENTS: list[tuple[tuple[type, ...], str]] = [
    ((list, tuple, set, frozenset, deque, bytearray, *map(type, ({}.keys(), {}.values(), {}.items()))), "(*{owner},)"),
    ((dict, MappingProxyType), "(*{owner}, *{owner}.values())"),
    ((ContextVar,), "({owner}.get(None),)"),
    ((ref,), "({owner}(),)"),
    ((np.ndarray, array, memoryview), "elements({owner})"),
]
_WRAPPERS: dict[type, tuple[str, ...]] = {
    MethodType: ("__func__", "__self__"),
    functools.partial: ("func", "args", "keywords"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    property: ("fget",),
}
ADDING = {"append", "appendleft", "extend", "insert", "add", "update", "clear"}  # methods whose result is None
LAYOUT = {"shape", "ndim", "size", "dtype"}  # attributes of an array that its elements have no part in
LARGEST_ARRAY = 16 << 20  # in bytes. A guard keeps a copy, and compares it on every call
_IMMUTABLE_TYPE = 1 << 8  # a flag of the classes that are written in C


def is_plain(value: object) -> bool:
    """Whether it cannot change, and an equal one would do as well."""
    if type(value) is tuple:
        return all(map(is_plain, value))
    return type(value) in (int, float, str, NoneType, bool, bytes, range) or issubclass(type(value), Number)


def same(now: Any, before: Any) -> bool:  # Any: they may be anything
    if type(now) is not type(before):
        return False
    if type(now) is tuple:
        return len(now) == len(before) and (all(map(is_, now, before)) or all(map(same, now, before)))
    if type(now) in (int, bytes):
        return bool(now == before)
    # By `repr`, NaN equals itself and 0.0 does not equal -0.0.
    return now is before or (is_plain(now) and repr(now) == repr(before))


def parts(holder: object) -> tuple[object, ...]:
    """What `parameters()` and `modules()` can find directly inside a module or a container."""
    return tuple([child for _, child in children(holder) if not is_plain(child)])


def elements(holder: object) -> tuple[object, ...]:
    """An array's values. One that is too large to compare is never the same again."""
    values = np.asarray(holder)
    return (*values.shape, values.dtype.str, values.tobytes() if values.nbytes <= LARGEST_ARRAY else object())


NAMESPACE: dict[str, object] = {"__name__": __name__, "ABSENT": ABSENT}
NAMESPACE |= {function.__name__: function for function in (elements, parts, same)}


@functools.cache
def _reader(place: str) -> Callable[[object, object], object]:
    source = "lambda owner, key: " + place.format(owner="owner", key="key")
    reader: Callable[[object, object], object] = eval(source, dict(NAMESPACE))
    return reader


def contents_place(kind: type) -> str | None:
    """The place of all that is in a container of this kind, or None if it is no container."""
    for kinds, place in _CONTENTS:
        if issubclass(kind, kinds):
            return place
    return None


def item_place(owner: object, key: object) -> str | None:
    """The place of `owner[key]`, or None if that may depend on more than one item."""
    if type(owner) in (dict, OrderedDict, defaultdict, Counter) and is_plain(key):
        return ENTRY
    return ITEM if type(owner) in (list, tuple) and type(key) is int else None


@dataclass(slots=True, eq=False)
class Read:
    owner: object
    place: str
    key: object
    value: object = UNKNOWN
    uses: int = 0  # how often the result may have come to depend on it
    guessed: bool = False  # whether it is one of several places, of which the code read some

    def now(self) -> object:
        try:
            return _reader(self.place)(self.owner, self.key)
        except Exception:  # the code is about to meet the same error, or the owner has no such place
            return UNKNOWN


class Reads:
    """Finds values as Python would, but runs no property. It keeps every owner alive, so that ids stay unique."""

    def __init__(self) -> None:
        self.by_owner: dict[int, dict[tuple[object, object], Read]] = defaultdict(dict)
        self.functions: dict[CodeType, dict[FunctionType, None]] = defaultdict(dict)
        self.cells: dict[str, list[tuple[FunctionType, int]]] = defaultdict(list)  # by the variable's name
        self.log: list[Read] = []  # the uses since the tracer last took it
        self._contents: dict[int, list[Read]] = {}

    def _find(self, owner: object, place: str, key: object) -> Read:
        known = self.by_owner[id(owner)]
        if (place, key) not in known:
            earlier = owner
            # An item's first value is the one in an earlier read of the whole container, which may have changed since.
            if place in (ITEM, ENTRY, LENGTH) and (whole := known.get((contents_place(type(owner)), None))):
                items: Any = whole.value  # Any: a tuple, which for a dict has the keys and then the values
                earlier = dict(zip(items, items[len(items) // 2 :], strict=False)) if isinstance(owner, dict) else items
            known[place, key] = Read(owner, place, key, Read(earlier, place, key).now())
        return known[place, key]

    def _use(self, read: Read) -> None:
        read.uses += 1
        self.log.append(read)

    def before_adding(self, container: object) -> None:
        """`log.append(...)` reads nothing, but what is read from the list afterwards must be compared with this."""
        if place := contents_place(type(container)):
            self._find(container, place, None)

    def read(self, owner: object, place: str, key: object = None) -> Any:  # Any: whatever is there
        self._use(read := self._find(owner, place, key))
        return read.now()

    def attribute(self, owner: object, name: str, hidden_too: bool = False) -> object:
        """`owner.name`. With `hidden_too`, also read the attributes of classes that the first one found hides."""
        kind = type(owner)
        if name in ("__class__", "__dict__"):
            return self.read(owner, ATTRIBUTE, name)
        bases = (*(owner.__mro__ if isinstance(owner, type) else ()), *kind.__mro__)
        in_class = next((vars(base)[name] for base in bases if name in vars(base)), ABSENT)
        is_computed = hasattr(type(in_class), "__get__") or kind.__getattribute__ is not object.__getattribute__
        is_slot = type(in_class) is MemberDescriptorType and not isinstance(owner, type)
        if is_slot or not (is_computed or hidden_too or hasattr(kind, "__getattr__")):
            return self.read(owner, ATTRIBUTE, name)
        own = ABSENT
        if not isinstance(owner, type) and not hasattr(type(in_class), "__set__"):
            own = self.read(owner, OWN_ATTRIBUTE, name)
        has_own = own is not ABSENT and own is not UNKNOWN
        for base in bases if hidden_too or not has_own else ():
            if not base.__flags__ & _IMMUTABLE_TYPE:
                self.meet(self.read(base, OWN_ATTRIBUTE, name))
            if name in vars(base) and not hidden_too:
                break
        if has_own:
            return own
        return UNKNOWN if in_class is ABSENT or hasattr(type(in_class), "__get__") else in_class

    def any_attribute(self, owner: object) -> list[object]:
        """Guard all of them, for code that computes a name. It gives their values."""
        start = len(self.log)
        self.read(owner, OWN_NAMES)
        values = [self.attribute(owner, name) for name in dir(owner) if not name.startswith("__")]
        for value in values:
            self.contents(value)
        for read in self.log[start:]:
            read.uses, read.guessed = read.uses - 1, True
        del self.log[start:]
        return values

    def contents(self, container: object) -> list[Read]:
        """Read all that is in a container, and in the containers in that."""
        if contents_place(type(container)) is None:
            return []
        if id(container) not in self._contents:
            found: dict[int, Read] = {}
            waiting: list[Any] = [container]  # Any: the items of a container
            for each in waiting:
                if id(each) not in found and (place := contents_place(type(each))):
                    read = found[id(each)] = self._find(each, place, None)
                    waiting += read.value if isinstance(read.value, tuple) else ()
            self._contents[id(container)] = list(found.values())
        for read in self._contents[id(container)]:
            self._use(read)
        return self._contents[id(container)]

    def structure(self, holder: object) -> None:
        """Read what a module or a container in it holds, but for numbers and strings."""
        if type(holder) is not Tensor:
            self.read(holder, PARTS)

    def tensors(self) -> list[AnyTensor]:
        values = [read.value for known in self.by_owner.values() for read in known.values()]
        for value in values:  # grows as it goes
            values += value if type(value) is tuple else ()
        return [value for value in values if type(value) is Tensor]

    def meet(self, value: object) -> None:
        """Note what using a value reads. A function is remembered, since a frame does not say where its cells are."""
        if type(value) is FunctionType:
            if value not in self.functions[value.__code__]:
                self.functions[value.__code__][value] = None
                for index, name in enumerate(value.__code__.co_freevars):
                    self.cells[name].append((value, index))
        elif isinstance(value, Random) or type(value).__module__.startswith("numpy.random."):
            self.read(value, NEXT)
        elif type(value) is BuiltinMethodType:
            if not isinstance(value.__self__, ModuleType | type | None) and value.__name__ not in ADDING:
                self.meet(self.read(value, ATTRIBUTE, "__self__"))
                self.contents(value.__self__)
        else:
            for name in _WRAPPERS.get(type(value), ()):
                self.meet(inner := self.read(value, ATTRIBUTE, name))
                if name in ("args", "keywords"):
                    self.contents(inner)
