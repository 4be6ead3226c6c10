"""Runs the CUDA back end without a GPU: its own runtime class, on a stand-in for CuPy that builds kernels with g++."""

import builtins
import importlib.util
from functools import cache

from tests.backends.gpu.shim import stand_in
from typedtensor import _devices
from typedtensor._backends import gpu
from typedtensor._backends.gpu import GpuBackend


def _load(name, modules):
    """A second copy of one of the back end's modules, which finds `modules` where it imports their names."""

    def find(name, scope=None, local=None, names=(), level=0):
        return modules.get(name) or builtins.__import__(name, scope, local, names, level)

    spec = importlib.util.find_spec(f"typedtensor._backends.gpu.{name}")
    module = importlib.util.module_from_spec(spec)
    module.__builtins__ = {**vars(builtins), "__import__": find}
    spec.loader.exec_module(module)
    return module


@cache
def cuda_module():
    module = _load("cuda", stand_in.MODULES)
    module.cached = lambda key, build: build()  # the shim has its own cache, whose key covers its headers
    return module


@cache
def interchange_module():
    return _load("interchange", stand_in.MODULES | {"typedtensor._backends.gpu.cuda": cuda_module()})


class CudaShim(_devices.Cuda):
    def _open(self):
        return GpuBackend(cuda_module().CudaRuntime(self._ordinal))


def take_over_dlpack(monkeypatch):
    """Makes the shim what DLPack's CUDA device means."""
    monkeypatch.setattr("typedtensor._ops.dlpack.Cuda", CudaShim)
    monkeypatch.setitem(vars(gpu), "interchange", interchange_module())
