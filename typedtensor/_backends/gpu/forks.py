"""A driver's threads do not survive `fork`, so a child that used its parent's driver would wait for ever."""

import atexit
import ctypes
import os
from collections.abc import Callable
from typing import NoReturn

from typedtensor._backends.gpu.runtime import Runtime
from typedtensor._errors import DeviceError

_inherited: set[str] = set()  # the drivers that an ancestor of this process had started


def start(driver: str, open_runtime: Callable[[int], Runtime], ordinal: int) -> Runtime:
    """A runtime that refuses all work in a forked child."""

    def refuse(*arguments: object) -> NoReturn:
        raise DeviceError(
            f"{driver}:{ordinal} cannot be used in a process that was forked after its driver had started. "
            'Start the process with multiprocessing.get_context("spawn"), or keep its work on the CPU.'
        )

    def disable() -> None:
        _inherited.add(driver)
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(runtime))  # freeing a copy that is under way would wait too
        atexit.unregister(runtime.synchronize)
        vars(runtime).update(dict.fromkeys(("allocate", "write", "read", "peek", "synchronize", "build"), refuse))

    if driver in _inherited:
        refuse()
    runtime = open_runtime(ordinal)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=disable)
    return runtime
