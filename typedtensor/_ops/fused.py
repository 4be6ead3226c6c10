"""The fused ops that layers and losses stand on. The caller has checked the shapes, in its own words."""

from __future__ import annotations

from math import prod
from typing import TYPE_CHECKING

from typedtensor import _rules
from typedtensor._core.apply import apply, apply_all
from typedtensor._core.primitive import Value
from typedtensor._core.primitives.attention import ATTENTION, dropped, softmax_of_scores
from typedtensor._core.primitives.norm import NORM
from typedtensor._core.primitives.products import LINEAR
from typedtensor._core.primitives.run import Run
from typedtensor._core.primitives.softmax import CROSS_ENTROPY
from typedtensor._dtypes import computed_as
from typedtensor._kernels.buffer import Dims
from typedtensor._kernels.fused import Attending, Normalization
from typedtensor._ops import _checks
from typedtensor._ops._keys import keys

if TYPE_CHECKING:
    from typedtensor._tensor import AnyTensor


def linear(name: str, x: AnyTensor, weight: AnyTensor, bias: AnyTensor | None) -> AnyTensor:
    """x @ weight.T + bias, for x (..., in), weight (out, in) and bias (out,)."""
    _checks.operands(name, x, weight, bias)
    return apply(name, LINEAR, None, x, weight, bias)


def cross_entropy(name: str, logits: AnyTensor, labels: AnyTensor, ignored: int | None = None) -> AnyTensor:
    """The loss of each row, for logits (..., C) and labels (...). Halves give float32, for the caller to reduce."""
    _checks.index(name, logits, labels)
    return apply(name, CROSS_ENTROPY, ignored, logits.astype(computed_as(_checks.operands(name, logits))), labels)


def norm(
    name: str, x: AnyTensor, weight: AnyTensor | None, bias: AnyTensor | None, axes: Dims, eps: float, center: bool
) -> tuple[AnyTensor, ...]:
    """The result, mean and variance of `Norm.forward`. A bias needs a weight. `axes` are sorted and not negative."""
    _checks.operands(name, x, weight, bias)
    return apply_all(name, NORM, Normalization(axes, eps, center), x, weight, bias)


def attention(
    name: str, q: AnyTensor, k: AnyTensor, v: AnyTensor, mask: AnyTensor | None, bias: AnyTensor | None, how: Attending
) -> AnyTensor:
    """`Attention.forward`, for q, k and v whose batch dims broadcast together."""
    _checks.operands(name, q, k, v, bias)
    if mask is not None:
        _checks.mask(name, q, mask)
    if not q.shape[:-2] == k.shape[:-2] == v.shape[:-2]:
        batch = _rules.broadcast(name, q.shape[:-2], k.shape[:-2], v.shape[:-2])
        q, k, v = (x.broadcast_to(batch + x.shape[-2:]) for x in (q, k, v))
    if (scores := prod(q.shape[:-1]) * k.shape[-2]) >= 2**46:  # tiles would find room for them, and take months
        raise MemoryError(f"{name}: there are {scores} scores, and the limit is 2**46")
    return apply(name, ATTENTION, how, q, k, v, mask, bias, _dropout_key(q, how))


def attention_weights(name: str, q: AnyTensor, k: AnyTensor, mask: AnyTensor | None, how: Attending) -> AnyTensor:
    """What `attention` multiplies v by, in float32 or wider."""
    run = Run.on_tensors(name, q._device)
    weights: AnyTensor = dropped(run, how, softmax_of_scores(run, how, q, k, mask, None), _dropout_key(q, how))
    return weights


def _dropout_key(q: AnyTensor, how: Attending) -> Value:
    return keys(1, q._device)[0] if how.dropout else None
