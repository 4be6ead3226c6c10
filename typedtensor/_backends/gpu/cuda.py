"""The runtime on CuPy, which provides the memory pool and the bindings to the driver, NVRTC and cuBLAS.

Work goes to CuPy's current stream, which is the default stream unless the program has chosen another.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from functools import cache
from typing import ParamSpec, TypeVar

import cupy
import cupyx
import numpy as np
from cupy.cuda import driver, nvrtc, runtime

from typedtensor._backends.gpu.cache import cached
from typedtensor._backends.gpu.kernel import source_file
from typedtensor._backends.gpu.runtime import Allocation, Blas, CallLibrary, Gemm, Hardware, Start
from typedtensor._backends.host import STORED_AS
from typedtensor._dtypes import DType, bfloat16, float16, float32, float64
from typedtensor._errors import DeviceError
from typedtensor._kernels.buffer import Buffer
from typedtensor._kernels.library import Routine
from typedtensor._kernels.traits import HostArray

P = ParamSpec("P")
R = TypeVar("R")

_GET_LIBRARIES = "`pip install 'cupy-cuda13x[ctk]'` brings it, or cupy-cuda12x[ctk] for a CUDA 12 driver"
_OLDEST = 60  # the first compute capability with an atomic sum of doubles
_NO_DEVICE = 100  # cudaErrorNoDevice
_DRIVER_OUT_OF_MEMORY = 2  # CUDA_ERROR_OUT_OF_MEMORY
_CUBLAS_OUT_OF_MEMORY = 3  # CUBLAS_STATUS_ALLOC_FAILED
_DISALLOW_REDUCED_PRECISION_REDUCTION = 16  # a cublasMath_t that CuPy does not name


def device_count() -> int:
    """How many CUDA devices there are. If there is none, a DeviceError says why."""
    try:
        return runtime.getDeviceCount()
    except runtime.CUDARuntimeError as error:
        if error.status == _NO_DEVICE:
            raise DeviceError("the NVIDIA driver finds no GPU: check nvidia-smi and CUDA_VISIBLE_DEVICES") from error
        raise DeviceError(
            f"CuPy finds no NVIDIA driver that it can use ({error}): install or update the driver, "
            "and check that nvidia-smi shows a CUDA version no older than the one in CuPy's package name"
        ) from error


def compile_kernel(name: str, source: str, capability: int) -> bytes:
    """Machine code for a compute capability such as 90, or PTX for a card that is newer than NVRTC.

    CuPy's own front end is no use here, because it always flushes denormal numbers to zero.
    """
    known = nvrtc.getSupportedArchs()
    native = capability in known
    target = f"sm_{capability}" if native else f"compute_{max(arch for arch in known if arch < capability)}"
    # Without fmad a product and a sum round separately, as on the other devices.
    options = [f"--gpu-architecture={target}", "--std=c++17", "--fmad=false", "-DHAS_F64"]
    source = source_file("prelude.cuh") + source
    return cached(repr((nvrtc.getVersion(), options, source)), lambda: _run_nvrtc(name, source, options, native))


def _run_nvrtc(name: str, source: str, options: list[str], native: bool) -> bytes:
    program = nvrtc.createProgram(source, f"{name}.cu", [], [])
    try:
        nvrtc.compileProgram(program, options)
        return nvrtc.getCUBIN(program) if native else nvrtc.getPTX(program)
    except nvrtc.NVRTCError as error:
        raise DeviceError(f"NVRTC cannot build {name} with {options[0]}: {nvrtc.getProgramLog(program)}") from error
    finally:
        nvrtc.destroyProgram(program)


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


def _lacks_memory(error: RuntimeError) -> bool:
    if isinstance(error, driver.CUDADriverError):
        return error.status == _DRIVER_OUT_OF_MEMORY
    return isinstance(error, cupy.cuda.cublas.CUBLASError) and error.status == _CUBLAS_OUT_OF_MEMORY


def _making_room(purpose: str, function: Callable[P, R]) -> Callable[P, R]:
    """The driver and cuBLAS allocate outside CuPy's pool, which may be sitting on all the memory that is free."""

    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return function(*args, **kwargs)
        except RuntimeError as error:
            if not _lacks_memory(error):
                raise
        cupy.get_default_memory_pool().free_all_blocks()
        try:
            return function(*args, **kwargs)
        except RuntimeError as error:
            if not _lacks_memory(error):
                raise
            raise MemoryError(f"cuda:{runtime.getDevice()} is out of memory: there is no room for {purpose}") from error

    return call


def _load(name: str, code: bytes) -> cupy.cuda.Function:
    module = cupy.cuda.Module()
    module.load(code)
    return module.get_function(name)  # which keeps the module alive


class Cublas:
    allow_tf32 = False

    def __init__(self, ordinal: int, capability: int) -> None:
        try:
            self._library = cupy.cuda.cublas
        except ImportError as error:
            raise DeviceError(f"CuPy finds no cuBLAS library: {_GET_LIBRARIES} ({error})") from error
        self._ordinal = ordinal
        self._capability = capability
        # A handle of our own, so that the mode does not reach CuPy's products. Halves are summed in float32 throughout.
        self._handle = on_device(ordinal, self._library.create)()
        on_device(ordinal, self._library.setMathMode)(self._handle, _DISALLOW_REDUCED_PRECISION_REDUCTION)
        self._in_use = threading.Lock()  # each call first sets the handle's stream

    def supports(self, dtype: type[DType]) -> bool:
        return dtype is not bfloat16 or self._capability >= 80

    def prepare(self, gemm: Gemm) -> Callable[[Buffer, Buffer, Buffer], None]:
        cublas, size = self._library, gemm.dtype.itemsize
        stored = {
            float16: runtime.CUDA_R_16F,
            bfloat16: runtime.CUDA_R_16BF,
            float32: runtime.CUDA_R_32F,
            float64: runtime.CUDA_R_64F,
        }[gemm.dtype]
        # With halves stored and float32 computed, cuBLAS uses the tensor cores by itself.
        exact = cublas.CUBLAS_COMPUTE_64F if gemm.dtype is float64 else cublas.CUBLAS_COMPUTE_32F
        fast = cublas.CUBLAS_COMPUTE_32F_FAST_TF32 if gemm.dtype is float32 and self._capability >= 80 else exact
        if gemm.dtype is float32 and gemm.narrow and self._capability >= (80 if gemm.narrow is bfloat16 else 70):
            exact = fast = (
                cublas.CUBLAS_COMPUTE_32F_FAST_16BF if gemm.narrow is bfloat16 else cublas.CUBLAS_COMPUTE_32F_FAST_16F
            )
        op_a, op_b = (cublas.CUBLAS_OP_T if x.transposed else cublas.CUBLAS_OP_N for x in (gemm.a, gemm.b))
        factors = np.array([gemm.alpha, gemm.beta], np.float64 if gemm.dtype is float64 else np.float32)
        alpha = factors.ctypes.data

        def multiply(a: Buffer, b: Buffer, c: Buffer) -> None:
            beta = alpha + factors.itemsize  # naming the array here keeps it alive
            with self._in_use:
                cublas.gemmStridedBatchedEx(
                    self._handle, op_a, op_b, gemm.m, gemm.n, gemm.k, alpha,
                    a.memory.ptr + a.offset * size, stored, gemm.a.leading, gemm.a.between,
                    b.memory.ptr + b.offset * size, stored, gemm.b.leading, gemm.b.between, beta,
                    c.memory.ptr + c.offset * size, stored, gemm.m, gemm.m * gemm.n,
                    gemm.batch, fast if self.allow_tf32 else exact, cublas.CUBLAS_GEMM_DEFAULT,
                )  # fmt: skip

        return on_device(self._ordinal, _making_room("the workspace of a matrix product", multiply))


def _copy(destination: int, source: int, size: int, direction: int) -> None:
    runtime.memcpyAsync(destination, source, size, direction, cupy.cuda.get_current_stream().ptr)


def array_of(x: Buffer) -> cupy.ndarray:
    """The buffer as CuPy sees it, with no copy. bfloat16 is uint16."""
    size = x.dtype.itemsize
    return cupy.ndarray(
        x.shape, STORED_AS[x.dtype], x.memory + x.offset * size, tuple(step * size for step in x.strides)
    )


def _call_library(routine: Routine, inputs: Sequence[Buffer], out: Buffer) -> None:
    try:
        with cupyx.errstate(linalg="raise"):  # or a singular matrix would pass in silence
            cupy.copyto(array_of(out), routine(cupy, *[cupy.asarray(array_of(x)) for x in inputs]))
    except ImportError as error:  # CuPy loads each library when it is first used
        raise DeviceError(f"CuPy finds no cuFFT or cuSOLVER library: {_GET_LIBRARIES} ({error})") from error


class CudaRuntime:
    def __init__(self, ordinal: int) -> None:
        count = device_count()
        if ordinal >= count:
            listing = ", ".join(f"cuda:{other}" for other in range(count))
            raise DeviceError(f"there is no cuda:{ordinal}: this machine has {listing}")
        self.name = f"cuda:{ordinal}"
        self._ordinal = ordinal
        self._allocate = on_device(ordinal, cupy.cuda.alloc)
        self._copy = on_device(ordinal, _copy)
        self.call_library: CallLibrary | None = on_device(ordinal, _call_library)
        self._wait = on_device(ordinal, lambda: cupy.cuda.get_current_stream().synchronize())
        try:
            properties = runtime.getDeviceProperties(ordinal)
            self._capability = 10 * properties["major"] + properties["minor"]
            self._total = properties["totalGlobalMem"]
            card = properties["name"].decode()
            self.description = f"{card}, {self._total / 2**30:.1f} GiB, sm_{self._capability}"
            self.hardware = Hardware(properties["multiProcessorCount"])
            self._check_compiler()
            self.blas: Blas | None = Cublas(ordinal, self._capability)
        except DeviceError:
            raise
        except RuntimeError as error:  # the base of CuPy's errors: here a card that is full, or in exclusive use
            raise DeviceError(f"{self.name} does not start: {error}") from error

    def _check_compiler(self) -> None:
        try:
            oldest = max(min(nvrtc.getSupportedArchs()), _OLDEST)
        except (ImportError, OSError, RuntimeError) as error:
            raise DeviceError(f"CuPy finds no NVRTC library: {_GET_LIBRARIES} ({error})") from error
        if self._capability < oldest:
            advice = "try cupy-cuda12x" if self._capability >= _OLDEST else "use it through tt.OpenCL"
            raise DeviceError(f"{self.name} ({self.description}) is older than sm_{oldest}, the oldest here: {advice}")

    def allocate(self, size: int) -> Allocation:
        if size > self._total:
            raise MemoryError(f"The device has {self._total:,} bytes in all.")
        return self._allocate(size)

    def write(self, memory: Allocation, array: HostArray) -> None:
        # CUDA stages ordinary memory before it returns, but reads page-locked memory later, and an array may be either.
        self._copy(memory.ptr, array.ctypes.data, array.nbytes, runtime.memcpyHostToDevice)
        self.synchronize()

    def read(self, memory: Allocation, start: int, array: HostArray) -> None:
        self._copy(array.ctypes.data, memory.ptr + start, array.nbytes, runtime.memcpyDeviceToHost)
        self.synchronize()

    def synchronize(self) -> None:
        self._wait()

    def empty_pool(self) -> None:
        on_device(self._ordinal, cupy.get_default_memory_pool().free_all_blocks)()

    def build(self, name: str, source: str, threads: int) -> Start:
        load = on_device(self._ordinal, _making_room(f"the kernel {name}", _load))
        function = load(name, compile_kernel(name, source, self._capability))
        block = (threads, 1, 1)

        def start(blocks: int, memories: Sequence[Allocation], arguments: bytes) -> None:
            # CuPy passes a NumPy array of one element by value, which is how a kernel gets a struct.
            function((blocks, 1, 1), block, (*memories, np.frombuffer(arguments, _opaque(len(arguments)))))

        return on_device(self._ordinal, start)


@cache
def _opaque(size: int) -> np.dtype[np.void]:
    return np.dtype((np.void, size))
