"""Runs a fused primitive and its gradient on one back end, by that one's own kernels where it has them."""

from typedtensor._core.backward import FUSED_BACKWARD
from typedtensor._core.primitives.attention import ATTENTION
from typedtensor._core.primitives.norm import NORM
from typedtensor._core.primitives.products import LINEAR
from typedtensor._core.primitives.softmax import CROSS_ENTROPY, SOFTMAX
from typedtensor._kernels.buffer import Buffer
from typedtensor._kernels.fused import Attending, Normalization


def both_ways(backend, primitive, settings, inputs, grad, needs=None):
    """The results, and then the gradient of each float input that is needed."""
    results = primitive.kernel(backend, settings, *inputs)
    results = results if isinstance(results, tuple) else (results,)
    wanted = [
        (x.shape, x.dtype) if isinstance(x, Buffer) and x.dtype.kind == "float" and need else None
        for x, need in zip(inputs, needs or [True] * len(inputs), strict=True)
    ]
    places = primitive.saves(sum(1 << place for place, x in enumerate(wanted) if x), settings)
    saved = [(*inputs, *results)[place] for place in places]
    grads = FUSED_BACKWARD.kernel(backend, (primitive, settings, places, wanted), grad, *saved)
    assert [grad is None for grad in grads] == [x is None for x in wanted]
    return [*results, *filter(None, grads)]


def linear(backend, x, weight, bias, grad):
    return both_ways(backend, LINEAR, None, (x, weight, bias), grad)


def softmax(backend, x, grad, axis, log):
    return both_ways(backend, SOFTMAX, (axis, log), (x,), grad)


def cross_entropy(backend, logits, labels, grad, ignored=None):
    return both_ways(backend, CROSS_ENTROPY, ignored, (logits, labels), grad)


def norm(backend, x, weight, bias, grad, axes, center, needs=None, eps=1e-2):
    return both_ways(backend, NORM, Normalization(axes, eps, center), (x, weight, bias), grad, needs)


def attention(backend, q, k, v, mask, bias, grad, causal, scale, dropout=0.0):
    inputs = (q, k, v, mask, bias, 2**40 + 7 if dropout else None)
    return both_ways(backend, ATTENTION, Attending(causal, scale, dropout), inputs, grad)
