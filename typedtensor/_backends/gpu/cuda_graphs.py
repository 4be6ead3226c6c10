"""Records CUDA graphs, by capturing what is sent to a stream of its own."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Callable, Hashable, Sequence
from ctypes import c_int, c_int64, c_size_t, c_void_p
from typing import TYPE_CHECKING

import cupy

from typedtensor._errors import DeviceError
from typedtensor._kernels.buffer import Buffer

if TYPE_CHECKING:
    from typedtensor._backends.gpu.cuda import Cublas

_WORKSPACE = 32 << 20  # bytes, as NVIDIA advises for Hopper. Without one, cuBLAS would allocate inside each graph
_MATRICES = (c_void_p, c_int, c_int, c_int64)  # the address, the type, the leading dimension and the stride
_GEMM = (c_void_p, *[c_int] * 5, c_void_p, *_MATRICES, *_MATRICES, c_void_p, *_MATRICES, c_int, c_int, c_int)


def _function(name: str, *parameters: type) -> Callable[..., None]:
    """One of cuBLAS's own, since CuPy's bindings refuse to run during a capture. It is found through those bindings."""
    cublas = cupy.cuda.cublas
    try:
        function = ctypes.CFUNCTYPE(c_int, *parameters)((name, ctypes.CDLL(cublas.__file__)))
    except AttributeError as error:
        raise DeviceError(f"CUDA graphs need cuBLAS's {name}, which only Linux finds through CuPy") from error

    def call(*arguments: int) -> None:
        if status := function(*arguments):
            raise cublas.CUBLASError(status)

    return call


class Capturer:
    """It is made and used with its device current."""

    def __init__(self, blas: Cublas) -> None:
        self._blas, self._stream, self._handle = blas, cupy.cuda.Stream(non_blocking=True), blas.new_handle()
        _function("cublasSetStream_v2", c_void_p, c_void_p)(self._handle, self._stream.ptr)
        self._set_workspace = _function("cublasSetWorkspace_v2", c_void_p, c_void_p, c_size_t)
        self._gemm = _function("cublasGemmStridedBatchedEx", *_GEMM)
        self._workspaces: dict[int, cupy.cuda.MemoryPointer] = {}  # graphs on two streams may run at once
        self._in_use = threading.Lock()

    def key(self, buffers: Sequence[Buffer]) -> Hashable:
        addresses = [x.memory.ptr + x.offset * x.dtype.itemsize for x in buffers]
        return cupy.cuda.get_current_stream().ptr, self._blas.allow_tf32, *addresses

    def record(self, work: Callable[[], None]) -> cupy.cuda.Graph:
        with self._in_use:
            target = cupy.cuda.get_current_stream().ptr
            if target not in self._workspaces:
                self._workspaces[target] = cupy.cuda.alloc(_WORKSPACE)
            self._set_workspace(self._handle, self._workspaces[target].ptr, _WORKSPACE)
            with self._stream, self._blas.diverted(self._gemm, self._handle):
                self._stream.begin_capture()
                try:
                    work()
                finally:
                    graph = self._stream.end_capture()
            return graph
