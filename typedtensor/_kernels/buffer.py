"""A strided view of device memory. Views only do arithmetic on strides, so every back end shares them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import Any

from typedtensor._dtypes import DType

Dims = tuple[int, ...]


@lru_cache(maxsize=4096)
def packed_strides(shape: Dims) -> Dims:
    """The strides of a row-major array with no gaps."""
    strides = []
    step = 1
    for size in reversed(shape):
        strides.append(step)
        step *= size or 1
    return tuple(reversed(strides))


@lru_cache(maxsize=4096)
def _is_packed(shape: Dims, strides: Dims) -> bool:
    return all(n == 1 or a == b for n, a, b in zip(shape, strides, packed_strides(shape), strict=True))


class Buffer:
    """Element (i, j, ...) lies at `offset + i * strides[0] + j * strides[1] + ...`, counted in elements.

    A stride is 0 along a broadcast axis and negative along a flipped one. `packed` says that the elements lie in
    row-major order with no gaps, which is the case that kernels make fastest.
    """

    __slots__ = ("dtype", "memory", "offset", "packed", "shape", "strides")

    def __init__(
        self, memory: Any, dtype: type[DType], shape: Dims, strides: Dims, offset: int = 0, packed: bool = True
    ) -> None:
        self.memory = memory  # Any: each back end has its own kind, and nothing else looks inside
        self.dtype = dtype
        self.shape = shape
        self.strides = strides
        self.offset = offset
        self.packed = packed

    @property
    def size(self) -> int:
        return prod(self.shape)

    def over(self, memory: object) -> Buffer:
        """The same layout in other memory."""
        return Buffer(memory, self.dtype, self.shape, self.strides, self.offset, self.packed)

    def view(self, shape: Dims, strides: Dims, shift: int = 0) -> Buffer:
        """The same memory under another layout, starting `shift` elements further on."""
        if 0 in shape:
            return Buffer(self.memory, self.dtype, shape, packed_strides(shape), self.offset)
        packed = _is_packed(shape, strides)
        strides = packed_strides(shape) if packed else strides
        return Buffer(self.memory, self.dtype, shape, strides, self.offset + shift, packed)

    def permute(self, axes: Sequence[int]) -> Buffer:
        return self.view(tuple([self.shape[a] for a in axes]), tuple([self.strides[a] for a in axes]))

    def transpose(self, a: int = -2, b: int = -1) -> Buffer:
        axes = list(range(len(self.shape)))
        axes[a], axes[b] = axes[b], axes[a]
        return self.permute(axes)

    def broadcast_to(self, shape: Dims) -> Buffer:
        if shape == self.shape:
            return self
        kept = [0 if size == 1 else stride for size, stride in zip(self.shape, self.strides, strict=True)]
        return self.view(shape, (0,) * (len(shape) - len(kept)) + tuple(kept))

    def narrow(self, axis: int, start: int, length: int, step: int = 1) -> Buffer:
        """`length` elements along `axis`: start, start + step and so on."""
        stride = self.strides[axis]
        shape = with_dim(self.shape, axis, length)
        return self.view(shape, with_dim(self.strides, axis, stride * step), start * stride)

    def flip(self, axis: int) -> Buffer:
        return self.narrow(axis, self.shape[axis] - 1, self.shape[axis], -1)

    def unsqueeze(self, axis: int) -> Buffer:
        """A new axis of size 1 before `axis`, which is not negative."""
        shape, strides = self.shape, self.strides
        return self.view((*shape[:axis], 1, *shape[axis:]), (*strides[:axis], 0, *strides[axis:]))

    def try_reshape(self, shape: Dims) -> Buffer | None:
        """The same elements in the same order under `shape`, or None if no strides can express that."""
        if self.packed:
            return Buffer(self.memory, self.dtype, shape, packed_strides(shape), self.offset)
        runs = self._runs()
        left, stride = 1, 0
        strides = []
        for size in reversed(shape):
            if left == 1 and size != 1:
                left, stride = runs.pop()
            if left % size:
                return None
            strides.append(stride)
            left, stride = left // size, stride * size
        return self.view(shape, tuple(reversed(strides)))

    def _runs(self) -> list[tuple[int, int]]:
        """(size, stride) of each group of neighbouring axes that steps through memory evenly."""
        runs: list[tuple[int, int]] = []
        for size, stride in zip(self.shape, self.strides, strict=True):
            if size == 1:
                continue
            if runs and runs[-1][1] == size * stride:
                size *= runs.pop()[0]
            runs.append((size, stride))
        return runs


Operand = Buffer | float | int


def with_dim(dims: Dims, axis: int, value: int) -> Dims:
    changed = list(dims)
    changed[axis] = value
    return tuple(changed)


def reduced_shape(shape: Dims, axes: Dims) -> Dims:
    """`shape` with 1 at each of `axes`."""
    return tuple([1 if axis in axes else size for axis, size in enumerate(shape)])
