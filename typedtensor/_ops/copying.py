"""Copying and pickling, which keep a parameter a parameter."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from typedtensor._core.variables import Keeps, is_frozen, is_mutable, is_parameter, new_variable, set_frozen
from typedtensor._devices import Device
from typedtensor._dtypes import DType
from typedtensor._errors import TapeError
from typedtensor._kernels.traits import HostArray
from typedtensor._ops.interop import from_stored, stored_values
from typedtensor._ops.mutable import parameter
from typedtensor._rules.tapes import WEIGHT

if TYPE_CHECKING:
    from typedtensor._tensor import AnyTensor


def duplicate(x: AnyTensor) -> AnyTensor:
    """What `copy.copy` gives. An immutable tensor is its own copy, and so keeps its tape."""
    return like(x, x) if is_mutable(x) else x


def like(original: AnyTensor, values: AnyTensor) -> AnyTensor:
    """`values` in the role of `original`: a parameter, frozen or not, a buffer, or a plain tensor."""
    return _in_role(values, *_role(original))


def _role(x: AnyTensor) -> tuple[str, Keeps]:
    if is_parameter(x):
        return "frozen" if is_frozen(x) else "parameter", None
    return ("buffer", x._variable.keeps) if x._variable is not None and is_mutable(x) else ("plain", None)


def _in_role(values: AnyTensor, role: str, keeps: Keeps) -> AnyTensor:
    if role in ("plain", "buffer"):
        return values.detach() if role == "plain" else new_variable("buffer", values, trainable=False, keeps=keeps)
    out = parameter(values)
    set_frozen(out, role == "frozen")
    return out


def pickled(x: AnyTensor) -> tuple[Callable[..., AnyTensor], tuple[object, ...]]:
    if x._state >= WEIGHT and not is_mutable(x):
        raise TapeError("pickle: a tape cannot be saved with its tensor. Use .detach() to save the values alone.")
    return _unpickle, (np.array(stored_values(x), order="C"), x.dtype, x.device, *_role(x))


def _unpickle(stored: HostArray, dtype: type[DType], device: Device, role: str, keeps: Keeps = None) -> AnyTensor:
    return _in_role(from_stored(stored, dtype, device), role, keeps)
