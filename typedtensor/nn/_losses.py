"""Losses that compare a prediction with a target element by element. The two must have exactly one shape.

`reduction` is "mean", "sum" or "none". Halves are computed in float32, and the loss comes back in their dtype.
"""

from __future__ import annotations

import math
from typing import Any, Literal, TypeAlias

from typedtensor import _rules
from typedtensor._dtypes import DType, computed_as
from typedtensor._kernels.calculus import sign
from typedtensor._kernels.expr import Expr, equal, exp, log, log1p, maximum, minimum, sigmoid, where
from typedtensor._kernels.formulas import softplus
from typedtensor._kernels.records import Binary, Pointwise
from typedtensor._ops import _checks
from typedtensor._ops._pointwise import unary
from typedtensor._tensor import AnyTensor, Tensor
from typedtensor._types import DT, Dev
from typedtensor.nn._arguments import real, shape_of

Reduction: TypeAlias = Literal["mean", "sum", "none"]


def _clip(x: Expr, limit: Expr) -> Expr:
    return minimum(maximum(x, -limit), limit)


def _times(weight: Expr, x: Expr) -> Expr:
    """weight * x, where a weight of 0 also cancels an infinity."""
    return where(equal(weight, 0), 0, weight * x)


_SQUARED_ERROR = Binary(
    value=lambda a, b: (a - b) * (a - b), left=lambda a, b, y: 2 * (a - b), right=lambda a, b, y: 2 * (b - a)
)
_ABSOLUTE_ERROR = Binary(
    value=lambda a, b: abs(a - b), left=lambda a, b, y: sign(a - b), right=lambda a, b, y: sign(b - a)
)
_HUBER = Binary(
    value=lambda a, b, delta, scale: scale * _clip(a - b, delta) * (a - b - 0.5 * _clip(a - b, delta)),
    left=lambda a, b, delta, scale, y: scale * _clip(a - b, delta),
    right=lambda a, b, delta, scale, y: scale * _clip(b - a, delta),
)
# As in PyTorch, the logarithms stop at -100, so a probability of exactly 0 or 1 gives a finite loss and gradient.
_BINARY_CROSS_ENTROPY = Binary(
    value=lambda p, t: -t * maximum(log(p), -100) - (1 - t) * maximum(log1p(-p), -100),
    left=lambda p, t, y: (p - t) / maximum(p * (1 - p), 1e-12),
    right=lambda p, t, y: maximum(log1p(-p), -100) - maximum(log(p), -100),
)
# -log(sigmoid(x)) is softplus(-x), and -log(1 - sigmoid(x)) is softplus(x). `w` weighs the positive examples.
_LOGISTIC = Pointwise(
    lambda x, t, w: _times(w * t, softplus(-x)) + _times(1 - t, softplus(x)),
    lambda x, t, w, y: (1 - t) * sigmoid(x) - w * t * sigmoid(-x),
    lambda x, t, w, y: w * softplus(-x) - softplus(x),
    lambda x, t, w, y: t * softplus(-x),
)
_KL = Binary(
    value=lambda log_q, p: _times(p, log(p) - log_q),
    left=lambda log_q, p, y: -p,
    right=lambda log_q, p, y: where(equal(p, 0), 0, log(p) + 1 - log_q),
)
_KL_OF_LOGS = Pointwise(lambda log_q, log_p: where(equal(log_p, -math.inf), 0, exp(log_p) * (log_p - log_q)))


def widened(x: AnyTensor) -> AnyTensor:
    return x.astype(computed_as(x._data.dtype))


def reduced(losses: AnyTensor, reduction: str, dtype: type[DType]) -> AnyTensor:
    if reduction != "none":
        losses = losses.mean() if reduction == "mean" else losses.sum()
    return losses.astype(dtype)


def _each(name: str, op: Pointwise, prediction: AnyTensor, target: AnyTensor, *more: AnyTensor | float) -> AnyTensor:
    return unary(name, op, widened(prediction), widened(target), *more)


def _loss(
    name: str, op: Pointwise, prediction: AnyTensor, target: AnyTensor, reduction: str, *settings: float
) -> AnyTensor:
    _checks.operands(name, prediction, _checks.tensor(name, target))
    _rules.elementwise_loss(name, prediction.shape, target.shape, reduction)
    return reduced(_each(name, op, prediction, target, *settings), reduction, prediction.dtype)


def mse_loss(
    prediction: Tensor[Any, DT, Dev, Any], target: Tensor[Any, DT, Dev, Any], *, reduction: Reduction = "mean"
) -> Tensor[Any, DT, Dev, Any]:
    """The mean squared error: (prediction - target) ** 2.

    >>> nn.mse_loss(tt.tensor([1.0, 4.0]), tt.tensor([0.0, 1.0])).item()
    5.0
    """
    return _loss("mse_loss", _SQUARED_ERROR, prediction, target, reduction)


def l1_loss(
    prediction: Tensor[Any, DT, Dev, Any], target: Tensor[Any, DT, Dev, Any], *, reduction: Reduction = "mean"
) -> Tensor[Any, DT, Dev, Any]:
    """The mean absolute error: |prediction - target|.

    >>> nn.l1_loss(tt.tensor([1.0, 4.0]), tt.tensor([2.0, 1.0]), reduction="none").tolist()
    [1.0, 3.0]
    """
    return _loss("l1_loss", _ABSOLUTE_ERROR, prediction, target, reduction)


def huber_loss(
    prediction: Tensor[Any, DT, Dev, Any],
    target: Tensor[Any, DT, Dev, Any],
    *,
    reduction: Reduction = "mean",
    delta: float = 1.0,
) -> Tensor[Any, DT, Dev, Any]:
    """Half the squared error up to an error of `delta`, and from there a straight line of slope `delta`.

    >>> nn.huber_loss(tt.tensor([1.0, 5.0]), tt.zeros((2,)), reduction="none", delta=2).tolist()
    [0.5, 8.0]
    """
    if real("huber_loss", "delta", delta) <= 0:
        raise ValueError(f"huber_loss: delta must be above 0, not {delta}")
    return _loss("huber_loss", _HUBER, prediction, target, reduction, float(delta), 1.0)


def smooth_l1_loss(
    prediction: Tensor[Any, DT, Dev, Any],
    target: Tensor[Any, DT, Dev, Any],
    *,
    reduction: Reduction = "mean",
    beta: float = 1.0,
) -> Tensor[Any, DT, Dev, Any]:
    """`huber_loss` with delta = beta, divided by beta so that the slope is 1. A beta of 0 gives `l1_loss`.

    >>> nn.smooth_l1_loss(tt.tensor([1.0, 5.0]), tt.zeros((2,)), reduction="none", beta=2).tolist()
    [0.25, 4.0]
    """
    beta = real("smooth_l1_loss", "beta", beta, 0)
    if beta == 0:
        return _loss("smooth_l1_loss", _ABSOLUTE_ERROR, prediction, target, reduction)
    return _loss("smooth_l1_loss", _HUBER, prediction, target, reduction, beta, 1 / beta)


def binary_cross_entropy(
    probabilities: Tensor[Any, DT, Dev, Any],
    target: Tensor[Any, DT, Dev, Any],
    weight: Tensor[Any, DT, Dev, Any] | None = None,
    *,
    reduction: Reduction = "mean",
) -> Tensor[Any, DT, Dev, Any]:
    """-t * log(p) - (1 - t) * log(1 - p), times `weight`. A p outside [0, 1] gives NaN.

    Prefer `binary_cross_entropy_with_logits`, which stays exact where a sigmoid would round to 0 or 1.

    >>> round(nn.binary_cross_entropy(tt.tensor([0.5]), tt.tensor([1.0])).item(), 4)
    0.6931
    """
    name = "binary_cross_entropy"
    _checks.operands(name, probabilities, _checks.tensor(name, target), weight)
    _rules.binary_cross_entropy(probabilities.shape, target.shape, shape_of(weight), reduction)
    losses = _each(name, _BINARY_CROSS_ENTROPY, probabilities, target)
    return reduced(losses if weight is None else losses * widened(weight), reduction, probabilities.dtype)


def binary_cross_entropy_with_logits(
    logits: Tensor[Any, DT, Dev, Any],
    target: Tensor[Any, DT, Dev, Any],
    weight: Tensor[Any, DT, Dev, Any] | None = None,
    *,
    reduction: Reduction = "mean",
    pos_weight: Tensor[Any, DT, Dev, Any] | None = None,
) -> Tensor[Any, DT, Dev, Any]:
    """`binary_cross_entropy` of sigmoid(logits), without overflow. `pos_weight` scales the term of the positives.

    >>> logits, target = tt.tensor([100.0, -100.0]), tt.tensor([0.0, 1.0])
    >>> nn.binary_cross_entropy_with_logits(logits, target, reduction="none").tolist()
    [100.0, 100.0]
    """
    name = "binary_cross_entropy_with_logits"
    _checks.operands(name, logits, _checks.tensor(name, target), weight, pos_weight)
    _rules.binary_cross_entropy_with_logits(
        logits.shape, target.shape, shape_of(weight), reduction, shape_of(pos_weight)
    )
    losses = _each(name, _LOGISTIC, logits, target, 1.0 if pos_weight is None else widened(pos_weight))
    return reduced(losses if weight is None else losses * widened(weight), reduction, logits.dtype)


def kl_div(
    log_probabilities: Tensor[Any, DT, Dev, Any],
    target: Tensor[Any, DT, Dev, Any],
    *,
    reduction: Reduction | Literal["batchmean"] = "mean",
    log_target: bool = False,
) -> Tensor[Any, DT, Dev, Any]:
    """The divergence of a prediction from target probabilities: target * (log(target) - log_probabilities).

    "mean" sums over the classes, on the last axis, and averages over all the others. PyTorch's "batchmean" divides
    by the first axis alone, which for a matrix is the same. A target of 0 adds nothing. With `log_target`, the target
    holds logarithms too.

    >>> round(nn.kl_div(tt.zeros((1, 2)).log_softmax(-1), tt.tensor([[0.0, 1.0]])).item(), 4)
    0.6931
    """
    _checks.operands("kl_div", log_probabilities, _checks.tensor("kl_div", target))
    _rules.kl_div(log_probabilities.shape, target.shape, reduction)
    terms = _each(
        "kl_div", _KL_OF_LOGS if _checks.flag("kl_div", "log_target", log_target) else _KL, log_probabilities, target
    )
    if reduction in ("sum", "none"):
        return reduced(terms, reduction, target.dtype)
    count = target.shape[0] if reduction == "batchmean" else math.prod(target.shape[:-1])
    return (terms.sum() / count).astype(target.dtype)
