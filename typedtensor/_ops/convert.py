"""Changes of dtype and of device. Both carry gradients."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from typedtensor._core.apply import apply
from typedtensor._core.primitives.effects import TRANSFER, Trip
from typedtensor._core.primitives.elementwise import MAP
from typedtensor._devices import Device
from typedtensor._errors import DeviceError, DTypeError
from typedtensor._kernels.formulas import IDENTITY
from typedtensor._ops import _checks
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
    return apply("astype", MAP, (IDENTITY, _checks.dtype_or("astype", dtype, source)), x)


def to(x: Tensor[S, DT, Any, Tp], device: ToDev) -> Tensor[S, DT, ToDev, Tp]:
    """x on a device. Its gradient comes back to where x is.

    >>> tt.ones((2,)).to(tt.Cpu()).device
    Cpu()
    """
    unchanged: AnyTensor = x
    source = x._device
    if device is source:
        return unchanged
    check_target(device)
    return apply("to", TRANSFER, Trip(source, device), x)


def check_target(device: object) -> None:
    """PyTorch's `to` also takes a dtype or a name."""
    if not isinstance(device, Device):
        hint = "Change the dtype with .astype(...)." if isinstance(device, type) else 'Write tt.device("cuda:0").'
        raise DeviceError(f"to: {device!r} is not a device. {hint}")
