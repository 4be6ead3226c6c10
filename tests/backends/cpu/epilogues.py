"""Gives a product's kernel an epilogue, as tt.compile does."""

from typedtensor._kernels.sink import Sink


class _HoldingBack(Sink):
    """Runs everything at once, but for the last launch if that is a product."""

    def __init__(self, real):
        self.real, self.held = real, None

    def empty(self, shape, dtype):
        return self.real.empty(shape, dtype)

    def launch(self, kernel, *arguments):
        self.release()
        self.real.launch(kernel, *arguments)

    def launch_product(self, kernel, words, product):
        self.release()
        self.held = kernel, words, product

    def release(self):
        if self.held:
            self.real.launch(*self.held[:2])
        self.held = None


def with_epilogue(backend, compute, epilogue):
    """`compute(backend)` after the write `epilogue(result)`, and whether the product's own kernel did that."""
    sink = _HoldingBack(backend.sink)
    y = compute(backend.sending_to(sink))
    kernel, _, product = sink.held or (None, None, None)
    words = product and product.result.shape == y.shape and product.with_epilogue(epilogue(y))
    if words and product.result.strides == y.strides:
        backend.sink.launch(kernel, words)
        return y, True
    sink.release()
    backend.elementwise.write(*epilogue(y))
    return y, False
