"""Norms over the last axes, by c/norm.c. Those of channels go to `direct_norm`, or to be fused to `channel_norm`."""

from math import prod

from typedtensor._backends.c_family import C_TYPE
from typedtensor._backends.cpu import direct_norm
from typedtensor._backends.cpu.channel_norm import ChannelNorm, pixel_axes
from typedtensor._backends.cpu.family import CpuFamily, is_native
from typedtensor._backends.cpu.runtime import kernel
from typedtensor._kernels.buffer import Buffer, Dims, reduced_shape
from typedtensor._kernels.fused import Grads, Needs, Norm, Normalization

_GROUP = 64  # rows whose shares of the weight's gradient one thread adds up


def _row_width(x: Buffer, parameter: Buffer | None, axes: Dims) -> int:
    """The elements in a row, or 0 if this is not a norm of rows with one weight for each column."""
    first = len(x.shape) - len(axes)
    if not is_native(x) or sorted(axes) != list(range(first, len(x.shape))):
        return 0
    if parameter is not None and (parameter.shape != x.shape[first:] or parameter.dtype is not x.dtype):
        return 0
    return prod(x.shape[first:])


class CpuNorm(CpuFamily, Norm):
    def forward(
        self, x: Buffer, weight: Buffer | None, bias: Buffer | None, how: Normalization
    ) -> tuple[Buffer, Buffer, Buffer] | None:
        axes, eps, center = how
        if not self.backend.sink.fuses and (form := direct_norm.channels_of(x, weight or bias, how)):
            return direct_norm.forward(self.backend, form, x, weight, bias, how)
        width = _row_width(x, weight or bias, axes)
        if not width:
            pixels = pixel_axes(x, weight or bias, axes)
            return ChannelNorm(self.backend, x, how, pixels).forward(weight, bias) if pixels else None
        backend, kept = self.backend, reduced_shape(x.shape, axes)
        empty, pack = backend.memory.empty, backend.pack
        results = empty(x.shape, x.dtype), empty(kept, x.dtype), empty(kept, x.dtype)
        inputs = pack(x), weight and pack(weight), bias and pack(bias)
        function = kernel("norm.c", "norm", T=C_TYPE[x.dtype])
        backend.launch(function, inputs, results, prod(kept), width, center, float(eps))
        return results

    def backward(
        self,
        grad: Buffer,
        x: Buffer,
        weight: Buffer | None,
        mean: Buffer,
        variance: Buffer,
        how: Normalization,
        needs: Needs,
    ) -> Grads | None:
        axes, eps, center = how
        if not self.backend.sink.fuses and (form := direct_norm.channels_of(x, weight, how)):
            return direct_norm.backward(self.backend, form, grad, x, (weight, mean, variance), eps, needs)
        width = _row_width(x, weight, axes)
        if not width:
            if pixels := pixel_axes(x, weight, axes):
                return ChannelNorm(self.backend, x, how, pixels).backward(grad, weight, mean, variance, needs)
            return None
        backend, rows = self.backend, mean.size
        empty, pack = backend.memory.empty, backend.pack
        dx = empty(x.shape, x.dtype) if needs[0] else None
        sums = empty((-(-rows // _GROUP), 2, width), x.dtype) if weight and any(needs[1:]) else None
        inputs = pack(grad), pack(x), weight and pack(weight), pack(mean), pack(variance)
        function = kernel("norm.c", "norm_backward", T=C_TYPE[x.dtype])
        backend.launch(function, inputs, dx, sums, rows, width, center, _GROUP, float(eps))
        if weight is None or sums is None:
            return dx, None, None
        sums = backend.sum(sums, (0,))
        dweight, dbias = (backend.reshape(sums.narrow(1, place, 1), weight.shape) for place in range(2))
        return dx, dweight if needs[1] else None, dbias if needs[2] else None
