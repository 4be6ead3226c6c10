"""What a primitive's rules compute with."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from typedtensor._core.apply import apply, compute
from typedtensor._core.primitive import NUMBERS, Primitive, Value
from typedtensor._core.primitives.elementwise import GENERATE, MAP
from typedtensor._core.primitives.layout import BROADCAST, PERMUTE, RESHAPE, SLICE, along
from typedtensor._core.primitives.reduce import REDUCE
from typedtensor._devices import Device
from typedtensor._dtypes import DType, computed_as, int64
from typedtensor._kernels.backend import Backend
from typedtensor._kernels.buffer import Dims, with_dim
from typedtensor._kernels.formulas import COUNT, IDENTITY, SUM, TRIANGLE
from typedtensor._kernels.records import Pointwise, Reduction


class Run:
    """`run(primitive, settings, *inputs)`, with shorthands for the simple primitives.

    On buffers, a rule costs no more than its kernels. On tensors, what it computes can be differentiated and batched.
    """

    def __init__(self, call: Callable[..., Value], device: Device | None = None, state: int | None = None) -> None:
        self._call = call
        self.device = device
        self.state = state  # on tensors, `TRACED` if their ops are recorded and else `PLAIN`

    @classmethod
    def on_backend(cls, backend: Backend) -> Run:
        return cls(lambda primitive, settings, *inputs: primitive.kernel(backend, settings, *inputs))

    @classmethod
    def on_buffers(cls, device: Device) -> Run:
        return cls(partial(compute, device), device)

    @classmethod
    def on_tensors(cls, op: str, device: Device, state: int | None = None) -> Run:
        return cls(partial(apply, op, device=device), device, state)

    def __call__(self, primitive: Primitive, settings: object, *inputs: Value) -> Value:
        return self._call(primitive, settings, *inputs)

    def map(self, op: Pointwise, *operands: Value, dtype: type[DType] | None = None) -> Value:
        """By default with the dtype of the first operand that is no number."""
        return self(MAP, (op, dtype or next(x for x in operands if not isinstance(x, NUMBERS)).dtype), *operands)

    def cast(self, x: Value, dtype: type[DType]) -> Value:
        return x if x.dtype is dtype else self.map(IDENTITY, x, dtype=dtype)

    def full(self, shape: Dims, value: float, dtype: type[DType]) -> Value:
        return self(GENERATE, (IDENTITY, dtype, shape), value)

    def reshape(self, x: Value, shape: Dims) -> Value:
        return x if x.shape == shape else self(RESHAPE, shape, x)

    def permute(self, x: Value, axes: Sequence[int]) -> Value:
        return self(PERMUTE, tuple(axes), x)

    def transpose(self, x: Value) -> Value:
        rank = len(x.shape)
        return self.permute(x, (*range(rank - 2), rank - 1, rank - 2))

    def move(self, x: Value, source: int, target: int) -> Value:
        axes = list(range(len(x.shape)))
        axes.insert(target, axes.pop(source))
        return x if source == target else self.permute(x, axes)

    def broadcast(self, x: Value, shape: Dims) -> Value:
        return x if x.shape == shape else self(BROADCAST, shape, x)

    def narrow(self, x: Value, axis: int, start: int, length: int, step: int = 1) -> Value:
        return self(SLICE, (along(x.shape, axis, start, length, step), with_dim(x.shape, axis, length)), x)

    def flip(self, x: Value, axis: int) -> Value:
        return self.narrow(x, axis, x.shape[axis] - 1, x.shape[axis], -1)

    def triangle(self, x: Value, diagonal: int, upper: bool) -> Value:
        """Zeros below or above a diagonal. Two short tables give each element's place, with no division."""
        rows = self(GENERATE, (COUNT, int64, (x.shape[-2], 1)), diagonal, 1)
        columns = self(GENERATE, (COUNT, int64, x.shape[-1:]), 0, 1)
        return self.map(TRIANGLE, x, *((rows, columns) if upper else (columns, rows)))

    def reduce(self, op: Reduction, x: Value, axes: Dims, dtype: type[DType] | None = None) -> Value:
        """With the axes kept, and by default not yet rounded to a half."""
        return self(REDUCE, (op, axes, True, dtype or computed_as(x.dtype)), x)

    def sum_to(self, x: Value, shape: Dims) -> Value:
        """Undo a broadcast from `shape`: the gradient of a repeated element is the sum over its repeats."""
        padded = (1,) * (len(x.shape) - len(shape)) + shape
        axes = tuple([axis for axis, size in enumerate(x.shape) if padded[axis] != size])
        return self.reshape(self.reduce(SUM, x, axes, x.dtype) if axes else x, shape)

    # For batch rules, whose inputs have a batch axis in front. Numbers and None stay as they are.

    def align(self, *inputs: Value, rank: int = 0) -> list[Value]:
        """With axes of size 1 after the batch axis, so that all have one rank and broadcast as their rows do."""
        rank = max(rank, *[len(x.shape) for x in inputs if _is_array(x)])
        return [
            self.reshape(x, (x.shape[0], *[1] * (rank - len(x.shape)), *x.shape[1:])) if _is_array(x) else x
            for x in inputs
        ]

    def spread(self, *inputs: Value) -> list[Value]:
        """With each shared input repeated for every row."""
        size = next((x.shape[0] for x in inputs if _is_array(x) and x.shape[0] != 1), 1)
        return [self.broadcast(x, (size, *x.shape[1:])) if _is_array(x) else x for x in inputs]


def _is_array(x: Value) -> bool:
    return x is not None and not isinstance(x, NUMBERS)
