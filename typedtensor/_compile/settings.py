"""The Python state that a graph depends on: modes, frozen parameters, and whatever it read from a module."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from types import MemberDescriptorType
from typing import NamedTuple

from typedtensor._kernels import replay

_GONE = object()


def _peek(owner: object, name: str) -> object:
    try:
        return object.__getattribute__(owner, name)  # not `getattr`, which a capture would note
    except AttributeError:
        return _GONE


class _Weak(weakref.ref[object]):
    __slots__ = ()


class _Setting(NamedTuple):
    owner: weakref.ref[object]
    name: str
    kept: object  # the value, and only weakly if that can be, since it may refer to its owner

    @property
    def value(self) -> object:
        if not isinstance(self.kept, _Weak):
            return self.kept
        value = self.kept()
        return self.kept if value is None else value  # one that is gone is like no other

    def holds(self) -> bool:
        owner, before = self.owner(), self.value
        if owner is None or (now := _peek(owner, self.name)) is before:
            return True
        return type(now) is type(before) and type(now) in (int, float, str) and repr(now) == repr(before)


class Settings:
    def __init__(self) -> None:
        self._watched: dict[tuple[int, str], _Setting] = {}
        self._attributes: dict[tuple[int, str], _Setting] = {}
        self.era: object = None  # in which they were last seen to hold

    def watch(self, owner: object, name: str) -> None:
        """Note a setting that `replay.change` sets. A replay repeats the changes that its function makes to these."""
        _note(self._watched, owner, name, _peek(owner, name))

    def note_attribute(self, module: object, name: str, value: object) -> None:
        """Note what a module holds. Methods and properties are left out, since what they read is noted."""
        in_class = getattr(type(module), name, None)
        if isinstance(in_class, MemberDescriptorType) or not hasattr(type(in_class), "__get__"):
            _note(self._attributes, module, name, value)

    def changes(self) -> Iterator[tuple[object, str, object, object]]:
        """The owner, name, old value and new value of each watched setting that has changed."""
        for setting in list(self._watched.values()):
            if not setting.holds() and (owner := setting.owner()) is not None:
                yield owner, setting.name, setting.value, _peek(owner, setting.name)

    def end_capture(self) -> None:
        """Undo the changes to watched settings. An attribute that the function set is a side effect, and is dropped."""
        for owner, name, before, _ in self.changes():
            replay.change(owner, name, before)
        # So is what belongs to a module that is gone. Dropping that may free the modules inside it.
        while spent := [key for key, each in self._attributes.items() if each.owner() is None or not each.holds()]:
            for key in spent:
                del self._attributes[key]

    def hold(self) -> bool:
        era = replay.era
        if all(setting.holds() for group in (self._watched, self._attributes) for setting in group.values()):
            self.era = era
            return True
        return False


def _note(settings: dict[tuple[int, str], _Setting], owner: object, name: str, value: object) -> None:
    """Keep the first value that was seen. An `id` may pass from an object that is gone to a new one."""
    known = settings.get((id(owner), name))
    if known is None or known.owner() is not owner:
        kept = _Weak(value) if type(value).__weakrefoffset__ else value
        settings[id(owner), name] = _Setting(weakref.ref(owner), name, kept)
