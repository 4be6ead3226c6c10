from __future__ import annotations

from typing import TYPE_CHECKING

from typedtensor._kernels.traits import Family

if TYPE_CHECKING:
    from typedtensor._backends.cpu.backend import CpuBackend


class CpuFamily(Family):
    """A family whose kernels are native. All that it does goes through `backend.launch` and `backend.memory.empty`."""

    backend: CpuBackend
