"""Softmax and cross entropy. Where a back end has no fused kernel, they run as their expansions."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from math import prod

from typedtensor._core.primitive import Primitive, Saved, Spec, Value, Wanted, like_input, saving
from typedtensor._core.primitives.indexing import GATHER
from typedtensor._core.primitives.run import Run
from typedtensor._dtypes import computed_as, int64
from typedtensor._kernels.backend import Backend
from typedtensor._kernels.buffer import Buffer
from typedtensor._kernels.expr import POSITION, cast, equal, exp, log, where
from typedtensor._kernels.formulas import DIVIDE, MAX, MULTIPLY, NEGATE, SUBTRACT, SUM
from typedtensor._kernels.records import Pointwise

_Softmax = tuple[int, bool]  # the axis, and whether it is the logarithm

# Subtracting the row's maximum changes nothing, and keeps exp from overflowing.
_SHIFTED_EXP = Pointwise(lambda x, top: exp(x - top))
_LOG_SOFTMAX = Pointwise(lambda x, top, total: x - top - log(total))
_SOFTMAX_GRAD = Pointwise(lambda grad, y, dot: y * (grad - dot))
_LOG_SOFTMAX_GRAD = Pointwise(lambda grad, y, total: grad - exp(y) * total)
_TIMES_EXP = Pointwise(lambda tangent, y: tangent * exp(y))
_UNLESS_EQUAL = Pointwise(
    lambda x, label, ignored: where(equal(cast(label, int64), ignored), 0, x),
    lambda x, label, ignored, y: where(equal(cast(label, int64), ignored), 0, 1),
)
_CROSS_ENTROPY_GRAD = Pointwise(
    lambda p, grad, label, classes: grad * (p - where(equal(POSITION % classes, label), 1, 0))
)


def _expand_softmax(run: Run, settings: _Softmax, x: Value) -> Value:
    axis, is_log = settings
    top = run.reduce(MAX, x, (axis,), x.dtype)
    shifted = run.map(_SHIFTED_EXP, x, top, dtype=computed_as(x.dtype))
    total = run.reduce(SUM, shifted, (axis,))
    return run.map(_LOG_SOFTMAX, x, top, total) if is_log else run.map(DIVIDE, shifted, total, dtype=x.dtype)


def softmax_gradient(run: Run, settings: _Softmax, grad: Value, y: Value) -> Value:
    axis, is_log = settings
    if is_log:
        return run.map(_LOG_SOFTMAX_GRAD, grad, y, run.reduce(SUM, grad, (axis,)))
    weighted = run.map(MULTIPLY, grad, y, dtype=computed_as(y.dtype))
    return run.map(_SOFTMAX_GRAD, grad, y, run.reduce(SUM, weighted, (axis,)))


def _softmax_jvp(run: Run, settings: _Softmax, inputs: Sequence[Value], tangents: Sequence[Value], y: Value) -> Value:
    (axis, is_log), (tangent,) = settings, tangents
    if not is_log:
        return softmax_gradient(run, settings, tangent, y)  # its Jacobian is symmetric
    weighted = run.map(_TIMES_EXP, tangent, y, dtype=computed_as(y.dtype))
    return run.map(SUBTRACT, tangent, run.reduce(SUM, weighted, (axis,)))


SOFTMAX: Primitive = Primitive(
    "softmax",
    infer=like_input,
    kernel=lambda backend, settings, x: (
        backend.softmax.forward(x, *settings) or _expand_softmax(Run.on_backend(backend), settings, x)
    ),
    saves=saving(1),
    vjp=lambda run, settings, grad, saved, wanted: [softmax_gradient(run, settings, grad, saved[1])],
    jvp=_softmax_jvp,
    batch=lambda run, settings, x: run(SOFTMAX, (settings[0] + 1, settings[1]), x),
    expand=_expand_softmax,
    backward=lambda backend, settings, grad, saved, wanted: (
        (dx := backend.softmax.backward(grad, saved[1], *settings)) and [dx]
    ),
)


def _without_ignored(run: Run, ignored: int | None, labels: Value, x: Value) -> Value:
    """Zeros in the rows whose label is ignored, so that nothing in them can make a NaN."""
    if ignored is None:
        return x
    return run.map(
        _UNLESS_EQUAL, x, run.reshape(labels, labels.shape + (1,) * (len(x.shape) - len(labels.shape))), ignored
    )


def _expand_cross_entropy(run: Run, ignored: int | None, logits: Value, labels: Value) -> Value:
    axis, kept = len(labels.shape), partial(_without_ignored, run, ignored, labels)
    log_p = run(SOFTMAX, (axis, True), kept(logits))
    picked = run(GATHER, (axis, False), log_p, run.reshape(kept(labels), (*labels.shape, 1)))
    return kept(run.map(NEGATE, run.reshape(picked, labels.shape)))


def _as_rows(backend: Backend, logits: Buffer, *per_row: Buffer) -> list[Buffer]:
    rows = prod(logits.shape[:-1])
    return [backend.reshape(logits, (rows, logits.shape[-1])), *[backend.reshape(each, (rows,)) for each in per_row]]


def _cross_entropy(backend: Backend, ignored: int | None, logits: Buffer, labels: Buffer) -> Value:
    matrix, column = _as_rows(backend, logits, labels)
    if losses := backend.cross_entropy.forward(matrix, column, ignored):
        return backend.reshape(losses, labels.shape)
    return _expand_cross_entropy(Run.on_backend(backend), ignored, logits, labels)


def _cross_entropy_backward(backend: Backend, ignored: int | None, grad: Buffer, saved: Saved, wanted: Wanted) -> Value:
    logits, labels, grad = _as_rows(backend, saved[0], saved[1], grad)
    dx = backend.cross_entropy.backward(grad, logits, labels, ignored)
    return dx and [backend.reshape(dx, wanted[0].shape), None]


def _cross_entropy_vjp(run: Run, ignored: int | None, grad: Value, saved: Saved, wanted: Wanted) -> list[Value]:
    logits, grad = (_without_ignored(run, ignored, saved[1], x) for x in (saved[0], grad))
    columns = [run.reshape(each, (*grad.shape, 1)) for each in (grad, saved[1])]
    p = run(SOFTMAX, (len(grad.shape), False), logits)
    return [run.map(_CROSS_ENTROPY_GRAD, p, *columns, logits.shape[-1]), None]


# The loss of each row, for logits (..., C) that are no halves, and labels (...). Settings: a label that
# counts for nothing, or None.
CROSS_ENTROPY: Primitive = Primitive(
    "cross_entropy",
    infer=lambda settings, logits, labels: Spec(labels.shape, logits.dtype),
    kernel=_cross_entropy,
    saves=saving(0, 1),
    vjp=_cross_entropy_vjp,
    batch=lambda run, settings, *inputs: run(CROSS_ENTROPY, settings, *run.spread(*inputs)),
    expand=_expand_cross_entropy,
    backward=_cross_entropy_backward,
    checks_indices=True,
)
