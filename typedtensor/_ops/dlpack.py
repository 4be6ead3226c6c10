"""DLPack, which shares memory with NumPy, PyTorch, JAX and CuPy."""

from __future__ import annotations

import ctypes
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from typedtensor import _tensor
from typedtensor._devices import Cpu
from typedtensor._dtypes import bfloat16
from typedtensor._errors import DeviceError
from typedtensor._ops.interop import from_numpy, from_stored
from typedtensor._types import NoTape

if TYPE_CHECKING:
    from typedtensor._tensor import Tensor

_HOST = 1  # DLPack's kDLCPU
_UINT, _BFLOAT = 1, 4  # its type codes


class Exporter(Protocol):
    # Any: libraries disagree about the keywords and about the types in the pair.
    def __dlpack__(self, *args: Any, **kwargs: Any) -> Any: ...
    def __dlpack_device__(self) -> tuple[Any, Any]: ...


def _type_code(capsule: object) -> ctypes.c_uint8:
    """The type code inside a capsule, in place. NumPy has no bfloat16, so that passes through it as uint16."""
    get_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
    get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    name = get_name(capsule)
    pointer = ctypes.sizeof(ctypes.c_void_p)
    # A versioned capsule starts with a version, two pointers and flags. The tensor, with data, device and rank.
    header = 8 + 2 * pointer + 8 if name == b"dltensor_versioned" else 0
    return ctypes.c_uint8.from_address(get_pointer(capsule, name) + header + pointer + 8 + 4)


class _BfloatAsUint:
    """An exporter as NumPy can read it."""

    def __init__(self, source: Exporter) -> None:
        self.source = source
        self.was_bfloat = False
        self.__dlpack_device__ = source.__dlpack_device__

    def __dlpack__(self, **options: object) -> Any:  # Any: a capsule
        capsule = self.source.__dlpack__(**options)
        code = _type_code(capsule)
        if code.value == _BFLOAT:
            code.value, self.was_bfloat = _UINT, True
        return capsule


def from_dlpack(source: Exporter) -> Tensor[Any, Any, Any, NoTape]:
    """A tensor that shares the memory of another library's array, which the caller must then leave alone.

    >>> import numpy as np
    >>> tt.from_dlpack(np.arange(3)).tolist()
    [0, 1, 2]
    """
    if isinstance(source, _tensor.Tensor):
        raise TypeError("from_dlpack: this is a tensor already. Use .detach() for one with no tape.")
    if not hasattr(source, "__dlpack__"):
        raise TypeError(f"from_dlpack: {type(source).__name__} has no __dlpack__ method. tt.tensor takes any data.")
    kind, _ = source.__dlpack_device__()
    if kind != _HOST:
        raise DeviceError(f"from_dlpack: cannot share the memory of DLPack device type {kind}. Move it to the CPU.")
    readable = _BfloatAsUint(source)
    array = np.from_dlpack(readable)
    return from_stored(array, bfloat16, Cpu()) if readable.was_bfloat else from_numpy(array)


def export_device(x: Tensor[Any, Any, Any, Any]) -> tuple[int, int]:
    return _HOST, 0  # a tensor anywhere else is copied to the host


def export(
    x: Tensor[Any, Any, Any, Any],
    *,
    stream: int | None = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:  # Any: a capsule
    """The consumer must not write to what it gets. A parameter is copied, since it changes."""
    data = x._data
    by_stride = sorted(range(x.ndim), key=lambda axis: -data.strides[axis])
    # Consumers refuse, or crash on, memory with gaps, repeats or negative strides.
    shareable = x._cell is None and data.permute(by_stride).packed
    array = x._device._backend.memory.download(data)
    if copy or not shareable or not array.flags.writeable:
        if copy is False:
            raise BufferError("this tensor cannot be exported without a copy")
        array = array.copy()
    options: dict[str, Any] = {} if max_version is None else {"max_version": max_version, "dl_device": dl_device}
    capsule = array.__dlpack__(**options)
    if x.dtype is bfloat16:
        _type_code(capsule).value = _BFLOAT
    return capsule
