"""The basic kernel families, which every back end implements. `fused` has the ones that come with a default.

What holds for every kernel:

- Its arguments have been checked: shapes fit, dtypes agree, and axes are in range and not negative.
- It takes buffers of any layout, including empty, broadcast and flipped ones.
- It returns new memory in any layout that has no overlap. Only a `backward` may return a view of its gradient.
- Only `Elementwise.write` changes existing memory, which is what lets `tt.compile` reorder and fuse the rest.
- It computes and sums halves in float32.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

from numpy.typing import NDArray

from typedtensor._dtypes import DType, computed_as, int64
from typedtensor._kernels.buffer import Buffer, Dims, Operand
from typedtensor._kernels.expr import Expr, Formula, equal, isnan, where
from typedtensor._kernels.formulas import PROD, SUM
from typedtensor._kernels.records import Derivative, Pointwise, Reduction

if TYPE_CHECKING:
    from typedtensor._kernels.backend import Backend

HostArray = NDArray[Any]  # Any: one of the eight dtypes, known only at run time; bfloat16 travels as uint16


class Family(Protocol):
    """A group of kernels. It reaches the other families through its back end."""

    backend: Backend

    def __init__(self, backend: Backend) -> None:
        self.backend = backend


class Memory(Family, Protocol):
    """Allocation, and the border with the host."""

    @abstractmethod
    def empty(self, shape: Dims, dtype: type[DType]) -> Buffer:
        """A packed buffer that holds anything. Raises MemoryError if there is no room."""

    @abstractmethod
    def upload(self, array: HostArray, dtype: type[DType]) -> Buffer:
        """The array, which is aligned and of `dtype`, as a buffer. The two may share memory."""

    @abstractmethod
    def download(self, x: Buffer) -> HostArray:
        """The values, once all work on them has ended. The two may share memory."""

    def synchronize(self) -> None:
        """Wait for all queued work, and raise any error that it met."""
        return


class Elementwise(Family, Protocol):
    """Any formula, on operands that are Python numbers or buffers which broadcast to the result's shape."""

    @abstractmethod
    def write(self, formula: Formula, operands: Sequence[Operand], outputs: Sequence[Buffer]) -> None:
        """Store each result in its output. An output may be an operand too, but may overlap none otherwise."""

    def prepare(self, formula: Formula, operands: Sequence[Operand], outputs: Sequence[Buffer]) -> None:
        """Build the kernel of such a `write` and run nothing, so that a failure comes before any change."""
        return

    def map(self, formula: Formula, operands: Sequence[Operand], shape: Dims, dtype: type[DType]) -> Buffer:
        """A formula's one result, in new memory."""
        out = self.backend.memory.empty(shape, dtype)
        self.write(formula, operands, (out,))
        return out

    def forward(self, op: Pointwise, operands: Sequence[Operand], shape: Dims, dtype: type[DType]) -> Buffer:
        return self.map(op.value, operands, shape, dtype)

    def backward(self, derivative: Derivative, grad: Buffer, saved: Sequence[Operand]) -> Buffer:
        """An operand's gradient, still in the result's shape. `saved` holds what the derivative reads."""
        if derivative.passes_through:
            return grad
        return self.map(derivative.formula, (grad, *saved), grad.shape, grad.dtype)


def _chosen(x: Expr, y: Expr) -> Expr:
    return equal(x, y) | isnan(x)


_CHOSEN = Formula(_chosen)
_SHARE_OF_TIE = Formula(lambda grad, x, y, ties: where(_chosen(x, y), grad / ties, 0))
_IS_ZERO = Formula(lambda x: equal(x, 0))
_ONE_FOR_ZERO = Formula(lambda x: where(equal(x, 0), 1, x))
_PRODUCT_OF_OTHERS = Formula(
    lambda grad, x, rest, zeros: where(
        equal(zeros, 0), grad * (rest / x), where(equal(zeros, 1) & equal(x, 0), grad * rest, 0)
    )
)


class Reduce(Family, Protocol):
    """Sum, product, maximum and minimum over any axes. Results keep the reduced axes, with size 1."""

    @abstractmethod
    def forward(self, op: Reduction, x: Buffer, axes: Dims, dtype: type[DType]) -> Buffer:
        """Combine in `computed_as(dtype)` and store as `dtype`. A long sum must not lose accuracy as it grows."""

    @abstractmethod
    def locate(self, op: Reduction, x: Buffer, axis: int) -> Buffer:
        """The int64 index of the first maximum or minimum along a non-empty axis. A NaN beats every number."""

    def backward(self, op: Reduction, grad: Buffer, shape: Dims, axes: Dims, saved: Sequence[Buffer]) -> Buffer:
        """The gradient of an input of `shape`. `saved` is empty for a sum, and else the input and the result."""
        if op is SUM:
            return grad.broadcast_to(shape)
        x, y = saved
        backend = self.backend
        if op is PROD:
            # Dividing the product by x would fail where x is 0.
            zeros = backend.sum(backend.map(_IS_ZERO, x), axes, int64)
            rest = backend.reduce.forward(PROD, backend.map(_ONE_FOR_ZERO, x), axes, computed_as(x.dtype))
            return backend.map(_PRODUCT_OF_OTHERS, grad, x, rest, zeros)
        ties = backend.sum(backend.map(_CHOSEN, x, y), axes, int64)
        return backend.map(_SHARE_OF_TIE, grad, x, y, ties)


class Matmul(Family, Protocol):
    """Products of float matrices."""

    @abstractmethod
    def forward(self, a: Buffer, b: Buffer) -> Buffer:
        """(*batch, M, K) by (*batch, K, N). The batch dims are equal, though they may have stride 0."""

    def backward(self, grad: Buffer, a: Buffer | None, b: Buffer | None) -> tuple[Buffer | None, Buffer | None]:
        """Both gradients. Each reads the other operand, and is None if that was not saved."""
        product = self.backend.matmul.forward
        return (
            None if b is None else product(grad, b.transpose()),
            None if a is None else product(a.transpose(), grad),
        )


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

    def backward(self, grad: Buffer, index: Buffer, shape: Dims, axis: int, wrap: bool) -> Buffer:
        zeros = self.backend.full((), 0, grad.dtype).broadcast_to(shape)
        return self.backend.gather.scatter_add(zeros, index, grad, axis, wrap)


def index_error(index: int, size: int) -> IndexError:
    return IndexError(f"index {index} is out of range for an axis of size {size}")


class Scan(Family, Protocol):
    """Running sums along one axis."""

    @abstractmethod
    def forward(self, x: Buffer, axis: int) -> Buffer:
        """x is float or int64, and the result has its dtype."""

    def backward(self, grad: Buffer, axis: int) -> Buffer:
        return self.backend.scan.forward(grad.flip(axis), axis).flip(axis)


class Sort(Family, Protocol):
    """Sorting along one axis. It gives indices, so it has no backward: a gather does the rest."""

    @abstractmethod
    def forward(self, x: Buffer, axis: int, descending: bool) -> Buffer:
        """The int64 indices that sort x. Equal elements keep their order, and NaN counts as the largest."""
