"""Copies between the host and a CUDA device that do not make the host wait for the work before them."""

from __future__ import annotations

import ctypes
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress

import cupy
from cupy.cuda import runtime

from typedtensor._kernels.traits import HostArray

_WORTH_A_STREAM = 1 << 18  # bytes; a smaller copy takes less time than the calls that would let it overlap
_MOST_HELD = 1 << 28  # bytes of page-locked memory in copies that are under way


def _copy(destination: int, source: int, size: int, direction: int) -> None:
    runtime.memcpyAsync(destination, source, size, direction, cupy.cuda.get_current_stream().ptr)


def _mark() -> cupy.cuda.Event:
    return cupy.cuda.get_current_stream().record(cupy.cuda.Event(disable_timing=True))


class Copies:
    """Its methods are called with its device current."""

    def __init__(self) -> None:
        self._stream = cupy.cuda.Stream(non_blocking=True)
        # Each copy's end, its bytes, and the memory that must not go back to its pool before then.
        self._under_way: deque[tuple[cupy.cuda.Event, int, object]] = deque()
        self._held = 0
        self._lock = threading.RLock()

    def write(self, memory: cupy.cuda.MemoryPointer, array: HostArray) -> None:
        size = array.nbytes
        if size > _MOST_HELD // 2:
            # CUDA stages ordinary memory before it returns, but reads page-locked memory later, and this may be either.
            _copy(memory.ptr, array.ctypes.data, size, runtime.memcpyHostToDevice)
            self.synchronize()
            return
        self._release(room=size)
        pinned, staged = cupy.cuda.alloc_pinned_memory(size), None
        ctypes.memmove(pinned.ptr, array.ctypes.data, size)
        if size >= _WORTH_A_STREAM:
            # Queued work may still use what the pool gave as `memory`. So the slow copy, which runs beside that work,
            # goes to memory of the other stream's own.
            with suppress(MemoryError), self._stream:
                staged = cupy.cuda.alloc(size)
                _copy(staged.ptr, pinned.ptr, size, runtime.memcpyHostToDevice)
        if staged is None:
            _copy(memory.ptr, pinned.ptr, size, runtime.memcpyHostToDevice)
        else:
            cupy.cuda.get_current_stream().wait_event(self._stream.record(cupy.cuda.Event(disable_timing=True)))
            _copy(memory.ptr, staged.ptr, size, runtime.memcpyDeviceToDevice)
        self._hold(size, pinned, staged)

    def read(self, memory: cupy.cuda.MemoryPointer, start: int, array: HostArray) -> None:
        _copy(array.ctypes.data, memory.ptr + start, array.nbytes, runtime.memcpyDeviceToHost)
        self.synchronize()

    def peek(self, memory: cupy.cuda.MemoryPointer) -> Callable[[], int]:
        self._release(room=8)
        pinned = cupy.cuda.alloc_pinned_memory(8)
        _copy(pinned.ptr, memory.ptr, 8, runtime.memcpyDeviceToHost)
        end = self._hold(8, pinned)

        def wait() -> int:
            end.synchronize()
            return ctypes.c_int64.from_address(pinned.ptr).value

        return wait

    def synchronize(self) -> None:
        cupy.cuda.get_current_stream().synchronize()
        self._release(room=0)

    def _hold(self, size: int, *memories: object) -> cupy.cuda.Event:
        end = _mark()
        with self._lock:
            self._under_way.append((end, size, memories))
            self._held += size
        return end

    def _release(self, room: int) -> None:
        """Let go of the copies that have ended, and wait for more while there is no room for so many bytes."""
        with self._lock:
            while self._under_way and (self._held + room > _MOST_HELD or self._under_way[0][0].done):
                self._under_way[0][0].synchronize()
                self._held -= self._under_way.popleft()[1]
