"""The devices that the `device` fixture runs a test on."""

import pytest

import typedtensor as tt
from tests.backends.gpu.needs import if_present, need
from tests.backends.gpu.shim import CudaShim
from typedtensor._devices import Reference

OPENERS = {"reference": Reference, "cpu": tt.Cpu, "opencl": tt.OpenCL, "cuda": tt.Cuda, "cuda-shim": CudaShim}
# Those that run GPU kernels on the CPU spend most of their time building them.
_EMULATED = [pytest.param(name, marks=pytest.mark.slow) for name in ("opencl", "cuda-shim")]
PARAMETERS = ["reference", "cpu", *if_present("cuda"), *_EMULATED]


def open_device(name):
    """The device, or a skip if it is missing, or a failure if TYPEDTENSOR_REQUIRE names it too."""
    if name not in ("reference", "cpu"):
        need(name)
    return OPENERS[name]()
