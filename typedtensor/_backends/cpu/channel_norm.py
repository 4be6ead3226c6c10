"""Batch and group norm, in formulas and sums that `tt.compile` fuses with the activation and the residual beside them.

All but a few passes work on one number for each channel of an image, or of the batch. Those numbers are spelt out for
every channel of a group, so that the passes run along whole pixels of channels-last images.
"""

from __future__ import annotations

from math import prod

from typedtensor._dtypes import computed_as
from typedtensor._kernels.backend import Backend
from typedtensor._kernels.buffer import Buffer, Dims, Operand, reduced_shape
from typedtensor._kernels.expr import Expr, Formula, sqrt
from typedtensor._kernels.formulas import COPY, DIVIDE, MULTIPLY, SQUARED_DEVIATION
from typedtensor._kernels.fused import Grads, Needs, Normalization

_FEWEST_PIXELS = 4
_SHORT = 64  # elements, as of a group's channels


def _factors(weight: Expr, variance: Expr, eps: Expr, mean_g: Expr, mean_gz: Expr) -> tuple[Expr, ...]:
    scale = 1 / sqrt(variance + eps)
    return weight * scale, -mean_gz * scale * scale, -mean_g * scale


_OVER_DEVIATION = Formula(lambda value, variance, eps: value / sqrt(variance + eps))
_SCALED = Formula(lambda x, mean, scale, bias: (x - mean) * scale + bias)
_TIMES_DEVIATION = Formula(lambda x, mean, grad: (x - mean) * grad)
_FACTORS = Formula(_factors)
_INPUT_GRADIENT = Formula(lambda x, mean, grad, of_grad, of_x, shift: grad * of_grad + (x - mean) * of_x + shift)


def pixel_axes(x: Buffer, parameter: Buffer | None, axes: Dims) -> Dims:
    """Those of a norm's axes along which all its numbers stay the same. None, if they have too few elements."""
    sizes = (1,) * len(x.shape) + (parameter.shape if parameter else ())
    pixels = [axis for axis in axes if sizes[axis - len(x.shape)] == 1 and x.shape[axis] > 1]
    pixels = [axis for axis in pixels if x.strides[axis] != 1 or x.shape[axis] >= _SHORT or axis == pixels[-1]]
    return tuple(pixels) if 0 not in x.shape and prod(x.shape[axis] for axis in pixels) >= _FEWEST_PIXELS else ()


class ChannelNorm:
    def __init__(self, backend: Backend, x: Buffer, how: Normalization, pixels: Dims) -> None:
        self._backend, self._x, self._how, self._pixels = backend, x, how, pixels
        self._shape, self._wide = reduced_shape(x.shape, pixels), computed_as(x.dtype)

    def _by_channel(self, formula: Formula, *operands: Operand) -> Buffer:
        return self._backend.elementwise.map(formula, operands, self._shape, self._wide)

    def _spelt_out(self, statistic: Buffer) -> Buffer:
        return statistic if statistic.shape == self._shape else self._by_channel(COPY, statistic)

    def _sums(self, formula: Formula, *operands: Operand) -> Buffer:
        return self._backend.sum(self._backend.map(formula, self._x, *operands, dtype=self._wide), self._pixels)

    def _mean(self, sums: Buffer) -> Buffer:
        backend, axes = self._backend, self._how.axes
        total = backend.sum(sums, axes) if any(sums.shape[axis] > 1 for axis in axes) else sums
        return backend.map(DIVIDE.value, total, float(prod(self._x.shape[axis] for axis in axes)))

    def forward(self, weight: Buffer | None, bias: Buffer | None) -> tuple[Buffer, Buffer, Buffer]:
        backend, x, (axes, eps, center) = self._backend, self._x, self._how
        if center:
            mean = self._mean(backend.sum(x, self._pixels))
        else:
            mean = backend.full(reduced_shape(x.shape, axes), 0, self._wide)
        means = self._spelt_out(mean)
        variance = self._mean(self._sums(SQUARED_DEVIATION.value, means))
        scale = self._by_channel(_OVER_DEVIATION, weight or 1, variance, eps)
        return backend.map(_SCALED, x, means, scale, bias or 0), mean, variance

    def backward(self, grad: Buffer, weight: Buffer | None, mean: Buffer, variance: Buffer, needs: Needs) -> Grads:
        """Two sums give all three gradients: of the gradient g, and of g times the standardised x, which is z."""
        backend, means, eps = self._backend, self._spelt_out(mean), self._how.eps
        sum_gz = self._by_channel(_OVER_DEVIATION, self._sums(_TIMES_DEVIATION, means, grad), variance, eps)
        sum_g = backend.sum(grad, self._pixels)
        dx = None
        if needs[0]:
            mean_g, mean_gz = (
                self._mean(self._by_channel(MULTIPLY.value, each, weight or 1)) for each in (sum_g, sum_gz)
            )
            factors = [backend.memory.empty(self._shape, self._wide) for _ in _FACTORS.results]
            backend.elementwise.write(
                _FACTORS, (weight or 1, variance, eps, mean_g if self._how.center else 0, mean_gz), factors
            )
            dx = backend.map(_INPUT_GRADIENT, self._x, means, grad, *factors)
        affine = [
            backend.cast(backend.sum_to(sums, weight.shape), weight.dtype) if weight and is_needed else None
            for sums, is_needed in zip((sum_gz, sum_g), needs[1:], strict=True)
        ]
        return dx, *affine
