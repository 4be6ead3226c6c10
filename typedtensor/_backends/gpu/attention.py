"""Attention in bands of queries, each of which is a few products with one kernel between them.

So the products run on the device's BLAS, a causal band stops at its last key, and memory is linear in the length.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from typedtensor._backends.gpu.kernel import Kernel, counting
from typedtensor._backends.gpu.matmul import GpuMatmul
from typedtensor._backends.gpu.queue import GpuFamily
from typedtensor._backends.gpu.rows import per_row
from typedtensor._backends.gpu.runtime import Hardware
from typedtensor._dtypes import bfloat16, int64
from typedtensor._kernels.buffer import Buffer, packed_strides
from typedtensor._kernels.formulas import ADD, COPY
from typedtensor._kernels.fused import Attending, Attention, Grads, Heads

_FEWEST_QUERIES = 64  # thinner products are slow


class _Band(NamedTuple):
    first: int
    queries: int
    keys: int  # that its last query sees

    def of_queries(self, x: Buffer) -> Buffer:
        return x.narrow(len(x.shape) - 2, self.first, self.queries)

    def of_keys(self, x: Buffer) -> Buffer:
        return x.narrow(len(x.shape) - 2, 0, self.keys)

    def of_scores(self, x: Buffer) -> Buffer:
        return self.of_queries(x).narrow(len(x.shape) - 1, 0, self.keys)


class GpuAttention(GpuFamily, Attention):
    def forward(self, heads: Heads, how: Attending) -> Buffer | None:
        if 0 in (*heads.q.shape, *heads.v.shape):
            return None
        q, k, v = map(self.backend.widened, (heads.q, heads.k, heads.v))
        bands, y = self._bands(heads, how), None
        for band in bands:
            part = self._matmul(heads).product(self._weigh(heads, how, band, q, k)[0], band.of_keys(v))
            y = self._with_rows(y, part, band, heads.q)
        return y

    def backward(self, grad: Buffer, heads: Heads, how: Attending, for_bias: bool) -> Grads | None:
        if 0 in (*heads.q.shape, *heads.v.shape):
            return None
        backend, product = self.backend, self._matmul(heads).product
        q, k, v, grad = map(backend.widened, (heads.q, heads.k, heads.v, grad))
        dq = dk = dv = None
        dbias = backend.full(heads.scores, 0, q.dtype) if for_bias else None
        for band in self._bands(heads, how):
            dweights = product(band.of_queries(grad), band.of_keys(v).transpose())
            weights, dscores = self._weigh(heads, how, band, q, k, dweights)
            dq = self._with_rows(dq, product(dscores, band.of_keys(k), how.scale), band, q)
            dk = self._plus(dk, product(dscores.transpose(), band.of_queries(q), how.scale), band)
            dv = self._plus(dv, product(weights.transpose(), band.of_queries(grad)), band)
            if dbias is not None:
                backend.elementwise.write(COPY, (dscores,), (band.of_scores(dbias),))
        return dq, dk, dv, dbias

    def _matmul(self, heads: Heads) -> GpuMatmul:
        """Halves are widened so that scores stay in float32, and tensor cores may round them back.

        Not to float16, though, in which a gradient of scores could overflow.
        """
        matmul = (self.backend.narrowed(bfloat16) if heads.q.dtype is bfloat16 else self.backend).matmul
        assert isinstance(matmul, GpuMatmul)
        return matmul

    def _bands(self, heads: Heads, how: Attending) -> list[_Band]:
        """From the last, which sees every key."""
        *batch, queries, keys = heads.scores
        size = max(self.hardware.processors * self.hardware.workspace // (prod(batch) * keys), _FEWEST_QUERIES)
        spans = [(max(end - size, 0), end) for end in range(queries, 0, -size)]
        return [_Band(first, end - first, max(end + keys - queries, 1) if how.causal else keys) for first, end in spans]

    def _weigh(self, heads: Heads, how: Attending, band: _Band, q: Buffer, k: Buffer, *grad: Buffer) -> list[Buffer]:
        """A band's weights and, given their gradient, that of its scores."""
        scores = self._matmul(heads).product(band.of_queries(q), band.of_keys(k).transpose(), how.scale)
        given = {"mask": heads.mask, "bias": heads.bias}
        reads = {"x": scores} | {name: band.of_scores(x.broadcast_to(heads.scores)) for name, x in given.items() if x}
        reads |= zip(("grad",), grad, strict=False)
        results = [self.backend.memory.empty(scores.shape, scores.dtype) for _ in range(1 + len(grad))]
        numbers = () if heads.key is None else (heads.key, how.dropout, how.kept_factor)
        options = (tuple(reads), band.first, *heads.scores[-2:], how.causal, heads.key is not None)
        self.run(_plan, (*reads.values(), *results), options, numbers)
        return results

    def _with_rows(self, whole: Buffer | None, part: Buffer, band: _Band, like: Buffer) -> Buffer:
        if band.queries == like.shape[-2]:
            return self.backend.cast(part, like.dtype)
        whole = whole or self.backend.memory.empty((*like.shape[:-1], part.shape[-1]), like.dtype)
        self.backend.elementwise.write(COPY, (part,), (band.of_queries(whole),))
        return whole

    def _plus(self, total: Buffer | None, part: Buffer, band: _Band) -> Buffer:
        if total is None:
            return part
        self.backend.elementwise.write(ADD.value, (band.of_keys(total), part), (band.of_keys(total),))
        return total


def _plan(
    hardware: Hardware,
    buffers: Sequence[Buffer],
    names: tuple[str, ...],
    first: int,
    queries: int,
    keys: int,
    causal: bool,
    drops: bool,
) -> Kernel:
    x, rank = buffers[0], len(buffers[0].shape)
    reads = dict(zip(names, buffers, strict=False))
    writes = dict(zip(("weights", "dx"), buffers[len(names) :], strict=False))
    # `number` counts the rows of all bands, as dropout does.
    extra = {"query": counting(rank, rank - 2), "number": (*packed_strides((*x.shape[:-2], queries)), 0)}
    kernel = per_row(hardware, "attend.h", reads, writes, (rank - 1,), extra=extra)
    kernel.sizes |= {"first": first, "keys": keys, "lookahead": first + keys - queries if causal else keys}
    kernel.numbers = {"key": int64, "dropout": x.dtype, "factor": x.dtype} if drops else {}
    kernel.defines |= {"REAL": x.dtype, "DROPS": drops}
    return kernel
