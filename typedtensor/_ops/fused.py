"""The fused ops that layers and losses stand on. The caller has checked the shapes, in its own words."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from typedtensor import _rules
from typedtensor._dtypes import computed_as
from typedtensor._kernels.backend import Backend
from typedtensor._kernels.buffer import Buffer, Dims
from typedtensor._kernels.fused import Grads
from typedtensor._ops import _checks
from typedtensor._ops._record import (
    record,
    wants_gradient,
)

if TYPE_CHECKING:
    from typedtensor._tensor import AnyTensor


def _data(x: AnyTensor | None) -> Buffer | None:
    return None if x is None else x._data


def linear(name: str, x: AnyTensor, weight: AnyTensor, bias: AnyTensor | None) -> AnyTensor:
    """x @ weight.T + bias, for x (..., in), weight (out, in) and bias (out,)."""
    backend = _checks.floats(name, x, weight, bias)
    source, (outputs, inputs) = x.shape, weight.shape
    count = math.prod(source[:-1])
    rows = backend.reshape(x._data, (count, inputs))
    y = backend.linear.forward(rows, weight._data, _data(bias))
    saved_x = rows if wants_gradient(weight) else None
    saved_weight = weight._data if wants_gradient(x) else None

    def backward(backend: Backend, grad: Buffer, needs: Sequence[bool]) -> Grads:
        dx, dweight, dbias = backend.linear.backward(
            backend.reshape(grad, (count, outputs)),
            saved_x if needs[1] else None,
            saved_weight if needs[0] else None,
            len(needs) == 3 and needs[2],
        )
        return dx and backend.reshape(dx, source), dweight, dbias

    y = backend.reshape(y, (*source[:-1], outputs))
    return record(name, y, (x, weight) if bias is None else (x, weight, bias), backward)


def cross_entropy(name: str, logits: AnyTensor, labels: AnyTensor) -> AnyTensor:
    """The loss of each row, for logits (..., C) and labels (...). Halves give float32, for the caller to reduce."""
    backend = _checks.floats(name, logits)
    _checks.index(name, logits, labels)
    source, dtype, count = logits.shape, logits.dtype, labels.size
    rows = backend.cast(backend.reshape(logits._data, (count, source[-1])), computed_as(dtype))
    classes = backend.reshape(labels._data, (count,))
    losses, saved = backend.cross_entropy.forward(rows, classes)

    def backward(backend: Backend, grad: Buffer, needs: Sequence[bool]) -> Grads:
        dlogits = backend.cross_entropy.backward(backend.reshape(grad, (count,)), saved, classes)
        return backend.reshape(backend.cast(dlogits, dtype), source), None

    return record(name, backend.reshape(losses, labels.shape), (logits, labels), backward)


def norm(
    name: str, x: AnyTensor, weight: AnyTensor | None, bias: AnyTensor | None, axes: Dims, eps: float, center: bool
) -> tuple[AnyTensor, Buffer, Buffer]:
    """The result, mean and variance of `Norm.forward`. A bias needs a weight. `axes` are sorted and not negative."""
    backend = _checks.floats(name, x, weight, bias)
    data, scale = x._data, _data(weight)
    y, mean, variance = backend.norm.forward(data, scale, _data(bias), axes, eps, center)

    def backward(backend: Backend, grad: Buffer, needs: Sequence[bool]) -> Grads:
        return backend.norm.backward(grad, data, scale, mean, variance, axes, eps, center, (*needs, False, False)[:3])

    return record(name, y, [each for each in (x, weight, bias) if each is not None], backward), mean, variance


def attention(
    name: str, q: AnyTensor, k: AnyTensor, v: AnyTensor, mask: AnyTensor | None, causal: bool, scale: float
) -> AnyTensor:
    """`Attention.forward`, for q, k and v whose batch dims broadcast together."""
    backend = _checks.floats(name, q, k, v)
    if mask is not None:
        _checks.mask(name, q, mask)
    batch = _rules.broadcast(name, q.shape[:-2], k.shape[:-2], v.shape[:-2])
    queries, keys, values = (x._data.broadcast_to(batch + x.shape[-2:]) for x in (q, k, v))
    y, weights = backend.attention.forward(queries, keys, values, _data(mask), causal, scale)

    def backward(backend: Backend, grad: Buffer, needs: Sequence[bool]) -> Grads:
        return backend.attention.backward(grad, queries, keys, values, weights, scale)

    return record(name, y, (q, k, v) if mask is None else (q, k, v, mask), backward)
