"""Changes of dtype and of device. Both carry gradients."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from typedtensor._devices import Device
from typedtensor._errors import DeviceError, DTypeError
from typedtensor._kernels.buffer import Buffer
from typedtensor._kernels.replay import through_host
from typedtensor._ops import _checks
from typedtensor._ops._record import (
    record,
)
from typedtensor._ops._typing import DT, Dev, S, ToDev, ToDT, Tp

if TYPE_CHECKING:
    from typedtensor._tensor import AnyTensor, Tensor


def astype(x: Tensor[S, Any, Dev, Tp], dtype: type[ToDT]) -> Tensor[S, ToDT, Dev, Tp]:
    """x as another dtype. A float goes to an integer towards zero, stops at the integer's limits, and NaN gives 0.

    >>> tt.tensor([1.9, -1.9, 300.0]).astype(tt.uint8).tolist()
    [1, 0, 255]
    """
    unchanged: AnyTensor = x
    source = x.dtype
    if dtype is source:
        return unchanged
    if dtype is None:
        raise DTypeError("astype: None is not a dtype")
    y = x._device._backend.cast(x._data, _checks.dtype_or("astype", dtype, source))
    return record("astype", y, (x,), lambda backend, grad, _: (backend.cast(grad, source),))


def transfer(data: Buffer, source: Device, target: Device) -> Buffer:
    """A copy of `data` on another device, by way of the host."""

    def copy(data: Buffer) -> Buffer:
        return target._backend.memory.upload(source._backend.memory.download(data).copy(), data.dtype)

    return through_host(copy, data, source, target)


def to(x: Tensor[S, DT, Any, Tp], device: ToDev) -> Tensor[S, DT, ToDev, Tp]:
    """x on a device. Its gradient comes back to where x is.

    >>> tt.ones((2,)).to(tt.Cpu()).device
    Cpu()
    """
    unchanged: AnyTensor = x
    source = x._device
    if device is source:
        return unchanged
    if not isinstance(device, Device):
        hint = "Change the dtype with .astype(...)." if isinstance(device, type) else 'Write tt.device("cuda:0").'
        raise DeviceError(f"to: {device!r} is not a device. {hint}")
    y = transfer(x._data, source, device)
    return record("to", y, (x,), lambda _, grad, __: (transfer(grad, device, source),), device)
