"""Weighted sums of a few places along one axis, which is what resizing and sampling come down to."""

from __future__ import annotations

from collections.abc import Sequence

from typedtensor._core.primitive import Primitive, Saved, Spec, Value, Wanted
from typedtensor._core.primitives.indexing import GATHER, SCATTER
from typedtensor._core.primitives.run import Run
from typedtensor._kernels.backend import Backend
from typedtensor._kernels.buffer import Buffer, Dims, with_dim
from typedtensor._kernels.expr import equal, where
from typedtensor._kernels.formulas import ADD, MULTIPLY, SUM
from typedtensor._kernels.fused import Resampling
from typedtensor._kernels.records import Binary
from typedtensor._rules import replaced

_WEIGHTED = Binary(
    value=lambda x, weight: where(equal(weight, 0), 0, x * weight),
    left=lambda x, weight, y: weight,
    right=lambda x, weight, y: x,
)


def _lined_up(table: Value, x: Value, axis: int, *sizes: int) -> Dims:
    """A shape for the table that broadcasts with x, with `sizes` in the place of the axis."""
    batch = table.shape[:-2]
    return replaced((*batch, *[1] * (len(x.shape) - len(batch))), axis, *sizes)


def _taps_of(run: Run, x: Value, index: Value, axis: int) -> Value:
    """What the index reads, with (taps, places) in the place of the axis."""
    taps, count = index.shape[-2:]
    found = run(GATHER, (axis, False), x, run.reshape(index, _lined_up(index, x, axis, taps * count)))
    return run.reshape(found, replaced(x.shape, axis, taps, count))


def _expand(run: Run, how: Resampling, x: Value, index: Value, weights: Value) -> Value:
    (taps, count), axis = index.shape[-2:], how.axis
    weights = run.reshape(weights, _lined_up(index, x, axis, taps, count))
    if not how.transposed:
        terms = run.map(_WEIGHTED, _taps_of(run, x, index, axis), weights)
        return run.reshape(run.reduce(SUM, terms, (axis,)), with_dim(x.shape, axis, count))
    terms = run.map(_WEIGHTED, run.reshape(x, replaced(x.shape, axis, 1, count)), weights)
    places = run.reshape(index, _lined_up(index, x, axis, taps * count))
    return run(
        SCATTER, (axis, False, how.size), run.reshape(terms, with_dim(x.shape, axis, taps * count)), places, None
    )


def _input_gradient(run: Run, how: Resampling, grad: Value, saved: Saved, x: Spec | None) -> Value:
    return x and run(RESAMPLE, Resampling(how.axis, x.shape[how.axis], not how.transposed), grad, saved[1], saved[2])


def _vjp(run: Run, how: Resampling, grad: Value, saved: Saved, wanted: Wanted) -> list[Value]:
    dx, index, axis = _input_gradient(run, how, grad, saved, wanted[0]), saved[1], how.axis
    if not wanted[2]:
        return [dx, None, None]
    read, each = (grad, saved[0]) if how.transposed else (saved[0], grad)
    each = run.reshape(each, replaced(each.shape, axis, 1, index.shape[-1]))
    products = run.map(MULTIPLY, _taps_of(run, read, index, axis), each)
    return [dx, None, run.reshape(run.sum_to(products, _lined_up(index, read, axis, *index.shape[-2:])), index.shape)]


def _backward(backend: Backend, how: Resampling, grad: Buffer, saved: Saved, wanted: Wanted) -> Value:
    found = wanted[2] and not how.transposed and backend.resample.weight_gradient(grad, saved[0], saved[1], how.axis)
    return found and [_input_gradient(Run.on_backend(backend), how, grad, saved, wanted[0]), None, found]


def _jvp(run: Run, how: Resampling, inputs: Sequence[Value], tangents: Sequence[Value], y: Value) -> Value:
    (x, index, weights), (dx, _, dweights) = inputs, tangents
    terms = [
        run(RESAMPLE, how, a, index, b) for a, b in ((dx, weights), (x, dweights)) if a is not None and b is not None
    ]
    return run.map(ADD, *terms) if len(terms) == 2 else terms[0]


def _batch(run: Run, how: Resampling, x: Value, *tables: Value) -> Value:
    how = how._replace(axis=how.axis + 1)
    if all(table.shape[:-2] == (1,) for table in tables):
        return run(RESAMPLE, how, x, *[run.reshape(table, table.shape[1:]) for table in tables])
    return run(RESAMPLE, how, *run.spread(x, *tables))


# Inputs: x, the index and the weights of `Resample.forward`. Its transpose is itself with another setting.
RESAMPLE: Primitive = Primitive(
    "resample",
    infer=lambda how, x, index, weights: Spec(with_dim(x.shape, how.axis, how.size), x.dtype),
    kernel=lambda backend, how, *inputs: (
        backend.resample.forward(*inputs, how) or _expand(Run.on_backend(backend), how, *inputs)
    ),
    saves=lambda wanted, how: (0, 1, 2) if wanted & 4 else (1, 2),
    vjp=_vjp,
    jvp=_jvp,
    batch=_batch,
    expand=_expand,
    backward=_backward,
)
