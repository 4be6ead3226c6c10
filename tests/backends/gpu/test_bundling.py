"""Launches that run as one must leave what they would have left one after another."""

import itertools

import numpy as np
import pytest

from tests.backends.gpu.cases import Maker, values_of
from typedtensor._backends.gpu.bundling import are_apart
from typedtensor._dtypes import float32
from typedtensor._kernels.buffer import Buffer
from typedtensor._kernels.formulas import ADD, SUBTRACT


@pytest.mark.parametrize("seed", range(8))
def test_random_writes_that_depend_on_each_other(backend, seed):
    random = np.random.default_rng(seed)
    arrays = random.integers(-9, 9, (6, 4, 6)).astype(np.float32)
    buffers = [Maker(backend).of(array) for array in arrays]
    with backend.elementwise.together(only_prepares=False):
        for _ in range(30):
            chosen = list(zip(random.permutation(6)[:3], random.integers(0, 4, 3), strict=True))
            formula, function = [(ADD, np.add), (SUBTRACT, np.subtract)][random.integers(2)]
            a, b, out = (buffers[which].narrow(1, start, 3) for which, start in chosen)
            backend.elementwise.write(formula.value, (a, b), (out,))
            function(*[arrays[which, :, start : start + 3] for which, start in chosen])
    np.testing.assert_array_equal([values_of(backend, x) for x in buffers], arrays)


def test_views_that_are_called_apart_share_no_element():
    found = 0
    for shape, strides in itertools.product([(1, 3), (2, 2), (3, 2)], itertools.product((-4, 0, 1, 2, 3, 7), repeat=2)):
        places = {row * strides[0] + column * strides[1] for row, column in np.ndindex(shape)}
        for offset in range(-20, 20):
            if are_apart(*[Buffer(None, float32, shape, strides, start) for start in (0, offset)]):
                found += 1
                assert places.isdisjoint(place + offset for place in places), (shape, strides, offset)
    assert found > 2000
