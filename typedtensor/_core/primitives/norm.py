"""Layer, RMS, group and batch norm. Where a back end has no fused kernel, it runs as its expansion."""

from __future__ import annotations

from math import prod

from typedtensor._core.primitive import Primitive, Saved, Spec, Value, Wanted, saving
from typedtensor._core.primitives.run import Run
from typedtensor._dtypes import computed_as
from typedtensor._kernels.backend import Backend
from typedtensor._kernels.buffer import Buffer, reduced_shape
from typedtensor._kernels.expr import maximum
from typedtensor._kernels.formulas import (
    ADD,
    DIVIDE,
    MULTIPLY,
    NORM_GRAD,
    NORMALIZED,
    SQUARED_DEVIATION,
    STANDARD,
    SUBTRACT,
    SUM,
)
from typedtensor._kernels.fused import Grads, Normalization
from typedtensor._kernels.records import Pointwise

_LESS_SQUARE = Pointwise(lambda variance, error: maximum(variance - error * error, 0))


def _infer(how: Normalization, x: Value, weight: Value, bias: Value) -> list[Spec]:
    statistic = Spec(reduced_shape(x.shape, how.axes), computed_as(x.dtype))
    return [Spec(x.shape, x.dtype), statistic, statistic]


def _mean(run: Run, how: Normalization, x: Value) -> Value:
    return run.map(DIVIDE, run.reduce(SUM, x, how.axes), prod([x.shape[axis] for axis in how.axes], start=1.0))


def _statistics(run: Run, how: Normalization, x: Value) -> tuple[Value, Value]:
    wide = computed_as(x.dtype)
    mean = _mean(run, how, x) if how.center else run.full(reduced_shape(x.shape, how.axes), 0, wide)
    return mean, _mean(run, how, run.map(SQUARED_DEVIATION, x, mean, dtype=wide))


def _expand(run: Run, how: Normalization, x: Value, weight: Value, bias: Value) -> tuple[Value, ...]:
    return _normalized(run, how, x, *_statistics(run, how, x), weight, bias)


def _normalized(
    run: Run, how: Normalization, x: Value, mean: Value, variance: Value, weight: Value, bias: Value
) -> tuple[Value, ...]:
    affine = 1 if weight is None else weight, 0 if bias is None else bias
    return run.map(NORMALIZED, x, mean, variance, how.eps, *affine), mean, variance


def _is_fused_anyway(backend: Backend, how: Normalization, x: Buffer) -> bool:
    """Whether `tt.compile` makes one kernel of the expansion, which then takes in the maps before and after it too."""
    is_last_axes = how.axes == tuple(range(len(x.shape) - len(how.axes), len(x.shape)))
    return (
        backend.sink.fuses and is_last_axes and x.packed and 0 not in x.shape and backend.rows.suits([x], [], how.axes)
    )


def _kernel(backend: Backend, how: Normalization, x: Buffer, weight: Value, bias: Value) -> tuple[Value, ...]:
    run = Run.on_backend(backend)
    if not _is_fused_anyway(backend, how, x):
        return backend.norm.forward(x, weight, bias, how) or _expand(run, how, x, weight, bias)
    mean, variance = _statistics(run, how, x)
    if how.center:  # the deviations' own mean is the rounding error of the first, which would show in a constant row
        error = _mean(run, how, run.map(SUBTRACT, x, mean, dtype=mean.dtype))
        mean, variance = run.map(ADD, mean, error), run.map(_LESS_SQUARE, variance, error)
    return _normalized(run, how, x, mean, variance, weight, bias)


def _backward(backend: Backend, how: Normalization, grad: Buffer, saved: Saved, wanted: Wanted) -> Grads | None:
    if _is_fused_anyway(backend, how, saved[0]) and grad.packed:
        return None
    return backend.norm.backward(grad, saved[0], saved[1], saved[4], saved[5], how, tuple(map(bool, wanted)))


def _vjp(run: Run, how: Normalization, grad: Value, saved: Saved, wanted: Wanted) -> list[Value]:
    x, weight, wide = saved[0], saved[1], computed_as(grad.dtype)
    # The saved statistics are constants, so a gradient that is to be differentiated needs them anew.
    mean, variance = (saved[4], saved[5]) if run.state is None else _statistics(run, how, x)
    z = run.map(STANDARD, x, mean, variance, how.eps, dtype=wide)
    dx = None
    if wanted[0]:
        g = grad if weight is None else run.map(MULTIPLY, grad, weight, dtype=wide)
        means = _mean(run, how, g) if how.center else 0, _mean(run, how, run.map(MULTIPLY, z, g))
        dx = run.map(NORM_GRAD, g, z, *means, variance, how.eps, dtype=x.dtype)
    return [dx, wanted[1] and run.map(MULTIPLY, z, grad), grad]


def _batch(run: Run, how: Normalization, x: Value, *affine: Value) -> Value:
    how = how._replace(axes=tuple([axis + 1 for axis in how.axes]))
    if all(each is None or each.shape[0] == 1 for each in affine):
        return run(NORM, how, x, *[each if each is None else run.reshape(each, each.shape[1:]) for each in affine])
    return run(NORM, how, *run.align(*run.spread(x, *affine)))


# Inputs: x, and a weight and a bias or None. Results: y, the mean and the variance.
NORM: Primitive = Primitive(
    "norm",
    infer=_infer,
    kernel=_kernel,
    saves=saving(0, 1, 4, 5),
    vjp=_vjp,
    batch=_batch,
    expand=_expand,
    backward=_backward,
)
