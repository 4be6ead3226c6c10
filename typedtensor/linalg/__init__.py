"""Solvers and factorisations for batches of matrices, by NumPy's LAPACK on the CPU and by CuPy's on CUDA."""

from typedtensor._errors import LinAlgError
from typedtensor._ops.linalg import cholesky, det, eigh, inv, lstsq, qr, slogdet, solve, solve_triangular, svd

__all__ = [
    "LinAlgError",
    "cholesky",
    "det",
    "eigh",
    "inv",
    "lstsq",
    "qr",
    "slogdet",
    "solve",
    "solve_triangular",
    "svd",
]
