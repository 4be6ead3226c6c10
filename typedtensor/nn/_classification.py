"""Losses and accuracy for a choice among classes, which lie on the last axis."""

from __future__ import annotations

from typing import Any

from typedtensor import _rules
from typedtensor._dtypes import float32, int64
from typedtensor._kernels.expr import equal, where
from typedtensor._kernels.records import Binary
from typedtensor._ops import _checks, fused
from typedtensor._ops._pointwise import unary
from typedtensor._ops.gather import select_one, take_rows
from typedtensor._tensor import AnyTensor, Tensor
from typedtensor._types import DT, Dev, NoTape, Shape
from typedtensor.nn._arguments import real, shape_of
from typedtensor.nn._losses import Reduction, reduced, widened

# A class with no probability adds nothing, even where its log-probability is -inf.
_SURPRISE = Binary(
    value=lambda log_q, p: where(equal(p, 0), 0, -p * log_q),
    left=lambda log_q, p, y: -p,
    right=lambda log_q, p, y: -log_q,
)


def cross_entropy(
    logits: Tensor[Any, DT, Dev, Any],
    target: Tensor[Any, Any, Dev, Any],
    weight: Tensor[Any, DT, Dev, Any] | None = None,
    *,
    ignore_index: int | None = None,
    reduction: Reduction = "mean",
    label_smoothing: float = 0.0,
) -> Tensor[Any, DT, Dev, Any]:
    """-log(softmax(logits)) at the target, for logits (..., C) and class indices (...) or probabilities (..., C).

    `weight` (C,) scales each class, and a label equal to `ignore_index` counts for nothing. The mean over indices
    divides by their total weight. `label_smoothing` spreads that share of each target evenly over all classes.

    >>> logits = tt.zeros((2, 4))
    >>> round(nn.cross_entropy(logits, tt.tensor([0, 3])).item(), 4)
    1.3863
    >>> round(nn.cross_entropy(logits, tt.full((2, 4), 0.25)).item(), 4)
    1.3863
    """
    name = "cross_entropy"
    _checks.operands(name, logits, weight)
    shape, dtype = logits._data.shape, logits.dtype
    _rules.cross_entropy(shape, _checks.tensor(name, target)._data.shape, shape_of(weight), reduction)
    smoothing = real(name, "label_smoothing", label_smoothing, 0, 1)
    if len(target._data.shape) == len(shape):
        if ignore_index is not None:
            raise ValueError(f"{name}: ignore_index is for class indices, and this target holds probabilities")
        _checks.operands(name, logits, target)
        shares = widened(target) * (1 - smoothing) + smoothing / shape[-1] if smoothing else widened(target)
        log_q = widened(logits).log_softmax(-1)
        shares = shares if weight is None else shares * widened(weight)
        return reduced(unary(name, _SURPRISE, log_q, shares).sum(-1), reduction, dtype)
    if weight is None and ignore_index is None and not smoothing:
        return reduced(fused.cross_entropy(name, logits, target), reduction, dtype)
    _checks.index(name, logits, target)
    ignored = _ignored(name, target, ignore_index)
    if smoothing:
        log_q = _zeros_in(widened(logits), ignored).log_softmax(-1)
        return _picked(name, log_q, target, weight, ignored, reduction, smoothing).astype(dtype)
    losses = fused.cross_entropy(name, logits, target, None if ignore_index is None else int(ignore_index))
    return _weighted(name, losses, target, weight, ignored, reduction).astype(dtype)


def nll_loss(
    log_probabilities: Tensor[Any, DT, Dev, Any],
    target: Tensor[Any, Any, Dev, Any],
    weight: Tensor[Any, DT, Dev, Any] | None = None,
    *,
    ignore_index: int | None = None,
    reduction: Reduction = "mean",
) -> Tensor[Any, DT, Dev, Any]:
    """The negative log-likelihood of class indices (...): `cross_entropy` for a model that ends in `log_softmax`.

    >>> nn.nll_loss(tt.tensor([[-1.0, -2.0], [-3.0, -4.0]]), tt.tensor([1, 0])).item()
    2.5
    """
    name = "nll_loss"
    _checks.operands(name, log_probabilities, weight)
    _rules.nll_loss(log_probabilities.shape, _checks.tensor(name, target).shape, shape_of(weight), reduction)
    _checks.index(name, log_probabilities, target)
    loss = _picked(name, log_probabilities, target, weight, _ignored(name, target, ignore_index), reduction, 0.0)
    return loss.astype(log_probabilities.dtype)


def _ignored(name: str, labels: AnyTensor, ignore_index: int | None) -> AnyTensor | None:
    return None if ignore_index is None else labels.astype(int64) == _rules.integer(name, "ignore_index", ignore_index)


def _zeros_in(x: AnyTensor, ignored: AnyTensor | None) -> AnyTensor:
    """An ignored row may hold anything, and must not reach a gradient as 0 times infinity."""
    return x if ignored is None else x.masked_fill(ignored if x.ndim == ignored.ndim else ignored.unsqueeze(-1), 0)


def _picked(
    name: str,
    log_q: AnyTensor,
    labels: AnyTensor,
    weight: AnyTensor | None,
    ignored: AnyTensor | None,
    reduction: str,
    smoothing: float,
) -> AnyTensor:
    losses = _zeros_in(-widened(select_one(name, log_q, _zeros_in(labels, ignored), -1, wrap=False)), ignored)
    if not smoothing:
        return _weighted(name, losses, labels, weight, ignored, reduction)
    spread = (log_q if weight is None else log_q * widened(weight)).mean(-1) * -smoothing
    return _weighted(name, losses * (1 - smoothing), labels, weight, ignored, reduction, _zeros_in(spread, ignored))


def _weighted(
    name: str,
    losses: AnyTensor,
    labels: AnyTensor,
    weight: AnyTensor | None,
    ignored: AnyTensor | None,
    reduction: str,
    spread: AnyTensor | None = None,
) -> AnyTensor:
    """Reduce the losses of class indices, plus the `spread` that label smoothing adds. Both are 0 where ignored."""
    shares = None
    if weight is not None:
        shares = take_rows(name, widened(weight), _zeros_in(labels, ignored), 0, wrap=False)
        losses = losses * shares
    if spread is not None:
        losses = losses + spread
    if ignored is not None:
        shares = (~ignored).astype(losses.dtype) if shares is None else shares.masked_fill(ignored, 0)
    if reduction == "mean" and shares is not None:
        return losses.sum() / shares.sum()
    return reduced(losses, reduction, losses.dtype)


def accuracy(
    logits: Tensor[Any, Any, Dev, Any], labels: Tensor[Any, Any, Dev, Any]
) -> Tensor[Shape[()], float32, Dev, NoTape]:
    """The share of class indices (...) at which the logits (..., C) are largest, as a scalar with no tape.

    >>> nn.accuracy(tt.tensor([[0.1, 0.9], [0.8, 0.2]]), tt.tensor([1, 1])).item()
    0.5
    """
    _checks.operands("accuracy", logits)
    _rules.accuracy(logits.shape, _checks.tensor("accuracy", labels).shape)
    _checks.index("accuracy", logits, labels)
    right: AnyTensor = logits.detach().argmax(-1) == labels.detach().astype(int64)
    return right.astype(float32).mean()
