"""Losses that pull embeddings together or push them apart. An embedding lies along the last axis."""

from __future__ import annotations

from typing import Any

from typedtensor._kernels.expr import maximum, sqrt, where
from typedtensor._kernels.records import Pointwise
from typedtensor._kernels.traits import HostArray
from typedtensor._ops import _checks
from typedtensor._ops._pointwise import unary
from typedtensor._ops._tables import checked_on_host
from typedtensor._ops.choose import minimum
from typedtensor._rules import losses as rules
from typedtensor._tensor import Tensor
from typedtensor._types import DT, Dev
from typedtensor.nn._arguments import on_one_tape, real
from typedtensor.nn._losses import Reduction, reduced, widened

_DIFFERENCE = Pointwise(lambda a, b, eps: a - b + eps)
# PyTorch's 1e-12 gives a vector of zeros the cosine 0.
_COSINE = Pointwise(lambda ab, aa, bb: ab / (sqrt(aa + 1e-12) * sqrt(bb + 1e-12)))
_BY_TARGET = Pointwise(lambda cosine, is_alike, margin: where(is_alike, 1 - cosine, maximum(cosine - margin, 0)))


def triplet_margin_loss(
    anchor: Tensor[Any, DT, Dev, Any],
    positive: Tensor[Any, DT, Dev, Any],
    negative: Tensor[Any, DT, Dev, Any],
    *,
    margin: float = 1.0,
    p: float = 2.0,
    eps: float = 1e-6,
    swap: bool = False,
    reduction: Reduction = "mean",
) -> Tensor[Any, DT, Dev, Any]:
    """max(d(anchor, positive) - d(anchor, negative) + margin, 0), where d(a, b) is the p-norm of a - b + eps.

    With `swap`, the negative's distance is to the anchor or to the positive, whichever is nearer.

    >>> anchor, positive, negative = tt.tensor([[0.0, 0.0]]), tt.tensor([[3.0, 4.0]]), tt.tensor([[0.0, 2.0]])
    >>> nn.triplet_margin_loss(anchor, positive, negative, eps=0).item()
    4.0
    """
    name = "triplet_margin_loss"
    _checks.operands(name, anchor, _checks.tensor(name, positive), _checks.tensor(name, negative))
    rules.triplet_margin_loss(anchor.shape, positive.shape, negative.shape, reduction)
    anchor, positive, negative = on_one_tape(anchor, positive, negative)
    margin, eps, swap = real(name, "margin", margin, 0), real(name, "eps", eps), _checks.flag(name, "swap", swap)
    if not _checks.number(name, p) > 0:
        raise ValueError(f"{name}: p must be above 0, not {p}")
    pairs = [(anchor, positive), (anchor, negative), *[(positive, negative)] * swap]
    near, far, *other = (unary(name, _DIFFERENCE, widened(a), widened(b), eps).norm(-1, p=p) for a, b in pairs)
    return reduced((near - (minimum(far, *other) if swap else far) + margin).clip(0), reduction, anchor.dtype)


def _check_signs(target: HostArray) -> None:
    if (wrong := target[abs(target) != 1]).size:
        raise ValueError(f"cosine_embedding_loss: a target is 1 or -1, not {wrong[0]:g}. For 0 and 1, pass 2 * t - 1.")


def cosine_embedding_loss(
    first: Tensor[Any, DT, Dev, Any],
    second: Tensor[Any, DT, Dev, Any],
    target: Tensor[Any, Any, Dev, Any],
    *,
    margin: float = 0.0,
    reduction: Reduction = "mean",
) -> Tensor[Any, DT, Dev, Any]:
    """1 - cosine for a pair whose target is 1, and max(cosine - margin, 0) for one whose target is -1.

    The target has one number for each pair, in any dtype.

    >>> a, b = tt.tensor([[1.0, 0.0], [1.0, 0.0]]), tt.tensor([[0.0, 2.0], [-2.0, 0.0]])
    >>> nn.cosine_embedding_loss(a, b, tt.tensor([1, -1]), reduction="none").tolist()
    [1.0, 0.0]
    """
    name = "cosine_embedding_loss"
    _checks.operands(name, first, _checks.tensor(name, second))
    _checks.same_device(name, first, target)
    rules.cosine_embedding_loss(first.shape, second.shape, target.shape, reduction)
    margin, a, b = real(name, "margin", margin, -1, 1), widened(first), widened(second)
    is_alike = checked_on_host(name, target.astype(a.dtype), _check_signs) > 0
    cosine = unary(name, _COSINE, (a * b).sum(-1), a.square().sum(-1), b.square().sum(-1))
    return reduced(unary(name, _BY_TARGET, cosine, is_alike, margin), reduction, first.dtype)
