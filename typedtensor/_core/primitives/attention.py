"""Attention. Where a back end has no fused kernel, it runs as its expansion."""

from __future__ import annotations

from math import inf

from typedtensor._core.primitive import Primitive, Saved, Spec, Value, Wanted, saving
from typedtensor._core.primitives.elementwise import GENERATE, map_batch
from typedtensor._core.primitives.products import MATMUL
from typedtensor._core.primitives.run import Run
from typedtensor._core.primitives.softmax import SOFTMAX, softmax_gradient
from typedtensor._dtypes import bool_, computed_as
from typedtensor._kernels.backend import Backend
from typedtensor._kernels.buffer import Buffer
from typedtensor._kernels.expr import POSITION, equal
from typedtensor._kernels.formulas import ADD, AND, DROPOUT, MULTIPLY, WHERE
from typedtensor._kernels.fused import Attending, Heads
from typedtensor._kernels.records import Pointwise

_CAUSAL = Pointwise(lambda queries, keys: POSITION % keys <= POSITION // keys + keys - queries)
_DOES_NOT_HIDE = Pointwise(lambda bias: ~equal(bias, -inf))


def _wide(run: Run, x: Value) -> Value:
    """A half would overflow on scores that are ordinary in float32, and round those that fit too coarsely."""
    return run.cast(x, computed_as(x.dtype))


def softmax_of_scores(run: Run, how: Attending, q: Value, k: Value, mask: Value, bias: Value) -> Value:
    scores = run(MATMUL, None, run.map(MULTIPLY, _wide(run, q), how.scale), run.transpose(_wide(run, k)))
    queries, keys = scores.shape[-2:]
    masks = [] if mask is None else [mask]
    if bias is not None:
        scores = run.map(ADD, scores, _wide(run, bias))
        masks.append(run.map(_DOES_NOT_HIDE, bias, dtype=bool_))
    may_be_blind = bool(masks) or (how.causal and queries > keys)
    if how.causal and queries != 1:
        masks.append(run(GENERATE, (_CAUSAL, bool_, (queries, keys)), queries, keys))
    if not masks:
        return run(SOFTMAX, (len(scores.shape) - 1, False), scores)
    seen = masks[0]
    for other in masks[1:]:
        seen = run.map(AND, seen, other)
    weights = run(SOFTMAX, (len(scores.shape) - 1, False), run.map(WHERE, scores, -inf, seen))
    return run.map(WHERE, weights, 0, seen) if may_be_blind else weights  # NaN for no key


def dropped(run: Run, how: Attending, x: Value, key: Value) -> Value:
    return run.map(DROPOUT, x, key, how.dropout, how.kept_factor) if how.dropout else x


def _expand(run: Run, how: Attending, q: Value, k: Value, v: Value, mask: Value, bias: Value, key: Value) -> Value:
    return _weighted(run, dropped(run, how, softmax_of_scores(run, how, q, k, mask, bias), key), v)


def _weighted(run: Run, weights: Value, v: Value) -> Value:
    return run.cast(run(MATMUL, None, weights, _wide(run, v)), v.dtype)


def _vjp(run: Run, how: Attending, grad: Value, saved: Saved, wanted: Wanted) -> list[Value]:
    q, k, v, grad = (_wide(run, x) for x in (saved[0], saved[1], saved[2], grad))
    weights, key = softmax_of_scores(run, how, q, k, saved[3], saved[4]), saved[5]
    dweights = dropped(run, how, run(MATMUL, None, grad, run.transpose(v)), key)
    dscores = softmax_gradient(run, (len(q.shape) - 1, False), dweights, weights)
    return [
        wanted[0] and run.map(MULTIPLY, run(MATMUL, None, dscores, k), how.scale),
        wanted[1] and run.map(MULTIPLY, run(MATMUL, None, run.transpose(dscores), q), how.scale),
        wanted[2] and run(MATMUL, None, run.transpose(dropped(run, how, weights, key)), grad),
        None,
        dscores,
        None,
    ]


def _backward(backend: Backend, how: Attending, grad: Buffer, saved: Saved, wanted: Wanted) -> list[Value] | None:
    grads = backend.attention.backward(grad, Heads(*saved.values()), how, wanted[4] is not None)
    return None if grads is None else [*grads[:3], None, grads[3], None]


def _batch(run: Run, how: Attending, *inputs: Value) -> Value:
    q, k, v, mask, bias, key = run.align(*run.spread(*inputs))
    if not how.dropout:
        return run(ATTENTION, how, q, k, v, mask, bias, None)
    weights = softmax_of_scores(run, how, q, k, mask, bias)  # for each row to drop some with its own key
    return _weighted(run, map_batch(run, (DROPOUT, weights.dtype), weights, key, how.dropout, how.kept_factor), v)


# Inputs: `Heads`, with equal batch dims. The gradient computes the weights again, so the tape holds none.
ATTENTION: Primitive = Primitive(
    "attention",
    infer=lambda how, q, k, v, *rest: Spec((*q.shape[:-1], v.shape[-1]), q.dtype),
    kernel=lambda backend, how, *inputs: (
        backend.attention.forward(Heads(*inputs), how) or _expand(Run.on_backend(backend), how, *inputs)
    ),
    saves=saving(*range(6)),
    vjp=_vjp,
    batch=_batch,
    expand=_expand,
    backward=_backward,
    multiplies=True,
)
