"""Runs the CUDA back end without a GPU: its own runtime class, on a stand-in for CuPy that builds kernels with g++."""

import builtins
import importlib.util
from functools import cache

from tests.backends.gpu.shim import stand_in
from typedtensor import _devices
from typedtensor._backends.gpu import GpuBackend


@cache
def cuda_module():
    """A second copy of the CUDA runtime's module, which finds the stand-in where it imports CuPy."""

    def find(name, scope=None, local=None, names=(), level=0):
        if name in stand_in.MODULES:
            return stand_in.MODULES[name]
        return builtins.__import__(name, scope, local, names, level)

    spec = importlib.util.find_spec("typedtensor._backends.gpu.cuda")
    module = importlib.util.module_from_spec(spec)
    module.__builtins__ = {**vars(builtins), "__import__": find}
    spec.loader.exec_module(module)
    module.cached = lambda key, build: build()  # the shim has its own cache, whose key covers its headers
    return module


class CudaShim(_devices.Cuda):
    def _open(self):
        return GpuBackend(cuda_module().CudaRuntime(self._ordinal))
