"""Where a tensor lives. A device is a name for a back end, and there is one object for each."""

from __future__ import annotations

import ctypes
import os
import re
import threading
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar, Self

from typedtensor._errors import DeviceError
from typedtensor._kernels.backend import Backend

if TYPE_CHECKING:
    from typedtensor._backends.gpu.runtime import Blas, Graphs, Runtime


class _Pretence(threading.local):
    kinds: tuple[type[Device], ...] = ()  # of the devices that a dry run on this thread has, whatever the machine has


pretence = _Pretence()
_MOST_PRETENDED = 8  # of one kind, so that a program that counts its GPUs comes to an end


class Device:
    """The base of `Cpu`, `Cuda` and `OpenCL`, and the type of a device that is chosen at run time."""

    _opened: ClassVar[dict[tuple[type[Device], int], Device]] = {}
    _pretended: ClassVar[dict[tuple[type[Device], int], Device]] = {}
    _opening: ClassVar[threading.RLock] = threading.RLock()

    _backend: Backend
    _ordinal: int

    def __new__(cls, ordinal: int = 0) -> Self:
        if type(ordinal) is not int or ordinal < 0:
            raise DeviceError(f"a device's ordinal is an int from 0 up, not {ordinal!r}")
        known = cls._opened
        if (cls, ordinal) not in known:
            if cls in pretence.kinds and ordinal < (1 if cls is Cpu else _MOST_PRETENDED):
                known = cls._pretended
            with cls._opening:
                if (cls, ordinal) not in known:
                    new = super().__new__(cls)
                    new._ordinal = ordinal
                    new._backend = new._open() if known is cls._opened else Reference()._backend
                    known[cls, ordinal] = new
        opened = known[cls, ordinal]
        assert isinstance(opened, cls)
        return opened

    def _open(self) -> Backend:
        """Start the back end. Each is imported here, so that a program pays only for the ones it uses."""
        raise DeviceError("Device is only a type: use Cpu(), Cuda(0), OpenCL(0) or device(name)")

    def synchronize(self) -> None:
        """Wait until the device has done all that it was given. Reading a tensor does so by itself."""
        self._backend.memory.synchronize()

    def empty_cache(self) -> None:
        """Give back to the system the memory of freed tensors, which otherwise waits in a pool for new ones.

        >>> tt.Cpu().empty_cache()
        """
        self._backend.memory.empty_cache()

    def __reduce__(self) -> tuple[Callable[[int], Device], tuple[int]]:
        return type(self), (self._ordinal,)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._ordinal})"


if hasattr(os, "register_at_fork"):
    # A fork waits for a device that another thread is opening, since the child could never finish that.
    _release = Device._opening.release
    os.register_at_fork(before=Device._opening.acquire, after_in_parent=_release, after_in_child=_release)


class Cpu(Device):
    """The host's processor, running kernels that the system's C compiler builds on first use."""

    _allow_winograd = True

    def _open(self) -> Backend:
        from typedtensor._backends.cpu import open_backend

        if self._ordinal:
            raise DeviceError(f"there is one CPU device, Cpu(), and no Cpu({self._ordinal})")
        return open_backend()

    @property
    def allow_winograd(self) -> bool:
        """Whether a 3 x 3 convolution may take fewer multiplications than a direct sum, and round otherwise."""
        return self._allow_winograd

    @allow_winograd.setter
    def allow_winograd(self, allowed: bool) -> None:
        from typedtensor._backends.cpu.backend import CpuBackend

        if not isinstance(allowed, bool):
            raise TypeError(f"allow_winograd is True or False, not {allowed!r}")
        self._allow_winograd = allowed
        if isinstance(self._backend, CpuBackend):
            self._backend.allow_winograd(allowed)

    def __repr__(self) -> str:
        return "Cpu()"


class Cuda(Device):
    """An NVIDIA GPU, through CuPy."""

    def _open(self) -> Backend:
        from typedtensor._backends.gpu import open_cuda

        return open_cuda(self._ordinal)

    @property
    def allow_tf32(self) -> bool:
        """Whether float32 matrix products may round their inputs to 10 bits and use tensor cores. False until set."""
        return self in self._opened.values() and self._blas().allow_tf32

    @allow_tf32.setter
    def allow_tf32(self, allowed: bool) -> None:
        if not isinstance(allowed, bool):
            raise TypeError(f"allow_tf32 is True or False, not {allowed!r}")
        if self in self._opened.values():  # and not one that a dry run pretends to have
            self._blas().allow_tf32 = allowed

    @property
    def allow_graphs(self) -> bool:
        """Whether compiled functions may replay as CUDA graphs. False until set: it has not yet run on a card."""
        return self in self._opened.values() and self._graphs().allowed

    @allow_graphs.setter
    def allow_graphs(self, allowed: bool) -> None:
        if not isinstance(allowed, bool):
            raise TypeError(f"allow_graphs is True or False, not {allowed!r}")
        if self in self._opened.values():
            self._graphs().allow(allowed)

    def _runtime(self) -> Runtime:
        from typedtensor._backends.gpu import GpuBackend

        assert isinstance(self._backend, GpuBackend)
        return self._backend.runtime

    def _blas(self) -> Blas:
        blas = self._runtime().blas
        assert blas
        return blas

    def _graphs(self) -> Graphs:
        graphs = self._runtime().graphs
        assert graphs
        return graphs


class OpenCL(Device):
    """An OpenCL device, through pyopencl. The ordinals run over all platforms, with the GPUs first."""

    def _open(self) -> Backend:
        from typedtensor._backends.gpu import open_opencl

        return open_opencl(self._ordinal)


class Reference(Device):
    """The NumPy back end as a device of its own, for tests to compare the others with."""

    def _open(self) -> Backend:
        from typedtensor._backends.reference import ReferenceBackend

        return ReferenceBackend()


def device(name: str) -> Device:
    """The device called "cpu", "cuda:0" or "opencl:0". The ordinal may be left out.

    >>> tt.device("cpu")
    Cpu()
    """
    if isinstance(name, str) and name == "cpu":
        return Cpu()
    match = re.fullmatch(r"(cuda|opencl)(?::([0-9]{1,9}))?", name) if isinstance(name, str) else None
    if match is None:
        raise DeviceError(f'there is no device called {name!r}: the names are "cpu", "cuda:N" and "opencl:N"')
    return (Cuda if match[1] == "cuda" else OpenCL)(int(match[2] or 0))


def cuda_if_available() -> Device:
    """The first CUDA device if it works, and else the CPU. In a dry run it always works.

    If the machine has a card that cannot be opened, a `RuntimeWarning` says why.

    >>> isinstance(tt.cuda_if_available(), tt.Device)
    True
    """
    try:
        return Cuda(0)
    except DeviceError as error:
        if _has_nvidia_card():
            warnings.warn(f"using the CPU, though there is an NVIDIA GPU: {error}", RuntimeWarning, stacklevel=2)
        return Cpu()


def _has_nvidia_card() -> bool:
    """The driver itself is asked, since CuPy may be what is missing. It knows of CUDA_VISIBLE_DEVICES."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return False
    return driver.cuInit(0) not in (34, 100)  # CUDA_ERROR_STUB_LIBRARY and CUDA_ERROR_NO_DEVICE
