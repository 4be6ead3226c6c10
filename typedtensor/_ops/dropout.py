from __future__ import annotations

from typing import TYPE_CHECKING

from typedtensor._kernels.formulas import DROPOUT
from typedtensor._ops import _checks
from typedtensor._ops._keys import keys
from typedtensor._ops._pointwise import unary
from typedtensor._ops._typing import DT, Dev, S, Tp

if TYPE_CHECKING:
    from typedtensor._tensor import Tensor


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


def probability(op: str, p: float) -> float:
    if not 0 <= _checks.number(op, p) <= 1:
        raise ValueError(f"{op}: p is a probability, from 0 to 1, and {p} is not")
    return float(p)
