"""Layer, RMS, group and batch norm: one launch where a group of threads can take a row, and else three reductions."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from typedtensor._backends.gpu.kernel import Kernel
from typedtensor._backends.gpu.queue import GpuFamily
from typedtensor._backends.gpu.rows import fits_one_group, per_row
from typedtensor._backends.gpu.runtime import Hardware
from typedtensor._dtypes import computed_as
from typedtensor._kernels.buffer import Buffer, Dims, Operand, reduced_shape
from typedtensor._kernels.expr import Expr, Formula
from typedtensor._kernels.formulas import COPY, MULTIPLY, NORM_GRAD, NORMALIZED, SQUARED_DEVIATION, STANDARD, SUM
from typedtensor._kernels.fused import Grads, Needs, Norm, Normalization


def _times_standard(x: Expr, mean: Expr, variance: Expr, eps: Expr, grad: Expr, weight: Expr) -> Expr:
    return STANDARD.value(x, mean, variance, eps)[0] * grad * weight


def _input_gradient(x: Expr, m: Expr, v: Expr, eps: Expr, grad: Expr, w: Expr, mean_g: Expr, mean_gz: Expr) -> Expr:
    return NORM_GRAD.value(grad * w, *STANDARD.value(x, m, v, eps), mean_g, mean_gz, v, eps)[0]


_TIMES_STANDARD = Formula(_times_standard)
_INPUT_GRADIENT = Formula(_input_gradient)


class GpuNorm(GpuFamily, Norm):
    def _mean(self, formula: Formula, x: Buffer, rest: tuple[Operand, ...], axes: Dims) -> Buffer:
        count = float(prod(x.shape[axis] for axis in axes))
        return self.gpu.reduce.combine(SUM, formula, (x, *rest), axes, computed_as(x.dtype), count)

    def forward(
        self, x: Buffer, weight: Buffer | None, bias: Buffer | None, how: Normalization
    ) -> tuple[Buffer, Buffer, Buffer]:
        axes, eps, center = how
        backend, real, rows = self.backend, computed_as(x.dtype), reduced_shape(x.shape, axes)
        if not fits_one_group(self.hardware, x.shape, x.strides, axes):
            mean = self._mean(COPY, x, (), axes) if center else backend.full(rows, 0, real)
            variance = self._mean(SQUARED_DEVIATION.value, x, (mean,), axes)
            return backend.map(NORMALIZED.value, x, mean, variance, eps, weight or 1, bias or 0), mean, variance
        empty = backend.memory.empty
        results = empty(x.shape, x.dtype), empty(rows, real), empty(rows, real)
        reads = {name: y for name, y in (("x", x), ("weight", weight), ("bias", bias)) if y is not None}
        self.run(_plan_forward, (*reads.values(), *results), (tuple(reads), axes, center), (eps,))
        return results

    def backward(
        self,
        grad: Buffer,
        x: Buffer,
        weight: Buffer | None,
        mean: Buffer,
        variance: Buffer,
        how: Normalization,
        needs: Needs,
    ) -> Grads:
        axes, eps, center = how
        backend = self.backend
        dx = dweight = dbias = None
        if needs[0] and fits_one_group(self.hardware, x.shape, x.strides, axes):
            dx = backend.memory.empty(x.shape, x.dtype)
            inputs = (x, grad, mean, variance) if weight is None else (x, grad, mean, variance, weight)
            self.run(_plan_backward, (*inputs, dx), (axes, center), (eps,))
        elif needs[0]:
            rest = (mean, variance, eps, grad, weight or 1)
            mean_g = self._mean(MULTIPLY.value, grad, (weight or 1,), axes) if center else 0
            dx = backend.map(_INPUT_GRADIENT, x, *rest, mean_g, self._mean(_TIMES_STANDARD, x, rest, axes))
        if weight is not None and needs[1]:
            padded = (1,) * (len(x.shape) - len(weight.shape)) + weight.shape
            repeats = tuple([axis for axis, size in enumerate(x.shape) if padded[axis] != size])
            total = self.gpu.reduce.combine(SUM, _TIMES_STANDARD, (x, mean, variance, eps, grad, 1), repeats, x.dtype)
            dweight = backend.reshape(total, weight.shape)
        if weight is not None and needs[2]:
            dbias = backend.sum_to(grad, weight.shape)
        return dx, dweight, dbias


def _plan(
    hardware: Hardware, file: str, reads: dict[str, Buffer], writes: dict[str, Buffer], axes: Dims, center: bool
) -> Kernel:
    real = computed_as(reads["x"].dtype)
    kernel = per_row(hardware, file, reads, writes, axes)
    kernel.numbers = {"eps": real}
    kernel.defines |= {"REAL": real, "CENTER": center}
    return kernel


def _plan_forward(
    hardware: Hardware, buffers: Sequence[Buffer], inputs: tuple[str, ...], axes: Dims, center: bool
) -> Kernel:
    reads = dict(zip(inputs, buffers[:-3], strict=True))
    writes = dict(zip(("y", "means", "variances"), buffers[-3:], strict=True))
    return _plan(hardware, "norm.h", reads, writes, axes, center)


def _plan_backward(hardware: Hardware, buffers: Sequence[Buffer], axes: Dims, center: bool) -> Kernel:
    reads = dict(zip(("x", "grad", "means", "variances", "weight"), buffers[:-1], strict=False))
    return _plan(hardware, "norm_backward.h", reads, {"dx": buffers[-1]}, axes, center)
