"""The back end in plain NumPy. It defines the right answer for the others, and runs when there is no C compiler."""

from typedtensor._backends.reference.elementwise import ReferenceElementwise
from typedtensor._backends.reference.families import (
    ReferenceGather,
    ReferenceMatmul,
    ReferenceReduce,
    ReferenceScan,
    ReferenceSort,
)
from typedtensor._backends.reference.memory import ReferenceMemory
from typedtensor._kernels.backend import Backend


class ReferenceBackend(Backend):
    def __init__(self) -> None:
        super().__init__()
        self.memory = ReferenceMemory(self)
        self.elementwise = ReferenceElementwise(self)
        self.reduce = ReferenceReduce(self)
        self.matmul = ReferenceMatmul(self)
        self.gather = ReferenceGather(self)
        self.scan = ReferenceScan(self)
        self.sort = ReferenceSort(self)
