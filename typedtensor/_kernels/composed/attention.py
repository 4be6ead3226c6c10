from math import inf

from typedtensor._dtypes import bool_
from typedtensor._kernels.buffer import Buffer
from typedtensor._kernels.expr import POSITION, Formula, where
from typedtensor._kernels.formulas import AND, MULTIPLY
from typedtensor._kernels.fused import Attention, Grads

_CAUSAL = Formula(lambda queries, keys: POSITION % keys <= POSITION // keys + keys - queries)
_MASKED = Formula(lambda x, mask, otherwise: where(mask, x, otherwise))


class ComposedAttention(Attention):
    def forward(
        self, q: Buffer, k: Buffer, v: Buffer, mask: Buffer | None, causal: bool, scale: float
    ) -> tuple[Buffer, Buffer]:
        backend = self.backend
        # Scaled first, so that a half does not overflow on its way to a score that fits.
        scores = backend.matmul.forward(backend.map(MULTIPLY.value, q, scale), k.transpose())
        queries, keys = scores.shape[-2:]
        may_be_blind = mask is not None or (causal and queries > keys)
        if causal and queries > 1:
            past = backend.elementwise.map(_CAUSAL, (queries, keys), (queries, keys), bool_)
            mask = past if mask is None else backend.map(AND.value, mask, past)
        if mask is not None:
            scores = backend.map(_MASKED, scores, mask, -inf)
        weights = backend.softmax.forward(scores, len(scores.shape) - 1, False)
        if mask is not None and may_be_blind:
            weights = backend.map(_MASKED, weights, mask, 0)  # a row with no key is NaN until here
        return backend.matmul.forward(weights, v), weights

    def backward(self, grad: Buffer, q: Buffer, k: Buffer, v: Buffer, weights: Buffer, scale: float) -> Grads:
        backend = self.backend
        product = backend.matmul.forward
        dscores = backend.softmax.backward(product(grad, v.transpose()), weights, len(weights.shape) - 1, False)
        dscores = backend.map(MULTIPLY.value, dscores, scale)
        return product(dscores, k), product(dscores.transpose(), q), product(weights.transpose(), grad)
