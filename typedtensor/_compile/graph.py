"""The work of one call, as a list of nodes in an order that they can run in."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Final, NamedTuple

from typedtensor._kernels.buffer import Buffer, Dims, Operand
from typedtensor._kernels.expr import Formula
from typedtensor._kernels.rehearsal import Launch, Rehearsal, Slot
from typedtensor._kernels.replay import Crossing, HostStep

# A piece of memory, real or a slot, goes by its `id`. The nodes keep it alive.
Key = int
# No memory: what may raise and what runs on the host writes it, and what changes the model reads it. So a bad index
# stops a replay with just the changes made that eager mode would have made.
ORDER: Final[Key] = 0


def keys_of(operands: Iterable[object]) -> set[Key]:
    return {id(x.memory) for x in operands if isinstance(x, Buffer)}


def is_real(x: Buffer) -> bool:
    """Whether x lies in memory that outlasts a call: a parameter, an optimizer's state or a constant."""
    return not isinstance(x.memory, Slot)


class Write(NamedTuple):
    """The arguments of `elementwise.write`."""

    formula: Formula
    operands: Sequence[Operand]
    outputs: Sequence[Buffer]


@dataclass(eq=False)
class Node:
    reads: set[Key]
    writes: set[Key]


@dataclass(eq=False)
class Map(Node):
    """Writes that can run as one loop. Each of their buffers has been broadcast to `shape`."""

    rehearsal: Rehearsal
    shape: Dims
    parts: list[Write]
    depth: int  # of the one formula that they make, at most


@dataclass(eq=False)
class Call(Node):
    """A call of any other kernel, which writes new memory only."""

    rehearsal: Rehearsal
    launches: list[Launch]
    # For a product: its result, and the call again as a function of a back end and an epilogue.
    product: Buffer | None = None
    again: Callable[..., object] | None = None


@dataclass(eq=False)
class Product(Node):
    """A product, and a map that runs on each part of it while that is in the cache."""

    call: Call
    epilogue: Map


@dataclass(eq=False)
class Host(Node):
    """Python code, whose results take the place of the late numbers."""

    step: HostStep | Callable[[], None]
    numbers: Sequence[float] = ()


@dataclass(eq=False)
class Transfer(Node):
    """Python code that reads one buffer and gives the values of another."""

    step: Crossing
    source: Buffer
    target: Buffer
