"""Softmax and its logarithm."""

from __future__ import annotations

from typing import TYPE_CHECKING

from typedtensor import _rules
from typedtensor._core.apply import apply
from typedtensor._core.primitives.softmax import SOFTMAX
from typedtensor._ops import _checks
from typedtensor._ops._typing import DT, Dev, S, Tp

if TYPE_CHECKING:
    from typedtensor._tensor import AnyTensor, Tensor


def _softmax(name: str, x: AnyTensor, axis: int, log: bool) -> AnyTensor:
    _checks.operands(name, x)
    return apply(name, SOFTMAX, (_rules.axis_index(name, x.shape, axis), log), x)


def softmax(x: Tensor[S, DT, Dev, Tp], axis: int = -1) -> Tensor[S, DT, Dev, Tp]:
    """exp(x) over its sum along an axis, without overflow. A row of only -inf, or with +inf in it, gives NaN.

    >>> tt.tensor([[1000.0, 1000.0], [0.0, float("-inf")]]).softmax(1).tolist()
    [[0.5, 0.5], [1.0, 0.0]]
    """
    return _softmax("softmax", x, axis, log=False)


def log_softmax(x: Tensor[S, DT, Dev, Tp], axis: int = -1) -> Tensor[S, DT, Dev, Tp]:
    """The logarithm of `softmax`, which stays finite where a probability would round to 0.

    >>> tt.tensor([0.0, -1000.0]).log_softmax(0).tolist()
    [0.0, -1000.0]
    """
    return _softmax("log_softmax", x, axis, log=True)
