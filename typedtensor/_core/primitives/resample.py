"""Weighted sums of a few places along one axis, which is what every way of resizing comes down to."""

from __future__ import annotations

from typedtensor._core.primitive import Primitive, Spec, Value, linear, saving
from typedtensor._core.primitives.indexing import GATHER, SCATTER
from typedtensor._core.primitives.run import Run
from typedtensor._kernels.buffer import Dims, with_dim
from typedtensor._kernels.expr import equal, where
from typedtensor._kernels.formulas import SUM
from typedtensor._kernels.fused import Resampling
from typedtensor._kernels.records import Unary

_WEIGHTED = Unary(
    value=lambda x, weight: where(equal(weight, 0), 0, x * weight), derivative=lambda x, weight, y: weight
)


def _split(shape: Dims, axis: int, *sizes: int) -> Dims:
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def _expand(run: Run, how: Resampling, x: Value, index: Value, weights: Value) -> Value:
    (count, taps), axis, ones = index.shape, how.axis, (1,) * len(x.shape)
    index = run.reshape(index, with_dim(ones, axis, count * taps))
    weights = run.reshape(weights, _split(ones, axis, count, taps))
    if how.transposed:
        terms = run.map(_WEIGHTED, run.reshape(x, _split(x.shape, axis, count, 1)), weights)
        terms = run.reshape(terms, with_dim(x.shape, axis, count * taps))
        return run(SCATTER, (axis, False, how.size), terms, index, None)
    terms = run.reshape(run(GATHER, (axis, False), x, index), _split(x.shape, axis, count, taps))
    return run.reshape(run.reduce(SUM, run.map(_WEIGHTED, terms, weights), (axis + 1,)), with_dim(x.shape, axis, count))


# Inputs: x, and the tables of `Resample.forward`, which are constants. Its transpose is itself with another setting.
RESAMPLE: Primitive = Primitive(
    "resample",
    infer=lambda how, x, index, weights: Spec(with_dim(x.shape, how.axis, how.size), x.dtype),
    kernel=lambda backend, how, *inputs: (
        backend.resample.forward(*inputs, how) or _expand(Run.on_backend(backend), how, *inputs)
    ),
    saves=saving(1, 2),
    vjp=lambda run, how, grad, saved, wanted: [
        run(RESAMPLE, Resampling(how.axis, wanted[0].shape[how.axis], not how.transposed), grad, saved[1], saved[2]),
        None,
        None,
    ],
    jvp=linear(lambda: RESAMPLE),
    batch=lambda run, how, x, *tables: run(
        RESAMPLE, how._replace(axis=how.axis + 1), x, *[run.reshape(table, table.shape[1:]) for table in tables]
    ),
    expand=_expand,
)
