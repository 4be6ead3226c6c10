import math
import pickle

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


WITH_GENERATOR = {
    "rand": lambda **given: tt.rand((8,), **given),
    "randn": lambda **given: tt.randn((8,), **given),
    "rand_like": lambda **given: tt.rand_like(tt.ones((8,)), **given),
    "randn_like": lambda **given: tt.randn_like(tt.ones((8,)), **given),
    "randint": lambda **given: tt.randint(0, 99, (8,), **given),
    "randperm": lambda **given: tt.randperm(20, **given),
    "categorical": lambda **given: tt.zeros((8, 99)).categorical(**given),
    "multinomial": lambda **given: tt.ones((99,)).multinomial(8, **given),
    "multinomial with replacement": lambda **given: tt.ones((99,)).multinomial(8, True, **given),
    "bernoulli": lambda **given: tt.full((64,), 0.5).bernoulli(**given),
}


@pytest.mark.parametrize("draw", WITH_GENERATOR.values(), ids=WITH_GENERATOR)
def test_a_generator_is_a_stream_of_its_own(draw):
    tt.manual_seed(3)
    expected = [draw().tolist() for _ in range(3)]
    assert expected[0] != expected[1]
    tt.manual_seed(3)
    generator = tt.Generator(3)
    for each in expected:
        twin = pickle.loads(pickle.dumps(generator))
        assert draw(generator=generator).tolist() == draw().tolist() == draw(generator=twin).tolist() == each
    compiled = tt.compile(lambda generator: draw(generator=generator))
    for generator in (tt.Generator(3), tt.Generator().manual_seed(3)):
        assert [compiled(generator).tolist() for _ in expected] == expected
    restarted = tt.compile(lambda: draw(generator=tt.Generator(3)))
    assert [restarted().tolist() for _ in range(3)] == expected[:1] * 3


def test_weighted_draws_follow_their_weights(device):
    tt.manual_seed(0)
    weights, count = tt.tensor([0.0, 1, 0, 3, 4, 0], device=device), 20_000

    def shares(drawn):
        return drawn.bincount(minlength=6).numpy() / count

    pairs, expected = weights.broadcast_to((count, 6)).multinomial(2), weights.numpy() / 8
    for drawn in (weights.multinomial(count, True), (weights * 8e37).multinomial(count, True), pairs[:, 0]):
        np.testing.assert_allclose(shares(drawn), expected, rtol=0.06)
    second = expected * (np.sum(expected / (1 - expected)) - expected / (1 - expected))
    np.testing.assert_allclose(shares(pairs[:, 1]), second, rtol=0.06)
    assert (pairs[:, 0] != pairs[:, 1]).all()
    np.testing.assert_allclose((weights / 4).broadcast_to((count, 6)).bernoulli().mean(0), expected * 2, rtol=0.06)


@pytest.mark.parametrize("replacement", [False, True])
@pytest.mark.parametrize("weights", [[0.0, 0, 0], [1, -1.0, 1], [1, float("nan"), 1], [1, float("inf"), 1]], ids=str)
def test_wrong_weights_are_refused(weights, replacement):
    with pytest.raises(ValueError, match="multinomial: weights must be finite and not negative"):
        tt.tensor([[1.0, 1, 1], weights]).multinomial(2, replacement)


def test_too_few_choices_are_refused():
    with pytest.raises(ValueError, match="enough that are above 0"):
        tt.tensor([0.0, 1, 0]).multinomial(2)
