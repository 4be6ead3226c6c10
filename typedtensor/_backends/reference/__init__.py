"""The back end in plain NumPy. It defines the right answer for the others, and runs when there is no C compiler."""

from typedtensor._backends.reference.elementwise import ReferenceElementwise
from typedtensor._backends.reference.families import (
    ReferenceGather,
    ReferenceMatmul,
    ReferenceReduce,
    ReferenceScan,
    ReferenceSort,
)
from typedtensor._backends.reference.memory import NumPySink, ReferenceMemory
from typedtensor._kernels.backend import Backend
from typedtensor._kernels.sink import Sink


class ReferenceBackend(Backend):
    def __init__(self, sink: Sink | None = None) -> None:
        super().__init__(sink or NumPySink())
        self.memory = ReferenceMemory(self)
        self.elementwise = ReferenceElementwise(self)
        self.reduce = ReferenceReduce(self)
        self.matmul = ReferenceMatmul(self)
        self.gather = ReferenceGather(self)
        self.scan = ReferenceScan(self)
        self.sort = ReferenceSort(self)

    def sending_to(self, sink: Sink) -> Backend:
        return ReferenceBackend(sink)
