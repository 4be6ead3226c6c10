"""Dropout, of single elements or of whole channels."""

from __future__ import annotations

from typing import TYPE_CHECKING

from typedtensor._core.apply import apply
from typedtensor._core.primitives.elementwise import GENERATE
from typedtensor._dtypes import bool_
from typedtensor._kernels.expr import uniform, where
from typedtensor._kernels.formulas import DROPOUT
from typedtensor._kernels.records import Pointwise, Unary
from typedtensor._ops import _checks
from typedtensor._ops._keys import keys
from typedtensor._ops._pointwise import unary
from typedtensor._ops._typing import DT, Dev, S, Tp

if TYPE_CHECKING:
    from typedtensor._tensor import AnyTensor, Tensor

_KEPT = Pointwise(lambda key, p: uniform(key) >= p)
_SCALED_IF = Unary(
    value=lambda x, kept, scale: where(kept, x * scale, 0), derivative=lambda x, kept, scale, y: where(kept, scale, 0)
)


def dropout(x: Tensor[S, DT, Dev, Tp], p: float) -> Tensor[S, DT, Dev, Tp]:
    """Zero each element with probability p, and scale the rest by 1 / (1 - p) so that the mean stays.

    This always drops; `nn.Dropout` is the layer that does so only in training. The tape keeps a random key and p,
    never the mask, and backward draws the same mask again.

    >>> x = tt.ones((1000,))
    >>> y = x.trace().dropout(0.5)
    >>> sorted(set(y.tolist()))
    [0.0, 2.0]
    >>> y.sum().backward()[x].tolist() == y.tolist()
    True
    >>> tt.tensor([3.0, 4.0]).dropout(1).tolist()
    [0.0, 0.0]
    """
    _checks.operands("dropout", x)
    p = probability("dropout", p)
    if p == 0:
        return x
    (key,) = keys(1, x._device)
    return unary("dropout", DROPOUT, x, key, p, 0.0 if p == 1 else 1 / (1 - p))


def drop_channels(name: str, x: AnyTensor, p: float) -> AnyTensor:
    """`dropout` with one draw for each place of the first two axes."""
    if p == 0:
        return x
    (key,) = keys(1, x._device)
    shape = (*x.shape[:2], *[1] * (x.ndim - 2))
    kept = apply(name, GENERATE, (_KEPT, bool_, shape), key, p, device=x._device)
    return unary(name, _SCALED_IF, x, kept, 0.0 if p == 1 else 1 / (1 - p))


def probability(op: str, p: float) -> float:
    if not 0 <= _checks.number(op, p) <= 1:
        raise ValueError(f"{op}: p is a probability, from 0 to 1, and {p} is not")
    return float(p)
