"""Images (N, C, H, W) that lie in memory as (N, H, W, C), so that vectors can run along the channels."""

from typedtensor._dtypes import DType
from typedtensor._kernels.backend import Backend
from typedtensor._kernels.buffer import Buffer, Dims
from typedtensor._kernels.formulas import COPY
from typedtensor._kernels.fused import Pair

CHANNELS_LAST = (0, 2, 3, 1)
_CHANNELS_FIRST = (0, 3, 1, 2)


def empty_images(backend: Backend, shape: Dims, dtype: type[DType]) -> Buffer:
    batch, channels, height, width = shape
    return backend.memory.empty((batch, height, width, channels), dtype).permute(_CHANNELS_FIRST)


def empty_filters(backend: Backend, shape: Dims, dtype: type[DType]) -> Buffer:
    """Room for a weight's gradient (O, C, h, w), with O innermost as the kernels write it."""
    return backend.memory.empty((*shape[1:], shape[0]), dtype).permute((3, 0, 1, 2))


def channels_last(backend: Backend, x: Buffer) -> Buffer:
    """x with no gaps and its channels innermost, copied if need be."""
    return backend.pack(x.permute(CHANNELS_LAST)).permute(_CHANNELS_FIRST)


def zero_padded(backend: Backend, x: Buffer, before: Pair, size: Pair) -> Buffer:
    """Images of at least `size`, which hold x after `before` rows and columns, and zeros around it."""
    image = x.shape[2:]
    size = (max(size[0], before[0] + image[0]), max(size[1], before[1] + image[1]))
    if size == image:
        return x
    batch, channels = x.shape[:2]
    gap = 0 if channels % 128 else 16  # without one, all the pixels of a window would fall in the same few cache sets
    padded = inside = empty_images(backend, (batch, channels + gap, *size), x.dtype).narrow(1, 0, channels)
    for axis, start, length, whole in zip((2, 3), before, image, size, strict=True):
        for margin in (inside.narrow(axis, 0, start), inside.narrow(axis, start + length, whole - start - length)):
            backend.elementwise.write(COPY, (0,), (margin,))
        inside = inside.narrow(axis, start, length)
    backend.elementwise.write(COPY, (x,), (inside,))
    return padded
