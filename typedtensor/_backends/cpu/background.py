"""Runs compilers side by side, at most one for each core.

A job only fills the cache. So whoever needs its kernel can always build that itself: after a failure, to get the error,
and in a forked child, which has none of the threads.
"""

from __future__ import annotations

import atexit
import os
import threading
from collections.abc import Callable
from contextlib import suppress

from typedtensor._backends.cpu.toolchain import BuildError, stop_compilers
from typedtensor._backends.threads import usable_cores

_MOST_AT_ONCE = 8  # each may take a few hundred megabytes


class _Jobs:
    def __init__(self) -> None:
        self._threads: dict[object, threading.Thread] = {}
        self._cores = threading.Semaphore(min(usable_cores(), _MOST_AT_ONCE))
        self._is_ending = False

    def start(self, key: object, work: Callable[[], object]) -> None:
        def run() -> None:
            with self._cores, suppress(BuildError, OSError):
                if not self._is_ending:
                    work()

        thread = threading.Thread(target=run, name="typedtensor-build", daemon=True)
        if self._threads.setdefault(key, thread) is thread:
            with suppress(RuntimeError):  # the process may have no more threads
                thread.start()

    def wait(self, key: object) -> None:
        if (thread := self._threads.get(key)) and thread.is_alive():
            thread.join()
        self._threads.pop(key, None)

    def end(self) -> None:
        """Leave no compiler running, and no temporary folder."""
        self._is_ending = True
        for thread in list(self._threads.values()):
            while thread.is_alive():
                stop_compilers()
                thread.join(0.01)


_jobs = [_Jobs()]
atexit.register(lambda: _jobs[-1].end())
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _jobs.append(_Jobs()))


def start(key: object, work: Callable[[], object]) -> None:
    _jobs[-1].start(key, work)


def wait(key: object) -> None:
    _jobs[-1].wait(key)
