"""Ops that join tensors or cut one up."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, Any

from typedtensor import _rules
from typedtensor._core.apply import apply
from typedtensor._core.primitives.layout import PLACE, along
from typedtensor._core.tensor import is_tensor
from typedtensor._kernels.buffer import Dims
from typedtensor._ops import _checks
from typedtensor._ops._typing import DT, Dev, Tp
from typedtensor._ops.slicing import narrow

if TYPE_CHECKING:
    from typedtensor._tensor import AnyTensor, Tensor


def _checked(name: str, tensors: Sequence[AnyTensor]) -> list[AnyTensor]:
    if is_tensor(tensors) or not isinstance(tensors, Iterable):
        raise TypeError(f"{name}: expected a list or tuple of tensors, got {type(tensors).__name__}")
    checked = [_checks.tensor(name, x) for x in tensors]
    if checked:
        _checks.alike(name, *checked)
    return checked


def _join(name: str, tensors: list[AnyTensor], lengths: list[int], shape: Dims, axis: int) -> AnyTensor:
    regions = [
        along(shape, axis, end - length, length) for length, end in zip(lengths, accumulate(lengths), strict=True)
    ]
    return apply(name, PLACE, (shape, tuple(regions), 0), *tensors)


def concat(tensors: Sequence[Tensor[Any, DT, Dev, Any]], axis: int = 0) -> Tensor[Any, DT, Dev, Any]:
    """Join tensors along an axis that they have.

    >>> tt.concat([tt.tensor([1, 2]), tt.tensor([3])]).tolist()
    [1, 2, 3]
    """
    checked = _checked("concat", tensors)
    shape = _rules.concat([x.shape for x in checked], axis)
    return _join("concat", checked, [x.shape[axis] for x in checked], shape, axis)


def stack(tensors: Sequence[Tensor[Any, DT, Dev, Any]], axis: int = 0) -> Tensor[Any, DT, Dev, Any]:
    """Join tensors of one shape along a new axis.

    >>> tt.stack([tt.tensor([1, 2]), tt.tensor([3, 4])], 1).tolist()
    [[1, 3], [2, 4]]
    """
    checked = _checked("stack", tensors)
    shape = _rules.stack([x.shape for x in checked], axis)
    return _join("stack", checked, [1] * len(checked), shape, axis)


def _cut(name: str, x: AnyTensor, shapes: list[Dims], axis: int) -> tuple[AnyTensor, ...]:
    parts = []
    start = 0
    for shape in shapes:
        parts.append(narrow(name, x, axis, start, shape[axis]))
        start += shape[axis]
    return tuple(parts)


def chunk(x: Tensor[Any, DT, Dev, Tp], n: int, axis: int = 0) -> tuple[Tensor[Any, DT, Dev, Tp], ...]:
    """Cut an axis into n equal parts.

    >>> [part.tolist() for part in tt.arange(4).chunk(2)]
    [[0, 1], [2, 3]]
    """
    return _cut("chunk", x, _rules.chunk(x.shape, n, axis), axis)


def split(
    x: Tensor[Any, DT, Dev, Tp], sizes: int | Sequence[int], axis: int = 0
) -> tuple[Tensor[Any, DT, Dev, Tp], ...]:
    """Cut an axis into parts of the given sizes, which must add up to it. One size is for all parts but a shorter last.

    >>> [part.tolist() for part in tt.arange(4).split((1, 3))]
    [[0], [1, 2, 3]]
    >>> [part.tolist() for part in tt.arange(5).split(2)]
    [[0, 1], [2, 3], [4]]
    """
    return _cut("split", x, _rules.split(x.shape, sizes, axis), axis)
