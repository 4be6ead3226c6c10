from math import prod

from typedtensor._dtypes import computed_as
from typedtensor._kernels.buffer import Buffer, Dims, reduced_shape
from typedtensor._kernels.expr import Expr, Formula, sqrt
from typedtensor._kernels.formulas import DIVIDE, MULTIPLY
from typedtensor._kernels.fused import Grads, Needs, Norm


def _standard(x: Expr, mean: Expr, variance: Expr, eps: Expr) -> Expr:
    return (x - mean) / sqrt(variance + eps)


_SQUARED_DEVIATION = Formula(lambda x, mean: (x - mean) * (x - mean))
_STANDARD = Formula(_standard)
_NORM = Formula(lambda x, mean, variance, eps, weight, bias: _standard(x, mean, variance, eps) * weight + bias)
_NORM_GRAD = Formula(lambda g, z, mean_g, mean_gz, variance, eps: (g - mean_g - z * mean_gz) / sqrt(variance + eps))


class ComposedNorm(Norm):
    def _mean(self, x: Buffer, axes: Dims) -> Buffer:
        count = prod(x.shape[axis] for axis in axes)
        return self.backend.map(DIVIDE.value, self.backend.sum(x, axes), float(count))

    def forward(
        self, x: Buffer, weight: Buffer | None, bias: Buffer | None, axes: Dims, eps: float, center: bool
    ) -> tuple[Buffer, Buffer, Buffer]:
        backend, wide = self.backend, computed_as(x.dtype)
        mean = self._mean(x, axes) if center else backend.full(reduced_shape(x.shape, axes), 0, wide)
        variance = self._mean(backend.map(_SQUARED_DEVIATION, x, mean, dtype=wide), axes)
        return backend.map(_NORM, x, mean, variance, eps, weight or 1, bias or 0), mean, variance

    def backward(
        self,
        grad: Buffer,
        x: Buffer,
        weight: Buffer | None,
        mean: Buffer,
        variance: Buffer,
        axes: Dims,
        eps: float,
        center: bool,
        needs: Needs,
    ) -> Grads:
        backend, wide = self.backend, computed_as(x.dtype)
        z = backend.map(_STANDARD, x, mean, variance, eps, dtype=wide)
        dx = dweight = dbias = None
        if needs[0]:
            g = grad if weight is None else backend.map(MULTIPLY.value, grad, weight, dtype=wide)
            mean_g = self._mean(g, axes) if center else 0
            mean_gz = self._mean(backend.map(MULTIPLY.value, z, g), axes)
            dx = backend.map(_NORM_GRAD, g, z, mean_g, mean_gz, variance, eps, dtype=x.dtype)
        if weight is not None and needs[1]:
            dweight = backend.cast(backend.sum_to(backend.map(MULTIPLY.value, z, grad), weight.shape), x.dtype)
        if weight is not None and needs[2]:
            dbias = backend.sum_to(grad, weight.shape)
        return dx, dweight, dbias
