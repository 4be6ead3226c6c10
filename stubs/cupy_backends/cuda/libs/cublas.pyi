CUBLAS_COMPUTE_32F: int
CUBLAS_COMPUTE_32F_FAST_TF32: int
CUBLAS_COMPUTE_64F: int
CUBLAS_GEMM_DEFAULT: int
CUBLAS_OP_N: int
CUBLAS_OP_T: int

class CUBLASError(RuntimeError):
    status: int
    def __init__(self, status: int) -> None: ...

def create() -> int: ...
def gemmStridedBatchedEx(
    handle: int,
    transa: int,
    transb: int,
    m: int,
    n: int,
    k: int,
    alpha: int,
    A: int,
    Atype: int,
    lda: int,
    strideA: int,
    B: int,
    Btype: int,
    ldb: int,
    strideB: int,
    beta: int,
    C: int,
    Ctype: int,
    ldc: int,
    strideC: int,
    batchCount: int,
    computeType: int,
    algo: int,
) -> None: ...
def setMathMode(handle: int, mode: int) -> None: ...
