"""The way to a device's own LAPACK and FFT, which NumPy and CuPy offer under the same names."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from typedtensor._kernels.buffer import Buffer, Dims
from typedtensor._kernels.traits import Family

# Any: NumPy or CuPy, and an array of that one.
Module: TypeAlias = Any
Array: TypeAlias = Any
Routine: TypeAlias = Callable[..., Array]  # of the module, and then of the inputs, which it must not change


class Library(Family):
    """Unlike a kernel, a routine is Python code that needs real buffers, so it does not go through a sink.

    This is the family for memory that the host can read. Inputs are float32 or float64.
    """

    def call(self, routine: Routine, inputs: Sequence[Buffer], shape: Dims) -> Buffer:
        """The routine's result, which has this shape and the inputs' dtype."""
        if 0 in shape:
            return self.backend.memory.empty(shape, inputs[0].dtype)
        return self._run(routine, inputs, shape)

    def _run(self, routine: Routine, inputs: Sequence[Buffer], shape: Dims) -> Buffer:
        memory = self.backend.memory
        with np.errstate(all="ignore"):
            return memory.upload(np.asarray(routine(np, *map(memory.download, inputs))), inputs[0].dtype)
