"""Hooks that exist only while some thread captures, so that at other times eager mode pays nothing for them."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from typedtensor._devices import Device
from typedtensor._kernels import replay
from typedtensor._kernels.backend import Backend
from typedtensor.nn import Module


def real_backend(device: Device) -> Backend:
    backend: Backend = vars(device)["_backend"]
    return backend


def _backend_of(device: Device) -> Backend:
    capture: Any = replay.capture.listener  # Any: a `Capture`, which imports this
    return real_backend(device) if capture is None else capture.recorder(device)


def _set_backend(device: Device, backend: Backend) -> None:
    vars(device)["_backend"] = backend


def _attribute_of(module: object, name: str) -> object:
    value = object.__getattribute__(module, name)
    capture: Any = replay.capture.listener  # Any: as above
    if capture is not None and not name.startswith("__"):
        capture.settings.note_attribute(module, name, value)
    return value


_HOOKS = [(Device, "_backend", property(_backend_of, _set_backend)), (Module, "__getattribute__", _attribute_of)]
_switch = threading.Lock()
_capturing: set[int] = set()  # threads


@contextmanager
def diverted() -> Iterator[None]:
    """In the block, a thread that captures finds recorders for back ends, and what it reads of modules is noted."""
    try:
        with _switch:
            _capturing.add(threading.get_ident())
            for owner, name, hook in _HOOKS:
                setattr(owner, name, hook)
        yield
    finally:
        with _switch:
            _capturing.discard(threading.get_ident())
            _remove_unused_hooks()


def _remove_unused_hooks() -> None:
    for owner, name, _ in _HOOKS:
        if not _capturing and name in vars(owner):
            delattr(owner, name)


def _forget_other_threads() -> None:
    global _switch
    _switch = threading.Lock()
    _capturing.intersection_update({threading.get_ident()})
    _remove_unused_hooks()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_other_threads)
