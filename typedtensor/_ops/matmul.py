"""The matrix product."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from typedtensor import _rules
from typedtensor._kernels.backend import Backend
from typedtensor._kernels.buffer import Buffer
from typedtensor._kernels.fused import Grads
from typedtensor._ops import _checks
from typedtensor._ops._record import (
    record,
    wants_gradient,
)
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
    backend = _checks.floats("matmul", x, _checks.tensor("matmul", other))
    shapes = x.shape, other.shape
    shape = _rules.matmul(*shapes)
    a, b = _as_matrices(backend, x._data, other._data)
    y = backend.matmul.forward(a, b)
    product, flat = y.shape, len(b.shape) == 2
    saved_a = a if wants_gradient(other) else None
    saved_b = b if wants_gradient(x) else None

    def backward(backend: Backend, grad: Buffer, needs: Sequence[bool]) -> Grads:
        grad = backend.reshape(grad, product)
        da, db = backend.matmul.backward(grad, saved_a if needs[1] else None, saved_b if needs[0] else None)
        if flat:
            return da and backend.reshape(da, shapes[0]), db and backend.reshape(db, shapes[1])
        return da, db  # the tape sums over the batch dims that were broadcast

    return record("matmul", backend.reshape(y, shape), (x, other), backward)


def _as_matrices(backend: Backend, a: Buffer, b: Buffer) -> tuple[Buffer, Buffer]:
    if len(b.shape) <= 2:
        # With no batch on the right, the left one is just more rows: one large product, and no sum in backward.
        rows = backend.reshape(a, (math.prod(a.shape[:-1]), a.shape[-1]))
        return rows, b if len(b.shape) == 2 else b.unsqueeze(1)
    if len(a.shape) == 1:
        a = a.unsqueeze(0)
    batch = _rules.broadcast("matmul", a.shape[:-2], b.shape[:-2])
    return a.broadcast_to(batch + a.shape[-2:]), b.broadcast_to(batch + b.shape[-2:])
