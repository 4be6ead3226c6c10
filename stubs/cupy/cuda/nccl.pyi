from typing_extensions import disjoint_base

available: bool

# The rest is there only if it is available.
NCCL_FLOAT32: int
NCCL_FLOAT64: int
NCCL_SUM: int

def get_unique_id() -> bytes: ...

@disjoint_base
class NcclCommunicator:
    # The real class hides its parameters: the number of ranks, the unique id and this rank.
    def __init__(self, *args: object, **kwargs: object) -> None: ...
    def allReduce(self, sendbuf: int, recvbuf: int, count: int, datatype: int, op: int, stream: int) -> None: ...
