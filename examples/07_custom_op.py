"""Two ways to add an op: a formula, or any function together with its gradient."""

from typing import TypeVar

import typedtensor as tt
from typedtensor import Mul, Shape, Tensor
from typedtensor.custom import Unary, with_gradient

N = TypeVar("N", bound=int)

# A formula becomes one kernel on every device, and fuses with its neighbours under tt.compile.
softsign = Unary(value=lambda x: x / (1 + abs(x)), derivative=lambda x, y: (1 - abs(y)) ** 2)


def pair_products_gradient(grad: Tensor[Shape[Mul[N, N]]], x: Tensor[Shape[N]]) -> Tensor[Shape[N]]:
    (n,) = x.shape
    square = grad.reshape(n, n)
    return (square + square.T) @ x


# The annotations are the shape rule. The body is free to leave the library, here for NumPy.
@with_gradient(pair_products_gradient)
def pair_products(x: Tensor[Shape[N]]) -> Tensor[Shape[Mul[N, N]]]:
    """The product of every pair of elements."""
    (n,) = x.shape
    values = x.numpy()
    return tt.tensor(values[:, None] * values, dtype=x.dtype, device=x.device).expect_shape(n, n).flatten()


x = tt.tensor([1.0, -3.0, 0.5], dtype=tt.float64)
print(softsign(pair_products(x)).reshape(3, 3))  # mypy knows that there are 9 elements

tt.testing.check_gradients(softsign, x)
tt.testing.check_gradients(pair_products, x)
print("both gradients match central differences")
