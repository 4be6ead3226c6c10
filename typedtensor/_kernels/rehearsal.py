"""What a back end gives `tt.compile`: a way to list the launches of a call without running them, and to run a list."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from typedtensor._dtypes import DType
from typedtensor._kernels.backend import Backend
from typedtensor._kernels.buffer import Buffer, Dims, Operand, packed_strides
from typedtensor._kernels.expr import Formula

Result = TypeVar("Result")

# What differs from one replay to the next: the buffers that slots lie in, and the late numbers.
Frame = list[Any]  # Any: which entry is which is settled when the replay is put together
Stage = Callable[[Frame], None]


class Slot:
    """Memory that exists only while a replay runs. It stands as the `memory` of buffers, like real memory."""

    __slots__ = ("_layout", "rehearsal")

    def __init__(self, rehearsal: Rehearsal, like: Buffer) -> None:
        self.rehearsal = rehearsal
        self._layout = (like.dtype, like.shape, like.strides, 0, like.packed)

    @property
    def whole(self) -> Buffer:
        """The buffer that it was made for. The offsets of views count from its first element."""
        return Buffer(self, *self._layout)

    @property
    def nbytes(self) -> int:
        return prod(self._layout[1]) * self._layout[0].itemsize


class LateFloat(float):
    """Stands for a number that the host gives at each replay."""


if TYPE_CHECKING:
    _LikeInt = int
else:
    _LikeInt = object


class LateInt(_LikeInt):
    """As `LateFloat`. A tape that outlives its capture may hold one as a random key, so it can be given a value."""

    value: int | None = None

    def __index__(self) -> int:
        return self.value or 0


class Launch(NamedTuple):
    kernel: Any  # Any: each back end has its own kind
    words: tuple[Operand | None, ...]


class Place(NamedTuple):
    """Where a slot or a late number is: an entry of the frame, and how many bytes into it."""

    entry: int
    shift: int = 0


Locate = Callable[[object], Place]


def binder(word: Operand | None, locate: Locate) -> Callable[[Frame], Any]:  # Any: of the same kind as the word
    """A function that gives the real buffer or number that a word stands for in a frame."""
    if isinstance(word, LateFloat | LateInt):
        entry = locate(word).entry
        return lambda frame: frame[entry]
    if not isinstance(word, Buffer) or not isinstance(word.memory, Slot):
        return lambda frame: word
    entry, shift = locate(word.memory)
    dtype, shape, strides, packed = word.dtype, word.shape, word.strides, word.packed
    offset = word.offset + shift // dtype.itemsize

    def view(frame: Frame) -> Buffer:
        base = frame[entry]
        return Buffer(base.memory, dtype, shape, strides, base.offset + offset, packed)

    return view


class Rehearsal(ABC):
    """Holds a twin of a back end whose `memory.empty` gives slots and whose kernels are listed in place of being run.

    One capture, on one thread, uses it.
    """

    twin: Backend
    most_buffers = 24  # in one formula; OpenCL promises only 1 KiB of arguments to a kernel
    alignment = 1  # in elements: launches are planned for inputs that start at a multiple of it

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.launches: list[Launch] = []

    def empty(self, shape: Dims, dtype: type[DType]) -> Buffer:
        return Slot(self, Buffer(None, dtype, shape, packed_strides(shape))).whole

    def result_of(self, formula: Formula, operands: Sequence[Operand], shape: Dims, dtype: type[DType]) -> Buffer:
        """A new slot in the layout that `elementwise.map` would choose."""
        return self.empty(shape, dtype)

    def record(self, work: Callable[[Backend], Result]) -> tuple[Result, list[Launch]]:
        """What `work` returns when it is given the twin, and the launches that it makes."""
        try:
            return work(self.twin), self.launches
        finally:
            self.launches = []

    def launches_of(self, formula: Formula, operands: Sequence[Operand], outputs: Sequence[Buffer]) -> list[Launch]:
        """Those of an `elementwise.write`, whose layouts will be the same on every replay."""
        return self.record(lambda twin: twin.elementwise.write(formula, operands, outputs))[1]

    @abstractmethod
    def link(self, launches: Sequence[Launch], locate: Locate) -> Stage:
        """A function that runs the launches."""


class ListRehearsal(Rehearsal):
    """For a back end whose kernels are Python functions of buffers and numbers. A replay calls one after another."""

    def link(self, launches: Sequence[Launch], locate: Locate) -> Stage:
        steps = []
        for kernel, words in launches:
            buffers = [binder(word, locate) for word in words if isinstance(word, Buffer)]
            numbers = [binder(word, locate) for word in words if not isinstance(word, Buffer)]
            steps.append((kernel, buffers, numbers))

        def run(frame: Frame) -> None:
            for kernel, buffers, numbers in steps:
                kernel([bind(frame) for bind in buffers], [bind(frame) for bind in numbers])

        return run
