"""The products that are not `@`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from typedtensor import _rules
from typedtensor._kernels import formulas
from typedtensor._kernels.buffer import Dims
from typedtensor._kernels.records import Pointwise
from typedtensor._ops import _checks
from typedtensor._ops._pointwise import unary
from typedtensor._ops._typing import DT, Dev
from typedtensor._ops.join import concat
from typedtensor._ops.reshape import reshaped
from typedtensor._rules import arrays

if TYPE_CHECKING:
    from typedtensor._tensor import AnyTensor, Tensor

_DETERMINANT = Pointwise(lambda a, b, c, d: a * b - c * d)


def _shapes(name: str, a: AnyTensor, b: AnyTensor) -> tuple[Dims, Dims]:
    _checks.operands(name, a, _checks.tensor(name, b))
    return a.shape, b.shape


def outer(a: Tensor[Any, DT, Dev, Any], b: Tensor[Any, DT, Dev, Any]) -> Tensor[Any, DT, Dev, Any]:
    """The matrix of a[i] * b[j], for two vectors.

    >>> tt.outer(tt.tensor([1, 2]), tt.tensor([10, 20])).tolist()
    [[10, 20], [20, 40]]
    """
    arrays.outer(*_shapes("outer", a, b))
    return unary("outer", formulas.MULTIPLY, a.unsqueeze(1), b)


def kron(a: Tensor[Any, DT, Dev, Any], b: Tensor[Any, DT, Dev, Any]) -> Tensor[Any, DT, Dev, Any]:
    """The Kronecker product: a block `a[i, j] * b` in the place of each element of `a`.

    >>> tt.kron(tt.tensor([[1, 2]]), tt.tensor([[1, 10]])).tolist()
    [[1, 10, 2, 20]]
    """
    shape = arrays.kron(*_shapes("kron", a, b))
    left = reshaped("kron", a, _rules.fits("kron", tuple([each for size in a.shape for each in (size, 1)])))
    right = reshaped("kron", b, _rules.fits("kron", tuple([each for size in b.shape for each in (1, size)])))
    return reshaped("kron", unary("kron", formulas.MULTIPLY, left, right), shape)


def cross(a: Tensor[Any, DT, Dev, Any], b: Tensor[Any, DT, Dev, Any], axis: int = -1) -> Tensor[Any, DT, Dev, Any]:
    """The cross product of the vectors of 3 elements along an axis. The other axes broadcast.

    >>> tt.cross(tt.tensor([1, 0, 0]), tt.tensor([0, 1, 0])).tolist()
    [0, 0, 1]
    """
    shape = arrays.cross(*_shapes("cross", a, b), axis)
    back = _rules.axis_index("cross", shape, axis) - len(shape)
    u, v = a.chunk(3, back), b.chunk(3, back)
    return concat([unary("cross", _DETERMINANT, u[i], v[j], u[j], v[i]) for i, j in ((1, 2), (2, 0), (0, 1))], back)


def tensordot(
    a: Tensor[Any, DT, Dev, Any], b: Tensor[Any, DT, Dev, Any], axes: int | Sequence[int | Sequence[int]] = 2
) -> Tensor[Any, DT, Dev, Any]:
    """Sum the products over the last `axes` axes of `a` and the first of `b`, or over two lists of axes, in pairs.

    >>> tt.tensordot(tt.ones((2, 3, 4)), tt.ones((4, 3, 5)), ([1, 2], [1, 0])).shape
    (2, 5)
    """
    shape = arrays.tensordot(*_shapes("tensordot", a, b), axes)
    left, right = arrays.tensordot_axes(a.shape, b.shape, axes)
    kept, inner = a.ndim - len(left), math.prod([a.shape[axis] for axis in left])
    rows = a.moveaxis(left, range(kept, a.ndim)).reshape(math.prod(shape[:kept]), inner)
    columns = b.moveaxis(right, range(len(right))).reshape(inner, math.prod(shape[kept:]))
    return reshaped("tensordot", rows @ columns, shape)
