"""Runs an elementwise record on tensors."""

from __future__ import annotations

from typing import TYPE_CHECKING

from typedtensor import _rules
from typedtensor._core.apply import apply
from typedtensor._core.primitives.elementwise import MAP
from typedtensor._core.tensor import TensorBase
from typedtensor._kernels.records import Pointwise
from typedtensor._ops import _checks

if TYPE_CHECKING:
    from typedtensor._tensor import AnyTensor


def unary(name: str, op: Pointwise, x: AnyTensor, *parameters: AnyTensor | float) -> AnyTensor:
    """`op` of a tensor, and of further arguments that have been checked."""
    label, dtype = _checks.dtype_rule(name, x._data.dtype)
    return apply(label, MAP, (op, dtype), x, *parameters)


def binary(name: str, op: Pointwise, a: AnyTensor | float, b: AnyTensor | float) -> AnyTensor:
    """`op` of two tensors, or of a tensor and a number."""
    x = a if isinstance(a, TensorBase) else _checks.tensor(name, b)
    data = x._data
    label, dtype = _checks.dtype_rule(name, data.dtype)
    if x is not a:
        a = _checks.scalar(label, a, data.dtype)
    elif not isinstance(b, TensorBase):
        b = _checks.scalar(label, b, data.dtype)
    else:
        if b._data.dtype is not data.dtype or b._device is not x._device:
            _checks.alike(label, x, b)
        if b._data.shape != data.shape:
            _rules.broadcast(label, data.shape, b._data.shape)
    return apply(label, MAP, (op, dtype), a, b)
