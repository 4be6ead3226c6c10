"""Checks of an op's arguments, other than their shapes."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from typedtensor import _rules
from typedtensor._core.tensor import TensorBase, is_tensor
from typedtensor._devices import Cpu, Device
from typedtensor._dtypes import DTYPES, DType, bool_
from typedtensor._errors import DeviceError, DTypeError
from typedtensor._kernels.formulas import limits
from typedtensor._rules.ops import ACCEPTS, OPS, Op

if TYPE_CHECKING:
    from typedtensor._tensor import AnyTensor

# PyTorch has the axis first in these.
_INDEX_THEN_AXIS = ("gather", "scatter", "scatter_add", "scatter_reduce", "index_add", "take", "select")

_Choice = TypeVar("_Choice", bound=str)


def tensor(op: str, x: object) -> AnyTensor:
    if isinstance(x, TensorBase):
        return x  # type: ignore[return-value]  # as `is_tensor` would tell, which costs a call
    if isinstance(x, list | tuple) and x and is_tensor(x[0]):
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


def alike(op: str, x: AnyTensor, *others: AnyTensor | None) -> type[DType]:
    """The dtype of tensors that must share it, and their device."""
    dtype = tensor(op, x)._data.dtype
    for other in others:
        if other is not None:
            same_device(op, x, other)
            if other._data.dtype is not dtype:
                raise DTypeError(_rules.dtype_mismatch(op, dtype, other._data.dtype))
    return dtype


@cache
def dtype_rule(name: str, dtype: type[DType]) -> tuple[str, type[DType]]:
    """What errors call an op, and the dtype that it gives. A layer, which the table of ops lacks, takes floats."""
    op = OPS.get(name) or Op(name, takes="float")
    if op.takes and dtype.kind not in ACCEPTS[op.takes]:
        raise wrong_kind(op.label, op.takes, dtype)
    return op.label, op.result_dtype(dtype)


def operands(op: str, x: AnyTensor, *others: AnyTensor | None) -> type[DType]:
    """The dtype that an op gives for tensors which must be `alike`."""
    return dtype_rule(op, alike(op, x, *others))[1]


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
    if is_tensor(value):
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
        return value * 1.0  # float() and int() would read a dynamic size of an export, where arithmetic follows it
    if isinstance(value, float):
        raise DTypeError(_rules.scalar_mismatch(op, dtype))
    low, high = limits(dtype)
    if not low <= value <= high:
        raise DTypeError(f"{op}: {value} does not fit in {dtype}. Convert the tensor with .astype(...) first")
    return value + 0


def beside(op: str, x: AnyTensor, other: object) -> AnyTensor | float:
    """A tensor that is `alike` x, or a number that takes its dtype."""
    if not is_tensor(other):
        return scalar(op, other, x.dtype)
    alike(op, x, other)
    return other


def dtype_or(op: str, dtype: type[DType] | None, default: type[DType] | None = None) -> type[DType]:
    """The dtype that was asked for. The default is by default the one in the table of ops."""
    if dtype is None:
        return default or OPS[op].result_dtype(DType)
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
