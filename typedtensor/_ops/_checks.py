"""Checks of an op's arguments, other than their shapes."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeVar

import numpy as np

from typedtensor import _rules, _tensor
from typedtensor._devices import Cpu, Device
from typedtensor._dtypes import DTYPES, DType, bool_
from typedtensor._errors import DeviceError, DTypeError
from typedtensor._kernels.formulas import limits

if TYPE_CHECKING:
    from typedtensor._kernels.backend import Backend
    from typedtensor._tensor import AnyTensor

# PyTorch has the axis first in these.
_INDEX_THEN_AXIS = ("gather", "scatter_add", "take", "select")

_Choice = TypeVar("_Choice", bound=str)


def tensor(op: str, x: object) -> AnyTensor:
    if isinstance(x, _tensor.Tensor):
        return x
    if isinstance(x, list | tuple) and x and isinstance(x[0], _tensor.Tensor):
        hint = "Unpack it, as in output, state = layer(x)" if isinstance(x, tuple) else "Join them with tt.stack"
        raise TypeError(f"{op}: expected a tensor, got a {type(x).__name__} of tensors. {hint}.")
    hint = ". Convert it with tt.tensor(...)" if isinstance(x, np.ndarray | list | tuple) else ""
    raise TypeError(f"{op}: expected a tensor, got {type(x).__name__}{hint}")


def same_device(op: str, x: AnyTensor, other: AnyTensor) -> None:
    if tensor(op, other)._device is not x._device:
        raise DeviceError(_rules.device_mismatch(op, _device_name(x, other), _device_name(other, x)))


def _device_name(x: AnyTensor, other: AnyTensor) -> str:
    """x's device as mypy names it, with the ordinal only where that is the difference."""
    return repr(x._device) if type(x._device) is type(other._device) else type(x._device).__name__


def alike(op: str, x: AnyTensor, *others: AnyTensor | None) -> Backend:
    """The back end of tensors that must share a dtype and a device."""
    dtype = tensor(op, x)._data.dtype
    for other in others:
        if other is not None:
            same_device(op, x, other)
            if other._data.dtype is not dtype:
                raise DTypeError(_rules.dtype_mismatch(op, dtype, other._data.dtype))
    backend: Backend = x._device._backend
    return backend


def floats(op: str, x: AnyTensor, *others: AnyTensor | None) -> Backend:
    """As `alike`, for an op that takes only floats."""
    backend = alike(op, x, *others)
    if x._data.dtype.kind != "float":
        raise wrong_kind(op, "float", x._data.dtype)
    return backend


def index(op: str, x: AnyTensor, index: AnyTensor) -> None:
    if op in _INDEX_THEN_AXIS and isinstance(index, int):
        raise TypeError(f"{op}: the index tensor comes first and the axis last, as in x.{op}(index, ..., axis={index})")
    same_device(op, x, index)
    if index._data.dtype.kind != "int":
        raise wrong_kind(op, "index", index._data.dtype)


def mask(op: str, x: AnyTensor, mask: AnyTensor) -> None:
    same_device(op, x, mask)
    if mask._data.dtype is not bool_:
        raise wrong_kind(op, "bool", mask._data.dtype)


def wrong_kind(op: str, wanted: _rules.Kind, dtype: type[DType]) -> DTypeError:
    return DTypeError(_rules.wrong_dtype(op, dtype, wanted))


def number(op: str, value: object) -> float:
    """A Python or NumPy number as a Python one."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, int | float):
        return value
    if isinstance(value, _tensor.Tensor):
        raise TypeError(
            f"{op}: expected a number, got a tensor. Read it with .item(), or keep it a tensor with an op that takes"
            " one, such as tt.where or tt.maximum."
        )
    hint = ". Convert it with tt.tensor(...)" if isinstance(value, np.ndarray | list | tuple) else ""
    raise TypeError(f"{op}: expected a number, got {type(value).__name__}{hint}")


def flag(op: str, name: str, value: object) -> bool:
    """Only a real bool will do, or `x.sum(0, 1)` would take its second axis for `keepdims`."""
    if isinstance(value, bool | np.bool_):
        return bool(value)
    raise TypeError(f"{op}: {name} must be True or False, not {value!r}")


def choice(op: str, name: str, value: _Choice, *choices: str) -> _Choice:
    if not isinstance(value, str) or value not in choices:
        *others, last = (f'"{each}"' for each in choices)
        raise ValueError(f"{op}: {name} is {', '.join(others)} or {last}, not {value!r}")
    return value


def scalar(op: str, value: object, dtype: type[DType]) -> float:
    """A number that takes `dtype`, if it can."""
    value = number(op, value)
    if dtype.kind == "float":
        return float(value)
    if isinstance(value, float):
        raise DTypeError(_rules.scalar_mismatch(op, dtype))
    low, high = limits(dtype)
    if not low <= value <= high:
        raise DTypeError(f"{op}: {value} does not fit in {dtype}. Convert the tensor with .astype(...) first")
    return int(value)


def dtype_or(op: str, dtype: type[DType] | None, default: type[DType]) -> type[DType]:
    if dtype is None:
        return default
    if not any(dtype is known for known in DTYPES):
        names = ", ".join(f"tt.{known}" for known in DTYPES)
        raise DTypeError(f"{op}: {dtype!r} is not a dtype. The dtypes are {names}")
    return dtype


def device_or_cpu(op: str, device: Device | None) -> Device:
    if device is None:
        return Cpu()
    if not isinstance(device, Device):
        raise DeviceError(f'{op}: {device!r} is not a device. Write tt.Cpu(), tt.Cuda(0) or tt.device("cuda:0")')
    return device
