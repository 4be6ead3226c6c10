"""The one way onto a device: every launch and every BLAS call is a command of the `Queue`."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from math import prod
from typing import TYPE_CHECKING, Any

from typedtensor._backends.gpu.bundling import Call, bundled
from typedtensor._backends.gpu.faults import Faults
from typedtensor._backends.gpu.kernel import Kernel, Source
from typedtensor._backends.gpu.launcher import Launcher
from typedtensor._backends.gpu.runtime import Runtime, Start
from typedtensor._dtypes import DType, float64
from typedtensor._errors import DTypeError
from typedtensor._kernels.backend import Backend
from typedtensor._kernels.buffer import Buffer, Dims, packed_strides
from typedtensor._kernels.sink import Launch, Sink

if TYPE_CHECKING:
    from typedtensor._backends.gpu import GpuBackend

# Queues work on buffers of the layouts that it was planned for, and with these numbers.
Command = Callable[[Sequence[Buffer], Sequence[float]], None]
# Called with the hardware, the buffers and the options. It may look only at what `Queue.command` keys it by.
Planner = Callable[..., Kernel | Command]

MAX_VECTOR = 8  # elements; a plan may depend on an offset's remainder by this
_MAX_PLANS = 1 << 14
_MAX_GATHERINGS = 64


class _Gathering(threading.local):
    launches: list[Launch] | None = None
    prepared: list[Launch] | None = None


class Queue(Sink):
    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.hardware = runtime.hardware
        self.faults = Faults(runtime)
        self._commands: dict[object, Command] = {}
        self._gathering = _Gathering()
        self._calls: dict[object, list[Call]] = {}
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
            command = self._commands[key] = Launcher(self, plan) if isinstance(plan, Kernel) else plan
        return command

    def built(self, source: Source, text: str) -> Start:
        with self._building:
            if text not in self._built:
                self._built[text] = self.runtime.build(source.name, text, source.threads)
        return self._built[text]

    def launch(self, kernel: Command, /, *arguments: Any) -> None:  # Any: the buffers, and then the numbers
        if (gathered := self._gathering.launches) is None:
            kernel(*arguments)
        else:
            gathered.append(Launch(kernel, (*arguments[0], *arguments[1])))

    def prepare(self, command: Command, buffers: Sequence[Buffer], numbers: Sequence[float]) -> None:
        """Build what such a launch needs."""
        if (gathered := self._gathering.prepared) is not None:
            gathered.append(Launch(command, (*buffers, *numbers)))
        elif isinstance(command, Launcher):
            command.build()

    @contextmanager
    def gathering(self, only_prepares: bool) -> Iterator[None]:
        """Hold back this thread's launches, or its `prepare`s, and bundle them at the end of the block."""
        launches: list[Launch] = []
        name = "prepared" if only_prepares else "launches"
        outer = getattr(self._gathering, name)
        try:
            setattr(self._gathering, name, launches)
            yield
        finally:
            setattr(self._gathering, name, outer)
        calls = self._calls_for(launches)
        for command, places in () if only_prepares else calls:
            words = [launches[member].words[at] for member, at in places]
            command([x for x in words if type(x) is Buffer], [x for x in words if type(x) is not Buffer])

    def _calls_for(self, launches: Sequence[Launch]) -> list[Call]:
        """Worked out once for the same commands on buffers that share memory in the same way."""
        buffers = [x for launch in launches for x in launch.words if type(x) is Buffer]
        seen: dict[int, int] = {}
        sharing = [seen.setdefault(id(x.memory), len(seen)) for x in buffers]
        key = (*[launch.kernel for launch in launches], *sharing, *[x.offset for x in buffers])
        calls = self._calls.get(key)
        if calls is None:
            if len(self._calls) >= _MAX_GATHERINGS:
                self._calls.clear()
            calls = self._calls[key] = bundled(self, launches, lambda memory: memory)
        return calls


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
