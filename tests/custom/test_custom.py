import numpy as np
import pytest

import typedtensor as tt
from tests.compare import assert_close
from typedtensor import nn
from typedtensor.custom import Binary, Unary, exp, log1p, sqrt, tanh, with_gradient

mish = Unary(
    value=lambda x: x * tanh(log1p(exp(x))),
    derivative=lambda x, y: tanh(log1p(exp(x))) + x * (1 - tanh(log1p(exp(x))) ** 2) / (1 + exp(-x)),
)
hypot = Binary(value=lambda a, b: sqrt(a * a + b * b), left=lambda a, b, y: a / y, right=lambda a, b, y: b / y)


def test_formulas_run_on_every_device(device):
    a, b = tt.randn((2, 3), device=device), tt.randn((3,), device=device)
    assert_close(mish(a), a * a.softplus().tanh())
    assert_close(hypot(a, b), np.hypot(a.numpy(), b.numpy()))
    tt.testing.check_gradients(lambda a, b: hypot(mish(a), b), a, b)


def test_a_mistake_in_a_formula_is_reported_where_it_is_written():
    with pytest.raises(TypeError, match="cannot branch in Python"):
        Unary(value=lambda x: x if x > 0 else 0, derivative=lambda x, y: 1)
    with pytest.raises(TypeError, match="and then the result y"):
        Unary(value=lambda x: x, derivative=lambda x: 1)
    with pytest.raises(TypeError, match="takes 1 arguments, not 2"):
        mish(tt.ones((1,)), 2)


def solve_gradient(grad, a, b, scale=1.0):
    db = solve(a.T, grad, scale)
    return -db[:, None] * solve(a, b)[None], db


@with_gradient(solve_gradient)
def solve(a, b, scale=1.0):
    return tt.tensor(np.linalg.solve(a.numpy(), b.numpy()), device=a.device) * scale


def test_a_function_with_its_own_kernel_and_gradient(device):
    a, b = tt.randn((3, 3), device=device) + 4 * tt.eye(3, device=device), tt.randn((3,), device=device)
    assert_close(a @ solve(a, b), b)
    tt.testing.check_gradients(lambda a, b: solve(a, scale=2.0, b=b), a, b)


def test_a_function_follows_the_rules_of_tapes():
    a, b = nn.parameter(tt.eye(2)), tt.ones((2,))
    assert [solve(a, each).tape for each in (b, b.trace(), a[0])] == [tt.NoTape, tt.Traced, tt.Weight]
    with pytest.raises(tt.TapeError, match="miss its gradient"):
        with_gradient(lambda grad, x: grad)(lambda x: x @ a)(b.trace())
    with pytest.raises(TypeError, match="inside a list"):
        with_gradient(lambda grad, x, more: grad)(lambda x, more: x + more[0])(b, [b.trace()])


@pytest.mark.parametrize(
    ("gradient", "error", "words"),
    [
        (lambda grad, x: grad[:1], tt.ShapeError, r"is \(2,?\), but got \(1,?\)"),
        (lambda grad, x: grad.astype(tt.float64), tt.DTypeError, "float32 and float64"),
        (lambda grad, x: (grad, grad), TypeError, "2 gradients for 1"),
        (lambda grad, x: None, TypeError, "expected a tensor"),
    ],
)
def test_a_gradient_that_does_not_fit(gradient, error, words):
    with pytest.raises(error, match=words):
        with_gradient(gradient)(lambda x: x * 2)(tt.ones((2,)).trace()).sum().backward()
