import os
import signal
import zlib
from collections import Counter

import pytest

import typedtensor as tt
from tests.backends.gpu.shim import take_over_dlpack
from tests.devices import PARAMETERS, open_device

# These take minutes, and repeat on more programs or versions what quicker tests check.
_LONGEST = (
    "tests/plugin/test_corpus.py::test_mypy_finds_the_mistakes_and_nothing_else",
    "tests/plugin/test_mutants.py::test_mypy_reports_nine_in_ten_of_the_slips_that_raise",
    "tests/plugin/test_same_results.py::test_on_other_versions",
)


def pytest_collection_modifyitems(config, items):
    """With TYPEDTENSOR_SAMPLED, a slow test with over 12 variants runs a fixed quarter of them, so that CI stays short.

    The comparisons with PyTorch, and the release's programs, always run whole, and `_LONGEST` not at all.
    """
    if not os.environ.get("TYPEDTENSOR_SAMPLED"):
        return
    slow = [item for item in items if item.get_closest_marker("slow")]
    slow = [item for item in slow if not item.nodeid.startswith(("tests/parity/", "tests/docs/"))]
    variants = Counter(item.nodeid.partition("[")[0] for item in slow)
    left_out = {
        item for item in slow if variants[item.nodeid.partition("[")[0]] > 12 and zlib.crc32(item.nodeid.encode()) % 4
    }
    left_out |= {item for item in slow if item.nodeid.startswith(_LONGEST)}
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]


@pytest.fixture(autouse=True, scope="session")
def _ctrl_c_interrupts():
    """A job that a shell starts in the background ignores SIGINT, and the tests of Ctrl-C need it."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def _seeded():
    tt.manual_seed(0)


@pytest.fixture(params=PARAMETERS)
def device(request, monkeypatch):
    opened = open_device(request.param)
    if request.param == "cuda-shim":
        take_over_dlpack(monkeypatch)
    yield opened
    opened.synchronize()  # a bad index that the test never read fails this test, and not the next
