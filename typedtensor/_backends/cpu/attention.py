"""Attention, by c/attention.c."""

from collections.abc import Sequence
from functools import cache

from typedtensor._backends.c_family import C_TYPE
from typedtensor._backends.cpu.family import CpuFamily
from typedtensor._backends.cpu.layout import memory_order, merged, padded, strides_in_order
from typedtensor._backends.cpu.runtime import Kernel, kernel
from typedtensor._dtypes import DType, computed_as
from typedtensor._kernels.buffer import Buffer, Dims
from typedtensor._kernels.fused import Attending, Attention, Grads, Heads
from typedtensor._kernels.sink import Word

_AXES = 4  # of the batch


@cache
def _kernel(name: str, dtype: type[DType]) -> Kernel:
    real = C_TYPE[dtype]
    return kernel("attention.c", name, fuse=True, T=real, EXP=f"exp_{real}")


class CpuAttention(CpuFamily, Attention):
    """Results lie in memory as the operands do, so that joining the heads again copies nothing."""

    def forward(self, heads: Heads, how: Attending) -> Buffer | None:
        if not _suits(heads):
            return None
        y = self._empty_like(heads.q, heads.v.shape[-1])
        self._launch("attend", heads, how, y, None, None, None, None)
        return self.backend.cast(y, heads.q.dtype)

    def backward(self, grad: Buffer, heads: Heads, how: Attending, for_bias: bool) -> Grads | None:
        if not _suits(heads):
            return None
        grads = [self._empty_like(x, x.shape[-1]) for x in (heads.q, heads.k, heads.v)]
        dscores = self.backend.memory.empty(heads.scores, grads[0].dtype) if for_bias else None
        self._launch("attend_backward", heads, how, self._in_rows(grad), *grads, dscores)
        return (*grads, dscores)

    def _empty_like(self, x: Buffer, width: int) -> Buffer:
        shape = (*x.shape[:-1], width)
        # An axis that x repeats says nothing of where it belongs.
        order = memory_order(x.strides[:-1]) if all(x.strides[:-1]) else list(range(len(shape) - 1))
        out = self.backend.memory.empty(shape, computed_as(x.dtype))
        return out.view(shape, strides_in_order(shape, [*order, len(shape) - 1]))

    def _in_rows(self, x: Buffer) -> Buffer:
        """In float32 or wider, with no gaps within a row."""
        x = self.backend.widened(x)
        return x if x.strides[-1] == 1 or x.shape[-1] == 1 else self.backend.copy(x)

    def _launch(self, name: str, heads: Heads, how: Attending, *rest: Buffer | None) -> None:
        q, k, v = map(self._in_rows, (heads.q, heads.k, heads.v))
        mask, bias = (x and self.backend.widened(x).broadcast_to(heads.scores) for x in (heads.mask, heads.bias))
        arrays = (q, k, v, mask, bias, *rest)
        batch = padded(_batch(q.shape[:-2], arrays), _AXES, len(arrays))
        words: list[Word] = [*[axis[0] for axis in batch], *heads.scores[-2:], q.shape[-1], v.shape[-1], how.causal]
        words += [0 if heads.key is None else heads.key, float(how.scale), float(how.dropout)]
        for place, x in enumerate(arrays, 1):
            words += [x, *[axis[place] for axis in batch], *(x.strides[-2:] if x else (0, 0))]
        self.backend.launch(_kernel(name, q.dtype), *words)


def _batch(shape: Dims, arrays: Sequence[Buffer | None]) -> list[Dims]:
    return merged(zip(shape, *[x.strides[:-2] if x else (0,) * len(shape) for x in arrays], strict=True))


def _suits(heads: Heads) -> bool:
    return 0 not in (*heads.q.shape, *heads.v.shape) and sum(size > 1 for size in heads.scores[:-2]) <= _AXES
