from collections.abc import Sequence
from typing import Any, Never

from cupy.cuda import runtime as runtime
from cupy_backends.cuda.api import driver as driver
from cupy_backends.cuda.libs import cublas as cublas
from cupy_backends.cuda.libs import nvrtc as nvrtc
from numpy.typing import NDArray
from typing_extensions import disjoint_base

@disjoint_base
class MemoryPointer:
    def __init__(self, *args: Never, **kwargs: Never) -> None: ...
    @property
    def ptr(self) -> int: ...
    @property
    def device_id(self) -> int: ...
    def __add__(self, offset: int, /) -> MemoryPointer: ...

def alloc(size: int) -> MemoryPointer: ...

@disjoint_base
class MemoryPool:
    def __init__(self, *args: Never, **kwargs: Never) -> None: ...
    def free_all_blocks(self, stream: Stream | None = None) -> None: ...

class Stream:
    ptr: int
    def __init__(
        self, null: bool = False, non_blocking: bool = False, ptds: bool = False, priority: int | None = None
    ) -> None: ...
    def synchronize(self) -> None: ...

def get_current_stream(device_id: int = -1) -> Stream: ...

@disjoint_base
class Function:
    def __init__(self, *args: Never, **kwargs: Never) -> None: ...
    def __call__(
        self,
        grid: tuple[int, int, int],
        block: tuple[int, int, int],
        args: Sequence[MemoryPointer | NDArray[Any]],
        /,
    ) -> None: ...

@disjoint_base
class Module:
    def __init__(self, *args: Never, **kwargs: Never) -> None: ...
    def load(self, cubin: bytes) -> None: ...
    def get_function(self, name: str) -> Function: ...
