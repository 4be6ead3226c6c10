"""What the real CuPy and NVRTC can check without a GPU."""

import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.backends.gpu import cases
from tests.backends.gpu.needs import need, why_missing
from tests.backends.gpu.shim import stand_in
from tests.backends.gpu.targets import FAULTS, runtime_of
from typedtensor._backends.gpu import GpuBackend, kernel
from typedtensor._devices import Cpu, Cuda, cuda_if_available
from typedtensor._errors import DeviceError

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[3]


@pytest.fixture
def compile_kernel():
    need("nvrtc")
    from typedtensor._backends.gpu.cuda import compile_kernel

    return compile_kernel


def sources_of(target, names):
    """The kernels that these cases ask for, without running any."""
    runtime, sources = runtime_of(target), []
    runtime.build = lambda name, source, threads: sources.append((name, source)) or (lambda *launch: None)
    backend = GpuBackend(runtime)
    for name in names:
        cases.CASES[name](cases.Maker(backend))
    return sources


@pytest.mark.parametrize("target", ["cuda-shim+noblas", "cuda-shim+wide+noblas"])
def test_every_kernel_compiles_for_sm_90(compile_kernel, target):
    sources = sources_of(target, cases.CASES)
    files = Path(kernel.__file__).with_name("kernels").glob("*.h")
    assert {name for name, _ in sources} == {f"tt_{file.stem}" for file in files if "\nKERNEL" in file.read_text()}
    # With wide indices, one of each kind is enough.
    for name, source in dict(sources).items() if "wide" in target else sources:
        assert compile_kernel(name, source, 90).startswith(b"\x7fELF")


def test_nvrtc_catches_what_only_a_host_compiler_knows(compile_kernel):
    right, wrong, case = FAULTS["missing-header"]
    name, source = sources_of("cuda-shim", [case])[0]
    with pytest.raises(DeviceError, match='identifier "INFINITY" is undefined'):
        compile_kernel(name, source.replace(right, wrong), 90)


def test_the_ptx_has_wide_accesses_and_shuffles_and_no_stack(compile_kernel):
    def ptx(case):
        name, source = sources_of("cuda-shim", [case])[0]
        return compile_kernel(name, source, 91).decode()  # no such card, so it gets PTX

    update, softmax = ptx("update_in_place-large"), ptx("softmax-warp")
    assert set(re.findall(r"(?:ld|st)\.global\S*", update)) == {"ld.global.v4.f32", "st.global.v4.f32"}
    assert "shfl.sync.bfly" in softmax
    assert "bar.sync" not in softmax
    for code in (update, softmax):
        assert ".local" not in code
        assert not re.search(r"(add|mul|div)\S*\.ftz", code.replace("ex2", ""))


def _parameters(function):
    """A Cython function's parameters, which only its docstring has: `name(int a, size_t b) -> int`."""
    declared = re.match(r"\w+\((.*)\)", function.__doc__)[1]
    return [parameter.split()[-1] for parameter in declared.split(",") if parameter]


def _has_cublas():
    import cupy

    try:
        return bool(cupy.cuda.cublas)
    except ImportError:
        return False


def test_the_stubs_match_cupy():
    need("nvrtc")
    pytest.importorskip("mypy")
    modules = ["cupy", "cupy_backends.cuda.libs.nvrtc"] + ["cupy_backends.cuda.libs.cublas"] * _has_cublas()
    code = "import os, sys, mypy.stubtest as s; os.environ['MYPYPATH'] = 'stubs'; sys.exit(s.main())"
    command = [sys.executable, "-c", code, "--ignore-missing-stub", "--ignore-positional-only", *modules]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("module", ["runtime", "nvrtc", "cublas"])
def test_the_stand_in_matches_cupy(module):
    need("nvrtc")
    import cupy

    if module == "cublas" and not _has_cublas():
        pytest.skip("no cuBLAS: `pip install nvidia-cublas`, which is half a gigabyte")
    real = getattr(cupy.cuda, module)
    for name, ours in inspect.getmembers(getattr(stand_in, module)):
        if name.startswith("_"):
            continue
        theirs = getattr(real, name)
        if isinstance(ours, int):
            assert ours == theirs, name
        elif isinstance(ours, type):
            assert ours.__bases__ == theirs.__bases__, name
        else:
            assert list(inspect.signature(ours).parameters) == _parameters(theirs), name


def test_cupy_without_a_driver_falls_back_to_the_cpu():
    need("nvrtc")
    if not why_missing("cuda"):
        pytest.skip("this machine has a GPU")
    with pytest.raises(DeviceError, match=r"NVIDIA driver|CuPy finds no"):
        Cuda(0)
    assert cuda_if_available() is Cpu()
