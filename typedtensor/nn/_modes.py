"""Pins the training mode of modules, and remembers enough for a `with` block to undo that."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Sequence
from typing import Protocol

from typedtensor._core.context import change


class Pinnable(Protocol):
    _pinned_mode: bool | None


# Each module with the mode that it had. Weak, since a mode that is pinned for good is never taken back.
_Earlier = list[tuple[weakref.ref[Pinnable], bool | None]]


class _Pins(threading.local):
    def __init__(self) -> None:
        self.latest: _Earlier = []
        self.blocks: list[_Earlier] = []


_pins = _Pins()


def pin(modules: Sequence[Pinnable], training: bool) -> None:
    """`modules` are one module and then all that is in it."""
    _pins.latest = [(weakref.ref(module), module._pinned_mode) for module in modules]
    for module in modules:
        change(module, "_pinned_mode", training)


def enter(module: Pinnable) -> None:
    earlier, _pins.latest = _pins.latest, []
    if not earlier or earlier[0][0]() is not module:
        raise TypeError("a `with` block needs a mode to pin: write `with model.eval():` or `with model.train():`")
    _pins.blocks.append(earlier)


def leave() -> None:
    for reference, mode in _pins.blocks.pop():
        if (module := reference()) is not None:
            change(module, "_pinned_mode", mode)
