"""Pins the training mode of modules, and remembers enough for a `with` block to undo that."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Sequence
from typing import Protocol

from typedtensor._core.context import change


class Pinnable(Protocol):
    _pinned_mode: bool | None


class _Pin:
    """One call of `train` or `eval`, with each module's earlier mode. Weak, since most are never taken back."""

    def __init__(self, modules: Sequence[Pinnable]) -> None:
        self.thread = threading.get_ident()
        self.root = weakref.ref(modules[0])
        self.earlier = {id(module): (weakref.ref(module), module._pinned_mode) for module in modules}


_lock = threading.RLock()
# In the order of their making: each thread's latest pin, which may yet begin a block, and those of the open blocks.
_pins: list[_Pin] = []
_blocks: list[_Pin] = []


def pin(modules: Sequence[Pinnable], training: bool) -> None:
    """`modules` are one module and then all that is in it."""
    with _lock:
        new = _Pin(modules)
        _pins[:] = [
            each for each in _pins if each in _blocks or (each.thread != new.thread and each.root() is not None)
        ]
        _pins.append(new)
        for module in modules:
            change(module, "_pinned_mode", training)


def enter(module: Pinnable) -> None:
    with _lock:
        own = [each for each in _pins if each.thread == threading.get_ident() and each not in _blocks]
        if not own or own[-1].root() is not module:
            raise TypeError("a `with` block needs a mode to pin: write `with model.eval():` or `with model.train():`")
        _blocks.append(own[-1])


def leave(module: Pinnable) -> None:
    """Blocks of several threads, tasks or generators may end in any order. The last to end restores the first mode."""
    thread = threading.get_ident()
    with _lock:
        blocks = [each for each in _blocks if each.root() is module]
        block = ([each for each in blocks if each.thread == thread] or blocks)[-1]
        # A pin for good that this thread made within the block ends with it.
        later = [each for each in _pins[_pins.index(block) + 1 :] if each in _blocks or each.thread != thread]
        _pins.remove(block)
        _blocks.remove(block)
        for key, (reference, mode) in block.earlier.items():
            if (part := reference()) is None:
                continue
            if heir := next((each for each in later if key in each.earlier), None):
                heir.earlier[key] = reference, mode
            else:
                change(part, "_pinned_mode", mode)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)
