"""The basic kernel families, which every back end implements. `fused` has the optional ones.

What holds for every kernel:

- Its arguments have been checked: shapes fit, dtypes agree, and axes are in range and not negative.
- It takes buffers of any layout, including empty, broadcast and flipped ones.
- It returns new memory in any layout that has no overlap.
- Only `Elementwise.write` changes existing memory, which is what lets `tt.compile` reorder and fuse the rest.
- It computes and sums halves in float32.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from numpy.typing import NDArray

from typedtensor._dtypes import DType
from typedtensor._kernels.buffer import Buffer, Dims, Operand, packed_strides, reduced_shape
from typedtensor._kernels.expr import Formula
from typedtensor._kernels.formulas import COPY
from typedtensor._kernels.records import Reduction
from typedtensor._kernels.sink import Write

if TYPE_CHECKING:
    from typedtensor._kernels.backend import Backend

HostArray = NDArray[Any]  # Any: one of the eight dtypes, known only at run time; bfloat16 travels as uint16


class Family(Protocol):
    """A group of kernels. It reaches the other families through its back end."""

    backend: Backend

    def __init__(self, backend: Backend) -> None:
        self.backend = backend


class Peers(Protocol):
    """A device's own way to the devices of other processes."""

    address: str | None  # of the card, which no two of them may share

    def invitation(self) -> bytes:
        """What one process makes, for all of them to `join` with."""

    def join(self, invitation: bytes, rank: int, size: int) -> Callable[[Buffer], None]:
        """A function that queues the sum, in place and over all ranks, of a packed float32 or float64 buffer."""


class Memory(Family, Protocol):
    """Allocation, and the border with the host."""

    runs_ahead: bool = False  # whether a kernel may meet a bad index after its launch has returned

    def empty(self, shape: Dims, dtype: type[DType]) -> Buffer:
        return self.backend.sink.empty(shape, dtype)

    @abstractmethod
    def upload(self, array: HostArray, dtype: type[DType]) -> Buffer:
        """The array, which is aligned and of `dtype`, as a buffer. The two may share memory."""

    @abstractmethod
    def download(self, x: Buffer) -> HostArray:
        """The values, once all work on them has ended. The two may share memory."""

    def synchronize(self) -> None:
        """Wait for all queued work, and raise any error that it met."""
        return

    def check(self) -> None:
        """Raise any bad index that queued work meets, and wait no longer than that takes."""
        return

    def peers(self) -> Peers | None:
        return None

    def empty_cache(self) -> None:
        """Give back to the system the freed memory that waits in a pool."""
        return


class Elementwise(Family, Protocol):
    """Any formula, on operands that are Python numbers or buffers which broadcast to the result's shape."""

    @abstractmethod
    def launch(self, formula: Formula, operands: Sequence[Operand], outputs: Sequence[Buffer]) -> None:
        """Do a `write` whose outputs are not empty."""

    def launch_fixed(self, formula: Formula, operands: Sequence[Operand], outputs: Sequence[Buffer]) -> None:
        """As `launch`, for layouts that will come again so often that a kernel of their own may pay."""
        self.launch(formula, operands, outputs)

    def prepare(self, formula: Formula, operands: Sequence[Operand], outputs: Sequence[Buffer]) -> None:
        """Build the kernel of such a `write` and run nothing, so that a failure comes before any change."""
        return

    def together(self, only_prepares: bool) -> AbstractContextManager[None]:
        """A block of writes, or of `prepare`s for them, that may wait for its end to run in fewer launches."""
        return nullcontext()

    def result_strides(self, formula: Formula, operands: Sequence[Operand], shape: Dims) -> Dims:
        """The layout that `map` gives its result."""
        return packed_strides(shape)

    def write(self, formula: Formula, operands: Sequence[Operand], outputs: Sequence[Buffer]) -> None:
        """Store each result in its output. An output may be an operand too, but may overlap none otherwise."""
        if 0 not in outputs[0].shape:
            self.backend.sink.write(self.backend, Write(formula, operands, outputs))

    def map(self, formula: Formula, operands: Sequence[Operand], shape: Dims, dtype: type[DType]) -> Buffer:
        """A formula's one result, in new memory."""
        out, strides = self.backend.sink.empty(shape, dtype), self.result_strides(formula, operands, shape)
        if strides != out.strides:
            out = out.view(shape, strides)
        self.write(formula, operands, (out,))
        return out


class Reduce(Family, Protocol):
    """Sum, product, maximum and minimum over any axes. Results keep the reduced axes, with size 1."""

    @abstractmethod
    def launch(self, op: Reduction, x: Buffer, axes: Dims, out: Buffer) -> None:
        """Do a `forward` whose x is not empty, into a new, packed buffer."""

    def forward(self, op: Reduction, x: Buffer, axes: Dims, dtype: type[DType]) -> Buffer:
        """Combine in `computed_as(dtype)` and store as `dtype`. A long sum must not lose accuracy as it grows."""
        if 0 in x.shape:
            return self.backend.full(reduced_shape(x.shape, axes), op.identity(dtype), dtype)
        out = self.backend.sink.empty(reduced_shape(x.shape, axes), dtype)
        self.backend.sink.reduce(self.backend, op, x, axes, out)
        return out

    @abstractmethod
    def locate(self, op: Reduction, x: Buffer, axis: int) -> Buffer:
        """The int64 index of the first maximum or minimum along a non-empty axis. A NaN beats every number."""


class Matmul(Family, Protocol):
    """Products of float matrices."""

    @abstractmethod
    def forward(self, a: Buffer, b: Buffer, bias: Buffer | None = None) -> Buffer:
        """(*batch, M, K) by (*batch, K, N), plus bias (N,). The batch dims are equal, though they may have stride 0."""

    def by(self, b: Buffer, bias: Buffer | None) -> Callable[[Buffer], Buffer]:
        """For many products of small matrices by the same one, which is laid out once as they read it fastest."""
        b = self.backend.pack(b)
        return lambda a: self.forward(a, b, bias)


class Lookup(NamedTuple):
    """The elements of a table that an index names, as for `Gather.forward`. The indices may have axes of size 1."""

    table: Buffer
    indices: Buffer
    wrap: bool


class Gather(Family, Protocol):
    """Reads and sums at computed places along one axis.

    The index is int64, int32 or uint8. It has x's rank and x's size on every other axis, where a stride of 0 means
    that whole rows move together. With `wrap`, a negative index counts from the end. An index out of range touches no
    memory and is an `index_error`, at the latest when a result is downloaded.
    """

    @abstractmethod
    def forward(self, x: Buffer, index: Buffer, axis: int, wrap: bool) -> Buffer:
        """out[i, j] = x[i, index[i, j]], for axis 1."""

    @abstractmethod
    def scatter_add(self, x: Buffer, index: Buffer, source: Buffer, axis: int, wrap: bool) -> Buffer:
        """A copy of x, and then out[i, index[i, j]] += source[i, j], for axis 1. x is not bool_."""

    @abstractmethod
    def put(self, op: Reduction, x: Buffer, index: Buffer, source: Buffer, axis: int, wrap: bool) -> Buffer:
        """As `scatter_add`, with `LAST`, `MAX` or `MIN` in the place of the sum, and for any dtype."""

    def scatter_formula(
        self, target: Lookup, formula: Formula, operands: Sequence[Operand | Lookup], axis: int
    ) -> Buffer:
        """`scatter_add` of a formula's values, which have the shape of the target's indices."""
        base, index, wrap = target
        values = [
            self.forward(x.table, x.indices.broadcast_to(index.shape), axis, x.wrap) if isinstance(x, Lookup) else x
            for x in operands
        ]
        source = values[0]
        if formula is not COPY or not isinstance(source, Buffer):
            source = self.backend.elementwise.map(formula, values, index.shape, base.dtype)
        return self.scatter_add(base, index, source, axis, wrap)

    def backward(self, grad: Buffer, index: Buffer, shape: Dims, axis: int, wrap: bool) -> Buffer:
        """`scatter_add` into zeros, at indices that `Memory.check` need not wait for: they have been checked."""
        zeros = self.backend.full((), 0, grad.dtype).broadcast_to(shape)
        return self.scatter_add(zeros, index, grad, axis, wrap)


# An op that finds values which it cannot take gathers at one of these indices. So they are reported as any bad index
# is: with no wait on a GPU, and from inside a compiled function.
NO_DISTRIBUTION, BAD_WEIGHTS, BAD_SHARE = range(-(2**31) + 7, -(2**31) + 10)
_BAD_VALUES = {
    NO_DISTRIBUTION: "categorical: a row of logits holds NaN, or only -inf, so there is nothing to draw from",
    BAD_WEIGHTS: "multinomial: weights must be finite and not negative, and each row needs enough that are above 0",
    BAD_SHARE: "quantile: q must be from 0 to 1",
}


def index_error(index: int, size: int) -> Exception:
    if index in _BAD_VALUES:
        return ValueError(_BAD_VALUES[index])
    hint = ". If it marks labels to skip, give the loss ignore_index=-100" if index == -100 else ""
    return IndexError(f"index {index} is out of range for an axis of size {size}{hint}")


class Scan(Family, Protocol):
    """Running reductions along one axis."""

    @abstractmethod
    def forward(self, op: Reduction, x: Buffer, axis: int) -> Buffer:
        """The result has x's dtype. Floats are combined in float64 where the device has it."""


class Sort(Family, Protocol):
    """Sorting along one axis. It gives indices, so it has no backward: a gather does the rest."""

    @abstractmethod
    def forward(self, x: Buffer, axis: int, descending: bool) -> Buffer:
        """The int64 indices that sort x. Equal elements keep their order, and NaN counts as the largest."""

    def part(self, x: Buffer, axis: int, descending: bool, start: int, count: int) -> Buffer:
        """Only `count` of those indices, from `start` on, which may be found without sorting the rest."""
        return self.backend.pack(self.forward(x, axis, descending).narrow(axis, start, count))
