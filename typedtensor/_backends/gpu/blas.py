"""Matrix products as one strided, batched call of a column-major BLAS.

A row-major matrix is its own transpose in column-major order. So out = a @ b is asked for as out.T = b.T @ a.T, and
nothing has to move.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import TYPE_CHECKING

from typedtensor._backends.gpu.kernel import walk_over
from typedtensor._backends.gpu.matmul import GpuMatmul, distinct
from typedtensor._backends.gpu.queue import Command
from typedtensor._backends.gpu.runtime import Blas, Gemm, Hardware, Operand
from typedtensor._dtypes import DType
from typedtensor._kernels.buffer import Buffer, Dims
from typedtensor._kernels.formulas import COPY

if TYPE_CHECKING:
    from typedtensor._backends.gpu import GpuBackend

_INT_LIMIT = 2**31  # BLAS takes its sizes as C ints


@lru_cache(maxsize=4096)
def _as_operand(shape: Dims, strides: Dims) -> Operand | None:
    """How BLAS can read the transposes of these matrices where they lie, if it can."""
    batch = walk_over(shape[:-2], [strides[:-2]])
    between = batch[0][1][0] if batch else 0
    if len(batch) > 1 or between < 0:
        return None
    for transposed, fast, slow in ((False, -1, -2), (True, -2, -1)):
        # The stride of an axis of size 1 means nothing, but BLAS still checks it.
        leading = strides[slow] if shape[slow] > 1 else shape[fast]
        if (strides[fast] == 1 or shape[fast] == 1) and shape[fast] <= leading < _INT_LIMIT:
            return Operand(transposed, leading, between)
    return None


class BlasMatmul(GpuMatmul):
    def __init__(self, backend: GpuBackend, blas: Blas) -> None:
        super().__init__(backend)
        self.blas = blas

    def multiply(self, a: Buffer, b: Buffer, scale: float, bias: Buffer | None, out: Buffer) -> None:
        if not self.blas.supports(a.dtype) or max(prod(a.shape[:-1]), *b.shape[-2:]) >= _INT_LIMIT:
            super().multiply(a, b, scale, bias, out)
            return
        if len(a.shape) > 2 and a.packed and not any(b.strides[:-2]):
            # Many matrices by the same one are a single tall product.
            a = self.backend.reshape(a, (prod(a.shape[:-1]), a.shape[-1]))
            b = b.view(b.shape[-2:], b.strides[-2:])
        if bias is not None:
            self.backend.elementwise.write(COPY, (bias,), (out,))
        self.run(
            _plan,
            (self._readable(a), self._readable(b), out),
            (self.blas, scale, bias is not None, self.backend.narrow),
        )

    def _readable(self, x: Buffer) -> Buffer:
        if _as_operand(x.shape, x.strides):
            return x
        if not any(x.strides[:-2]):
            return self.backend.copy(distinct(x)).broadcast_to(x.shape)
        if abs(x.strides[-2]) < abs(x.strides[-1]):
            # Copied in the order that it lies in, so that both the reads and the writes are coalesced.
            return self.backend.copy(x.transpose()).transpose()
        return self.backend.copy(x)


def _plan(
    hardware: Hardware, buffers: Sequence[Buffer], blas: Blas, scale: float, adds: bool, narrow: type[DType] | None
) -> Command:
    a, b, out = buffers
    first, second = _as_operand(b.shape, b.strides), _as_operand(a.shape, a.strides)
    assert first and second
    *batch, rows, depth = a.shape
    gemm = blas.prepare(
        Gemm(out.dtype, b.shape[-1], rows, depth, first, second, prod(batch), scale, float(adds), narrow)
    )
    return lambda buffers, numbers: gemm(buffers[1], buffers[0], buffers[2])
