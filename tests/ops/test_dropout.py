import math

import numpy as np
import pytest

import typedtensor as tt
from tests.compare import assert_close
from typedtensor._devices import Reference


def test_what_is_kept_is_scaled_whatever_its_sign(device):
    x = tt.tensor([-3.0, -0.0, 0.0, 6.0], device=device).tile((500, 1))
    y = x.trace().dropout(0.25)
    kept = y.sum().backward()[x].numpy() != 0
    assert kept.mean() == pytest.approx(0.75, abs=0.04)
    assert_close(y, np.where(kept, x.numpy() / 0.75, 0))
    # A kept zero has a gradient too, which a mask read back from the output would miss.
    assert kept[:, 1:3].mean() == pytest.approx(0.75, abs=0.05)
    np.testing.assert_array_equal(np.signbit(y.numpy()[:, 1]), kept[:, 1])


def test_backward_draws_the_same_mask(device):
    x = tt.randn((20, 30), device=device)
    y = x.trace().dropout(0.6)
    tt.rand((5,), device=device)  # other draws come between
    expected = np.where(y.numpy() != 0, np.exp(y.numpy()) / 0.4 / 600, 0)
    assert_close(y.exp().mean().backward()[x], expected)


def test_gradient():
    tt.testing.check_gradients(lambda x: x.T.dropout(0.5).exp().mean(), tt.randn((3, 4), dtype=tt.float64))


def test_p_of_zero_and_one(device):
    x = tt.tensor([3.0, math.inf], device=device)
    assert x.dropout(0).tolist() == [3, math.inf]
    y = x.trace().dropout(1)
    assert y.tolist() == y.sum().backward()[x].tolist() == [0, 0]


@pytest.mark.parametrize("p", [1.5, -0.1, math.nan, math.inf])
def test_any_other_p_is_an_error(p):
    with pytest.raises(ValueError, match=f"from 0 to 1, and {p} is not"):
        tt.ones((2,)).dropout(p)


@pytest.mark.parametrize("dtype", [tt.float16, tt.float32])
def test_one_seed_gives_one_mask_on_every_device_and_layout(device, dtype):
    def dropped(x):
        tt.manual_seed(3)
        return x.dropout(0.5)

    y = dropped(tt.full((25, 40), math.inf, dtype=dtype, device=device).T)
    assert y.dtype is dtype
    assert set(y.flatten().tolist()) == {0, math.inf}
    assert y.tolist() == dropped(tt.full((40, 25), math.inf, device=Reference())).tolist()


def test_each_call_draws_a_new_mask_and_a_seed_repeats_both(device):
    def two_masks():
        tt.manual_seed(1)
        return [tt.ones((100_000,), device=device).dropout(0.5).numpy() for _ in range(2)]

    first, second = two_masks()
    assert (first == second).mean() == pytest.approx(0.5, abs=0.01)
    np.testing.assert_array_equal(two_masks(), [first, second])
