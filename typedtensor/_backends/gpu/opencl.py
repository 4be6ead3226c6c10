"""The runtime on pyopencl."""

from __future__ import annotations

import atexit
import threading
import warnings
from collections import deque
from collections.abc import Callable, Sequence

import numpy as np
import pyopencl as cl
from pyopencl.tools import ImmediateAllocator, MemoryPool

from typedtensor._backends.gpu.kernel import source_file
from typedtensor._backends.gpu.runtime import Allocation, Blas, CallLibrary, Graphs, Hardware, Start
from typedtensor._errors import DeviceError
from typedtensor._kernels.traits import HostArray

_SERIAL_BLOCK = 64


def devices() -> list[cl.Device]:
    """Every platform's devices, with the GPUs first."""
    found: list[cl.Device] = []
    try:
        platforms = cl.get_platforms()
    except cl.Error:  # how the loader says that there is none
        return found
    for platform in platforms:
        try:
            found += platform.get_devices()
        except cl.Error:  # a driver without its hardware
            continue
    return sorted(found, key=lambda device: not device.type & cl.device_type.GPU)


def _hardware(device: cl.Device) -> Hardware:
    extensions = device.extensions.split()
    serial = not device.type & cl.device_type.GPU
    largest = 1 << (min(device.max_work_group_size, device.max_work_item_sizes[0]).bit_length() - 1)
    return Hardware(
        processors=device.max_compute_units,
        block=min(_SERIAL_BLOCK if serial else 256, largest),
        serial=serial,
        has_float64="cl_khr_fp64" in extensions,
        has_wide_atomics="cl_khr_int64_base_atomics" in extensions,
        argument_bytes=min(device.max_parameter_size, 4096),
    )


class OpenCLRuntime:
    blas: Blas | None = None
    graphs: Graphs | None = None
    call_library: CallLibrary | None = None

    def __init__(self, ordinal: int) -> None:
        found = devices()
        if not found:
            raise DeviceError(
                "pyopencl finds no OpenCL driver: install your GPU maker's, "
                "or `pip install 'pyopencl[pocl]'` for one that runs on the CPU"
            )
        if ordinal >= len(found):
            listing = ", ".join(f"opencl:{place} ({device.name.strip()})" for place, device in enumerate(found))
            raise DeviceError(f"there is no opencl:{ordinal}: this machine has {listing}")
        device = self._device = found[ordinal]
        self.name = f"opencl:{ordinal}"
        memory = device.global_mem_size / 2**30
        self.description = f"{device.name.strip()}, {memory:.1f} GiB, {device.platform.name.strip()}"
        self.hardware = _hardware(device)
        self._largest = device.max_mem_alloc_size
        try:
            self._context = cl.Context([device])
            self._queue = cl.CommandQueue(self._context)
        except cl.Error as error:
            raise DeviceError(f"the driver of {self.name} ({self.description}) does not start: {error}") from error
        # The queue is in order, so memory can be handed out again while work on it is still waiting.
        self._allocator = ImmediateAllocator(self._queue)
        self._pool = MemoryPool(self._allocator)
        self._peeks: deque[cl.Event] = deque()  # to drop one that has not ended is to wait for it
        self._peeking = threading.RLock()
        # A driver's threads must not still be running kernels when the process takes their memory away.
        atexit.register(self.synchronize)

    def allocate(self, size: int) -> Allocation:
        if size > self._largest:
            raise MemoryError(f"The most that its driver gives in one piece is {self._largest:,} bytes.")
        try:
            if size <= self._largest // 2:
                return self._pool.allocate(size)  # which gives up its spare memory before it fails
            # The pool rounds a size up, which could pass the limit.
            try:
                return self._allocator(size)
            except cl.Error:
                self.empty_pool()
                return self._allocator(size)
        except cl.Error as error:
            raise MemoryError(f"Tensors already hold at least {self._pool.active_bytes:,} bytes ({error}).") from error

    def empty_pool(self) -> None:
        self._pool.free_held()
        self._queue.finish()  # a driver keeps memory until the work that uses it is done

    def _enqueue(self, command: Callable[[], object]) -> None:
        """A driver may put off an allocation until a command uses the memory, and then refuses that command."""
        try:
            command()
        except cl.MemoryError:
            self.empty_pool()
            try:
                command()
            except cl.MemoryError as error:
                held = f"tensors hold at least {self._pool.active_bytes:,} bytes"
                raise MemoryError(f"{self.name} is out of memory: {held} ({error})") from error

    def write(self, memory: Allocation, array: HostArray) -> None:
        self._enqueue(lambda: cl.enqueue_copy(self._queue, memory, array.reshape(-1).view(np.uint8)))

    def read(self, memory: Allocation, start: int, array: HostArray) -> None:
        self._enqueue(lambda: cl.enqueue_copy(self._queue, array, memory, src_offset=start))

    def peek(self, memory: Allocation) -> Callable[[], int]:
        word = np.zeros(1, np.int64)
        event = cl.enqueue_copy(self._queue, word, memory, is_blocking=False)
        with self._peeking:
            self._peeks.append(event)
            while self._peeks and self._peeks[0].command_execution_status <= cl.command_execution_status.COMPLETE:
                self._peeks.popleft()

        def wait() -> int:
            event.wait()
            return int(word[0])

        return wait

    def synchronize(self) -> None:
        self._queue.finish()

    def peers(self) -> None:
        return None

    def build(self, name: str, source: str, threads: int) -> Start:
        kernel = cl.Kernel(self._compile(name, source), name)
        # Told that the last argument is a struct, pyopencl passes it many times faster than if it has to guess.
        kernel.set_scalar_arg_dtypes([None] * (kernel.num_args - 1) + [np.dtype(np.void)])
        queue, block = self._queue, (threads,)
        in_use = threading.Lock()  # a kernel object holds its arguments

        def start(blocks: int, memories: Sequence[Allocation], arguments: bytes) -> None:
            with in_use:
                self._enqueue(lambda: kernel(queue, (blocks * threads,), block, *memories, arguments))

        return start

    def _compile(self, name: str, source: str) -> cl.Program:
        """The driver, or else pyopencl, keeps built programs on disk."""
        source = source_file("prelude.cl") + source
        options = ["-w"]
        if self.hardware.has_float64:
            options.append("-DHAS_F64")
        if self.hardware.has_wide_atomics:
            options.append("-DHAS_WIDE_ATOMICS")
        if self._device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
            options.append("-cl-fp32-correctly-rounded-divide-sqrt")
        if "PoCL 3.0" in self._device.platform.version and self.hardware.has_float64:
            source = source_file("pocl.cl") + source
            options.append("-D_OPENCL_H_")  # the include guard of its own declarations
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", cl.CompilerWarning)  # some drivers report every success
                program = cl.Program(self._context, source)
                program.build(options)
                return program
        except cl.Error as error:
            raise DeviceError(f"{self.name} ({self.description}) cannot build the kernel {name}: {error}") from error
