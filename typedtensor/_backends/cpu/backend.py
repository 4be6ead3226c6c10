"""The native back end: which class does each family."""

from collections.abc import Sequence

from typedtensor._backends.cpu import script, winograd
from typedtensor._backends.cpu.attention import CpuAttention
from typedtensor._backends.cpu.conv import CpuConv
from typedtensor._backends.cpu.elementwise import CpuElementwise
from typedtensor._backends.cpu.fallback import or_numpy
from typedtensor._backends.cpu.fused_rows import CpuRows
from typedtensor._backends.cpu.gather import CpuGather
from typedtensor._backends.cpu.launch_cache import Recordings
from typedtensor._backends.cpu.lines import CpuScan, CpuSort
from typedtensor._backends.cpu.memory import CpuMemory
from typedtensor._backends.cpu.norm import CpuNorm
from typedtensor._backends.cpu.pooling import CpuAvgPool, CpuMaxPool
from typedtensor._backends.cpu.products import CpuMatmul
from typedtensor._backends.cpu.quantized import CpuInt8Linear
from typedtensor._backends.cpu.reduce import CpuReduce
from typedtensor._backends.cpu.resample import CpuResample
from typedtensor._backends.cpu.runtime import runtime
from typedtensor._backends.cpu.softmax import CpuCrossEntropy, CpuSoftmax
from typedtensor._dtypes import DType
from typedtensor._kernels.backend import Backend
from typedtensor._kernels.buffer import Buffer, Dims
from typedtensor._kernels.sink import Kernel, Launch, Locate, Sink, Stage, Word, Write, write_kernel


class _Processor(Sink):
    def __init__(self) -> None:
        self._empty, self._launch = runtime().empty, runtime().launch

    def empty(self, shape: Dims, dtype: type[DType]) -> Buffer:
        return self._empty(shape, dtype)

    def launch(self, kernel: Kernel, /, *arguments: Word | Sequence[Word]) -> None:
        self._launch(kernel, *arguments)

    def write(self, backend: Backend, write: Write) -> None:
        """Only a call that is too large for the launch cache gets here, and each of its writes may still fit."""
        if len(write.operands) + len(write.outputs) > 16:
            super().write(backend, write)
        else:
            backend.run(write_kernel, write.formula, (*write.operands, *write.outputs))


class CpuBackend(Backend):
    most_buffers = 64

    def __init__(self, sink: Sink | None = None) -> None:
        super().__init__(sink or _Processor())
        self._recorded: dict[object, object] = {}
        if sink is None:
            self.run = runtime().make_launch_cache((self.run, Recordings(self), self._recorded))
            if not runtime().has_compiler:
                self.run = or_numpy(self.run)
        self.launch = self.sink.launch
        self.memory = CpuMemory(self)
        self.elementwise = CpuElementwise(self)
        self.reduce = CpuReduce(self)
        self.rows = CpuRows(self)
        self.matmul = CpuMatmul(self)
        self.gather = CpuGather(self)
        self.scan = CpuScan(self)
        self.sort = CpuSort(self)
        self.softmax = CpuSoftmax(self)
        self.cross_entropy = CpuCrossEntropy(self)
        self.attention = CpuAttention(self)
        self.int8_linear = CpuInt8Linear(self)
        self.norm = CpuNorm(self)
        self.resample = CpuResample(self)
        self.conv = CpuConv(self)
        self.max_pool = CpuMaxPool(self)
        self.avg_pool = CpuAvgPool(self)

    def allow_winograd(self, allowed: bool) -> None:
        winograd.is_allowed = allowed
        self._recorded.clear()

    def sending_to(self, sink: Sink) -> Backend:
        return CpuBackend(sink)

    def link(self, launches: Sequence[Launch], locate: Locate) -> Stage:
        return script.link(self.memory, launches, locate)
