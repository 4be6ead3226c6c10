"""A back end: one implementation of each kernel family."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from typedtensor import _rules
from typedtensor._dtypes import DType, computed_as
from typedtensor._kernels import fused, traits
from typedtensor._kernels.buffer import Buffer, Dims, Operand
from typedtensor._kernels.expr import Formula
from typedtensor._kernels.formulas import COPY, SUM
from typedtensor._kernels.library import Library
from typedtensor._kernels.rows import Rows
from typedtensor._kernels.sink import Launch, Locate, Sink, Stage, Word, link_calls
from typedtensor._kernels.windows import ComposedAvgPool, ComposedConv, ComposedMaxPool


class Backend(ABC):
    """A subclass sets the basic families, and replaces any fused one that it can do better."""

    memory: traits.Memory
    elementwise: traits.Elementwise
    reduce: traits.Reduce
    matmul: traits.Matmul
    gather: traits.Gather
    scan: traits.Scan
    sort: traits.Sort

    most_buffers = 24  # in one formula; OpenCL promises only 1 KiB of arguments to a kernel
    alignment = 1  # in elements: launches are planned for buffers that start at a multiple of it

    def __init__(self, sink: Sink) -> None:
        self.sink = sink
        self.narrow: type[DType] | None = None  # what products of float32 may round their operands to
        self._narrowed: dict[type[DType], Backend] = {}
        # Gives `function(self, settings, *operands)`, which may look at layouts but must only pass numbers on.
        # Any: a buffer, several, or nothing.
        self.run: Callable[[Callable[..., object], object, Sequence[Word]], Any] = self._call
        self.rows = Rows(self)
        self.softmax = fused.Softmax(self)
        self.cross_entropy = fused.CrossEntropy(self)
        self.norm = fused.Norm(self)
        self.attention = fused.Attention(self)
        self.resample = fused.Resample(self)
        self.library = Library(self)
        self.int8_linear = fused.Int8Linear(self)
        self.conv: fused.Conv = ComposedConv(self)
        self.max_pool: fused.MaxPool = ComposedMaxPool(self)
        self.avg_pool: fused.AvgPool = ComposedAvgPool(self)

    def _call(self, function: Callable[..., object], settings: object, operands: Sequence[Word]) -> object:
        return function(self, settings, *operands)

    @abstractmethod
    def sending_to(self, sink: Sink) -> Backend:
        """A back end like this one, whose work goes to `sink`."""

    def narrowed(self, dtype: type[DType]) -> Backend:
        """A back end like this one, and with its sink, whose `narrow` is this."""
        if dtype not in self._narrowed:
            other = self.sending_to(self.sink)
            other.narrow, other.run = dtype, self.run
            self._narrowed[dtype] = other
        return self._narrowed[dtype]

    def bundled(self, launches: Sequence[Launch], owner: Callable[[object], object]) -> Sequence[Launch]:
        """The same work in fewer launches. `owner` gives the slot whose memory a slot uses."""
        return launches

    def link(self, launches: Sequence[Launch], locate: Locate) -> Stage:
        """A function that runs recorded launches."""
        return link_calls(launches, locate)

    # Shorthands for code that works on buffers.

    def map(self, formula: Formula, first: Buffer, *rest: Operand, dtype: type[DType] | None = None) -> Buffer:
        """A formula's result in the operands' common shape, by default with the first one's dtype."""
        shape = first.shape
        for other in rest:
            if isinstance(other, Buffer) and other.shape != shape:
                shape = _rules.broadcast("map", shape, other.shape)
        return self.elementwise.map(formula, (first, *rest), shape, dtype or first.dtype)

    def full(self, shape: Dims, value: float, dtype: type[DType]) -> Buffer:
        return self.elementwise.map(COPY, (value,), shape, dtype)

    def copy(self, x: Buffer) -> Buffer:
        """x in new, packed memory."""
        out = self.memory.empty(x.shape, x.dtype)
        self.elementwise.write(COPY, (x,), (out,))
        return out

    def pack(self, x: Buffer) -> Buffer:
        return x if x.packed else self.copy(x)

    def cast(self, x: Buffer, dtype: type[DType]) -> Buffer:
        return x if x.dtype is dtype else self.elementwise.map(COPY, (x,), x.shape, dtype)

    def widened(self, x: Buffer) -> Buffer:
        """A half as float32. What it repeats is converted once."""
        if x.dtype.kind != "float" or computed_as(x.dtype) is x.dtype:
            return x
        once = tuple([size if stride else min(size, 1) for size, stride in zip(x.shape, x.strides, strict=True)])
        return self.cast(x.view(once, x.strides), computed_as(x.dtype)).broadcast_to(x.shape)

    def reshape(self, x: Buffer, shape: Dims) -> Buffer:
        """A view where the layout allows one, and else a copy."""
        if shape == x.shape:
            return x
        return x.try_reshape(shape) or self.reshape(self.copy(x), shape)

    def sum(self, x: Buffer, axes: Dims, dtype: type[DType] | None = None) -> Buffer:
        """The sum with `axes` kept, by default not yet rounded to a half."""
        return self.reduce.forward(SUM, x, axes, dtype or computed_as(x.dtype))

    def sum_to(self, x: Buffer, shape: Dims) -> Buffer:
        """Undo a broadcast from `shape`: the gradient of a repeated element is the sum over its repeats."""
        if x.shape == shape:
            return x
        padded = (1,) * (len(x.shape) - len(shape)) + shape
        axes = tuple([axis for axis, size in enumerate(x.shape) if padded[axis] != size])
        return self.reshape(self.sum(x, axes, x.dtype) if axes else x, shape)
