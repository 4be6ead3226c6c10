from typing import TypedDict, type_check_only

CUDA_R_16BF: int
CUDA_R_16F: int
CUDA_R_32F: int
CUDA_R_64F: int
memcpyDeviceToDevice: int
memcpyDeviceToHost: int
memcpyHostToDevice: int

class CUDARuntimeError(RuntimeError):
    status: int
    def __init__(self, status: int) -> None: ...

@type_check_only
class _Properties(TypedDict):
    name: bytes
    major: int
    minor: int
    multiProcessorCount: int
    totalGlobalMem: int

def deviceGetPCIBusId(device: int) -> str: ...
def driverGetVersion() -> int: ...
def getDevice() -> int: ...
def getDeviceCount() -> int: ...
def getDeviceProperties(device: int) -> _Properties: ...
def memcpyAsync(dst: int, src: int, size: int, kind: int, stream: int) -> None: ...
def setDevice(device: int) -> None: ...
