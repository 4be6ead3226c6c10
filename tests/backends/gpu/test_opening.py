"""Finding devices, and what is said when one is not there."""

import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.backends.gpu import needs
from typedtensor import _devices
from typedtensor._devices import OpenCL
from typedtensor._errors import DeviceError


def python(*arguments, **environment):
    root = Path(__file__).parents[3]
    command = [sys.executable, *arguments]
    done = subprocess.run(command, cwd=root, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_importing_typedtensor_imports_no_gpu_package():
    code = "import sys, typedtensor; print([name for name in ('cupy', 'pyopencl') if name in sys.modules])"
    assert python("-c", code) == "[]\n"


def test_a_missing_package_is_named_with_the_way_to_get_it():
    code = "import sys; sys.modules.update(cupy=None, pyopencl=None); import typedtensor.__main__ as m; m.main()"
    listing = python("-c", code)
    assert "cuda:0 needs the package cupy, which is not installed: `pip install 'cupy-cuda13x[ctk]'`" in listing
    assert "opencl:0 needs the package pyopencl, which is not installed: `pip install pyopencl`" in listing


def test_the_listing_has_the_devices_the_compiler_and_the_cache(tmp_path):
    needs.need("opencl")
    listing = python("-m", "typedtensor", TYPEDTENSOR_CACHE=str(tmp_path), CC="no-such-compiler")
    facts = dict(line.split(maxsplit=1) for line in listing.splitlines())
    assert facts["opencl:0"] == OpenCL(0)._backend.runtime.description
    assert facts["compiler"] == "none, so the CPU runs on NumPy: the C compiler 'no-such-compiler' was not found"
    assert facts["cache"] == f"{tmp_path}, 0.0 MiB"


def test_an_opencl_ordinal_that_is_not_there():
    needs.need("opencl")
    with pytest.raises(DeviceError, match=r"there is no opencl:99: this machine has opencl:0 \("):
        OpenCL(99)


def test_pyopencl_without_a_driver(monkeypatch):
    needs.need("opencl")
    monkeypatch.setattr("pyopencl.get_platforms", list)
    with pytest.raises(DeviceError, match=r"finds no OpenCL driver.*pyopencl\[pocl\]"):
        OpenCL(98)


def test_a_required_back_end_fails_where_it_would_skip(monkeypatch):
    monkeypatch.setattr(needs, "why_missing", lambda name: "it is not here")
    monkeypatch.setenv("TYPEDTENSOR_REQUIRE", "opencl")
    with pytest.raises(pytest.fail.Exception, match="names opencl, which is missing: it is not here"):
        needs.need("opencl")
    with pytest.raises(pytest.skip.Exception):
        needs.need("nvrtc")
    monkeypatch.setenv("TYPEDTENSOR_REQUIRE", "opencl,opncl")
    with pytest.raises(pytest.UsageError, match="opncl"):
        needs.need("opencl")


def test_ci_requires_every_check_and_only_known_ones(monkeypatch):
    script = (Path(__file__).parents[3] / ".ci" / "run").read_text()
    monkeypatch.setenv("TYPEDTENSOR_REQUIRE", ",".join(re.findall(r"TYPEDTENSOR_REQUIRE=(\S+)", script)))
    assert needs.required() >= {"opencl", "cuda-shim", "nvrtc", "asan", "oclgrind"}


@pytest.mark.parametrize(("status", "warns"), [(0, True), (803, True), (100, False), (None, False)])
def test_a_card_that_cannot_be_opened_is_worth_a_warning(monkeypatch, recwarn, status, warns):
    """The status is cuInit's, or None for a machine with no driver."""

    def load(name):
        if status is None:
            raise OSError(name)
        return SimpleNamespace(cuInit=lambda flags: status)

    def refuse(ordinal):
        raise DeviceError("cupy is not installed")

    monkeypatch.setattr(_devices, "ctypes", SimpleNamespace(CDLL=load))
    monkeypatch.setattr(_devices, "Cuda", refuse)
    assert _devices.cuda_if_available() is _devices.Cpu()
    wanted = ["using the CPU, though there is an NVIDIA GPU: cupy is not installed"] * warns
    assert [str(warning.message) for warning in recwarn] == wanted
