"""What the library tells `tt.compile` about the host code that it runs.

A capture runs no kernel and changes nothing, so that one which fails leaves nothing half done. Outside a capture each
function here just does its work.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from typedtensor._errors import CompileError
from typedtensor._kernels.buffer import Buffer

Numbers = tuple[float, ...]
HostStep = Callable[[], Numbers]
Crossing = Callable[[Buffer], Buffer]


class Listener(Protocol):
    # Any: devices and the cells of parameters are defined above this layer.
    def each_call(self, step: HostStep, kinds: Sequence[type]) -> Numbers: ...
    def through_host(self, step: Crossing, x: Buffer, source: Any, target: Any) -> Buffer: ...
    def before_write(self, cell: Any) -> None: ...
    def watch(self, owner: object, name: str) -> None: ...


class _Capture(threading.local):
    listener: Listener | None = None  # set while this thread captures


capture = _Capture()


def each_call(step: HostStep, kinds: Sequence[type] = ()) -> Numbers:
    """Run `step`: now or, under `tt.compile`, on every call. It returns one number of each of `kinds`, int or float.

    This is how a random key, a learning rate or a step count goes on changing. A capture gets stand-ins, so the numbers
    must go to a formula as they are, as operands. `step` itself must not compute with tensors.
    """
    listener = capture.listener
    return step() if listener is None else listener.each_call(step, kinds)


def through_host(step: Crossing, x: Buffer, source: object, target: object) -> Buffer:
    """`step(x)`, which may read the values of x on the device `source`. It gives x's shape and dtype on `target`."""
    listener = capture.listener
    return step(x) if listener is None else listener.through_host(step, x, source, target)


def watch(owner: object, name: str) -> None:
    """Say that what is computed next depends on an attribute, which is only ever set by `change`."""
    listener = capture.listener
    if listener is not None:
        listener.watch(owner, name)


def change(owner: object, name: str, value: object) -> None:
    """Set an attribute, even of a frozen dataclass. A compiled function that watched it captures again."""
    watch(owner, name)
    object.__setattr__(owner, name, value)


def refuse(what: str, remedy: str) -> None:
    """Raise in a capture, for something that a replay would get wrong."""
    if capture.listener is not None:
        raise CompileError(f"tt.compile: {what} inside a compiled function. {remedy}")
