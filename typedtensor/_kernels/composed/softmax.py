from typedtensor._dtypes import computed_as
from typedtensor._kernels.buffer import Buffer
from typedtensor._kernels.expr import POSITION, Formula, equal, exp, log, where
from typedtensor._kernels.formulas import DIVIDE, MAX, MULTIPLY, NEGATE
from typedtensor._kernels.fused import CrossEntropy, Softmax

# Subtracting the row's maximum changes nothing, and keeps exp from overflowing.
_SHIFTED_EXP = Formula(lambda x, top: exp(x - top))
_LOG_SOFTMAX = Formula(lambda x, top, total: x - top - log(total))
_SOFTMAX_GRAD = Formula(lambda grad, y, dot: y * (grad - dot))
_LOG_SOFTMAX_GRAD = Formula(lambda grad, y, total: grad - exp(y) * total)
_CROSS_ENTROPY_GRAD = Formula(
    lambda log_p, grad, label, classes: grad * (exp(log_p) - where(equal(POSITION % classes, label), 1, 0))
)


class ComposedSoftmax(Softmax):
    def forward(self, x: Buffer, axis: int, log: bool) -> Buffer:
        backend = self.backend
        top = backend.reduce.forward(MAX, x, (axis,), x.dtype)
        shifted = backend.map(_SHIFTED_EXP, x, top, dtype=computed_as(x.dtype))
        total = backend.sum(shifted, (axis,))
        if log:
            return backend.map(_LOG_SOFTMAX, x, top, total)
        return backend.map(DIVIDE.value, shifted, total, dtype=x.dtype)

    def backward(self, grad: Buffer, y: Buffer, axis: int, log: bool) -> Buffer:
        backend = self.backend
        if log:
            return backend.map(_LOG_SOFTMAX_GRAD, grad, y, backend.sum(grad, (axis,)))
        weighted = backend.map(MULTIPLY.value, grad, y, dtype=computed_as(y.dtype))
        return backend.map(_SOFTMAX_GRAD, grad, y, backend.sum(weighted, (axis,)))


class ComposedCrossEntropy(CrossEntropy):
    def forward(self, logits: Buffer, labels: Buffer) -> tuple[Buffer, Buffer]:
        backend = self.backend
        log_p = backend.softmax.forward(logits, 1, True)
        picked = backend.gather.forward(log_p, labels.unsqueeze(1), 1, False)
        return backend.map(NEGATE.value, backend.reshape(picked, labels.shape)), log_p

    def backward(self, grad: Buffer, saved: Buffer, labels: Buffer) -> Buffer:
        return self.backend.map(_CROSS_ENTROPY_GRAD, saved, grad.unsqueeze(1), labels.unsqueeze(1), saved.shape[1])
