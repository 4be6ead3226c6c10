"""Einstein summation, as a chain of batched matrix products."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from typedtensor import _rules
from typedtensor._ops import _checks
from typedtensor._ops._typing import DT, Dev

if TYPE_CHECKING:
    from typedtensor._tensor import AnyTensor, Tensor


def einsum(spec: str, *tensors: Tensor[Any, DT, Dev, Any]) -> Tensor[Any, DT, Dev, Any]:
    """Multiply tensors whose axes carry the letters in `spec`, and sum over the letters that the output lacks.

    As in NumPy, `...` stands for any dims, a repeated letter takes a diagonal, and with no `->` the output has the
    letters that stand once. Tensors are multiplied from left to right.

    >>> a = tt.tensor([[1.0, 2.0], [3.0, 4.0]])
    >>> tt.einsum("ij,kj->ik", a, a).tolist()
    [[5.0, 11.0], [11.0, 25.0]]
    >>> tt.einsum("...ii->...", a).item()
    5.0
    """
    shapes = [_checks.tensor("einsum", x).shape for x in tensors]
    shape = _rules.einsum(spec, *shapes)
    _checks.operands("einsum", *tensors)
    parsed = _rules.parse_einsum(spec, *shapes)
    terms = [_distinct_axes(x, labels) for x, labels in zip(tensors, parsed.inputs, strict=True)]
    result, labels = terms.pop(0)
    while terms:
        other, other_labels = terms.pop(0)
        needed = parsed.output + "".join(later for _, later in terms)
        left, right = _sum_out(result, labels, needed + other_labels), _sum_out(other, other_labels, needed + labels)
        result, labels = _contract(*left, *right, needed)
    result, labels = _sum_out(result, labels, parsed.output)
    return result.permute([labels.index(label) for label in parsed.output if label in labels]).reshape(shape)


def _distinct_axes(x: AnyTensor, labels: str) -> tuple[AnyTensor, str]:
    """x with one axis for each label: repeats become a diagonal, and axes of size 1, which broadcast, go."""
    kept = [(label, size) for label, size in zip(labels, x.shape, strict=True) if size != 1]
    if len(kept) < len(labels):
        x, labels = x.reshape([size for _, size in kept]), "".join(label for label, _ in kept)
    for label in dict.fromkeys(labels):
        while labels.count(label) > 1:
            pair = labels.index(label), labels.rindex(label)
            others, size = [axis for axis in range(x.ndim) if axis not in pair], x.shape[pair[0]]
            x = x.permute(*others, *pair).flatten(-2)[..., :: size + 1]
            labels = "".join(labels[axis] for axis in others) + label
    return x, labels


def _sum_out(x: AnyTensor, labels: str, needed: str) -> tuple[AnyTensor, str]:
    axes = [axis for axis, label in enumerate(labels) if label not in needed]
    return x.sum(axes) if axes else x, "".join(label for label in labels if label in needed)


def _contract(a: AnyTensor, a_labels: str, b: AnyTensor, b_labels: str, needed: str) -> tuple[AnyTensor, str]:
    sizes = dict(zip(a_labels + b_labels, a.shape + b.shape, strict=True))
    batch = "".join(label for label in a_labels if label in b_labels and label in needed)
    inner = "".join(label for label in a_labels if label in b_labels and label not in needed)
    rows = "".join(label for label in a_labels if label not in b_labels)
    columns = "".join(label for label in b_labels if label not in a_labels)

    def grouped(x: AnyTensor, labels: str, *groups: str) -> AnyTensor:
        ordered = x.permute([labels.index(label) for label in "".join(groups)])
        return ordered.reshape([math.prod(sizes[label] for label in group) for group in groups])

    product = grouped(a, a_labels, batch, rows, inner) @ grouped(b, b_labels, batch, inner, columns)
    return product.reshape([sizes[label] for label in batch + rows + columns]), batch + rows + columns
