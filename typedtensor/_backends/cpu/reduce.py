"""Plans a reduction as passes of c/reduce.c.

A pass reduces one axis, or blocks of it if it is long. So a long sum is a tree, which keeps it accurate, spreads it
over threads, and gives the same result with any number of them.
"""

from functools import cache
from math import prod
from typing import NamedTuple

from typedtensor._backends.c_family import C_TYPE, combination, literal
from typedtensor._backends.cpu.family import CpuFamily, remembered
from typedtensor._backends.cpu.layout import by_array, merged, padded
from typedtensor._backends.cpu.lines import run_on_lines
from typedtensor._backends.cpu.runtime import Kernel, kernel
from typedtensor._dtypes import DType, computed_as, float64, int64
from typedtensor._kernels.buffer import Buffer, Dims, packed_strides, reduced_shape, with_dim
from typedtensor._kernels.formulas import MAX, SUM
from typedtensor._kernels.records import Reduction
from typedtensor._kernels.traits import Reduce

_GAPLESS_BLOCK = 16384
_STRIDED_BLOCK = 512


class _Pass(NamedTuple):
    kernel: Kernel
    block: Dims  # `Reduce` in c/reduce.c, after the two pointers
    shape: Dims
    dtype: type[DType]


def total_type(op: Reduction, dtype: type[DType]) -> type[DType]:
    return float64 if op is SUM and dtype.kind == "float" else computed_as(dtype)


@cache
def _kernel(op: Reduction, source: type[DType], total: type[DType], result: type[DType]) -> Kernel:
    return kernel(
        "reduce.c",
        "reduce",
        IN=C_TYPE[source],
        TOTAL=C_TYPE[total],
        OUT=C_TYPE[result],
        LOAD=f"load_{C_TYPE[source]}",
        STORE=f"store_{C_TYPE[result]}",
        IDENTITY=literal(op.identity(total), total),
        IN_FOURS=str(int(op is SUM)),
        COMBINE=" ".join(combination(op, total)),
    )


@remembered
def _plan(
    op: Reduction, source: type[DType], shape: Dims, strides: Dims, axes: Dims, dtype: type[DType]
) -> list[_Pass]:
    reduced = merged(sorted(((shape[axis], strides[axis]) for axis in axes), key=lambda axis: -abs(axis[1])))
    kept = [(size, stride) for axis, (size, stride) in enumerate(zip(shape, strides, strict=True)) if axis not in axes]
    length, step = (1, 0)
    if reduced:  # the innermost axis, unless it is so short that the pass would hardly shrink the data
        length, step = reduced.pop(-1 if reduced[-1][0] >= 16 else reduced.index(max(reduced)))
    block = _GAPLESS_BLOCK if step == 1 else _STRIDED_BLOCK
    blocks = -(-length // block)

    # The result of this pass has the axes that are still to be reduced in front.
    left = (blocks, *[size for size, _ in reduced])
    out_shape = (*left, *[size for size, _ in kept])
    out_strides = packed_strides(out_shape)
    others = [(*axis, out) for axis, out in zip((*reduced, *kept), out_strides[1:], strict=True)]
    *outer, columns = padded(merged(sorted(others, key=lambda axis: -abs(axis[1]))), 1, 2)
    words = (length, step, block, *columns, blocks, out_strides[0], len(outer), *by_array(outer))

    total = total_type(op, dtype)
    if prod(left) == 1:
        return [_Pass(_kernel(op, source, total, dtype), words, reduced_shape(shape, axes), dtype)]
    first = _Pass(_kernel(op, source, total, total), words, out_shape, total)
    return [first, *_plan(op, total, out_shape, out_strides, tuple(range(len(left))), dtype)]


class CpuReduce(CpuFamily, Reduce):
    def launch(self, op: Reduction, x: Buffer, axes: Dims, out: Buffer) -> None:
        *passes, last = _plan(op, x.dtype, x.shape, x.strides, axes, out.dtype)
        for step in passes:
            parts = self.backend.memory.empty(step.shape, step.dtype)
            self.backend.launch(step.kernel, x, parts, step.block)
            x = parts
        self.backend.launch(last.kernel, x, out, last.block)

    def locate(self, op: Reduction, x: Buffer, axis: int) -> Buffer:
        return run_on_lines(self.backend, "locate", x, axis, with_dim(x.shape, axis, 1), int64, descending=op is MAX)
