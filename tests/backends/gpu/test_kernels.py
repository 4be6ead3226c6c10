"""Every kernel against the reference back end."""

import numpy as np
import pytest

from tests.backends.gpu import cases
from tests.backends.gpu.needs import if_present, need
from tests.backends.gpu.targets import backend_of
from typedtensor._core.primitives.softmax import SOFTMAX
from typedtensor._dtypes import float16, float32, int64, uint8
from typedtensor._kernels.expr import POSITION, Formula
from typedtensor._kernels.formulas import MAX


@pytest.mark.parametrize("case", cases.CASES)
def test_agrees_with_the_reference(backend, case):
    cases.check(backend, case)


@pytest.mark.slow
@pytest.mark.parametrize("case", cases.CASES)
def test_agrees_with_wide_indices_and_threads_in_reverse_order(shim_state, case):
    shim_state.backwards = True
    cases.check(backend_of("cuda-shim+wide+noblas"), case)


@pytest.mark.slow
@pytest.mark.parametrize("case", ["layouts-float16", "sums-columns", "scans-warp", "products-float32", "softmax-block"])
def test_plans_for_a_gpu_run_on_opencl(case):
    need("opencl")
    cases.check(backend_of("opencl+gpu"), case)


def test_a_long_sum_stays_accurate(backend):
    tenths = backend.full((), 0.1, float32).broadcast_to((3_000_000,))
    assert cases.values_of(backend, backend.sum(tenths, (0,))).item() == pytest.approx(300_000, rel=5e-6)
    ones = backend.full((4096, 2), 1, float16)
    assert cases.values_of(backend, backend.sum(ones, (0,), float16)).tolist() == [[4096, 4096]]


def test_a_softmax_too_long_for_one_group(backend):
    y = SOFTMAX.kernel(backend, (0, False), cases.Maker(backend).normal(300_000))
    assert cases.values_of(backend, y).sum(dtype=np.float64) == pytest.approx(1, rel=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("target", ["opencl", *if_present("cuda")])
def test_more_elements_than_32_bits_count(target):
    need(target)
    backend, size = backend_of(target), 2**31 + 4096
    try:
        x = backend.elementwise.map(Formula(lambda: POSITION // 2**24), (), (size,), uint8)
    except MemoryError as error:
        pytest.skip(str(error))
    ends = x.narrow(0, 5, 2, size - 6)
    assert cases.values_of(backend, ends).tolist() == [0, 128]
    assert cases.values_of(backend, backend.reduce.forward(MAX, x, (0,), uint8)).tolist() == [128]
    index = cases.Maker(backend).of([size - 1, 2**30], int64)
    assert cases.values_of(backend, backend.gather.forward(x, index, 0, False)).tolist() == [128, 64]
