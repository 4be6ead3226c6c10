"""LAPACK and FFT routines, where the runtime has them."""

from collections.abc import Sequence

from typedtensor._backends.gpu.queue import GpuFamily
from typedtensor._errors import DeviceError
from typedtensor._kernels.buffer import Buffer, Dims
from typedtensor._kernels.library import Library, Routine


class GpuLibrary(GpuFamily, Library):
    def _run(self, routine: Routine, inputs: Sequence[Buffer], shape: Dims) -> Buffer:
        runtime = self.gpu.runtime
        if runtime.call_library is None:
            raise DeviceError(
                f"{runtime.name} has no LAPACK or FFT library, which tt.linalg, rfft, irfft and stft need. Move the "
                "operands with .to(tt.Cpu()) and the result back: gradients pass through both."
            )
        out = self.backend.memory.empty(shape, inputs[0].dtype)
        runtime.call_library(routine, list(map(self.backend.pack, inputs)), out)
        return out
