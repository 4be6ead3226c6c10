import pytest

from tests.backends.gpu.needs import if_present, need
from tests.backends.gpu.shim import stand_in
from tests.backends.gpu.targets import backend_of


@pytest.fixture(params=["opencl", *if_present("cuda"), pytest.param("cuda-shim", marks=pytest.mark.slow)])
def backend(request):
    need(request.param)
    return backend_of(request.param)


@pytest.fixture
def shim_state(monkeypatch):
    """The settings of the stand-in for CuPy, which are put back afterwards."""
    need("cuda-shim")
    for name, value in vars(stand_in.state).items():
        monkeypatch.setattr(stand_in.state, name, value)
    return stand_in.state
