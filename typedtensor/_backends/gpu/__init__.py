"""One back end for CUDA and OpenCL.

A family's method allocates its results and hands them to its `run` with a planner. The planner turns the buffers'
layouts into a `Kernel`, which names a source file in kernels/ and declares its arguments. The queue has a `Runtime`
build that once, and from then on only launches it.
"""

from collections.abc import Sequence

from typedtensor._backends.gpu import forks
from typedtensor._backends.gpu.attention import GpuAttention
from typedtensor._backends.gpu.blas import BlasMatmul
from typedtensor._backends.gpu.bundling import Owner, bundled
from typedtensor._backends.gpu.elementwise import GpuElementwise
from typedtensor._backends.gpu.fused_rows import GpuRows
from typedtensor._backends.gpu.gather import GpuGather
from typedtensor._backends.gpu.graphs import link_graphs
from typedtensor._backends.gpu.library import GpuLibrary
from typedtensor._backends.gpu.matmul import GpuMatmul
from typedtensor._backends.gpu.memory import GpuMemory
from typedtensor._backends.gpu.norm import GpuNorm
from typedtensor._backends.gpu.queue import MAX_VECTOR, Queue
from typedtensor._backends.gpu.reduce import GpuReduce, GpuScan
from typedtensor._backends.gpu.runtime import Runtime
from typedtensor._backends.gpu.softmax import GpuCrossEntropy, GpuSoftmax
from typedtensor._backends.gpu.sort import GpuSort
from typedtensor._backends.gpu.windows import GpuAvgPool, GpuConv, GpuMaxPool
from typedtensor._errors import DeviceError
from typedtensor._kernels.backend import Backend
from typedtensor._kernels.sink import Launch, Locate, Sink, Stage


class GpuBackend(Backend):
    reduce: GpuReduce
    matmul: GpuMatmul

    alignment = MAX_VECTOR

    def __init__(self, runtime: Runtime, queue: Queue | None = None, sink: Sink | None = None) -> None:
        self.runtime = runtime
        self.queue = queue or Queue(runtime)
        super().__init__(sink or self.queue)
        self.memory = GpuMemory(self)
        self.elementwise = GpuElementwise(self)
        self.reduce = GpuReduce(self)
        self.rows = GpuRows(self)
        self.matmul = GpuMatmul(self) if runtime.blas is None else BlasMatmul(self, runtime.blas)
        self.gather = GpuGather(self)
        self.scan = GpuScan(self)
        self.sort = GpuSort(self)
        self.softmax = GpuSoftmax(self)
        self.cross_entropy = GpuCrossEntropy(self)
        self.norm = GpuNorm(self)
        self.attention = GpuAttention(self)
        self.library = GpuLibrary(self)
        self.conv = GpuConv(self)
        self.max_pool = GpuMaxPool(self)
        self.avg_pool = GpuAvgPool(self)

    def sending_to(self, sink: Sink) -> Backend:
        return GpuBackend(self.runtime, self.queue, sink)

    def link(self, launches: Sequence[Launch], locate: Locate) -> Stage:
        graphs = self.runtime.graphs
        return super().link(launches, locate) if graphs is None else link_graphs(graphs, launches, locate)

    def bundled(self, launches: Sequence[Launch], owner: Owner) -> Sequence[Launch]:
        calls = bundled(self.queue, launches, owner)
        return [
            Launch(command, tuple([launches[member].words[at] for member, at in words])) for command, words in calls
        ]


def open_cuda(ordinal: int) -> GpuBackend:
    try:
        from typedtensor._backends.gpu.cuda import CudaRuntime
    except ImportError as error:
        advice = "`pip install 'cupy-cuda13x[ctk]'`, or cupy-cuda12x[ctk] if nvidia-smi shows CUDA 12"
        raise _missing(f"cuda:{ordinal}", "cupy", advice, error) from error
    return GpuBackend(forks.start("cuda", CudaRuntime, ordinal))


def open_opencl(ordinal: int) -> GpuBackend:
    try:
        from typedtensor._backends.gpu.opencl import OpenCLRuntime
    except ImportError as error:
        advice = "`pip install pyopencl`, or 'pyopencl[pocl]' to get a driver for the CPU as well"
        raise _missing(f"opencl:{ordinal}", "pyopencl", advice, error) from error
    return GpuBackend(forks.start("opencl", OpenCLRuntime, ordinal))


def _missing(device: str, package: str, advice: str, error: ImportError) -> DeviceError:
    absent = isinstance(error, ModuleNotFoundError) and error.name == package
    state = "is not installed" if absent else f"does not load ({str(error).strip()})"
    return DeviceError(f"{device} needs the package {package}, which {state}: {advice}")
