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
def _modules():
    stand_in.cublas.__file__ = stand_in.cublas_library()[0]
    modules = dict(stand_in.MODULES)
    for name in ("cuda_context", "cuda_copies", "cuda_graphs", "cuda", "nccl", "interchange"):
        modules[f"{gpu.__name__}.{name}"] = _load(name, modules)
    # The shim has its own cache, whose key covers its headers.
    modules[f"{gpu.__name__}.cuda"].cached = lambda key, build: build()
    return modules


def cuda_module():
    return _modules()[f"{gpu.__name__}.cuda"]


def interchange_module():
    return _modules()[f"{gpu.__name__}.interchange"]


class CudaShim(_devices.Cuda):
    def _open(self):
        return GpuBackend(cuda_module().CudaRuntime(self._ordinal))


def take_over_dlpack(monkeypatch):
    """Makes the shim what DLPack's CUDA device means."""
    monkeypatch.setattr("typedtensor._ops.dlpack.Cuda", CudaShim)
    monkeypatch.setitem(vars(gpu), "interchange", interchange_module())
