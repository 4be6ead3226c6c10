"""What the GPU tests need from the machine. A test skips without it, unless TYPEDTENSOR_REQUIRE names it."""

import os
import shutil
import subprocess
from functools import cache

import pytest

from typedtensor._devices import Cuda, OpenCL
from typedtensor._errors import DeviceError


def gcc_library(name):
    return subprocess.run(["g++", f"-print-file-name={name}"], capture_output=True, text=True).stdout.strip()


def _device(kind):
    try:
        kind(0)
    except DeviceError as error:
        return str(error)
    return None


def _program(name):
    return None if shutil.which(name) else f"{name} is not installed"


def _nvrtc():
    try:
        from cupy.cuda import nvrtc

        nvrtc.getVersion()
    except (ImportError, OSError, RuntimeError) as error:
        return f"`pip install cupy-cuda13x nvidia-cuda-nvrtc` ({error})"
    return None


_PROBES = {
    "opencl": lambda: _device(OpenCL),
    "cuda": lambda: _device(Cuda),
    "cuda-shim": lambda: _program("g++"),
    "nvrtc": _nvrtc,
    "asan": lambda: _program("g++") or (None if os.path.isabs(gcc_library("libasan.so")) else "g++ has no libasan"),
    "oclgrind": lambda: _device(OpenCL) or _program("oclgrind"),
    "neovim": lambda: _program("nvim"),
}
_REQUIRED_ELSEWHERE = ("torch", "mpi")  # the parity tests and the distributed tests look for these themselves


@cache
def why_missing(name):
    return _PROBES[name]()


def required():
    names = {name.strip() for name in os.environ.get("TYPEDTENSOR_REQUIRE", "").split(",")} - {""}
    choices = [*_PROBES, *_REQUIRED_ELSEWHERE]
    if unknown := names.difference(choices):
        raise pytest.UsageError(f"TYPEDTENSOR_REQUIRE names {sorted(unknown)}, and the choices are {choices}")
    return names


def if_present(name):
    """As a list of test parameters. Most machines have no GPU, and that is not worth a skip for every test."""
    return [name] if name in required() or not why_missing(name) else []


def need(name):
    must = name in required()
    if reason := why_missing(name):
        if must:
            pytest.fail(f"TYPEDTENSOR_REQUIRE names {name}, which is missing: {reason}", pytrace=False)
        pytest.skip(f"no {name}: {reason}")
