"""The commands that start a kernel: for one launch, or for a bundle of several."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Sequence
from itertools import accumulate
from typing import TYPE_CHECKING

import numpy as np

from typedtensor._backends.gpu.kernel import Kernel, Source
from typedtensor._backends.gpu.runtime import Start
from typedtensor._dtypes import DType, float32, int64
from typedtensor._kernels.buffer import Buffer, Dims

if TYPE_CHECKING:
    from typedtensor._backends.gpu.queue import Queue

_FEW = 4  # a bundle's kernel has room for this many members, or else for as many as it can take
_MOST = 48


def _fitted(number: float, dtype: type[DType]) -> float:
    """A number as C would convert it, for when `struct` finds it too large."""
    if dtype is int64:
        return ctypes.c_int64(int(number)).value
    with np.errstate(over="ignore"):
        return float(np.float32(number) if dtype is float32 else number)


class Launcher:
    """It must not hold its `Kernel`, whose buffers would then never be freed."""

    def __init__(self, queue: Queue, kernel: Kernel) -> None:
        self.source, self.head = kernel.render()
        self.blocks = kernel.blocks
        self.may_fault, self.has_news = "fault" in kernel.writes, "fault" in kernel.writes and not kernel.rechecks
        self._queue = queue
        self._pack = struct.Struct(f"{len(self.head)}s{self.source.passed(len(self.source.buffers))}").pack
        self._start: Start | None = None

    def build(self) -> Start:
        """Not done at once, since a launch that joins a bundle needs no kernel of its own."""
        if self._start is None:
            self._start = self._queue.built(self.source, self.source.alone())
        return self._start

    def arguments(self, offsets: Sequence[int], numbers: Sequence[float]) -> bytes:
        try:
            return self._pack(self.head, *offsets, *numbers)
        except (OverflowError, struct.error):
            return self._pack(self.head, *offsets, *map(_fitted, numbers, self.source.dtypes))

    def __call__(self, buffers: Sequence[Buffer], numbers: Sequence[float]) -> None:
        arguments = self.arguments([x.offset for x in buffers], numbers)
        (self._start or self.build())(self.blocks, [x.memory for x in buffers], arguments)
        if self.may_fault:
            self._queue.faults.note(self.has_news)


def room(source: Source, aliases: Dims, argument_bytes: int) -> int:
    """How many members a bundle can have. Each buffer takes a pointer and an offset, and the table a pointer."""
    pointers = len(set(aliases))
    return min((argument_bytes - 8) // (8 * pointers + struct.calcsize(source.passed(pointers))), _MOST)


class Bundle:
    """Launches of one kernel that do not depend on each other, as a single launch. See kernels/bundle.h.

    In each member, buffer i is the same as buffer `aliases[i]`, and is given once.
    """

    def __init__(self, queue: Queue, members: Sequence[Launcher], aliases: Dims) -> None:
        source, runtime = members[0].source, queue.runtime
        most = room(source, aliases, queue.hardware.argument_bytes)
        size = min(_FEW, most) if len(members) <= _FEW else most
        self._queue, self._count, self._dtypes = queue, len(members), source.dtypes
        self._pointers, self._spare = len(set(aliases)), size - len(members)
        self._pack = struct.Struct(source.passed(self._pointers)).pack
        self._start = queue.built(source, source.bundled(size, aliases))
        self.may_fault, self.has_news = members[0].may_fault, any(member.has_news for member in members)

        firsts = [0, *accumulate(member.blocks for member in members)]
        self._blocks = firsts[-1]
        fixed = [member.arguments([0] * len(aliases), [0] * len(source.dtypes)) for member in members]
        rows = zip(fixed + fixed[:1] * self._spare, firsts + firsts[-1:] * self._spare, strict=False)
        table = np.frombuffer(b"".join(row + struct.pack("q", first) for row, first in rows), np.uint8)
        self._table = runtime.allocate(table.size)
        runtime.write(self._table, table)

    def __call__(self, buffers: Sequence[Buffer], numbers: Sequence[float]) -> None:
        pointers, each = self._pointers, len(self._dtypes)
        offsets, memories, parts = [x.offset for x in buffers], [x.memory for x in buffers], []
        for member in range(self._count):
            own, given = offsets[member * pointers : (member + 1) * pointers], numbers[member * each :][:each]
            try:
                parts.append(self._pack(*own, *given))
            except (OverflowError, struct.error):
                parts.append(self._pack(*own, *map(_fitted, given, self._dtypes)))
        memories += memories[:pointers] * self._spare
        self._start(self._blocks, [*memories, self._table], b"".join(parts + parts[:1] * self._spare))
        if self.may_fault:
            self._queue.faults.note(self.has_news)
