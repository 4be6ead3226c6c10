"""Runs an elementwise record on tensors, and saves just what its derivatives read."""

from __future__ import annotations

from collections.abc import Sequence
from types import MethodType
from typing import TYPE_CHECKING

from typedtensor import _rules, _tensor
from typedtensor._dtypes import DType, bool_
from typedtensor._kernels.buffer import Buffer, Dims, Operand
from typedtensor._kernels.records import Derivative, Pointwise
from typedtensor._ops import _checks
from typedtensor._ops._record import WEIGHT, record

if TYPE_CHECKING:
    from typedtensor._kernels.backend import Backend
    from typedtensor._tensor import AnyTensor

# For each tensor operand, None if it wants no gradient, and else its derivative and the values that this reads.
_Saved = list[tuple[Derivative, list[Operand]] | None]


def apply(name: str, op: Pointwise, args: Sequence[AnyTensor | float], shape: Dims, dtype: type[DType]) -> AnyTensor:
    """`op` of checked arguments, of which at least one is a tensor. Plain loops are faster here than comprehensions."""
    values: list[Operand] = []
    tensors: list[AnyTensor] = []
    places: list[int | None] = []  # of the tensors that want a gradient
    for arg in args:
        if isinstance(arg, _tensor.Tensor):
            tensors.append(arg)
            places.append(len(values) if arg._state >= WEIGHT and arg._ghost is not None else None)
            values.append(arg._data)
        else:
            values.append(arg)
    y = tensors[0]._device._backend.elementwise.forward(op, values, shape, dtype)
    if dtype.kind != "float":
        return record(name, y, tensors, None)

    saved: _Saved = []
    for place in places:
        if place is None:
            saved.append(None)
            continue
        derivative, reads = op.derivatives[place], []
        for read in derivative.reads:
            reads.append(values[read] if read < len(values) else y)
        saved.append((derivative, reads))
    return record(name, y, tensors, MethodType(_backward, saved))  # a cheaper `partial`


def _backward(saved: _Saved, backend: Backend, grad: Buffer, needs: Sequence[bool]) -> list[Buffer | None]:
    grads: list[Buffer | None] = []
    for each in saved:
        if each is None or not needs[len(grads)]:
            grads.append(None)
        else:
            derivative, reads = each
            grads.append(grad if derivative.passes_through else backend.elementwise.backward(derivative, grad, reads))
    return grads


def on_floats(
    name: str, op: Pointwise, x: AnyTensor, *parameters: float, dtype: type[DType] | None = None
) -> AnyTensor:
    data = x._data
    if data.dtype.kind != "float":
        raise _checks.wrong_kind(name, "float", data.dtype)
    return apply(name, op, (x, *parameters), data.shape, dtype or data.dtype)


def on_numbers(name: str, op: Pointwise, x: AnyTensor, *parameters: float) -> AnyTensor:
    data = x._data
    if data.dtype is bool_:
        raise _checks.wrong_kind(name, "number", bool_)
    return apply(name, op, (x, *parameters), data.shape, data.dtype)


def binary(name: str, op: Pointwise, a: AnyTensor | float, b: AnyTensor | float, takes: _rules.Kind) -> AnyTensor:
    """`op` of two tensors, or of a tensor and a number."""
    x = a if isinstance(a, _tensor.Tensor) else _checks.tensor(name, b)
    shape, dtype = x._data.shape, x._data.dtype
    if takes != dtype.kind and (takes != "number" or dtype is bool_):
        raise _checks.wrong_kind(name, takes, dtype)
    if x is not a:
        a = _checks.scalar(name, a, dtype)
    elif not isinstance(b, _tensor.Tensor):
        b = _checks.scalar(name, b, dtype)
    else:
        if b._data.dtype is not dtype or b._device is not x._device:
            _checks.alike(name, x, b)
        if b._data.shape != shape:
            shape = _rules.broadcast(name, shape, b._data.shape)
    return apply(name, op, (a, b), shape, dtype)
