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


def real_backend(device: Device) -> Backend:
    backend: Backend = vars(device)["_backend"]
    return backend


def _backend_of(device: Device) -> Backend:
    capture: Any = replay.capture.listener  # Any: a `Capture`, which imports this
    return real_backend(device) if capture is None else capture.recorder(device)


def _set_backend(device: Device, backend: Backend) -> None:
    vars(device)["_backend"] = backend


_HOOKS = [(Device, "_backend", property(_backend_of, _set_backend))]
_switch = threading.Lock()
_capturing: set[int] = set()  # threads


@contextmanager
def diverted() -> Iterator[None]:
    """In the block, a thread that captures finds recorders for back ends."""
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
