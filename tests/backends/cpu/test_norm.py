from itertools import product

import numpy as np
import pytest

from tests.backends.primitives import norm
from typedtensor._dtypes import float32, float64
from typedtensor._kernels.fused import Normalization

from .buffers import NATIVE, Sample, agree, sample, values_of


@pytest.mark.parametrize("dtype", [float32, float64])
@pytest.mark.parametrize(
    ("shape", "axes", "weights"),
    [((7,), (0,), (7,)), ((3, 200, 130), (2,), (130,)), ((2, 9, 300), (1, 2), (9, 300)), ((4, 3, 5), (0, 2), (3, 1))],
)
def test_norm(dtype, shape, axes, weights):
    rng = np.random.default_rng(0)
    for center, parameters, needs in product(
        [True, False], range(3), [(True,) * 3, (False, True, False), (True, False, False)]
    ):
        weight, bias = (sample(rng, weights, dtype) if place < parameters else None for place in range(2))
        agree(norm, sample(rng, shape, dtype), weight, bias, sample(rng, shape, dtype), axes, center, needs, slack=10)


@pytest.mark.parametrize(
    ("shape", "axes", "weights"),
    [((3, 4, 5, 6), (0, 2, 3), (4, 1, 1)), ((9, 20), (0,), (20,)), ((2, 3, 4, 10), (2, 3), (3, 4, 1))],
    ids=["images", "features", "groups"],
)
def test_norms_of_channels(shape, axes, weights, monkeypatch):
    monkeypatch.setattr(NATIVE.sink, "fuses", True)  # as under tt.compile
    rng = np.random.default_rng(0)
    for center, parameters, needs in product([True, False], range(3), [(True,) * 3, (False, True, False)]):
        weight, bias = (sample(rng, weights, float32) if place < parameters else None for place in range(2))
        x, grad = sample(rng, shape, float32), sample(rng, shape, float32)
        agree(norm, x, weight, bias, grad, axes, center, needs, slack=10)


@pytest.mark.parametrize("dtype", [float32, float64])
@pytest.mark.parametrize("channels_last", [False, True])
def test_direct_norms_of_channels(dtype, channels_last):
    rng = np.random.default_rng(0)

    def images(shape, channel_axes):
        last = range(-len(channel_axes), 0)
        array = np.moveaxis(sample(rng, shape, dtype, "packed").array + 3, channel_axes, last)
        return Sample(np.moveaxis(array.copy() if channels_last else array, last, channel_axes), dtype)

    for shape, axes, weights in [
        ((700, 24), (0,), (24,)),
        ((3, 16, 23, 31), (0, 2, 3), (16, 1, 1)),
        ((2, 300, 70), (0, 2), (300, 1)),
        ((3, 4, 5, 1100), (2, 3), (4, 5, 1)),
        ((2, 3, 8, 1), (2, 3), (3, 8, 1)),
        ((2, 7, 50), (2,), (7, 1)),
    ]:
        for parameters, needs in [(2, None), (1, (False, True, False)), (0, None)]:
            weight, bias = (sample(rng, weights, dtype) if place < parameters else None for place in range(2))
            x = images(shape, (1, 2) if axes == (2, 3) else (1,))
            agree(norm, x, weight, bias, sample(rng, shape, dtype), axes, True, needs, slack=30)


def test_a_large_mean_does_not_swamp_the_variance():
    x = Sample(10_000.0 + np.arange(4096) % 2, float32).on(NATIVE)
    assert values_of(NATIVE, NATIVE.norm.forward(x, None, None, Normalization((0,), 0, True))[2]).tolist() == [0.25]
