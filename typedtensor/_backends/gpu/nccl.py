"""Sums over the cards of several processes, with no trip through the host."""

from __future__ import annotations

import socket
import warnings
from collections.abc import Callable

import cupy
from cupy.cuda import runtime

from typedtensor._backends.gpu.cuda_context import on_device
from typedtensor._dtypes import float64
from typedtensor._kernels.buffer import Buffer


class Nccl:
    def __init__(self, ordinal: int) -> None:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # CuPy's, that the library is not installed
            from cupy.cuda import nccl
        self._nccl, self._ordinal = nccl, ordinal
        self.address = f"{socket.gethostname()} {runtime.deviceGetPCIBusId(ordinal)}" if nccl.available else None

    def invitation(self) -> bytes:
        return self._nccl.get_unique_id()

    def join(self, invitation: bytes, rank: int, size: int) -> Callable[[Buffer], None]:
        nccl = self._nccl
        cupy.get_default_memory_pool().free_all_blocks()  # NCCL allocates outside the pool
        communicator = on_device(self._ordinal, nccl.NcclCommunicator)(size, invitation, rank)

        def add_up(x: Buffer) -> None:
            start = x.memory.ptr + x.offset * x.dtype.itemsize
            kind = nccl.NCCL_FLOAT64 if x.dtype is float64 else nccl.NCCL_FLOAT32
            communicator.allReduce(start, start, x.size, kind, nccl.NCCL_SUM, cupy.cuda.get_current_stream().ptr)

        return on_device(self._ordinal, add_up)
