"""These tests compare C kernels with NumPy. One fails unless the kernel that it is about is the one that ran.

Without a compiler the CPU runs on NumPy, and a family may pass its work to a default that is built from other
kernels. Either would give the right values.
"""

import ctypes
from pathlib import Path

import pytest

from typedtensor._backends.cpu.backend import CpuBackend
from typedtensor._devices import Cpu
from typedtensor._dtypes import float32, float64


def _convolutions(dtype, batch, channels, filters, **_):
    if not batch:
        return ""
    if channels == filters == 1:
        return "forward input_gradient weight_gradient"  # of depthwise.c
    if dtype is float32 and (channels, filters) in ((32, 64), (16, 48), (48, 16)):
        return "filters convolve filter_gradient weight_from_filters"  # of winograd.c
    return "filters convolve" if dtype is float32 and channels == 144 else "product"


# The C functions that each test must launch, given its parameters.
KERNELS = {
    "test_any_axis_index_and_layout": lambda dtype: "gather" if dtype.kind == "bool" else "gather scatter_add",
    "test_norm": lambda axes, **_: "norm norm_backward" if axes != (0, 2) else "direct_norm",
    "test_direct_norms_of_channels": "direct_norm direct_norm_backward",
    "test_a_large_mean_does_not_swamp_the_variance": "norm",
    "test_any_size_and_layout": "product",
    "test_batches": lambda batch, **_: "" if 0 in batch else "product",
    "test_a_few_rows_by_a_weight_of_halves": "half_dots",
    "test_a_long_dot_product_stays_accurate": "product",
    "test_an_infinity_stays_in_its_row_and_column": "product",
    "test_an_epilogue_runs_once_on_every_element": lambda shape: "" if 0 in shape else "product",
    "test_any_axes_in_any_layout": lambda shape: "" if 0 in shape else "reduce",
    "test_every_dtype": "reduce",
    "test_products": "reduce",
    "test_a_nan_wins_wherever_it_is": "reduce locate",
    "test_long_sums_stay_exact": "reduce",
    "test_locate_sort_and_scan": lambda dtype: "locate sort" if dtype.kind == "bool" else "locate sort scan",
    "test_part_of_a_sort": "sort locate",
    "test_sort_counts_nan_as_largest": "sort",
    "test_softmax": lambda dtype, **_: "softmax softmax_backward" if dtype in (float32, float64) else "reduce",
    "test_resampling_any_axis_and_layout": "resample spread weight_gradient",
    "test_cross_entropy": "cross_entropy cross_entropy_backward",
    "test_a_bad_label_is_an_error": "cross_entropy",
    "test_attention": "attend attend_backward",
    "test_conv_with_any_window": "product forward input_gradient weight_gradient",
    "test_conv_at_the_sizes_of_real_models": _convolutions,
    "test_conv_with_an_epilogue": lambda channels, **_: {1: "forward", 4: "product", 32: "convolve"}[channels],
    "test_depthwise_conv_with_any_window_and_width": "forward input_gradient weight_gradient",
    "test_pooling_with_ties_nans_and_infinities": "pool pool_backward",
}


class _Symbol(ctypes.Structure):
    _fields_ = (
        ("file", ctypes.c_char_p),
        ("base", ctypes.c_void_p),
        ("name", ctypes.c_char_p),
        ("at", ctypes.c_void_p),
    )


def _name_of(kernel):
    symbol = _Symbol()
    assert ctypes.CDLL(None).dladdr(ctypes.c_void_p(int(kernel)), ctypes.byref(symbol))
    return symbol.name.decode()


@pytest.fixture(autouse=True)
def _the_kernels_run(request, monkeypatch):
    backend, launched = Cpu()._backend, set()
    assert isinstance(backend, CpuBackend), "the CPU runs on NumPy, so no kernel would be tested"
    really_launch = backend.sink.launch

    def launch(kernel, *words):
        launched.add(kernel)
        really_launch(kernel, *words)

    monkeypatch.setattr(backend, "launch", launch)
    monkeypatch.setattr(backend.sink, "launch", launch)
    yield
    wanted = KERNELS.get(request.function.__name__, "")
    if callable(wanted):
        wanted = wanted(**request.node.callspec.params)
    assert set(wanted.split()) <= set(map(_name_of, launched)), "the kernel under test did not run"


@pytest.fixture(autouse=True, scope="session")
def _the_table_names_tests():
    sources = "".join(path.read_text() for path in Path(__file__).parent.glob("test_*.py"))
    assert [name for name in KERNELS if f"def {name}(" not in sources] == []
