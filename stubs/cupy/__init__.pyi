# CuPy ships no types. These cover only what typedtensor calls, and stubtest checks them against the real package.

from typing import Any

import numpy as np
from cupy import cuda as cuda
from typing_extensions import CapsuleType

class ndarray:
    # The real class hides its parameters: shape, dtype, memptr and strides.
    def __init__(self, *args: object, **kwargs: object) -> None: ...
    def __new__(cls, *args: object, _obj: None = None, _no_init: bool = False, **kwargs: object) -> ndarray: ...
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
def get_default_memory_pool() -> cuda.MemoryPool: ...
