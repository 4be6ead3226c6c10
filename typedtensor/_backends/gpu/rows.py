"""Plans the kernels in which a group of threads shares a row: the elements that differ only along some axes."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache
from math import prod
from typing import NamedTuple

from typedtensor._backends.gpu.kernel import Kernel, blocks_for, length_of, walk_over
from typedtensor._backends.gpu.runtime import Hardware
from typedtensor._kernels.buffer import Buffer, Dims

_THREADS_TO_FILL = 512  # for each multiprocessor
# The most that one thread sums in a row. Rounding errors grow with this, and then only with the logarithm.
_LONGEST_CHAIN = 256
_LONGEST_FUSED_CHAIN = 1024
_WORTH_A_LAUNCH = 64  # elements for each thread


class Sharing(NamedTuple):
    lanes: int  # the threads that share a row
    across: bool  # neighbouring threads take neighbouring rows
    part: int  # a reduction gives each group this much of a row
    parts: int
    whole: bool  # one group can take a whole row, with enough accuracy and without leaving the device idle


@lru_cache(maxsize=4096)
def share(hardware: Hardware, shape: Dims, strides: Dims, axes: Dims) -> Sharing:
    """How to share out the rows of a buffer of this layout."""
    length = prod(shape[axis] for axis in axes)
    rows = prod(size for axis, size in enumerate(shape) if axis not in axes)
    moving = [axis for axis, size in enumerate(shape) if size > 1 and strides[axis]]
    across = bool(moving) and min(moving, key=lambda axis: abs(strides[axis])) not in axes and rows >= 8
    threads = hardware.processors * _THREADS_TO_FILL
    if hardware.serial or length <= 4 or (across and (length <= 16 or rows >= threads)):
        lanes = 1
    elif across:
        lanes = 16
    elif length <= 16:
        lanes = 4
    else:
        lanes = 32 if length <= 256 or (length <= 2048 and rows * 32 >= threads) else 256
    lanes = min(lanes, hardware.block)

    chain = blocks_for(length, lanes)
    to_fill = 1 if hardware.serial else min(blocks_for(threads, max(rows, 1) * lanes), chain // _WORTH_A_LAUNCH)
    parts = max(blocks_for(chain, _LONGEST_CHAIN), to_fill, 1)
    part = max(blocks_for(chain, parts), 1) * lanes
    whole = chain <= _LONGEST_FUSED_CHAIN and to_fill <= 2
    return Sharing(lanes, across and lanes > 1, part, max(blocks_for(length, part), 1), whole)


def fits_one_group(hardware: Hardware, shape: Dims, strides: Dims, axes: Dims) -> bool:
    """Whether a fused kernel suits this layout. If not, separate reductions do the work."""
    return 0 not in shape and share(hardware, shape, strides, axes).whole


def per_row(
    hardware: Hardware,
    file: str,
    reads: Mapping[str, Buffer],
    writes: Mapping[str, Buffer],
    axes: Dims,
    *,
    extra: Mapping[str, Dims] = {},
    part_steps: Mapping[str, int] | None = None,
    leader: Buffer | None = None,
) -> Kernel:
    """A kernel that begins with START_ROW. The `leader`, by default the first buffer, has the full shape and layout.

    `extra` gives the strides of further coordinates, or replaces a buffer's. With `part_steps`, a group takes only a
    part of a row, which starts at the coordinate `first`, and the named coordinates move on by a step for each part.
    """
    x = leader or next(iter(reads.values()))
    shape = x.shape
    sharing = share(hardware, shape, x.strides, axes)
    walked = {name: y for name, y in {**reads, **writes}.items() if name != "fault" and name not in extra}
    strides = {name: y.broadcast_to(shape).strides for name, y in walked.items()} | dict(extra)
    if part_steps is not None:
        strides["first"] = (0,) * len(shape)

    order = sorted(range(len(shape)), key=lambda axis: -abs(x.strides[axis]))
    kept = walk_over(shape, strides.values(), [axis for axis in order if axis not in axes])
    along = walk_over(shape, strides.values(), [axis for axis in order if axis in axes])
    sizes = {"length": length_of(along)}
    if part_steps is not None:
        sizes["part"] = sharing.part
        if sharing.parts > 1:
            steps = {**part_steps, "first": sharing.part}
            kept.append((sharing.parts, tuple(steps.get(name, 0) for name in strides)))
    sizes["rows"] = length_of(kept)

    threads = 1 if hardware.serial else hardware.block
    blocks = blocks_for(sizes["rows"], threads // sharing.lanes)
    kernel = Kernel(hardware, ("rows.h", file), reads, writes, x.size, blocks, threads, list(strides))
    kernel.walks, kernel.sizes = {"kept": kept, "along": along}, sizes
    kernel.defines = {"LANES": sharing.lanes, "ACROSS": sharing.across}
    return kernel
