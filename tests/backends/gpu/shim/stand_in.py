"""The parts of CuPy that the CUDA runtime calls, on host memory, and stricter than the real ones.

It has two devices. A copy, a launch or a product fails unless its memory is alive, large enough and on the thread's
current device, and cuBLAS checks its arguments as the real one documents. test_cupy.py compares the names, the
constants and the numbers of parameters with the real CuPy's.
"""

import ctypes
import itertools
import threading
import weakref
from contextlib import nullcontext
from functools import cache, partial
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
_pinned = weakref.WeakValueDictionary()
_clock = itertools.count(1)
_handles = {}

# What tests may change or look at.
state = SimpleNamespace(devices=2, capability=(9, 0), total=1 << 32, backwards=False, last_gemm=None, copies=0)
state.built_for, state.nvrtc, state.driver = 13000, (13, 0), 13000  # versions of CUDA
state.waited_until = 0
state.pool = None  # or a dict, and then addresses are used again as in CuPy's pool
state.under_way = None  # or a list of when a copy was queued, and memory that it needs until the host has waited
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

    @staticmethod
    def get_build_version():
        return state.built_for


class OutOfMemoryError(MemoryError):
    pass


class Memory:
    def __init__(self, size):
        self.ptr = 0
        _start_context()
        if size > 1 << 20 and size + sum(memory.size for memory in list(_live.values())) > state.total:
            raise OutOfMemoryError(f"Out of memory allocating {size:,} bytes.")
        address = ctypes.c_void_p()
        if spare := (state.pool or {}).get((size, runtime.getDevice())):
            address.value = spare.pop()
        else:
            assert _libc.posix_memalign(ctypes.byref(address), 256, size) == 0
        self.ptr, self.size, self.device_id = address.value, size, runtime.getDevice()
        ctypes.memset(self.ptr, 0xFF, size)  # NaN or -1, so that a read of unwritten memory shows
        _live[self.ptr] = self

    def __del__(self, free=_libc.free, state=state):
        if state.pool is None or not self.ptr:
            free(self.ptr)
        else:
            state.pool.setdefault((self.size, self.device_id), []).append(self.ptr)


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
    memcpyHostToDevice, memcpyDeviceToHost, memcpyDeviceToDevice = 1, 2, 3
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
        assert stream == get_current_stream().ptr and get_current_stream().captured is None
        for address in {1: [dst], 2: [src], 3: [dst, src]}[kind]:
            _check_range(address, size)
        state.copies += 1
        used = [memory for address in (dst, src) if (memory := _pinned.get(address))]
        used += [_live[src]] if kind == runtime.memcpyDeviceToDevice else []
        if state.under_way is not None:
            state.under_way.extend((next(_clock), weakref.ref(memory)) for memory in used)
        if stream:
            get_current_stream().waiting.append(lambda: ctypes.memmove(dst, src, size))
        else:
            ctypes.memmove(dst, src, size)

    @staticmethod
    def driverGetVersion():
        return state.driver

    @staticmethod
    def deviceGetPCIBusId(device):
        return f"0000:{device:02}:00.0"


class PinnedMemoryPointer:
    def __init__(self, size):
        self._bytes = ctypes.create_string_buffer(size)
        self.ptr = ctypes.addressof(self._bytes)
        _pinned[self.ptr] = self


def _wait_until(time):
    while state.under_way and state.under_way[0][0] < time:
        assert state.under_way.pop(0)[1]() is not None, "memory was freed while a copy was under way"
    state.waited_until = max(state.waited_until, time)


class Event:
    """It is not done until the host has waited for it or for something later."""

    def __init__(self, block=False, disable_timing=False, interprocess=False):
        self.device = runtime.getDevice()

    @property
    def done(self):
        return self.time <= state.waited_until

    def synchronize(self):
        _wait_until(self.time)


class Stream:
    """The default one runs work as it is queued. Another runs its copies only once something waits for them."""

    def __init__(self, null=False, non_blocking=False):
        self.ptr, self.device = 0 if null else id(self), None if null else runtime.getDevice()
        self.waiting, self.captured = [], None

    def __enter__(self):
        assert self.device == runtime.getDevice() and get_current_stream() is _default_stream
        _current.stream = self

    def __exit__(self, *error):
        _current.stream = _default_stream

    def synchronize(self):
        assert self.captured is None, "cudaErrorStreamCaptureUnsupported"
        _wait_until(next(_clock))

    def record(self, event):
        assert self.device in (None, event.device) and self.captured is None
        event.time, event.waiting, self.waiting = next(_clock), self.waiting, []
        return event

    def wait_event(self, event):
        for work in event.waiting:
            work()

    def begin_capture(self):
        assert self.ptr and self.captured is None
        self.captured = []

    def end_capture(self):
        graph, self.captured = Graph(self.captured), None
        return graph


class Graph:
    def __init__(self, nodes):
        self.nodes, self.device = nodes, runtime.getDevice()

    def launch(self, stream=None):
        assert self.device == runtime.getDevice()
        for node in self.nodes:
            node()


_default_stream = Stream(null=True)


def get_current_stream(device_id=-1):
    return getattr(_current, "stream", _default_stream)


class nvrtc:
    """The code that it gives is the path of a shared library."""

    class NVRTCError(RuntimeError):
        pass

    @staticmethod
    def getVersion():
        return state.nvrtc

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

        values = [np.array(pointer.ptr, np.uint64) for pointer in pointers] + [struct.copy()]
        if (captured := get_current_stream().captured) is None:
            self._run(grid, block, values)
        else:  # a graph has addresses, and keeps no memory alive
            captured.extend(partial(_check_range, pointer.ptr, 1) for pointer in pointers)
            captured.append(partial(self._run, grid, block, values))

    def _run(self, grid, block, values):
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
        handle = SimpleNamespace(device=runtime.getDevice(), mode=0, stream=0, workspace=None)
        _handles[id(handle)] = handle
        return id(handle)

    @staticmethod
    def setMathMode(handle, mode):
        _handles[handle].mode = mode

    @staticmethod
    def gemmStridedBatchedEx(
        handle, transa, transb, m, n, k, alpha, A, Atype, lda, strideA, B, Btype, ldb, strideB, beta,
        C, Ctype, ldc, strideC, batchCount, computeType, algo,
    ):  # fmt: skip
        if get_current_stream().captured is not None:
            raise NotImplementedError("calling cuBLAS API during stream capture is currently unsupported")
        handle = _handles[handle]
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


def _set_stream(handle, stream):
    _handles[handle].stream, _handles[handle].workspace = stream, None


def _set_workspace(handle, address, size):
    _check_range(address, size)
    _handles[handle].workspace = address


def _captured_gemm(*arguments):
    handle, stream = _handles[arguments[0]], get_current_stream()
    assert handle.stream == stream.ptr and handle.workspace
    kind = ctypes.c_double if arguments[21] == cublas.CUBLAS_COMPUTE_64F else ctypes.c_float
    alpha, beta = (kind(kind.from_address(arguments[place]).value) for place in (6, 15))

    def run():
        first, second = map(ctypes.addressof, (alpha, beta))
        cublas.gemmStridedBatchedEx(*arguments[:6], first, *arguments[7:15], second, *arguments[16:])

    stream.captured.append(run)


@cache
def cublas_library():
    """What ctypes finds through CuPy's bindings. Gives its path, and what must be kept alive."""
    functions = (_set_stream, _set_workspace, _captured_gemm)

    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.POINTER(ctypes.c_int64), ctypes.c_int)
    def forward(function, arguments, count):
        try:
            functions[function](*arguments[:count])
        except AssertionError:
            return 7  # CUBLAS_STATUS_INVALID_VALUE
        return 0

    path = str(build.library("cublas.cpp"))
    ctypes.c_void_p.in_dll(ctypes.CDLL(path), "forward").value = ctypes.cast(forward, ctypes.c_void_p).value
    return path, forward


class nccl:
    """Its ranks are those of MPI, which does the sums."""

    available = True
    NCCL_SUM, NCCL_FLOAT32, NCCL_FLOAT64 = 0, 7, 8
    sums = 0

    @staticmethod
    def get_unique_id():
        return np.random.default_rng().bytes(128)

    class NcclCommunicator:
        def __init__(self, ndev, commId, rank):
            from mpi4py import MPI

            self._ranks, self._in_place, self._device = MPI.COMM_WORLD.Dup(), MPI.IN_PLACE, runtime.getDevice()
            assert (ndev, rank) == (self._ranks.size, self._ranks.rank)
            assert len(commId) == 128 and set(self._ranks.allgather(commId)) == {commId}
            assert len(set(self._ranks.allgather(self._device))) == ndev, "Duplicate GPU detected"

        def allReduce(self, sendbuf, recvbuf, count, datatype, op, stream):
            kind = {nccl.NCCL_FLOAT32: ctypes.c_float, nccl.NCCL_FLOAT64: ctypes.c_double}[datatype]
            assert (sendbuf, op, stream, self._device) == (recvbuf, nccl.NCCL_SUM, 0, runtime.getDevice())
            _check_range(recvbuf, count * ctypes.sizeof(kind))
            self._ranks.Allreduce(self._in_place, np.ctypeslib.as_array((kind * count).from_address(recvbuf)))
            nccl.sums += 1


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


_libraries = {"driver": driver, "runtime": runtime, "nvrtc": nvrtc, "cublas": cublas, "nccl": nccl}
cuda = SimpleNamespace(alloc=alloc, get_current_stream=get_current_stream, Module=Module, **_libraries)
vars(cuda).update(Stream=Stream, Event=Event, alloc_pinned_memory=PinnedMemoryPointer)
cupy = SimpleNamespace(cuda=cuda, ndarray=ndarray, from_dlpack=from_dlpack, get_default_memory_pool=MemoryPool)
# NumPy stands in for cuFFT and cuSOLVER.
_arrays = "asarray ascontiguousarray concatenate diagonal eye fft isfinite linalg tril triu where"
vars(cupy).update({name: getattr(np, name) for name in _arrays.split()}, copyto=copyto)
cupyx = SimpleNamespace(errstate=lambda *, linalg: nullcontext())
MODULES = {"cupy": cupy, "cupy.cuda": cuda, "cupyx": cupyx}
