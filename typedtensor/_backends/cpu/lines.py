"""Running sums and sorting, which c/lines.c does one line at a time."""

from __future__ import annotations

from math import prod
from typing import TYPE_CHECKING

from typedtensor._backends.c_family import C_TYPE
from typedtensor._backends.cpu.family import CpuFamily
from typedtensor._backends.cpu.layout import by_array, merged
from typedtensor._backends.cpu.runtime import kernel
from typedtensor._dtypes import DType, computed_as, int64
from typedtensor._kernels.buffer import Buffer, Dims
from typedtensor._kernels.traits import Scan, Sort

if TYPE_CHECKING:
    from typedtensor._backends.cpu.backend import CpuBackend


def run_on_lines(
    backend: CpuBackend, name: str, x: Buffer, axis: int, shape: Dims, dtype: type[DType], descending: bool = False
) -> Buffer:
    """What the kernel `name` makes of each line of x along `axis`, in a new buffer of this shape and dtype."""
    out = backend.memory.empty(shape, dtype)
    if 0 in shape:
        return out
    stored = C_TYPE[x.dtype]
    total = "f64" if x.dtype.kind == "float" else "u64"
    value = C_TYPE[computed_as(x.dtype)]
    function = kernel(
        "lines.c", name, T=stored, VALUE=value, TOTAL=total, LOAD=f"load_{stored}", STORE=f"store_{stored}"
    )
    axes = list(zip(x.shape, x.strides, out.strides, strict=True))
    along = axes.pop(axis)
    others = merged(axes)
    backend.launch(
        function, x, out, descending, along, prod(other[0] for other in others), len(others), by_array(others)
    )
    return out


class CpuScan(CpuFamily, Scan):
    def forward(self, x: Buffer, axis: int) -> Buffer:
        return run_on_lines(self.backend, "scan", x, axis, x.shape, x.dtype)


class CpuSort(CpuFamily, Sort):
    def forward(self, x: Buffer, axis: int, descending: bool) -> Buffer:
        return run_on_lines(self.backend, "sort", x, axis, x.shape, int64, descending)
