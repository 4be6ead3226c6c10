# CuPy ships no types. These cover only what typedtensor calls, and stubtest checks them against the real package.

from typing import Any

import numpy as np
from cupy import cuda as cuda
from numpy.typing import DTypeLike
from typing_extensions import CapsuleType, disjoint_base

@disjoint_base
class ndarray:
    def __new__(
        cls,
        shape: tuple[int, ...],
        dtype: DTypeLike = ...,
        memptr: cuda.MemoryPointer | None = None,
        strides: tuple[int, ...] | None = None,
    ) -> ndarray: ...
    @property
    def data(self) -> cuda.MemoryPointer: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def strides(self) -> tuple[int, ...]: ...
    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> CapsuleType: ...

def from_dlpack(array: object, *, device: None = None, copy: bool | None = None) -> ndarray: ...
