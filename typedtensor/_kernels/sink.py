"""Where a back end sends its allocations and launches: to the device, or to a list that is run later."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple

from typedtensor._dtypes import DType
from typedtensor._kernels.buffer import Buffer, Dims, Operand, packed_strides
from typedtensor._kernels.expr import Formula
from typedtensor._kernels.records import Reduction

if TYPE_CHECKING:
    from typedtensor._kernels.backend import Backend

    _LikeInt = int
else:
    _LikeInt = object

Kernel = Any  # Any: each back end has its own kind
Word = Operand | None  # one argument of a kernel
Words = tuple[Word, ...]

# What differs from one replay to the next: the buffers that slots lie in, and the late numbers.
Frame = list[Any]  # Any: which entry is which is settled when the replay is put together
Stage = Callable[[Frame], None]


class Write(NamedTuple):
    """The arguments of `elementwise.write`."""

    formula: Formula
    operands: Sequence[Operand]
    outputs: Sequence[Buffer]


def write_kernel(backend: Backend, formula: Formula, *operands: Any) -> None:  # Any: the outputs are buffers
    """A write, for `Backend.run`. Its outputs follow its operands."""
    backend.elementwise.write(formula, operands[: formula.arity], operands[formula.arity :])


class Product(NamedTuple):
    """A product's result, and its kernel's words for running a write on each part of it while that is in the cache."""

    result: Buffer
    with_epilogue: Callable[[Write], Words | None]  # None if the layouts do not allow it


class Launch(NamedTuple):
    kernel: Kernel
    words: Words
    product: Product | None = None


class Sink(ABC):
    """Kernel families never look at a value, and do all their work through a sink. So a sink sees all of it."""

    fuses = False  # whether it joins writes and reductions, so that those may be cheaper than a fused family's kernel

    @abstractmethod
    def empty(self, shape: Dims, dtype: type[DType]) -> Buffer:
        """A packed buffer that holds anything. Raises MemoryError if there is no room."""

    @abstractmethod
    def launch(self, kernel: Kernel, /, *arguments: Word | Sequence[Word]) -> None:
        """Run a kernel on its arguments, with sequences spliced in."""

    def launch_product(self, kernel: Kernel, words: Words, product: Product) -> None:
        self.launch(kernel, words)

    def write(self, backend: Backend, write: Write) -> None:
        """Run a formula. A sink gets it before it is a kernel, so that it can fuse it with others."""
        backend.elementwise.launch(*write)

    def reduce(self, backend: Backend, op: Reduction, x: Buffer, axes: Dims, out: Buffer) -> None:
        """As `write`, for a reduction."""
        backend.reduce.launch(op, x, axes, out)

    def derived(self, function: Callable[..., object], settings: object, x: Buffer) -> Buffer | None:
        """`function(backend, settings, x)`, if x is a weight and this sink can keep that from one call to the next."""
        return None


class Slot:
    """Memory that exists only while a replay runs. It stands as the `memory` of buffers, like real memory."""

    __slots__ = ("_layout", "backend")

    def __init__(self, backend: Backend, like: Buffer) -> None:
        self.backend = backend
        self._layout = (like.dtype, like.shape, like.strides, 0, like.packed)

    @property
    def whole(self) -> Buffer:
        """The buffer that it was made for. The offsets of views count from its first element."""
        return Buffer(self, *self._layout)

    @property
    def nbytes(self) -> int:
        return prod(self._layout[1]) * self._layout[0].itemsize


def new_slot(backend: Backend, shape: Dims, dtype: type[DType]) -> Buffer:
    if prod(shape) * dtype.itemsize >= 2**60:
        raise MemoryError(f"cannot allocate a {dtype} tensor of shape {shape}")
    return Slot(backend, Buffer(None, dtype, shape, packed_strides(shape))).whole


class LateFloat(float):
    """Stands for a number that is given at each replay."""


class LateInt(_LikeInt):
    """As `LateFloat`. A tape that outlives its capture may hold one as a random key, so it can be given a value."""

    value: int | None = None

    def __index__(self) -> int:
        return self.value or 0


class Recorder(Sink):
    """Lists what its `backend`, which is like `real`, is asked to do. It runs nothing, and hands out slots."""

    def __init__(self, real: Backend) -> None:
        self.real = real
        self.backend = real.sending_to(self)
        self.slots: list[Slot] = []
        self.launches: list[Launch] = []

    def empty(self, shape: Dims, dtype: type[DType]) -> Buffer:
        new = new_slot(self.real, shape, dtype)
        self.slots.append(new.memory)
        return new

    def launch(self, kernel: Kernel, /, *arguments: Word | Sequence[Word]) -> None:
        words: list[Word] = []
        for argument in arguments:
            words += argument if isinstance(argument, Sequence) else [argument]
        self.add(Launch(kernel, tuple(words)))

    def launch_product(self, kernel: Kernel, words: Words, product: Product) -> None:
        self.add(Launch(kernel, words, product))

    def add(self, launch: Launch) -> None:
        self.launches.append(launch)


class Place(NamedTuple):
    """Where a slot or a late number is: an entry of the frame, and how many bytes into it."""

    entry: int
    shift: int = 0


Locate = Callable[[object], Place]


def binder(word: Word, locate: Locate) -> Callable[[Frame], Any]:  # Any: of the same kind as the word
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


class Caller(Sink):
    """Runs kernels that are Python functions. Each is launched with its buffers and then its numbers."""

    def launch(self, kernel: Kernel, /, *arguments: Word | Sequence[Word]) -> None:
        kernel(*arguments)


def link_calls(launches: Sequence[Launch], locate: Locate) -> Stage:
    """A function that runs such kernels one after another."""
    steps = []
    for kernel, words, _ in launches:
        buffers = [binder(word, locate) for word in words if isinstance(word, Buffer)]
        numbers = [binder(word, locate) for word in words if not isinstance(word, Buffer)]
        steps.append((kernel, buffers, numbers))

    def run(frame: Frame) -> None:
        for kernel, buffers, numbers in steps:
            kernel([bind(frame) for bind in buffers], [bind(frame) for bind in numbers])

    return run
