"""What the back end needs from CUDA or OpenCL."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, Protocol

from typedtensor._dtypes import DType
from typedtensor._kernels.buffer import Buffer
from typedtensor._kernels.library import Routine
from typedtensor._kernels.traits import HostArray, Peers

Allocation = Any  # each runtime has its own kind, and nothing else looks inside

# Queues a built kernel, given the number of blocks, the memory behind each pointer, and the packed `Arguments`.
Start = Callable[[int, Sequence[Allocation], bytes], None]
# Runs a routine on packed buffers, and stores its result in the last argument.
CallLibrary = Callable[[Routine, Sequence[Buffer], Buffer], None]


class Hardware(NamedTuple):
    """What kernels are planned for."""

    processors: int  # multiprocessors or cores
    block: int = 256  # threads in a block, a power of two
    serial: bool = False  # a CPU, where a block's threads take turns: each should have a run of memory, and no barrier
    has_float64: bool = True
    has_wide_atomics: bool = True
    # With fewer elements than this a launch costs more than its work, so all layouts share one kernel.
    large: int = 1 << 14
    # Indices have 64 bits from here on. It is half of what 32 bits hold, which leaves room to step past the end.
    wide: int = 1 << 30
    argument_bytes: int = 1024  # of one kernel; OpenCL promises no more
    workspace: int = 1 << 19  # elements for each processor, in an attention's scores or a convolution's windows


class Operand(NamedTuple):
    """How BLAS reads a batch of matrices, counted in elements."""

    transposed: bool
    leading: int  # from one column to the next
    between: int  # from one matrix to the next


class Gemm(NamedTuple):
    """C = alpha * A @ B + beta * C in BLAS's column-major terms. C is packed, with m rows and n columns."""

    dtype: type[DType]
    m: int
    n: int
    k: int
    a: Operand
    b: Operand
    batch: int
    alpha: float
    beta: float
    narrow: type[DType] | None  # what float32 operands may be rounded to


class Blas(Protocol):
    allow_tf32: bool

    def supports(self, dtype: type[DType]) -> bool: ...

    def prepare(self, gemm: Gemm) -> Callable[[Buffer, Buffer, Buffer], None]:
        """A function that queues the product for buffers A, B and C."""


class Graphs(Protocol):
    """Launches that are recorded once, and from then on queued all together."""

    allowed: bool

    def allow(self, allowed: bool) -> None: ...

    def key(self, buffers: Sequence[Buffer]) -> Hashable:
        """Equal where a recording for these buffers can be used again."""

    def record(self, work: Callable[[], None]) -> Callable[[], None]:
        """A function that queues the launches of `work`, none of which runs now."""


class Runtime(Protocol):
    """One device, with one queue that runs its work in order."""

    name: str  # as in "cuda:0"
    description: str
    hardware: Hardware
    blas: Blas | None
    graphs: Graphs | None
    call_library: CallLibrary | None

    def allocate(self, size: int) -> Allocation:
        """`size` bytes, aligned for any vector and given back with the last reference. May raise MemoryError."""

    def write(self, memory: Allocation, array: HostArray) -> None:
        """Copy a contiguous array to the start of `memory`. The caller may change the array afterwards."""

    def read(self, memory: Allocation, start: int, array: HostArray) -> None:
        """Wait for the queue, and fill a contiguous array from byte `start` on."""

    def peek(self, memory: Allocation) -> Callable[[], int]:
        """Queue a read of the first int64, and give a function that waits for that and for nothing after it."""

    def build(self, name: str, source: str, threads: int) -> Start:
        """Compile the kernel `name`, which is in the dialect, for blocks of `threads`."""

    def synchronize(self) -> None: ...

    def peers(self) -> Peers | None: ...

    def empty_pool(self) -> None:
        """Give the driver the memory that has been freed."""
