"""Arithmetic on shapes and strides, which turns any layout into the few loops that a kernel has."""

from collections.abc import Iterable, Sequence

from typedtensor._kernels.buffer import Dims, packed_strides

# An axis as a loop sees it: its size, and then its stride in each array.
Axis = tuple[int, ...]


def merged(axes: Iterable[Axis]) -> list[Axis]:
    """The same loops, without those of size 1, and with neighbours that step evenly through every array as one."""
    loops: list[Axis] = []
    for size, *strides in axes:
        if size == 1:
            continue
        if loops and all(outer == size * inner for outer, inner in zip(loops[-1][1:], strides, strict=True)):
            size *= loops.pop()[0]
        loops.append((size, *strides))
    return loops


def padded(axes: Sequence[Axis], rank: int, arrays: int) -> list[Axis]:
    """At least `rank` axes, by putting some of size 1 in front."""
    return [(1, *[0] * arrays)] * (rank - len(axes)) + list(axes)


def by_array(axes: Sequence[Axis]) -> Dims:
    """As kernels read them: all the sizes, then all the strides of the first array, and so on."""
    return tuple([number for numbers in zip(*axes, strict=True) for number in numbers])


def broadcast_strides(shape: Dims, strides: Dims, rank: int) -> Dims:
    kept = [0 if size == 1 else stride for size, stride in zip(shape, strides, strict=True)]
    return (0,) * (rank - len(kept)) + tuple(kept)


def memory_order(strides: Dims) -> list[int]:
    """The axes from the outermost in memory to the innermost."""
    return sorted(range(len(strides)), key=lambda axis: -abs(strides[axis]))


def strides_in_order(shape: Dims, order: Sequence[int]) -> Dims:
    """The strides of an array with no gaps whose axes lie in memory in this order."""
    strides = packed_strides(tuple([shape[axis] for axis in order]))
    return tuple([strides[order.index(axis)] for axis in range(len(shape))])
