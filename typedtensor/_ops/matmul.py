"""The matrix product."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from typedtensor import _rules
from typedtensor._core.apply import apply
from typedtensor._core.primitives.layout import RESHAPE
from typedtensor._core.primitives.products import MATMUL
from typedtensor._ops import _checks
from typedtensor._ops._typing import DT, Dev

if TYPE_CHECKING:
    from typedtensor._tensor import Tensor


def matmul(x: Tensor[Any, DT, Dev, Any], other: Tensor[Any, DT, Dev, Any]) -> Tensor[Any, DT, Dev, Any]:
    """x @ other, for floats. As in NumPy, batch dims broadcast, and a vector is a row or a column as needed.

    >>> (tt.tensor([[1.0, 2.0], [3.0, 4.0]]) @ tt.tensor([10.0, 1.0])).tolist()
    [12.0, 34.0]
    >>> (tt.ones((5, 2, 3)) @ tt.ones((3, 4))).shape
    (5, 2, 4)
    """
    _checks.operands("matmul", x, _checks.tensor("matmul", other))
    shape = _rules.matmul(x.shape, other.shape)
    if x.ndim > 1 and other.ndim > 1:
        return apply("matmul", MATMUL, None, x, other)
    a, b = x if x.ndim > 1 else x.unsqueeze(0), other if other.ndim > 1 else other.unsqueeze(1)
    return apply("matmul", RESHAPE, shape, apply("matmul", MATMUL, None, a, b))
