// The functions that are called through ctypes, with cuBLAS's own types. Each hands its arguments to stand_in.py.

extern "C" {
int (*forward)(int function, long long* arguments, int count);
}

template <typename... Arguments>
static int pass(int function, Arguments... arguments) {
  long long values[] = {(long long)arguments...};
  return forward(function, values, sizeof...(arguments));
}

extern "C" {
int cublasSetStream_v2(void* handle, void* stream) { return pass(0, handle, stream); }

int cublasSetWorkspace_v2(void* handle, void* workspace, unsigned long size) { return pass(1, handle, workspace, size); }

int cublasGemmStridedBatchedEx(void* handle, int transa, int transb, int m, int n, int k, const void* alpha,
                               const void* A, int Atype, int lda, long long strideA,
                               const void* B, int Btype, int ldb, long long strideB, const void* beta,
                               void* C, int Ctype, int ldc, long long strideC, int batch, int computeType, int algo) {
  return pass(2, handle, transa, transb, m, n, k, alpha, A, Atype, lda, strideA, B, Btype, ldb, strideB, beta,
              C, Ctype, ldc, strideC, batch, computeType, algo);
}
}
