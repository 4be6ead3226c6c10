"""Attention. Where a back end has no fused kernel, it runs as its expansion."""

from __future__ import annotations

from math import inf

from typedtensor._core.primitive import Primitive, Saved, Spec, Value, Wanted, saving
from typedtensor._core.primitives.elementwise import GENERATE
from typedtensor._core.primitives.products import MATMUL
from typedtensor._core.primitives.run import Run
from typedtensor._core.primitives.softmax import SOFTMAX, softmax_gradient
from typedtensor._dtypes import bool_
from typedtensor._kernels.expr import POSITION
from typedtensor._kernels.formulas import AND, MULTIPLY, WHERE
from typedtensor._kernels.records import Pointwise

_Attention = tuple[bool, float]  # whether it is causal, and the scale

_CAUSAL = Pointwise(lambda queries, keys: POSITION % keys <= POSITION // keys + keys - queries)


def attention_weights(run: Run, settings: _Attention, q: Value, k: Value, mask: Value) -> Value:
    causal, scale = settings
    # Scaled first, so that a half does not overflow on its way to a score that fits.
    scores = run(MATMUL, None, run.map(MULTIPLY, q, scale), run.transpose(k))
    queries, keys = scores.shape[-2:]
    may_be_blind = mask is not None or (causal and queries > keys)
    if causal and queries > 1:
        past = run(GENERATE, (_CAUSAL, bool_, (queries, keys)), queries, keys)
        mask = past if mask is None else run.map(AND, mask, past)
    if mask is not None:
        scores = run.map(WHERE, scores, -inf, mask)
    weights = run(SOFTMAX, (len(scores.shape) - 1, False), scores)
    return run.map(WHERE, weights, 0, mask) if may_be_blind and mask is not None else weights  # NaN for no key


def _expand(run: Run, settings: _Attention, q: Value, k: Value, v: Value, mask: Value) -> tuple[Value, Value]:
    weights = attention_weights(run, settings, q, k, mask)
    return run(MATMUL, None, weights, v), weights


def _vjp(run: Run, settings: _Attention, grad: Value, saved: Saved, wanted: Wanted) -> list[Value]:
    q, k, v = saved[0], saved[1], saved[2]
    # The saved weights are constants, so a gradient that is to be differentiated needs them anew.
    weights = saved[5] if run.state is None else attention_weights(run, settings, q, k, saved[3])
    dweights = run(MATMUL, None, grad, run.transpose(v))
    dscores = run.map(MULTIPLY, softmax_gradient(run, (len(q.shape) - 1, False), dweights, weights), settings[1])
    return [
        wanted[0] and run(MATMUL, None, dscores, k),
        wanted[1] and run(MATMUL, None, run.transpose(dscores), q),
        wanted[2] and run(MATMUL, None, run.transpose(weights), grad),
        None,
    ]


# Inputs: q, k and v with equal batch dims, and a mask or None. Results: the output and the weights.
ATTENTION: Primitive = Primitive(
    "attention",
    infer=lambda settings, q, k, v, mask: [Spec((*q.shape[:-1], n), q.dtype) for n in (v.shape[-1], k.shape[-2])],
    kernel=lambda backend, settings, *inputs: (
        backend.attention.forward(*inputs, *settings) or _expand(Run.on_backend(backend), settings, *inputs)
    ),
    saves=saving(0, 1, 2, 3, 5),
    vjp=_vjp,
    batch=lambda run, settings, *inputs: run(ATTENTION, settings, *run.align(*run.spread(*inputs))),
    expand=_expand,
    backward=lambda backend, settings, grad, saved, wanted: (
        (grads := backend.attention.backward(grad, saved[0], saved[1], saved[2], saved[5], settings[1]))
        and [*grads, None]
    ),
)
