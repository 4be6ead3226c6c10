import numpy as np
import pytest

import typedtensor as tt
from tests.compare import strided
from typedtensor import nn
from typedtensor.custom import Unary, sin, with_gradient
from typedtensor.testing import check_gradients


def doubles(*shape):
    return tt.randn(shape, dtype=tt.float64)


@pytest.mark.parametrize("dtype", [tt.float32, tt.float64])
def test_a_wrong_derivative_is_reported_with_its_place_and_values(dtype):
    wrong = Unary(value=lambda x: x * x, derivative=lambda x, y: tt.custom.where(x > 2.5, 5, 2 * x))
    x = tt.tensor([[1.0, 2.0], [3.0, 0.5]], dtype=dtype)
    with pytest.raises(
        AssertionError, match=r"input 1 at index \(1, 0\): numerical (6|6.00\d+|5.99\d+), analytical 5$"
    ):
        check_gradients(lambda a, b: (a + wrong(b)).sum(), x, x)


def test_an_error_in_a_tiny_gradient_is_caught():
    wrong = Unary(value=sin, derivative=lambda x, y: 1.05 * tt.custom.cos(x))
    with pytest.raises(AssertionError, match="elements differ"):
        check_gradients(lambda x: wrong(x).mean() * 1e-4, doubles(5))


def test_random_weights_catch_what_a_plain_sum_hides():
    @with_gradient(lambda grad, x: tt.zeros_like(x))
    def softmax(x):
        return x.softmax(0)

    check_gradients(lambda x: softmax(x).sum(), doubles(4))
    with pytest.raises(AssertionError):
        check_gradients(softmax, doubles(4))


def test_a_lost_gradient_is_caught():
    with pytest.raises(AssertionError, match="analytical 0"):
        check_gradients(lambda x: x.detach() * 2, doubles(2))


@pytest.mark.parametrize("function", [lambda x: x.log(), lambda x: x * float("nan"), lambda x: (x * 0).sqrt()])
def test_nan_fails(function):
    with pytest.raises(AssertionError, match="nan"):
        check_gradients(function, tt.tensor([-1.0], dtype=tt.float64))


def test_eps_and_tol_are_used():
    x = tt.tensor([1.0], dtype=tt.float64)
    with pytest.raises(AssertionError, match=r"numerical 3\.25, analytical 3$"):
        check_gradients(lambda x: x**3, x, eps=0.5)
    check_gradients(lambda x: x**3, x, eps=0.5, tol=0.1)


def test_strided_and_broadcast_inputs(device):
    x = tt.randn((2, 3), device=device)
    check_gradients(lambda a, b: (a * b).tanh(), strided(x), x[0].broadcast_to((2, 3)))


class Noisy(nn.Module):
    def __init__(self):
        self.layer = nn.Linear(3, 4)
        self.dropout = nn.Dropout(0.5)
        self.calls = nn.buffer(tt.tensor(1.0))

    def __call__(self, x):
        self.calls.assign(self.calls + 1)
        return self.dropout(self.layer(x)) * self.calls + tt.randn_like(self.calls)

    def wrong(self, x):
        return self(x) + self.layer.bias.detach()


def test_a_module_has_the_same_mode_draws_and_buffers_in_every_pass():
    model = Noisy().astype(tt.float64)
    check_gradients(model, doubles(2, 3))
    check_gradients(lambda m, x: m(x), model, doubles(2, 3))
    with pytest.raises(AssertionError, match=r"parameter layer\.bias at index"):
        check_gradients(model.wrong, doubles(2, 3))


def test_everything_is_restored_when_the_function_raises():
    model, x = Noisy().astype(tt.float64), doubles(2, 3)
    before = model.state_dict()

    def fail_when_perturbed(model, x):
        y = model(x)
        if (model.layer.weight.detach() != before["layer.weight"]).any():
            raise KeyError("perturbed")
        return y

    tt.manual_seed(1)
    with pytest.raises(KeyError):
        check_gradients(fail_when_perturbed, model, x)
    drawn = tt.rand((3,)).tolist()
    tt.manual_seed(1)
    assert drawn == tt.rand((3,)).tolist()
    for name, value in model.state_dict().items():
        np.testing.assert_array_equal(value, before[name])


def test_a_check_that_could_not_fail_is_refused():
    with pytest.raises(ValueError, match="nothing to check"):
        check_gradients(lambda x: x.astype(tt.float32), tt.arange(3))
    with pytest.raises(TypeError, match="must return a float tensor"):
        check_gradients(lambda x: x.argmax(), doubles(3))
    with pytest.raises(tt.DTypeError, match="too coarse"):
        check_gradients(lambda x: x, tt.ones((2,), dtype=tt.float16))
    with pytest.raises(ValueError, match="does not move"):
        check_gradients(lambda x: x, tt.tensor([1e10]))
