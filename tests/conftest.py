import gc
import signal

import pytest

import typedtensor as tt
from tests import sampling
from tests.backends.gpu.shim import take_over_dlpack
from tests.devices import PARAMETERS, open_device


def pytest_collection_modifyitems(config, items):
    if sampling.IS_SAMPLED:
        left_out = sampling.left_out(items)
        config.hook.pytest_deselected(items=list(left_out))
        items[:] = [item for item in items if item not in left_out]


def pytest_collection_finish():
    """Or each full collection, as in a dry run, would spend a second on pytest's own objects."""
    gc.freeze()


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
