"""Scans and sorting, which c/lines.c does one line at a time."""

from __future__ import annotations

from functools import cache
from math import prod
from typing import TYPE_CHECKING

from typedtensor._backends.c_family import C_TYPE, combination
from typedtensor._backends.cpu.family import CpuFamily
from typedtensor._backends.cpu.layout import by_array, merged
from typedtensor._backends.cpu.runtime import Kernel, kernel
from typedtensor._dtypes import DType, computed_as, float64, int64
from typedtensor._kernels.buffer import Buffer, Dims, with_dim
from typedtensor._kernels.formulas import SUM
from typedtensor._kernels.records import Reduction
from typedtensor._kernels.traits import Scan, Sort

if TYPE_CHECKING:
    from typedtensor._backends.cpu.backend import CpuBackend


@cache
def _kernel(name: str, dtype: type[DType], op: Reduction) -> Kernel:
    stored, total = C_TYPE[dtype], float64 if dtype.kind == "float" else int64
    types = {"T": stored, "VALUE": C_TYPE[computed_as(dtype)], "TOTAL": C_TYPE[total]}
    types["KEY"] = "u64" if dtype.itemsize == 8 else "u32"
    code = {"LOAD": f"load_{stored}", "STORE": f"store_{stored}", "COMBINE": " ".join(combination(op, total))}
    return kernel("lines.c", name, fuse=False, **types, **code)


def run_on_lines(
    backend: CpuBackend,
    name: str,
    x: Buffer,
    axis: int,
    shape: Dims,
    dtype: type[DType],
    descending: bool = False,
    op: Reduction = SUM,
    start: int = 0,
) -> Buffer:
    """What the kernel `name` makes of each line of x along `axis`, in a new buffer of this shape and dtype."""
    out = backend.memory.empty(shape, dtype)
    if 0 in shape:
        return out
    function = _kernel(name, x.dtype, op)
    axes = list(zip(x.shape, x.strides, out.strides, strict=True))
    along = axes.pop(axis)
    others = merged(axes)
    backend.launch(
        function,
        x,
        out,
        (descending, start, shape[axis]),
        along,
        prod(other[0] for other in others),
        len(others),
        by_array(others),
    )
    return out


class CpuScan(CpuFamily, Scan):
    def forward(self, op: Reduction, x: Buffer, axis: int) -> Buffer:
        return run_on_lines(self.backend, "scan", x, axis, x.shape, x.dtype, op=op)


class CpuSort(CpuFamily, Sort):
    def forward(self, x: Buffer, axis: int, descending: bool) -> Buffer:
        return self.part(x, axis, descending, 0, x.shape[axis])

    def part(self, x: Buffer, axis: int, descending: bool, start: int, count: int) -> Buffer:
        shape = with_dim(x.shape, axis, count)
        return run_on_lines(self.backend, "sort", x, axis, shape, int64, descending, start=start)
