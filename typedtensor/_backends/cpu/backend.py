"""The native back end: which class does each family."""

from typedtensor._backends.cpu.conv import CpuConv
from typedtensor._backends.cpu.elementwise import CpuElementwise
from typedtensor._backends.cpu.gather import CpuGather
from typedtensor._backends.cpu.lines import CpuScan, CpuSort
from typedtensor._backends.cpu.memory import CpuMemory
from typedtensor._backends.cpu.norm import CpuNorm
from typedtensor._backends.cpu.pooling import CpuAvgPool, CpuMaxPool
from typedtensor._backends.cpu.products import CpuLinear, CpuMatmul
from typedtensor._backends.cpu.reduce import CpuReduce
from typedtensor._backends.cpu.runtime import Launch, runtime
from typedtensor._backends.cpu.softmax import CpuAttention, CpuCrossEntropy, CpuSoftmax
from typedtensor._kernels.backend import Backend


class CpuBackend(Backend):
    """Its families only allocate with `memory.empty` and run kernels with `launch`, and never look at a value.

    So an instance with those two replaced sees all the work, and can record it to be run again.
    """

    launch: Launch
    matmul: CpuMatmul
    linear: CpuLinear
    conv: CpuConv

    def __init__(self) -> None:
        super().__init__()
        self.launch = runtime().launch
        self.memory = CpuMemory(self)
        self.elementwise = CpuElementwise(self)
        self.reduce = CpuReduce(self)
        self.matmul = CpuMatmul(self)
        self.gather = CpuGather(self)
        self.scan = CpuScan(self)
        self.sort = CpuSort(self)
        self.linear = CpuLinear(self)
        self.softmax = CpuSoftmax(self)
        self.cross_entropy = CpuCrossEntropy(self)
        self.attention = CpuAttention(self)
        self.norm = CpuNorm(self)
        self.conv = CpuConv(self)
        self.max_pool = CpuMaxPool(self)
        self.avg_pool = CpuAvgPool(self)
