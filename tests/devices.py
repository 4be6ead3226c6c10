"""The devices that the `device` fixture runs a test on."""

import pytest

import typedtensor as tt
from tests.backends.gpu.needs import if_present, need
from tests.backends.gpu.shim import CudaShim
from typedtensor._devices import Reference

OPENERS = {"reference": Reference, "cpu": tt.Cpu, "opencl": tt.OpenCL, "cuda": tt.Cuda, "cuda-shim": CudaShim}
PARAMETERS = ["reference", "cpu", "opencl", *if_present("cuda"), pytest.param("cuda-shim", marks=pytest.mark.slow)]


def open_device(name):
    """The device, or a skip if it is missing, or a failure if TYPEDTENSOR_REQUIRE names it too."""
    if name not in ("reference", "cpu"):
        need(name)
    return OPENERS[name]()


@pytest.fixture(name="device", params=["reference", "cpu", pytest.param("opencl", marks=pytest.mark.slow)])
def with_opencl_slow(request):
    """For a module whose tests build many kernels, to use in the place of `device`."""
    return open_device(request.param)
