"""The devices that the `device` fixture runs a test on."""

import typedtensor as tt
from typedtensor._devices import Reference

OPENERS = {"reference": Reference, "cpu": tt.Cpu, "opencl": tt.OpenCL, "cuda": tt.Cuda}
