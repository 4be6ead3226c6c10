"""Distances and angles between vectors."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from typedtensor import _rules
from typedtensor._core.tensor import fixed
from typedtensor._dtypes import computed_as, float64
from typedtensor._kernels.calculus import sign
from typedtensor._kernels.expr import equal, sqrt, where
from typedtensor._kernels.records import Binary, Pointwise, Unary
from typedtensor._ops import _checks
from typedtensor._ops._pointwise import unary
from typedtensor._ops._typing import DT, Dev
from typedtensor._ops.join import concat
from typedtensor._ops.reduce import NTH_ROOT, ROOT
from typedtensor._rules import searching

if TYPE_CHECKING:
    from typedtensor._tensor import AnyTensor, Tensor

_BLOCK = 2**18  # differences at a time, which stay in the cache
_BY_PRODUCT = 2**20  # differences, past which Euclidean distances come from a matrix product

_GAP = Pointwise(lambda a, b: abs(a - b))
_SQUARED_GAP = Pointwise(lambda a, b: (a - b) * (a - b))
_GAP_TO_THE = Binary(
    value=lambda a, b, p: abs(a - b) ** p,
    left=lambda a, b, p, y: where(equal(a, b), 0, p * sign(a - b) * abs(a - b) ** (p - 1)),
    right=lambda a, b, p, y: where(equal(a, b), 0, p * sign(b - a) * abs(a - b) ** (p - 1)),
)
# What is left of |a|^2 + |b|^2 - 2 a.b for two equal points is only rounding.
_ROOT_ABOVE_NOISE = Unary(
    value=lambda square, a_noise, b_noise: where(square < a_noise + b_noise, 0, sqrt(square)),
    derivative=lambda square, a_noise, b_noise, y: where(equal(y, 0), 0, 0.5 / y),
)


def _by_product(a: AnyTensor, b: AnyTensor) -> AnyTensor:
    middle = fixed(b).nan_to_num(0, 0, 0).mean(-2, keepdims=True)  # the nearer to 0, the less cancels
    a, b = a - middle, b - middle
    a_square, b_square = a.square().sum(-1, keepdims=True), b.square().sum(-1, keepdims=True)
    last = [(0, 0)] * (a.ndim - 1)
    left = concat([-2 * a, a_square.pad([*last, (0, 1)], 1)], -1)
    right = concat([b, b_square.pad([*last[: b.ndim - 1], (1, 0)], 1)], -1)
    rounding = 2.0 ** (-49 if a.dtype is float64 else -20)
    return unary("cdist", _ROOT_ABOVE_NOISE, left @ right.mT, fixed(a_square) * rounding, fixed(b_square).mT * rounding)


def _by_differences(a: AnyTensor, b: AnyTensor, p: float) -> AnyTensor:
    a, b = a.unsqueeze(-2), b.unsqueeze(-3)
    if p == math.inf and a.shape[-1]:
        return unary("cdist", _GAP, a, b).max(-1)
    if p in (1, math.inf):
        return unary("cdist", _GAP, a, b).sum(-1)
    if p == 2:
        return unary("cdist", ROOT, unary("cdist", _SQUARED_GAP, a, b).sum(-1))
    return unary("cdist", NTH_ROOT, unary("cdist", _GAP_TO_THE, a, b, p).sum(-1), p)


def cdist(a: Tensor[Any, DT, Dev, Any], b: Tensor[Any, DT, Dev, Any], p: float = 2) -> Tensor[Any, DT, Dev, Any]:
    """The p-norm distance from each row of (..., N, D) to each row of (..., M, D). Where it is 0, so is its gradient.

    Once there are over a million differences, those for p = 2 come from a matrix product. In float32, that makes 0 of
    a distance which is under about a thousandth of the two points' distance from the mean of `b`.

    >>> tt.cdist(tt.tensor([[0.0, 0.0], [3.0, 0.0]]), tt.tensor([[3.0, 4.0]])).tolist()
    [[5.0], [4.0]]
    """
    dtype = _checks.operands("cdist", a, _checks.tensor("cdist", b))
    work = math.prod(searching.cdist(a.shape, b.shape)) * a.shape[-1]
    if not _checks.number("cdist", p) > 0:
        raise ValueError(f"cdist: p must be above 0, not {p}")
    points, others = (x.astype(computed_as(dtype)) for x in (a, b))
    if p == 2 and work > _BY_PRODUCT:
        return _by_product(points, others).astype(dtype)
    blocks = points.split(max(1, _BLOCK * a.shape[-2] // work), -2) if work > _BLOCK else [points]
    return concat([_by_differences(block, others, float(p)) for block in blocks], -2).astype(dtype)


def cosine_similarity(
    a: Tensor[Any, DT, Dev, Any], b: Tensor[Any, DT, Dev, Any], axis: int = -1, eps: float = 1e-8
) -> Tensor[Any, DT, Dev, Any]:
    """The cosine of the angle between the vectors along an axis. The two broadcast, and a length is at least `eps`.

    >>> tt.cosine_similarity(tt.tensor([[2.0, 0.0], [0.0, 3.0]]), tt.tensor([1.0, 0.0])).tolist()
    [1.0, 0.0]
    """
    name = "cosine_similarity"
    dtype, eps = _checks.operands(name, a, _checks.tensor(name, b)), _checks.number(name, eps)
    searching.cosine_similarity(a.shape, b.shape, axis)
    shape = _rules.broadcast(name, a.shape, b.shape)
    back = _rules.axis_index(name, shape, axis) - len(shape)
    vectors = (shape[back],) + (1,) * (-1 - back)
    u, v = (x.astype(computed_as(dtype)).broadcast_to(_rules.broadcast(name, x.shape, vectors)) for x in (a, b))
    return ((u * v).sum(back) / u.norm(back).clip(eps) / v.norm(back).clip(eps)).astype(dtype)
