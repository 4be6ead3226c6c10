"""Reductions and scans. A long row is cut into parts, whose results make a shorter row."""

from __future__ import annotations

from collections.abc import Sequence

from typedtensor._backends.c_family import combination, literal
from typedtensor._backends.gpu.formula import Pattern, render, split
from typedtensor._backends.gpu.kernel import Kernel
from typedtensor._backends.gpu.queue import GpuFamily
from typedtensor._backends.gpu.rows import per_row, share
from typedtensor._backends.gpu.runtime import Hardware
from typedtensor._dtypes import DType, computed_as, float32, float64, int64
from typedtensor._kernels.buffer import Buffer, Dims, Operand, reduced_shape, with_dim
from typedtensor._kernels.expr import POSITION, Formula, equal, isnan, where
from typedtensor._kernels.formulas import COPY, MIN
from typedtensor._kernels.records import Reduction
from typedtensor._kernels.traits import Reduce, Scan

_PLACE_IF_CHOSEN = Formula(lambda x, best, beyond: where(equal(x, best) | isnan(x), POSITION, beyond))


class GpuReduce(GpuFamily, Reduce):
    def launch(self, op: Reduction, x: Buffer, axes: Dims, out: Buffer) -> None:
        self.combine(op, COPY, (x,), axes, out.dtype, out=out)

    def locate(self, op: Reduction, x: Buffer, axis: int) -> Buffer:
        best = self.forward(op, x, (axis,), x.dtype)
        return self.combine(MIN, _PLACE_IF_CHOSEN, (x, best, x.shape[axis]), (axis,), int64)

    def combine(
        self,
        op: Reduction,
        formula: Formula,
        operands: Sequence[Operand],
        axes: Dims,
        dtype: type[DType],
        divisor: float | None = None,
        out: Buffer | None = None,
    ) -> Buffer:
        """Reduce a formula's values without storing them, and divide the result by `divisor`.

        The first buffer among the operands has the full shape. POSITION counts along the axis, of which there must
        then be only one.
        """
        x = next(x for x in operands if isinstance(x, Buffer))
        if share(self.hardware, x.shape, x.strides, axes).parts > 1:
            partial = self.by_parts(op, formula, operands, axes, computed_as(dtype))
            return self.combine(op, COPY, (partial,), axes[:1], dtype, divisor, out)
        return self.by_parts(op, formula, operands, axes, dtype, divisor, out)

    def by_parts(
        self,
        op: Reduction,
        formula: Formula,
        operands: Sequence[Operand],
        axes: Dims,
        dtype: type[DType],
        divisor: float | None = None,
        out: Buffer | None = None,
    ) -> Buffer:
        """One launch. The results of a row's parts lie along the first of `axes`."""
        buffers, numbers, pattern = split(operands)
        x = buffers[0]
        shape = reduced_shape(x.shape, axes)
        if axes:
            shape = with_dim(shape, axes[0], share(self.hardware, x.shape, x.strides, axes).parts)
        out = out or self.backend.memory.empty(shape, dtype)
        if 0 not in shape:
            if divisor is not None:
                numbers.append(divisor)
            self.run(_plan_reduce, (*buffers, out), (op, formula, pattern, axes, divisor is not None), numbers)
        return out


def _plan_reduce(
    hardware: Hardware,
    buffers: Sequence[Buffer],
    op: Reduction,
    formula: Formula,
    pattern: Pattern,
    axes: Dims,
    divides: bool,
) -> Kernel:
    out = buffers[-1]
    real = computed_as(out.dtype)
    body = render(hardware, formula, pattern, buffers, (real,), "position")

    rows = tuple(0 if axis in axes else stride for axis, stride in enumerate(out.strides))
    part_steps = {"out": out.strides[axes[0]] if axes else 0}
    kernel = per_row(hardware, "reduce.h", body.reads, {"out": out}, axes, extra={"out": rows}, part_steps=part_steps)
    kernel.numbers = body.numbers | ({"divisor": real} if divides else {})
    kernel.defines |= {
        "REAL": real,
        "IDENTITY": literal(op.identity(real), real),
        "COMBINATION": combination(op, real),
        "FORMULA": body.lines,
        "RESULT": body.results[0],
        "DIVIDES": divides,
    }
    return kernel


def _running_dtype(hardware: Hardware, dtype: type[DType]) -> type[DType]:
    """Each result of a scan is a long chain of sums, so floats get all the precision that there is."""
    if dtype.kind != "float":
        return dtype
    return float64 if hardware.has_float64 else float32


class GpuScan(GpuFamily, Scan):
    def forward(self, op: Reduction, x: Buffer, axis: int) -> Buffer:
        y = self.backend.memory.empty(x.shape, x.dtype)
        if 0 in x.shape:
            return y
        if share(self.hardware, x.shape, x.strides, (axis,)).parts == 1:
            self.run(_plan_scan, (x, y), (op, axis))
        else:
            totals = self.gpu.reduce.by_parts(op, COPY, (x,), (axis,), _running_dtype(self.hardware, x.dtype))
            self.run(_plan_scan, (x, self.forward(op, totals, axis), y), (op, axis))
        return y


def _plan_scan(hardware: Hardware, buffers: Sequence[Buffer], op: Reduction, axis: int) -> Kernel:
    x, *more, y = buffers
    reads, extra, step = {"x": x}, {}, 0
    for ends in more:
        reads["ends"], extra["ends"], step = ends, with_dim(ends.strides, axis, 0), ends.strides[axis]
    kernel = per_row(hardware, "scan.h", reads, {"y": y}, (axis,), extra=extra, part_steps={"ends": step})
    kernel.sizes |= {"ends_step": step}
    real = _running_dtype(hardware, x.dtype)
    kernel.defines |= {"REAL": real, "IDENTITY": literal(op.identity(real), real), "COMBINATION": combination(op, real)}
    return kernel
