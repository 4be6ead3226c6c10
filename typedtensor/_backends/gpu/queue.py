"""The one way onto a device: every launch and every BLAS call is a command of the `Queue`."""

from __future__ import annotations

import ctypes
import struct
import threading
from collections.abc import Callable, Sequence
from math import prod
from typing import TYPE_CHECKING

import numpy as np

from typedtensor._backends.gpu.kernel import Kernel
from typedtensor._backends.gpu.runtime import Runtime, Start
from typedtensor._dtypes import DType, float32, float64, int64
from typedtensor._errors import DTypeError
from typedtensor._kernels.backend import Backend
from typedtensor._kernels.buffer import Buffer, Dims, packed_strides
from typedtensor._kernels.sink import Caller
from typedtensor._kernels.traits import index_error

if TYPE_CHECKING:
    from typedtensor._backends.gpu import GpuBackend

# Queues work on buffers of the layouts that it was planned for, and with these numbers.
Command = Callable[[Sequence[Buffer], Sequence[float]], None]
# Called with the hardware, the buffers and the options. It may look only at what `Queue.command` keys it by.
Planner = Callable[..., Kernel | Command]

MAX_VECTOR = 8  # elements; a plan may depend on an offset's remainder by this
_MAX_PLANS = 1 << 14


class Faults:
    """Where kernels leave a bad index, since they cannot raise. Nothing is read back unless one of them has run."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self.buffer = Buffer(runtime.allocate(3 * int64.itemsize), int64, (3,), (1,))
        self.possible = False
        self._clear()

    def _clear(self) -> None:
        self._runtime.write(self.buffer.memory, np.zeros(3, np.int64))

    def check(self) -> None:
        if not self.possible:
            return
        self.possible = False
        record = np.empty(3, np.int64)
        self._runtime.read(self.buffer.memory, 0, record)
        found, index, size = record.tolist()
        if found:
            self._clear()
            error = index_error(index, size)
            error.add_note(f"{self._runtime.name} runs ahead of Python, so the op that met it may be an earlier one")
            raise error


def _fitted(number: float, dtype: type[DType]) -> float:
    """A number as C would convert it, for when `struct` finds it too large."""
    if dtype is int64:
        return ctypes.c_int64(int(number)).value
    with np.errstate(over="ignore"):
        return float(np.float32(number) if dtype is float32 else number)


def _launcher(start: Start, kernel: Kernel, layout: struct.Struct, head: bytes, faults: Faults) -> Command:
    # The closure must not hold the kernel, whose buffers would then never be freed.
    pack, blocks, dtypes = layout.pack, kernel.blocks, tuple(kernel.numbers.values())
    may_fault = "fault" in kernel.writes

    def launch(buffers: Sequence[Buffer], numbers: Sequence[float]) -> None:
        offsets = [x.offset for x in buffers]
        try:
            arguments = pack(head, *offsets, *numbers)
        except (OverflowError, struct.error):
            arguments = pack(head, *offsets, *map(_fitted, numbers, dtypes))
        start(blocks, [x.memory for x in buffers], arguments)
        if may_fault:
            faults.possible = True

    return launch


class Queue(Caller):
    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.hardware = runtime.hardware
        self.faults = Faults(runtime)
        self._commands: dict[object, Command] = {}
        self._built: dict[str, Start] = {}
        self._building = threading.RLock()  # a signal handler may need a kernel while its thread builds one

    def empty(self, shape: Dims, dtype: type[DType]) -> Buffer:
        runtime = self.runtime
        if dtype is float64 and not self.hardware.has_float64:
            raise DTypeError(f"{runtime.name} has no float64: use astype(tt.float32) first")
        # Even an empty buffer gets an address, since a kernel may be given one that it does not read.
        size = (prod(shape) or 1) * dtype.itemsize
        try:
            memory = runtime.allocate(size)
        except MemoryError as error:
            raise MemoryError(
                f"{runtime.name} is out of memory: a {dtype} tensor of shape {shape} needs {size:,} bytes. {error}"
            ) from None
        return Buffer(memory, dtype, shape, packed_strides(shape))

    def command(self, planner: Planner, buffers: Sequence[Buffer], options: tuple[object, ...]) -> Command:
        """What `planner` makes of these buffers, which is worked out once for each set of layouts."""
        key = (planner, options, *[(x.dtype, x.shape, x.strides, x.offset % MAX_VECTOR) for x in buffers])
        command = self._commands.get(key)
        if command is None:
            if len(self._commands) >= _MAX_PLANS:
                self._commands.clear()
            plan = planner(self.hardware, buffers, *options)
            command = self._commands[key] = self._prepare(plan) if isinstance(plan, Kernel) else plan
        return command

    def _prepare(self, kernel: Kernel) -> Command:
        source, layout, head = kernel.render()
        with self._building:
            if source not in self._built:
                self._built[source] = self.runtime.build(kernel.name, source, kernel.threads)
        return _launcher(self._built[source], kernel, layout, head, self.faults)


class GpuFamily:
    """The base of this back end's kernel families."""

    def __init__(self, backend: GpuBackend) -> None:
        self.backend: Backend = backend
        self.gpu = backend
        self.hardware = backend.queue.hardware
        self.fault = backend.queue.faults.buffer

    def run(
        self,
        planner: Planner,
        buffers: Sequence[Buffer],
        options: tuple[object, ...] = (),
        numbers: Sequence[float] = (),
    ) -> None:
        self.backend.sink.launch(self.gpu.queue.command(planner, buffers, options), buffers, numbers)
