"""Lists the commands that would be queued. Kernels are built as usual, and shared with eager mode."""

from collections.abc import Sequence
from copy import copy

from typedtensor._backends.gpu import GpuBackend
from typedtensor._backends.gpu.queue import MAX_VECTOR, GpuFamily, Planner
from typedtensor._kernels.buffer import Buffer
from typedtensor._kernels.rehearsal import Launch, ListRehearsal


class GpuRehearsal(ListRehearsal):
    alignment = MAX_VECTOR

    def __init__(self, backend: GpuBackend) -> None:
        super().__init__(backend)
        self._queue = backend.queue
        self.twin = copy(backend)
        for name, family in vars(backend).items():
            if isinstance(family, GpuFamily):
                double = copy(family)
                vars(double).update(backend=self.twin, gpu=self.twin, run=self._run)
                setattr(self.twin, name, double)
        vars(self.twin.memory).update(empty=self.empty, upload=backend.memory.upload)

    def _run(
        self,
        planner: Planner,
        buffers: Sequence[Buffer],
        options: tuple[object, ...] = (),
        numbers: Sequence[float] = (),
    ) -> None:
        self.launches.append(Launch(self._queue.command(planner, buffers, options), (*buffers, *numbers)))
