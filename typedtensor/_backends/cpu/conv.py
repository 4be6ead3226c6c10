"""Chooses among three ways to convolve. All give channels-last images."""

from typedtensor._backends.cpu import depthwise, direct_conv, winograd
from typedtensor._backends.cpu.family import CpuFamily, is_native
from typedtensor._backends.cpu.images import channels_last
from typedtensor._backends.cpu.products import rounds
from typedtensor._dtypes import float32
from typedtensor._kernels.buffer import Buffer
from typedtensor._kernels.fused import Grads, Window
from typedtensor._kernels.windows import ComposedConv


class CpuConv(CpuFamily, ComposedConv):
    def forward(self, x: Buffer, weight: Buffer, bias: Buffer | None, window: Window, groups: int) -> Buffer:
        backend, outputs = self.backend, weight.shape[0]
        if not (is_native(x) and is_native(weight)) or 0 in window.output:
            return super().forward(x, weight, bias, window, groups)
        if depthwise.suits(x, outputs, groups):
            return depthwise.forward(backend, x, weight, bias, window)
        if self._transforms() and winograd.suits(x, outputs, window, groups):
            return winograd.forward(backend, x, weight, bias, window)
        return direct_conv.forward(backend, x, weight, bias, window, groups)

    def backward(
        self, grad: Buffer, x: Buffer | None, weight: Buffer | None, bias: bool, window: Window, groups: int
    ) -> Grads:
        if not all(is_native(given) for given in (grad, x, weight) if given) or 0 in window.image:
            return super().backward(grad, x, weight, bias, window, groups)
        backend = self.backend
        grad = channels_last(backend, grad)
        return (
            weight and self._input_gradient(grad, weight, window, groups),
            x and self._weight_gradient(grad, x, window, groups),
            backend.reshape(backend.sum(grad, (0, 2, 3)), grad.shape[1:2]) if bias else None,
        )

    def _transforms(self) -> bool:
        """Winograd's sums would magnify the rounding to bfloat16, and a direct sum is then quicker anyway."""
        return not rounds(self.backend, float32)

    def _input_gradient(self, grad: Buffer, weight: Buffer, window: Window, groups: int) -> Buffer:
        inputs = weight.shape[1] * groups
        if depthwise.suits(grad, inputs, groups):
            return depthwise.input_gradient(self.backend, grad, weight, window)
        if self._transforms() and winograd.suits(grad, inputs, window, groups):
            return winograd.input_gradient(self.backend, grad, weight, window)
        return direct_conv.input_gradient(self.backend, grad, weight, window, groups)

    def _weight_gradient(self, grad: Buffer, x: Buffer, window: Window, groups: int) -> Buffer:
        if depthwise.suits(x, grad.shape[1], groups):
            return depthwise.weight_gradient(self.backend, grad, x, window)
        if self._transforms() and winograd.suits_weight_gradient(x, grad.shape[1], window, groups):
            return winograd.weight_gradient(self.backend, grad, x, window)
        return direct_conv.weight_gradient(self.backend, grad, x, window, groups)
