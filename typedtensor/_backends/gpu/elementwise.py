"""Any formula over any layouts, as one launch."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from math import gcd

from typedtensor._backends.gpu.formula import Pattern, render, split
from typedtensor._backends.gpu.kernel import Kernel, Walk, blocks_for, per_element, walk_over
from typedtensor._backends.gpu.queue import MAX_VECTOR, GpuFamily
from typedtensor._backends.gpu.runtime import Hardware
from typedtensor._kernels.buffer import Buffer, Operand, packed_strides
from typedtensor._kernels.expr import Formula
from typedtensor._kernels.traits import Elementwise

_VECTOR_BYTES = 16  # a GPU's widest load
_SERIAL_RUN = 1024


class GpuElementwise(GpuFamily, Elementwise):
    def launch(self, formula: Formula, operands: Sequence[Operand], outputs: Sequence[Buffer]) -> None:
        buffers, numbers, pattern = split(operands)
        self.run(_plan, [*buffers, *outputs], (formula, pattern), numbers)

    def prepare(self, formula: Formula, operands: Sequence[Operand], outputs: Sequence[Buffer]) -> None:
        if 0 not in outputs[0].shape:
            buffers, numbers, pattern = split(operands)
            buffers, queue = [*buffers, *outputs], self.gpu.queue
            queue.prepare(queue.command(_plan, buffers, (formula, pattern)), buffers, numbers)

    def together(self, only_prepares: bool) -> AbstractContextManager[None]:
        return self.gpu.queue.gathering(only_prepares)


def _vector_width(buffers: Sequence[Buffer], walk: Walk) -> int:
    """How many neighbours one aligned access can reach in every buffer, or 1."""
    width = min(_VECTOR_BYTES // max(x.dtype.itemsize for x in buffers), MAX_VECTOR)
    (length, steps), *outer = walk
    for place, x in enumerate(buffers):
        starts = [x.offset, length, *(strides[place] for _, strides in outer)]
        if steps[place] != 0 and (steps[place] != 1 or any(start % width for start in starts)):
            return 1
    return width if length > 1 else 1


def _in_tiles(walk: Walk) -> Walk:
    """A walk on which a block covers a tile, if an input is transposed against the output and the sizes allow it.

    Neighbouring threads then write neighbours, and each line that they read is used up by the block's other warps.
    """
    (length, steps), *outer = walk
    apart = [place for place, step in enumerate(steps) if abs(step) > 1]
    for axis, (size, strides) in enumerate(outer):
        width, height = gcd(length, 32), gcd(size, 8)
        if width >= 8 and height > 1 and any(strides[place] == 1 for place in apart):
            across = (length // width, tuple(step * width for step in steps))
            down = (size // height, tuple(stride * height for stride in strides))
            return [(width, steps), (height, strides), across, *outer[:axis], down, *outer[axis + 1 :]]
    return walk


def _plan(hardware: Hardware, buffers: Sequence[Buffer], formula: Formula, pattern: Pattern) -> Kernel:
    outputs = buffers[-len(formula.results) :]
    shape, size = outputs[0].shape, outputs[0].size
    dtypes = tuple(out.dtype for out in outputs)
    body = render(hardware, formula, pattern, buffers, dtypes, "p.position + j * STEP_position")
    writes = {f"out{place}": out for place, out in enumerate(outputs)}

    strides = {name: x.broadcast_to(shape).strides for name, x in (body.reads | writes).items()}
    if formula.positional:
        strides["position"] = packed_strides(shape)
    # In the output's own order, so that neighbouring threads write to neighbouring addresses.
    order = sorted(range(len(shape)), key=lambda axis: -abs(outputs[0].strides[axis]))
    walk = walk_over(shape, strides.values(), order) or [(1, (0,) * len(strides))]

    run = 1
    if hardware.serial:
        run = _SERIAL_RUN
    elif size >= hardware.large:
        walk = _in_tiles(walk)
        run = _vector_width(buffers, walk)
    # The fastest axis is cut into runs, and the coordinate `first` says where in it a run starts.
    (length, steps), *outer = walk
    runs = [(count, (*others, 0)) for count, others in outer]
    if length > run:
        runs.insert(0, (blocks_for(length, run), (*(step * run for step in steps), run)))

    if hardware.serial:
        hardware = hardware._replace(block=1)  # a run is work enough for a block
    coordinates = [*strides, "first"]
    kernel = per_element(hardware, "elementwise.h", body.reads, writes, coordinates, runs, {"length": length})
    kernel.work = size
    kernel.numbers = body.numbers
    stores = [f"ELEMENT({name}) = STORE_{name}({result});" for name, result in zip(writes, body.results, strict=True)]
    kernel.defines = {"RUN": run, "VECTOR": run > 1 and not hardware.serial, "FORMULA": body.lines + stores}
    for name, step in zip(strides, steps, strict=True):
        if run == 1:
            kernel.defines[f"STEP_{name}"] = 0
        elif step in (0, 1) or not kernel.large:
            kernel.settled[f"STEP_{name}"] = step
        else:  # only the steps 0 and 1 are worth a kernel of their own
            kernel.sizes[f"step_{name}"] = step
            kernel.defines[f"STEP_{name}"] = f"a.step_{name}"
    return kernel
