"""What the families of this back end share."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, ParamSpec, TypeVar, cast

from typedtensor._dtypes import float32, float64
from typedtensor._kernels.buffer import Buffer
from typedtensor._kernels.traits import Family

if TYPE_CHECKING:
    from typedtensor._backends.cpu.backend import CpuBackend

P = ParamSpec("P")
Plan = TypeVar("Plan")


class CpuFamily(Family):
    """A family whose kernels are native. It runs them with `backend.launch`."""

    backend: CpuBackend


def remembered(planner: Callable[P, Plan]) -> Callable[P, Plan]:
    """Keeps recent plans. A plan depends only on shapes, strides and dtypes, so a training loop makes each once."""
    return cast(Callable[P, Plan], lru_cache(maxsize=4096)(planner))  # lru_cache's own type drops the signature


def is_native(x: Buffer) -> bool:
    """Whether the fused kernels take x. Halves and empty buffers are left to the basic kernels."""
    return (x.dtype is float32 or x.dtype is float64) and 0 not in x.shape
