"""Marks the host code that a compiled function must run again on every call."""

import threading
from collections.abc import Callable

Numbers = tuple[float, ...]
HostStep = Callable[[], Numbers]


class _Capture(threading.local):
    # Set by `tt.compile` while it captures on this thread.
    listener: Callable[[HostStep], Numbers] | None = None


capture = _Capture()


def each_call(step: HostStep) -> Numbers:
    """Run `step` now, and again before each replay if a function is being captured.

    This is how a random key, a learning rate or a step count goes on changing under `tt.compile`. The numbers that
    come back must go to kernels as they are, as operands: anything computed from them on the host would be frozen.
    `step` itself must not compute with tensors.
    """
    listener = capture.listener
    return step() if listener is None else listener(step)
