import numpy as np
import pytest

from typedtensor._core.primitives.products import LINEAR
from typedtensor._dtypes import bfloat16, float16, float32, float64
from typedtensor._kernels.expr import POSITION, Formula, maximum
from typedtensor._kernels.sink import Write

from .buffers import FLOATS, NATIVE, Sample, agree, sample
from .epilogues import with_epilogue

# Sizes on both sides of each tile, panel, band and block.
SIZES = [1, 2, 3, 5, 6, 7, 10, 12, 13, 16, 17, 24, 31, 48, 49, 64, 70, 129, 400, 1100]


def matmul(backend, a, b):
    return backend.matmul.forward(a, b)


def matrix(rng, rows, columns, dtype):
    """Mostly row-major or column-major, which have paths of their own."""
    choice = rng.random()
    if choice < 0.4:
        return Sample(sample(rng, (columns, rows), dtype, "packed").array.T, dtype)
    return sample(rng, (rows, columns), dtype, "packed" if choice < 0.8 else None)


@pytest.mark.parametrize("dtype", [float32, float64])
def test_any_size_and_layout(dtype):
    rng = np.random.default_rng(0)
    for m, k, n in rng.choice(SIZES, (500, 3)).tolist():
        if m * k * n < 3e7:
            agree(matmul, matrix(rng, m, k, dtype), matrix(rng, k, n, dtype), slack=10)
            x, weight, bias = matrix(rng, m, k, dtype), matrix(rng, n, k, dtype), sample(rng, (n,), dtype)
            agree(lambda backend, *given: LINEAR.kernel(backend, None, *given), x, weight, bias, slack=10)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("batch", [(), (0,), (3,), (2, 3), (2, 2, 3, 2, 2)])
def test_batches(dtype, batch):
    rng = np.random.default_rng(0)
    for m, k, n in [(4, 0, 3), (0, 2, 3), (1, 1, 1), (7, 40, 20), (20, 9, 3)] * 4:
        agree(matmul, sample(rng, (*batch, m, k), dtype), sample(rng, (*batch, k, n), dtype), slack=2)


@pytest.mark.parametrize("dtype", [float16, bfloat16])
def test_a_few_rows_by_a_weight_of_halves(dtype):
    rng = np.random.default_rng(0)
    for m, k, n in [(1, 1, 1), (1, 1100, 70), (11, 37, 5)]:
        x, weight, bias = matrix(rng, m, k, dtype), sample(rng, (n, k), dtype, "packed"), sample(rng, (n,), dtype)
        agree(lambda backend, *given: LINEAR.kernel(backend, None, *given), x, weight, bias, slack=2)


def test_a_long_dot_product_stays_accurate():
    tenths = Sample(np.full((1, 3_000_001), 0.1), float32).on(NATIVE)
    found = NATIVE.memory.download(NATIVE.matmul.forward(tenths, tenths.transpose()))
    assert found[0, 0] == pytest.approx(30_000.01, rel=5e-5)


def test_an_infinity_stays_in_its_row_and_column():
    a, b = np.ones((7, 40)), np.ones((40, 19))
    a[6, 39] = b[0, 18] = np.inf
    agree(matmul, Sample(a, float32), Sample(b, float32))


@pytest.mark.parametrize("shape", [(3, 90, 200), (100, 500, 300), (200, 64, 10), (2, 3, 9, 8, 70), (4, 0, 5)])
def test_an_epilogue_runs_once_on_every_element(shape):
    formula = Formula(lambda y, other, gain: (maximum(y, 0) * gain + other, y + POSITION))
    *batch, m, k, n = shape
    fused = []

    def run(backend, a, b, other):
        second = backend.memory.empty((*batch, m, n), float32)
        y, is_fused = with_epilogue(
            backend, lambda on: on.matmul.forward(a, b), lambda y: Write(formula, (y, other, 2.0), (y, second))
        )
        fused.append(is_fused)
        return y, second

    rng = np.random.default_rng(0)
    for _ in range(12):
        other = sample(rng, (*batch, m, n)[rng.integers(len(shape) - 1) :])
        agree(run, sample(rng, (*batch, m, k)), sample(rng, (*batch, k, n)), other, slack=10)
    assert any(fused) == (k > 0)
