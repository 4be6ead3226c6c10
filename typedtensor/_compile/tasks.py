"""The work of one call on buffers, as a list of tasks in an order that they can run in."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Final

from typedtensor._core.context import HostStep
from typedtensor._kernels.backend import Backend
from typedtensor._kernels.buffer import Buffer, Dims
from typedtensor._kernels.records import Reduction
from typedtensor._kernels.sink import Launch, Slot, Write

# A piece of memory, real or a slot, goes by its `id`. The tasks keep it alive.
Key = int
# No memory: what may raise and what runs on the host writes it, and what changes the model reads it. So a bad index
# stops a replay with just the changes made that eager mode would have made.
ORDER: Final[Key] = 0


def keys_of(operands: Iterable[object]) -> set[Key]:
    return {id(x.memory) for x in operands if isinstance(x, Buffer)}


def is_real(x: Buffer) -> bool:
    """Whether x lies in memory that outlasts a call: a parameter, an optimizer's state or a constant."""
    return not isinstance(x.memory, Slot)


@dataclass(eq=False)
class Task:
    reads: set[Key]
    writes: set[Key]


class Fence(Task):
    """No work. What `tt.recompute` repeats waits for one, or it could be fused into the forward pass and stay alive."""

    def __init__(self) -> None:
        super().__init__(set(), {id(self)})


@dataclass(eq=False)
class Map(Task):
    """Writes that can run as one loop. Each of their buffers has been broadcast to `shape`."""

    backend: Backend
    shape: Dims
    parts: list[Write]
    depth: int  # of the one formula that they make, at most


@dataclass(eq=False)
class Reducing(Task):
    """Reductions, with any maps that run in the same kernel.

    In `work`, a reduction is a copy to an output that is broadcast along the reduced axes, and a map with one element
    for each row has such outputs too.
    """

    work: Map
    ops: dict[Key, Reduction]  # by the output
    used: frozenset[Key] = frozenset()  # those whose results the work itself reads
    axes: Dims = ()  # that they reduce, which are those of a row


@dataclass(eq=False)
class Call(Task):
    """A launch of any other kernel, which writes new memory only."""

    backend: Backend
    launch: Launch


@dataclass(eq=False)
class WithEpilogue(Task):
    """A product, and a map that runs on each part of it while that is in the cache."""

    call: Call
    epilogue: Map


@dataclass(eq=False)
class OnHost(Task):
    """Python code, whose results take the place of the late numbers."""

    step: HostStep | Callable[[], None]
    numbers: Sequence[float] = ()


@dataclass(eq=False)
class Transfer(Task):
    """Python code that reads buffers and gives the values of another: a trip through the host, or a library's call."""

    step: Callable[..., Buffer]
    sources: Sequence[Buffer]
    target: Buffer
