"""Batch, group and instance norm, by c/direct_norm.c. Results lie in memory as x does."""

from __future__ import annotations

from math import gcd, prod
from typing import TYPE_CHECKING, NamedTuple

from typedtensor._backends.c_family import C_TYPE
from typedtensor._backends.cpu.family import is_native
from typedtensor._backends.cpu.runtime import kernel
from typedtensor._dtypes import float64
from typedtensor._kernels.buffer import Buffer, reduced_shape
from typedtensor._kernels.fused import Grads, Needs, Normalization

if TYPE_CHECKING:
    from typedtensor._backends.cpu.backend import CpuBackend

_VECTOR, _WIDTH = 16, 128  # elements: the widest vector's, and the least in a turn of the kernel's inner loop
_PART = 64  # turns, whose sums are not yet in float64


class Channels(NamedTuple):
    """x as (samples, channels, pixels)."""

    samples: int
    channels: int
    pixels: int
    last: bool  # whether channels are innermost in memory
    over_batch: bool
    group: int

    def packed(self, backend: CpuBackend, x: Buffer) -> Buffer:
        x = backend.reshape(x, self[:3])
        return backend.pack(x.transpose() if self.last else x)

    def empty_like(self, backend: CpuBackend, x: Buffer) -> Buffer:
        if not self.last:
            return backend.memory.empty(x.shape, x.dtype)
        return backend.reshape(backend.memory.empty((self[0], self[2], self[1]), x.dtype).transpose(), x.shape)


def channels_of(x: Buffer, weight: Buffer | None, how: Normalization) -> Channels | None:
    """None unless the statistics are over the pixels of a channel, or of a group on axis 2, and perhaps the batch."""
    rank, over_batch = len(x.shape), 0 in how.axes
    if not (is_native(x) and how.center and rank >= 2) or how.axes[over_batch:] != tuple(range(2, rank)):
        return None
    end = 3 if rank > 3 and not over_batch else 2
    along = x.shape[1:end] + (1,) * (rank - end)
    if weight is not None and (weight.shape not in (along, (1, *along)) or weight.dtype is not x.dtype):
        return None
    shape = (x.shape[0], prod(along), prod(x.shape[end:]))
    view = x.try_reshape(shape)
    last = shape[2] == 1 or (view is not None and abs(view.strides[1]) < abs(view.strides[2]))
    return Channels(*shape, last, over_batch, prod(x.shape[2:end]))


def _launch(backend: CpuBackend, name: str, form: Channels, x: Buffer, eps: float, *arrays: Buffer | None) -> None:
    samples, channels, pixels, last, over_batch, group = form
    if last and over_batch:
        samples, pixels = 1, samples * pixels
    whole = _VECTOR // gcd(channels, _VECTOR)
    repeats = -(-_WIDTH // (whole * channels)) * whole if last and channels < 2 * _WIDTH else 1
    part = repeats * _PART if last else pixels
    sums = backend.memory.empty((samples, -(-pixels // part), 2, channels), float64)
    lines = backend.memory.empty((1 if over_batch else samples, 4, repeats * channels), x.dtype)
    sizes = (samples, channels, pixels, last, over_batch, group, part, repeats * channels)
    function = kernel("direct_norm.c", name, T=C_TYPE[x.dtype])
    backend.launch(function, form.packed(backend, x), arrays, sums, lines, sizes, float(eps))


def forward(
    backend: CpuBackend, form: Channels, x: Buffer, weight: Buffer | None, bias: Buffer | None, how: Normalization
) -> tuple[Buffer, Buffer, Buffer]:
    y, kept = form.empty_like(backend, x), reduced_shape(x.shape, how.axes)
    mean, variance = (backend.memory.empty(kept, x.dtype) for _ in range(2))
    affine = [each and backend.pack(each) for each in (weight, bias)]
    _launch(backend, "direct_norm", form, x, how.eps, None, *affine, y, mean, variance, None, None)
    return y, mean, variance


def backward(
    backend: CpuBackend, form: Channels, grad: Buffer, x: Buffer, saved: Grads, eps: float, needs: Needs
) -> Grads:
    weight, *statistics = (each and backend.pack(each) for each in saved)
    dx = form.empty_like(backend, x) if needs[0] else None
    affine = [weight and backend.memory.empty(weight.shape, x.dtype) for _ in range(2)]
    arrays = (form.packed(backend, grad), weight, None, dx, *statistics, *affine)
    _launch(backend, "direct_norm_backward", form, x, eps, *arrays)
    return (dx, *[each if need else None for each, need in zip(affine, needs[1:], strict=True)])
