"""The parts of CuPy that the CUDA runtime calls, on host memory, and stricter than the real ones.

It has two devices. A copy, a launch or a product fails unless its memory is alive, large enough and on the thread's
current device, and cuBLAS checks its arguments as the real one documents. test_cupy.py compares the names, the
constants and the numbers of parameters with the real CuPy's.
"""

import ctypes
import threading
import weakref
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np

from tests.backends.gpu.shim import build
from typedtensor import _dtypes
from typedtensor._backends.host import STORED_AS, decode, encode

_libc = ctypes.CDLL(None)
_libc.free.argtypes = [ctypes.c_void_p]
_libc.posix_memalign.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t]
_current = threading.local()
_live = weakref.WeakValueDictionary()

# What tests may change or look at.
state = SimpleNamespace(devices=2, capability=(9, 0), total=1 << 32, backwards=False, last_gemm=None, copies=0)
state.contexts = frozenset()  # the devices that have one
state.spare_memory = "driver"  # who has it: the "driver", the "pool" or "nobody"


def _start_context():
    """Choosing a device does this, as does any use of it."""
    _current.context = 1 + runtime.getDevice()
    state.contexts |= {runtime.getDevice()}


class CUDARuntimeError(RuntimeError):
    def __init__(self, status):
        super().__init__(f"CUDA error {status}")
        self.status = status


class driver:
    class CUDADriverError(RuntimeError):
        def __init__(self, status):
            super().__init__(f"CUDA driver error {status}")
            self.status = status

    @staticmethod
    def ctxGetCurrent():
        return getattr(_current, "context", 0)


class OutOfMemoryError(MemoryError):
    pass


class Memory:
    def __init__(self, size):
        self.ptr = 0
        _start_context()
        if size > 1 << 20 and size + sum(memory.size for memory in list(_live.values())) > state.total:
            raise OutOfMemoryError(f"Out of memory allocating {size:,} bytes.")
        address = ctypes.c_void_p()
        assert _libc.posix_memalign(ctypes.byref(address), 256, size) == 0
        self.ptr, self.size, self.device_id = address.value, size, runtime.getDevice()
        ctypes.memset(self.ptr, 0xFF, size)  # NaN or -1, so that a read of unwritten memory shows
        _live[self.ptr] = self

    def __del__(self, free=_libc.free):
        free(self.ptr)


class MemoryPointer:
    __slots__ = ("device_id", "mem", "ptr")  # the real one takes no attributes and no weak references

    def __init__(self, mem, offset):
        self.mem, self.ptr, self.device_id = mem, mem.ptr + offset, mem.device_id

    def __add__(self, offset):
        return MemoryPointer(self.mem, self.ptr - self.mem.ptr + offset)


def alloc(size):
    return MemoryPointer(Memory(size), 0)


class MemoryPool:
    def free_all_blocks(self, stream=None):
        if state.spare_memory == "pool":
            state.spare_memory = "driver"


def _check_range(start, size):
    owners = [_live[start]] if start in _live else list(_live.values())
    inside = [memory for memory in owners if memory.ptr <= start and start + size <= memory.ptr + memory.size]
    assert inside, "not inside an allocation"
    assert inside[0].device_id == runtime.getDevice(), "memory of another device"


class runtime:
    CUDARuntimeError = CUDARuntimeError
    memcpyHostToDevice, memcpyDeviceToHost = 1, 2
    CUDA_R_32F, CUDA_R_64F, CUDA_R_16F, CUDA_R_16BF = 0, 1, 2, 14

    @staticmethod
    def getDeviceCount():
        if not state.devices:
            raise CUDARuntimeError(100)
        return state.devices

    @staticmethod
    def getDevice():
        return getattr(_current, "device", 0)

    @staticmethod
    def setDevice(device):
        assert 0 <= device < state.devices
        _current.device = device
        _start_context()

    @staticmethod
    def getDeviceProperties(device):
        major, minor = state.capability
        sizes = {"totalGlobalMem": state.total, "multiProcessorCount": 4}
        return {"name": b"CUDA shim", "major": major, "minor": minor, **sizes}

    @staticmethod
    def memcpyAsync(dst, src, size, kind, stream):
        _check_range({runtime.memcpyHostToDevice: dst, runtime.memcpyDeviceToHost: src}[kind], size)
        state.copies += 1
        ctypes.memmove(dst, src, size)


class Stream:
    ptr = 0

    def synchronize(self):
        pass  # work runs as it is queued


def get_current_stream(device_id=-1):
    return Stream()


class nvrtc:
    """The code that it gives is the path of a shared library."""

    class NVRTCError(RuntimeError):
        pass

    @staticmethod
    def getVersion():
        return 0, 0

    @staticmethod
    def getSupportedArchs():
        return 75, 80, 86, 89, 90

    @staticmethod
    def createProgram(src, name, headers, include_names):
        return SimpleNamespace(source=src, log="")

    @staticmethod
    def compileProgram(prog, options):
        prog.native = any("=sm_" in option for option in options)
        try:
            prog.code = bytes(build.kernel(prog.source, [option for option in options if option.startswith("-D")]))
        except build.BuildError as error:
            prog.log = str(error)
            raise nvrtc.NVRTCError("NVRTC_ERROR_COMPILATION (6)") from None

    @staticmethod
    def getCUBIN(prog):
        assert prog.native, "cubin is requested, but no real architecture was given"
        return prog.code

    @staticmethod
    def getPTX(prog):
        return prog.code

    @staticmethod
    def getProgramLog(prog):
        return prog.log

    @staticmethod
    def destroyProgram(prog):
        vars(prog).clear()


class Module:
    def load(self, cubin):
        if state.spare_memory != "driver":
            raise driver.CUDADriverError(2)
        build.scheduler()
        self.library, self.device = ctypes.PyDLL(cubin.decode()), runtime.getDevice()

    def get_function(self, name):
        return Function(self, name)


class Function:
    def __init__(self, module, funcname):
        assert hasattr(module.library, funcname), "CUDA_ERROR_NOT_FOUND"
        self.module = module
        names = ("pointer_count", "struct_size", "launch_bound")
        self.declared = tuple(ctypes.c_int.in_dll(module.library, name).value for name in names)

    def __call__(self, grid, block, args, shared_mem=0, stream=None):
        *pointers, struct = args
        assert type(grid) is type(block) is tuple and grid[1:] == block[1:] == (1, 1)
        assert 0 < grid[0] < 2**31, "CuPy would launch one block for a grid of none"
        assert isinstance(struct, np.ndarray) and struct.size == 1
        assert (len(pointers), struct.nbytes, block[0]) == self.declared
        assert struct.nbytes + 8 * len(pointers) <= 4096, "more parameters than a kernel can have"
        assert {self.module.device, *(pointer.device_id for pointer in pointers)} == {runtime.getDevice()}

        values = [np.array(pointer.ptr, np.uint64) for pointer in pointers] + [struct]
        addresses = np.array([value.ctypes.data for value in values], np.uint64)
        run = self.module.library.run_thread
        error = build.scheduler().launch(run, grid[0], block[0], addresses.ctypes.data, state.backwards)
        if error:
            raise RuntimeError(error.decode())


_DTYPES = {0: _dtypes.float32, 1: _dtypes.float64, 2: _dtypes.float16, 14: _dtypes.bfloat16}


def _matrices(address, code, rows, columns, leading, between, batch):
    """Column-major matrices as an array (batch, rows, columns)."""
    stored = STORED_AS[_DTYPES[code]]
    assert max(1, rows) <= leading < 2**31 and between >= 0, "CUBLAS_STATUS_INVALID_VALUE"
    size = stored.itemsize * (rows + (columns - 1) * leading + (batch - 1) * between)
    _check_range(address, size)
    strides = [stored.itemsize * step for step in (between, 1, leading)]
    return np.ndarray((batch, rows, columns), stored, (ctypes.c_char * size).from_address(address), 0, strides)


def _to_tf32(x):
    return (x.view(np.uint32) & np.uint32(0xFFFFE000)).view(np.float32)


class cublas:
    class CUBLASError(RuntimeError):
        def __init__(self, status):
            super().__init__(f"cuBLAS error {status}")
            self.status = status

    CUBLAS_OP_N, CUBLAS_OP_T = 0, 1
    CUBLAS_GEMM_DEFAULT = -1
    CUBLAS_COMPUTE_32F, CUBLAS_COMPUTE_64F, CUBLAS_COMPUTE_32F_FAST_TF32 = 68, 70, 77
    CUBLAS_COMPUTE_32F_FAST_16F, CUBLAS_COMPUTE_32F_FAST_16BF = 74, 75

    @staticmethod
    def create():
        return SimpleNamespace(device=runtime.getDevice(), mode=0)

    @staticmethod
    def setMathMode(handle, mode):
        handle.mode = mode

    @staticmethod
    def gemmStridedBatchedEx(
        handle, transa, transb, m, n, k, alpha, A, Atype, lda, strideA, B, Btype, ldb, strideB, beta,
        C, Ctype, ldc, strideC, batchCount, computeType, algo,
    ):  # fmt: skip
        assert handle.device == runtime.getDevice()
        assert all(0 < size < 2**31 for size in (m, n, k, batchCount))
        assert Atype == Btype == Ctype and algo == cublas.CUBLAS_GEMM_DEFAULT
        assert computeType in {0: (68, 74, 75, 77), 1: (70,), 2: (68,), 14: (68,)}[Atype], "CUBLAS_STATUS_NOT_SUPPORTED"
        assert Atype != runtime.CUDA_R_16BF or state.capability >= (8, 0), "CUBLAS_STATUS_ARCH_MISMATCH"
        assert batchCount == 1 or strideC >= ldc * n, "the results overlap"
        if state.spare_memory != "driver":
            raise cublas.CUBLASError(3)
        state.last_gemm = SimpleNamespace(A=A, B=B, batch=batchCount, compute=computeType, mode=handle.mode)

        dtype = _DTYPES[Atype]
        a = decode(_matrices(A, Atype, *((k, m) if transa else (m, k)), lda, strideA, batchCount), dtype)
        b = decode(_matrices(B, Btype, *((n, k) if transb else (k, n)), ldb, strideB, batchCount), dtype)
        c = _matrices(C, Ctype, m, n, ldc, strideC, batchCount)
        if computeType == cublas.CUBLAS_COMPUTE_32F_FAST_TF32:
            a, b = _to_tf32(a), _to_tf32(b)
        narrow = {cublas.CUBLAS_COMPUTE_32F_FAST_16F: _DTYPES[2], cublas.CUBLAS_COMPUTE_32F_FAST_16BF: _DTYPES[14]}
        if half := narrow.get(computeType):
            a, b = (decode(encode(x, half), half) for x in (a, b))
        factor = ctypes.c_double if computeType == cublas.CUBLAS_COMPUTE_64F else ctypes.c_float
        with np.errstate(all="ignore"):
            result = factor.from_address(alpha).value * ((a.mT if transa else a) @ (b.mT if transb else b))
            if factor.from_address(beta).value:  # with beta 0, C is not read
                result += factor.from_address(beta).value * decode(c, dtype)
        c[...] = encode(result, dtype)


class ndarray:
    """Only a way to DLPack. NumPy makes the capsules, since the memory is really the host's."""

    def __init__(self, shape, dtype, memptr, strides):
        self.shape, self.dtype, self.data, self.strides = shape, np.dtype(dtype), memptr, strides

    @property
    def __array_interface__(self):
        layout = {"shape": self.shape, "typestr": self.dtype.str, "strides": self.strides}
        return {"version": 3, "data": (self.data.ptr, False), **layout}

    def __dlpack_device__(self):
        return 2, self.data.device_id

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        assert self.data.device_id == runtime.getDevice(), "it would wait for another device's stream"
        assert dl_device is None and not copy
        return np.asarray(self).__dlpack__(max_version=max_version)


def from_dlpack(array):
    capsule = array.__dlpack__(stream=1, max_version=(1, 0), copy=None)
    host = np.from_dlpack(SimpleNamespace(__dlpack__=lambda **options: capsule))
    memory = SimpleNamespace(ptr=host.ctypes.data, device_id=array.__dlpack_device__()[1], owner=host)
    return ndarray(host.shape, host.dtype, MemoryPointer(memory, 0), host.strides)


def copyto(dst, src, casting="same_kind", where=None):
    _check_range(dst.data.ptr, src.nbytes)
    assert (dst.shape, dst.dtype) == (src.shape, src.dtype)
    np.asarray(dst)[...] = src


_libraries = {"driver": driver, "runtime": runtime, "nvrtc": nvrtc, "cublas": cublas}
cuda = SimpleNamespace(alloc=alloc, get_current_stream=get_current_stream, Module=Module, **_libraries)
cupy = SimpleNamespace(cuda=cuda, ndarray=ndarray, from_dlpack=from_dlpack, get_default_memory_pool=MemoryPool)
# NumPy stands in for cuFFT and cuSOLVER.
_arrays = "asarray ascontiguousarray concatenate diagonal eye fft isfinite linalg tril triu where"
vars(cupy).update({name: getattr(np, name) for name in _arrays.split()}, copyto=copyto)
cupyx = SimpleNamespace(errstate=lambda *, linalg: nullcontext())
MODULES = {"cupy": cupy, "cupy.cuda": cuda, "cupyx": cupyx}
