from itertools import combinations

import numpy as np
import pytest

from typedtensor._dtypes import DTYPES, float16, float32, float64, int64, summed_as
from typedtensor._kernels.formulas import MAX, MIN, PROD, SUM

from .buffers import LAYOUTS, NATIVE, Sample, agree, sample, values_of


def reduce(backend, op, x, axes, dtype):
    return backend.reduce.forward(op, x, axes, dtype)


@pytest.mark.parametrize("shape", [(), (0, 3), (40000,), (1500, 10), (3, 700), (2, 1, 40, 5), (5, 4, 3, 2)])
def test_any_axes_in_any_layout(shape):
    rng = np.random.default_rng(0)
    for count in range(len(shape) + 1):
        for axes in combinations(range(len(shape)), count):
            for layout in LAYOUTS:
                agree(reduce, SUM, sample(rng, shape, float32, layout), axes, float32)
                agree(reduce, MAX, sample(rng, shape, float32, layout), axes, float32, slack=0)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype(dtype):
    x = sample(np.random.default_rng(0), (3, 300), dtype, "packed")
    for axes in [(0,), (1,)]:
        agree(reduce, SUM, x, axes, summed_as(dtype))
        agree(reduce, MIN, x, axes, dtype, slack=0)


def test_products():
    rng = np.random.default_rng(0)
    agree(reduce, PROD, sample(rng, (4, 9), float32), (1,), float32)
    agree(reduce, PROD, sample(rng, (4, 90), int64, low=1), (1,), int64)  # wraps around


def test_a_nan_wins_wherever_it_is():
    x = Sample(np.where(np.eye(100), np.nan, 1), float32)
    for axis in (0, 1):
        agree(reduce, MAX, x, (axis,), float32)
        agree(lambda backend, x, axis: backend.reduce.locate(MIN, x, axis), x, axis)


def test_long_sums_stay_exact():
    tenths = NATIVE.full((), 0.1, float32).broadcast_to((30_000_000,))
    assert values_of(NATIVE, NATIVE.sum(tenths, (0,))) == np.float32(30_000_000 * float(np.float32(0.1)))
    assert values_of(NATIVE, NATIVE.sum(NATIVE.full((4096, 2), 1, float16), (0,), float16)).tolist() == [[4096, 4096]]


@pytest.mark.parametrize("dtype", DTYPES)
def test_locate_sort_and_scan(dtype):
    rng = np.random.default_rng(0)
    for shape in [(1,), (1000,), (0, 4), (3, 5, 17), (90, 70)]:
        for axis in range(len(shape)):
            x = sample(rng, shape, dtype)
            for descending in (False, True):
                agree(lambda backend, *given: backend.sort.forward(*given), x, axis, descending)
                if shape[axis]:
                    agree(lambda backend, *given: backend.reduce.locate(*given), MAX if descending else MIN, x, axis)
            if dtype.kind == "float" or dtype is int64:
                agree(lambda backend, *given: backend.scan.forward(*given), SUM, x, axis)
                agree(lambda backend, *given: backend.scan.forward(*given), PROD, x, axis)
            agree(lambda backend, *given: backend.scan.forward(*given), MAX, x, axis, slack=0)


@pytest.mark.parametrize("descending", [False, True])
def test_sort_counts_nan_as_largest(descending):
    values = np.array([1, np.nan, -np.inf, 0.0, np.inf, -np.nan, -0.0, 1, -1e-40])
    for x in (Sample(np.tile(values, repeats), dtype) for repeats in (1, 50) for dtype in (float32, float64)):
        agree(lambda backend, x: backend.sort.forward(x, 0, descending), x)


@pytest.mark.parametrize("dtype", DTYPES)
def test_part_of_a_sort(dtype):
    rng = np.random.default_rng(0)
    for length in (1, 16, 17, 300, 5000):
        normal, skewed = rng.standard_normal((2, length)) * 40, rng.exponential(size=(1, length)) ** 9
        gaps = np.where(rng.random((1, length)) < 0.3, rng.choice([np.nan, np.inf, -np.inf, -0.0], (1, length)), 0)
        x = Sample(np.concatenate([normal, skewed, gaps, np.ones((1, length)), np.sort(normal[:1])]), dtype)
        for start, count in [(0, 1), (0, length // 20), (0, length // 3), (length // 2, 1), (length - 1, 1)]:
            for descending in (False, True):
                agree(lambda backend, *given: backend.sort.part(*given), x, 1, descending, start, count, slack=0)
        for op in (MAX, MIN):
            agree(lambda backend, *given: backend.reduce.locate(*given), op, x, 1, slack=0)
