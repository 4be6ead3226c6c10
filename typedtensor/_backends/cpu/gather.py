"""Gather, scatter-add and put, by c/gather.c."""

from collections.abc import Sequence
from functools import cache

from typedtensor._backends.c_family import C_TYPE, combination
from typedtensor._backends.cpu.family import CpuFamily, remembered
from typedtensor._backends.cpu.layout import by_array, merged, padded
from typedtensor._backends.cpu.runtime import Kernel, kernel
from typedtensor._backends.cpu.scatter_rows import scatter_rows
from typedtensor._dtypes import DType, computed_as, float32, float64
from typedtensor._kernels.buffer import Buffer, Dims, Operand, with_dim
from typedtensor._kernels.expr import Formula
from typedtensor._kernels.formulas import COPY, LAST
from typedtensor._kernels.records import Reduction
from typedtensor._kernels.traits import Gather, Lookup

# Copying needs only an element's size, and unsigned sums wrap around as ours must.
_UNSIGNED = {1: "u8", 2: "f16", 4: "u32", 8: "u64"}
_FLOATS: dict[type[DType], str] = {float32: "f32", float64: "f64"}


@cache
def _kernel(name: str, dtype: type[DType], op: Reduction | None) -> Kernel:
    plain = _FLOATS.get(dtype) or _UNSIGNED[dtype.itemsize]
    if op is None or op is LAST:
        return kernel("gather.c", name, fuse=False, T=plain, **({"PUT": "REPLACE"} if op else {}))
    stored, value = C_TYPE[dtype], computed_as(dtype)
    code = {"LOAD": f"load_{stored}", "STORE": f"store_{stored}", "MERGE": " ".join(combination(op, value))}
    return kernel("gather.c", name, fuse=False, T=stored, VALUE=C_TYPE[value], PUT="COMBINE", **code)


@remembered
def _loops(shape: Dims, table: Dims, listed: Dims, index: Dims, axis: int) -> Dims:
    axes = padded(merged(zip(shape, with_dim(table, axis, 0), listed, index, strict=True)), 1, 3)
    return (table[axis], len(axes), *by_array(axes))


class CpuGather(CpuFamily, Gather):
    def _move(
        self,
        name: str,
        table: Buffer,
        listed: Buffer,
        index: Buffer,
        axis: int,
        wrap: bool,
        op: Reduction | None = None,
    ) -> None:
        if 0 in index.shape:
            return
        function = _kernel(name, table.dtype, op)
        loops = _loops(index.shape, table.strides, listed.strides, index.strides, axis)
        self.backend.launch(function, table, listed, index, index.dtype.itemsize, wrap, table.shape[axis], loops)

    def forward(self, x: Buffer, index: Buffer, axis: int, wrap: bool) -> Buffer:
        out = self.backend.memory.empty(index.shape, x.dtype)
        self._move("gather", x, out, index, axis, wrap)
        return out

    def scatter_add(self, x: Buffer, index: Buffer, source: Buffer, axis: int, wrap: bool) -> Buffer:
        backend = self.backend
        total = backend.memory.empty(x.shape, computed_as(x.dtype))
        backend.elementwise.write(COPY, (x,), (total,))
        self._move("scatter_add", total, backend.cast(source, total.dtype).broadcast_to(index.shape), index, axis, wrap)
        return backend.cast(total, x.dtype)

    def scatter_formula(
        self, target: Lookup, formula: Formula, operands: Sequence[Operand | Lookup], axis: int
    ) -> Buffer:
        total = scatter_rows(self.backend, target, formula, operands, axis)
        return total or super().scatter_formula(target, formula, operands, axis)

    def put(self, op: Reduction, x: Buffer, index: Buffer, source: Buffer, axis: int, wrap: bool) -> Buffer:
        out = self.backend.copy(x)
        self._move("put", out, source, index, axis, wrap, op)
        return out
