"""Which card a thread's CUDA calls go to."""

from collections.abc import Callable
from typing import ParamSpec, TypeVar

from cupy.cuda import driver, runtime

P = ParamSpec("P")
R = TypeVar("R")


def on_device(ordinal: int, function: Callable[P, R]) -> Callable[P, R]:
    """CUDA acts on the calling thread's current device, which other libraries rely on too, so it is put back.

    A thread that has not used CUDA yet is left on `ordinal`. Choosing a device starts a context there, of hundreds of
    megabytes, and so every process of a job would otherwise start one on device 0.
    """
    if runtime.getDeviceCount() == 1:
        return function

    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        current = runtime.getDevice()
        if current == ordinal:
            return function(*args, **kwargs)
        had_context = driver.ctxGetCurrent() != 0
        runtime.setDevice(ordinal)
        try:
            return function(*args, **kwargs)
        finally:
            if had_context:
                runtime.setDevice(current)

    return call
