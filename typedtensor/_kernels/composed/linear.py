from typedtensor._kernels.buffer import Buffer
from typedtensor._kernels.formulas import ADD
from typedtensor._kernels.fused import Grads, Linear


class ComposedLinear(Linear):
    def forward(self, x: Buffer, weight: Buffer, bias: Buffer | None) -> Buffer:
        y = self.backend.matmul.forward(x, weight.transpose())
        return y if bias is None else self.backend.map(ADD.value, y, bias)

    def backward(self, grad: Buffer, x: Buffer | None, weight: Buffer | None, bias: bool) -> Grads:
        product = self.backend.matmul.forward
        return (
            None if weight is None else product(grad, weight),
            None if x is None else product(grad.transpose(), x),
            self.backend.sum_to(grad, grad.shape[1:]) if bias else None,
        )
