"""The back end that `Cpu()` runs: C kernels, which the system's compiler builds on first use."""

import warnings

from typedtensor._backends.cpu import runtime
from typedtensor._backends.cpu.backend import CpuBackend
from typedtensor._backends.cpu.toolchain import BuildError
from typedtensor._backends.threads import follow_thread_count
from typedtensor._kernels.backend import Backend


def open_backend() -> Backend:
    """The native back end or, with a warning, the NumPy one if nothing can be compiled."""
    try:
        follow_thread_count(runtime.runtime().set_threads)
    except BuildError as error:
        from typedtensor._backends.reference import ReferenceBackend

        warnings.warn(
            f"typedtensor runs on NumPy, which is slower, because {error}. "
            "Install gcc or clang, or `pip install ziglang`, or name a compiler in CC.",
            RuntimeWarning,
            stacklevel=2,
        )
        return ReferenceBackend()
    return CpuBackend()
