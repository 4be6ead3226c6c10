import math

import numpy as np
import pytest

import typedtensor as tt
from tests.compare import assert_close
from typedtensor._devices import Reference

N = 100_000
FLOATS = [tt.float16, tt.bfloat16, tt.float32, tt.float64]
DRAWS = {
    "rand": lambda device: tt.rand((999,), device=device),
    "randn": lambda device: tt.randn((999,), device=device),
    "randint": lambda device: tt.randint(-(2**40), 2**40, (999,), device=device),
    "randperm": lambda device: tt.randperm(999, device=device),
}


def distance(samples, cdf):
    """Kolmogorov-Smirnov's statistic, scaled so that chance exceeds 2 once in a thousand times."""
    ordered = np.sort(np.asarray(samples, np.float64))
    return np.abs(cdf(ordered) - (np.arange(N) + 0.5) / N).max() * math.sqrt(N)


@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
def test_one_seed_gives_the_same_draws_on_every_device(device, draw):
    tt.manual_seed(5)
    expected = draw(Reference())
    tt.manual_seed(5)
    assert_close(draw(device), expected, None if draw is DRAWS["randn"] else 0)


@pytest.mark.parametrize("dtype", FLOATS)
def test_uniform_draws_stay_below_one(dtype):
    x = tt.rand((N,), dtype=dtype)
    assert x.dtype is dtype
    assert 0 <= x.min().item() < 0.01 < 0.99 < x.max().item() < 1


@pytest.mark.parametrize("dtype", FLOATS[2:])
def test_distributions(dtype):
    assert distance(tt.rand((N,), dtype=dtype), lambda x: x) < 2
    assert distance(tt.randn((N,), dtype=dtype), np.vectorize(lambda x: (1 + math.erf(x / 2**0.5)) / 2)) < 2


def test_draws_are_unrelated_across_places_calls_and_seeds():
    rows = []
    for seed in range(4):
        tt.manual_seed(seed)
        for _ in range(2):
            x = tt.rand((N + 1,)).numpy()
            rows += [x[1:], x[:-1]]
    assert np.abs(np.corrcoef(rows) - np.eye(len(rows))).max() < 4.5 / math.sqrt(N)


def test_integers_and_permutations_are_even():
    np.testing.assert_allclose(np.bincount(tt.randint(-2, 3, (N,)).numpy() + 2) / N, 0.2, atol=0.006)
    orders = [tuple(tt.randperm(3).tolist()) for _ in range(1200)]
    assert all(150 < orders.count(order) < 250 for order in set(orders))
    assert len(set(orders)) == 6


def test_categorical_follows_the_softmax(device):
    logits = tt.tensor([0.1, 0.0, 0.6, 0.3], device=device).log() + 5
    shares = np.bincount(logits.broadcast_to((20_000, 4)).categorical().numpy()) / 20_000
    np.testing.assert_allclose(shares, [0.1, 0, 0.6, 0.3], atol=0.015)
    assert shares[1] == 0
