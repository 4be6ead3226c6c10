"""DLPack, which shares memory with NumPy, PyTorch, JAX and CuPy."""

from __future__ import annotations

import ctypes
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from typedtensor._backends.host import STORED_AS
from typedtensor._core.tensor import is_tensor, new_tensor
from typedtensor._devices import Cpu, Cuda, OpenCL
from typedtensor._dtypes import DType, bfloat16, bool_, uint8
from typedtensor._errors import DeviceError, DTypeError
from typedtensor._ops.interop import buffer_to_read, from_numpy, from_stored
from typedtensor._types import NoTape

if TYPE_CHECKING:
    from typedtensor._tensor import Tensor

_HOST, _CUDA, _PINNED_HOST = 1, 2, 3  # DLPack's device types
_UINT, _BFLOAT = 1, 4  # its type codes
_READ_ONLY, _IS_COPIED = 1, 2  # its flags
_POINTER = ctypes.sizeof(ctypes.c_void_p)
_FLAGS_AT = 8 + 2 * _POINTER  # in a versioned capsule, after the version and two pointers. Its tensor follows them


class Exporter(Protocol):
    # Any: libraries disagree about the keywords and about the types in the pair.
    def __dlpack__(self, *args: Any, **kwargs: Any) -> Any: ...
    def __dlpack_device__(self) -> tuple[Any, Any]: ...


def _opened(capsule: object) -> tuple[int, bool]:
    """The address of what a capsule holds, and whether that is the versioned struct."""
    get_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
    get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    name = get_name(capsule)
    return get_pointer(capsule, name), name == b"dltensor_versioned"


def _type_code(capsule: object) -> ctypes.c_uint8:
    """The type code inside a capsule, in place. NumPy has no bfloat16, so that passes through it as uint16."""
    address, versioned = _opened(capsule)
    tensor = address + _FLAGS_AT + 8 if versioned else address
    return ctypes.c_uint8.from_address(tensor + _POINTER + 8 + 4)  # after the data, the device and the rank


def _flagged(capsule: object, copied: bool) -> object:
    """Say that the memory is the consumer's own, or else that it must not be written. The old struct has no flags."""
    address, versioned = _opened(capsule)
    if versioned:
        ctypes.c_uint64.from_address(address + _FLAGS_AT).value = _IS_COPIED if copied else _READ_ONLY
    return capsule


class _BfloatAsUint:
    """An exporter as NumPy and CuPy can read it."""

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
    if is_tensor(source):
        raise TypeError("from_dlpack: this is a tensor already. Use .detach() for one with no tape.")
    if not hasattr(source, "__dlpack__"):
        raise TypeError(f"from_dlpack: {type(source).__name__} has no __dlpack__ method. tt.tensor takes any data.")
    kind, ordinal = source.__dlpack_device__()
    if kind == _CUDA:
        return _from_cuda(_BfloatAsUint(source), Cuda(int(ordinal)))
    if kind not in (_HOST, _PINNED_HOST):
        raise DeviceError(f"from_dlpack: cannot share the memory of DLPack device type {kind}. Move it to the CPU.")
    readable = _BfloatAsUint(source)
    array = np.from_dlpack(readable)
    return from_stored(array, bfloat16, Cpu()) if readable.was_bfloat else from_numpy(array)


def _from_cuda(source: _BfloatAsUint, device: Cuda) -> Tensor[Any, Any, Any, NoTape]:
    from typedtensor._backends.gpu import interchange  # imports CuPy

    array = interchange.receive(source)
    dtypes: dict[object, type[DType]] = {stored: dtype for dtype, stored in STORED_AS.items()}
    dtype = dtypes.get(array.dtype)
    if dtype is None or (dtype is bfloat16 and not source.was_bfloat):
        raise DTypeError(f"from_dlpack: there is no dtype for {array.dtype}. Convert the array first.")
    if 0 in array.shape:  # which may have no address
        return new_tensor(device._backend.memory.empty(array.shape, dtype), device)
    if dtype is bool_:  # whose true must be the byte 1 here
        raw: Tensor[Any, Any, Any, NoTape] = new_tensor(interchange.buffer_of(array, uint8), device)
        if raw.max().item() > 1:
            return raw != 0
    return new_tensor(interchange.buffer_of(array, dtype), device)


def export_device(x: Tensor[Any, Any, Any, Any]) -> tuple[int, int]:
    if isinstance(x._device, Cuda):
        return _CUDA, x._device._ordinal
    return _HOST, 0  # a tensor anywhere else is copied to the host


def export(
    x: Tensor[Any, Any, Any, Any],
    *,
    stream: int | None = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:  # Any: a capsule
    """Shared memory is flagged as read-only, and a copy as a copy. A parameter is copied, since it changes."""
    data = buffer_to_read(x)
    by_stride = sorted(range(x.ndim), key=lambda axis: -data.strides[axis])
    # Consumers refuse, or crash on, memory with gaps, repeats or negative strides.
    shareable = x._variable is None and data.permute(by_stride).packed
    must_copy = bool(copy) or not shareable
    if isinstance(x._device, Cuda) and dl_device in (None, export_device(x)):
        capsule = _export_cuda(x, must_copy, copy, stream, max_version)
    elif dl_device in (None, (_HOST, 0)):
        capsule = _export_host(x, must_copy, copy, max_version)
    else:
        raise BufferError(f"a tensor on {x._device} cannot be exported to DLPack device {dl_device}. Use .to(device).")
    if x.dtype is bfloat16:
        _type_code(capsule).value = _BFLOAT
    return capsule


def _allow_copy(copy: bool | None) -> None:
    if copy is False:
        raise BufferError("this tensor cannot be exported without a copy")


def _export_host(
    x: Tensor[Any, Any, Any, Any], must_copy: bool, copy: bool | None, max_version: tuple[int, int] | None
) -> object:
    array = x._device._backend.memory.download(buffer_to_read(x))
    on_gpu = isinstance(x._device, Cuda | OpenCL)
    if copied := on_gpu or must_copy or not array.flags.writeable:
        _allow_copy(copy)
        array = array if on_gpu else array.copy()  # a GPU's download was one
    return _flagged(array.__dlpack__() if max_version is None else array.__dlpack__(max_version=max_version), copied)


def _export_cuda(
    x: Tensor[Any, Any, Any, Any],
    must_copy: bool,
    copy: bool | None,
    stream: int | None,
    max_version: tuple[int, int] | None,
) -> object:
    from typedtensor._backends.gpu import GpuBackend, interchange

    backend, data = x._device._backend, buffer_to_read(x)
    assert isinstance(backend, GpuBackend)
    backend.queue.faults.check()  # handing a result over is reading it
    if must_copy:
        _allow_copy(copy)
        data = backend.copy(data)
    return _flagged(interchange.export(data, stream, max_version), must_copy)
