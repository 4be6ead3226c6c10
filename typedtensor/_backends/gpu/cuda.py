"""The runtime on CuPy, which provides the memory pool and the bindings to the driver, NVRTC and cuBLAS.

Work goes to CuPy's current stream, which is the default stream unless the program has chosen another.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property
from typing import ParamSpec, TypeVar

import cupy
import cupyx
import numpy as np
from cupy.cuda import driver, nvrtc, runtime

from typedtensor._backends.gpu.cache import cached
from typedtensor._backends.gpu.cuda_context import on_device
from typedtensor._backends.gpu.cuda_copies import Copies
from typedtensor._backends.gpu.cuda_graphs import Capturer
from typedtensor._backends.gpu.kernel import source_file
from typedtensor._backends.gpu.runtime import Allocation, Blas, CallLibrary, Gemm, Graphs, Hardware, Start
from typedtensor._backends.host import STORED_AS
from typedtensor._dtypes import DType, bfloat16, float16, float32, float64
from typedtensor._errors import DeviceError
from typedtensor._kernels.buffer import Buffer
from typedtensor._kernels.library import Routine
from typedtensor._kernels.traits import HostArray, Peers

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


class _Diversion(threading.local):
    target: tuple[Callable[..., None], int] | None = None


class Cublas:
    allow_tf32 = False

    def __init__(self, ordinal: int, capability: int) -> None:
        try:
            self._library = cupy.cuda.cublas
        except ImportError as error:
            raise DeviceError(f"CuPy finds no cuBLAS library: {_GET_LIBRARIES} ({error})") from error
        self._ordinal = ordinal
        self._capability = capability
        self._handle = on_device(ordinal, self.new_handle)()
        self._in_use = threading.Lock()  # each call first sets the handle's stream
        self._diversion = _Diversion()

    def new_handle(self) -> int:
        """One of our own, so that the mode does not reach CuPy's products. Halves are summed in float32 throughout."""
        handle = self._library.create()
        self._library.setMathMode(handle, _DISALLOW_REDUCED_PRECISION_REDUCTION)
        return handle

    @contextmanager
    def diverted(self, gemm: Callable[..., None], handle: int) -> Iterator[None]:
        """In the block, this thread's products go to another gemmStridedBatchedEx."""
        try:
            self._diversion.target = gemm, handle
            yield
        finally:
            self._diversion.target = None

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
            call, handle = self._diversion.target or (cublas.gemmStridedBatchedEx, self._handle)
            with self._in_use:
                call(
                    handle, op_a, op_b, gemm.m, gemm.n, gemm.k, alpha,
                    a.memory.ptr + a.offset * size, stored, gemm.a.leading, gemm.a.between,
                    b.memory.ptr + b.offset * size, stored, gemm.b.leading, gemm.b.between, beta,
                    c.memory.ptr + c.offset * size, stored, gemm.m, gemm.m * gemm.n,
                    gemm.batch, fast if self.allow_tf32 else exact, cublas.CUBLAS_GEMM_DEFAULT,
                )  # fmt: skip

        return on_device(self._ordinal, _making_room("the workspace of a matrix product", multiply))


class CudaGraphs:
    allowed = False

    def __init__(self, ordinal: int, blas: Cublas) -> None:
        self._ordinal, self._blas = ordinal, blas

    @cached_property
    def _capturer(self) -> Capturer:
        return on_device(self._ordinal, _making_room("a CUDA graph", Capturer))(self._blas)

    def allow(self, allowed: bool) -> None:
        self.allowed = allowed and self._capturer is not None  # made now, so that it cannot fail in mid-step

    def key(self, buffers: Sequence[Buffer]) -> Hashable:
        return on_device(self._ordinal, self._capturer.key)(buffers)

    def record(self, work: Callable[[], None]) -> Callable[[], None]:
        return on_device(self._ordinal, on_device(self._ordinal, self._capturer.record)(work).launch)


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
        self._peers: Peers | None = None
        self.call_library: CallLibrary | None = on_device(ordinal, _call_library)
        try:
            properties = runtime.getDeviceProperties(ordinal)
            self._capability = 10 * properties["major"] + properties["minor"]
            self._total = properties["totalGlobalMem"]
            card = properties["name"].decode()
            self.description = f"{card}, {self._total / 2**30:.1f} GiB, sm_{self._capability}"
            self.hardware = Hardware(properties["multiProcessorCount"], argument_bytes=4096)
            self._check_compiler()
            blas, copies = Cublas(ordinal, self._capability), on_device(ordinal, Copies)()
            self.blas: Blas | None = blas
            self.graphs: Graphs | None = CudaGraphs(ordinal, blas)
            self._write, self._read = on_device(ordinal, copies.write), on_device(ordinal, copies.read)
            self._peek, self._wait = on_device(ordinal, copies.peek), on_device(ordinal, copies.synchronize)
        except DeviceError:
            raise
        except RuntimeError as error:  # the base of CuPy's errors: here a card that is full, or in exclusive use
            raise DeviceError(f"{self.name} does not start: {error}") from error

    def _check_compiler(self) -> None:
        try:
            oldest = max(min(nvrtc.getSupportedArchs()), _OLDEST)
        except (ImportError, OSError, RuntimeError) as error:
            raise DeviceError(f"CuPy finds no NVRTC library: {_GET_LIBRARIES} ({error})") from error
        found, wanted, driven = nvrtc.getVersion()[0], driver.get_build_version() // 1000, runtime.driverGetVersion()
        if found > driven // 1000 or (found > wanted and _OLDEST <= self._capability < oldest):
            limit = (
                f"the driver runs CUDA {driven // 1000}"
                if found > driven // 1000
                else f"the card is sm_{self._capability}"
            )
            if found == wanted:
                raise DeviceError(
                    f"CuPy is built for CUDA {wanted}, but {limit}: update the driver, or use cupy-cuda12x"
                )
            raise DeviceError(
                f"CuPy is built for CUDA {wanted} but has loaded the NVRTC of CUDA {found}, and {limit}, which it does"
                f" not compile for. Another package has brought it, as PyTorch's CUDA {found} wheels do: uninstall"
                f" nvidia-cuda-nvrtc, and use that package's build for CUDA {wanted}."
            )
        if self._capability < oldest:
            advice = "try cupy-cuda12x" if self._capability >= _OLDEST and wanted > 12 else "use it through tt.OpenCL"
            raise DeviceError(f"{self.name} ({self.description}) is older than sm_{oldest}, the oldest here: {advice}")

    def allocate(self, size: int) -> Allocation:
        if size > self._total:
            raise MemoryError(f"The device has {self._total:,} bytes in all.")
        return self._allocate(size)

    def write(self, memory: Allocation, array: HostArray) -> None:
        self._write(memory, array)

    def read(self, memory: Allocation, start: int, array: HostArray) -> None:
        self._read(memory, start, array)

    def peek(self, memory: Allocation) -> Callable[[], int]:
        return self._peek(memory)

    def synchronize(self) -> None:
        self._wait()

    def peers(self) -> Peers | None:
        from typedtensor._backends.gpu.nccl import Nccl

        self._peers = self._peers or Nccl(self._ordinal)
        return self._peers if self._peers.address else None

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
