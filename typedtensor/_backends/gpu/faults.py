"""Where kernels leave a bad index, since they cannot raise."""

from collections.abc import Callable

import numpy as np

from typedtensor._backends.gpu.runtime import Runtime
from typedtensor._dtypes import int64
from typedtensor._kernels.buffer import Buffer
from typedtensor._kernels.traits import index_error


class Faults:
    """Nothing is read back unless a kernel that checks indices has run."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self.buffer = Buffer(runtime.allocate(3 * int64.itemsize), int64, (3,), (1,))
        self._possible = False
        self._found: Callable[[], int] | None = None
        self._clear()

    def _clear(self) -> None:
        self._runtime.write(self.buffer.memory, np.zeros(3, np.int64))

    def note(self, is_news: bool) -> None:
        """Such a kernel has been queued. It is no news if another has checked the same indices before."""
        self._possible = True
        if is_news:
            self._found = self._runtime.peek(self.buffer.memory)

    def check_early(self) -> None:
        """As `check`, but it waits only for the last kernel that had news, so the device keeps what came after."""
        found, self._found = self._found, None
        if found is not None and found():
            self.check()

    def check(self) -> None:
        if not self._possible:
            return
        self._possible, self._found = False, None
        record = np.empty(3, np.int64)
        self._runtime.read(self.buffer.memory, 0, record)
        found, index, size = record.tolist()
        if found:
            self._clear()
            error = index_error(index, size)
            error.add_note(f"{self._runtime.name} runs ahead of Python, so the op that met it may be an earlier one")
            raise error
