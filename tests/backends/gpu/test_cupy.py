"""What the real CuPy and NVRTC can check without a GPU."""

import ctypes
import importlib
import inspect
import os
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from tests.backends.gpu import cases
from tests.backends.gpu.needs import need, why_missing
from tests.backends.gpu.shim import stand_in
from tests.backends.gpu.targets import FAULTS, runtime_of
from typedtensor._backends.gpu import GpuBackend, kernel
from typedtensor._devices import Cpu, Cuda, cuda_if_available
from typedtensor._dtypes import float32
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


def test_a_bundle_has_no_stack_either(compile_kernel):
    sources = sources_of("cuda-shim+noblas", ["updates_together-many", "other_kernels_together"])
    bundles = [(name, source) for name, source in sources if "#define MEMBERS" in source]
    assert {name for name, _ in bundles} == {"tt_elementwise", "tt_matmul_tiled", "tt_reduce"}
    assert not any(b".local" in compile_kernel(name, source, 91) for name, source in bundles)


def _parameters(function):
    """A Cython function's parameters, which only its docstring has: `name(int a, size_t b) -> int`."""
    declared = re.match(r"[\w.]+\((.*)\)", function.__doc__)[1]
    return [parameter.split()[-1] for parameter in declared.split(",") if parameter]


@pytest.fixture(scope="session")
def library_path(tmp_path_factory):
    """LD_LIBRARY_PATH with which CuPy's bindings to cuBLAS and NCCL can be imported, as they now can here too.

    Each is hundreds of megabytes. For one that is missing, the loader gets a library with only the functions' names.
    """
    need("nvrtc")
    import cupy

    folder = tmp_path_factory.mktemp("libraries")
    for library, files in (("cublas", ("libcublasLt", "libcublas")), ("nccl", ("libnccl",))):
        with suppress(ImportError):
            getattr(cupy.cuda, library, None)  # which for cuBLAS looks in the wheels' folders
            importlib.import_module(f"cupy_backends.cuda.libs.{library}")
            continue
        need("cuda-shim")
        binding = next(Path(cupy.cuda.nvrtc.__file__).parent.glob(f"{library}.*.so")).read_bytes().decode("latin-1")
        version = re.search(rf"lib{library}\.so\.(\d+)", binding)[1]
        names = set(re.findall(rf"(?<=\0){library}[A-Z]\w+(?=\0)", binding))
        source = "".join(f"int {name}(void) {{ return 0; }}" for name in names)
        for name in (f"{file}.so.{version}" for file in files):
            command = ["g++", "-shared", "-xc", "-", f"-Wl,-soname,{name},--default-symver", "-o", folder / name]
            subprocess.run(command, input=source, text=True, check=True)
            ctypes.CDLL(folder / name)
    return os.pathsep.join(filter(None, [str(folder), os.environ.get("LD_LIBRARY_PATH")]))


def test_the_stubs_match_cupy(library_path):
    pytest.importorskip("mypy")
    modules = ["cupy", *(f"cupy_backends.cuda.{name}" for name in ("api.driver", "libs.nvrtc", "libs.cublas"))]
    code = "import os, sys, mypy.stubtest as s; os.environ['MYPYPATH'] = 'stubs'; sys.exit(s.main())"
    command = [sys.executable, "-c", code, "--ignore-missing-stub", "--ignore-positional-only", *modules]
    environment = os.environ | {"LD_LIBRARY_PATH": library_path}
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("module", ["driver", "runtime", "nvrtc", "cublas", "nccl"])
@pytest.mark.usefixtures("library_path")
def test_the_stand_in_matches_cupy(module):
    real = importlib.import_module(
        f"cupy_backends.cuda.{'api' if module in ('driver', 'runtime') else 'libs'}.{module}"
    )
    for name, ours in inspect.getmembers(getattr(stand_in, module)):
        if name.startswith("_") or name in ("available", "sums"):
            continue
        theirs = getattr(real, name)
        if isinstance(ours, int):
            assert ours == theirs, name
        elif isinstance(ours, type):
            assert ours.__bases__ == theirs.__bases__, name
        else:
            assert list(inspect.signature(ours).parameters) == _parameters(theirs), name


@pytest.mark.usefixtures("library_path")
def test_cublas_is_found_through_cupys_bindings_and_nccl_takes_what_the_stand_in_does():
    from cupy_backends.cuda.libs import nccl

    from typedtensor._backends.gpu.cuda_graphs import _function

    assert callable(_function("cublasSetStream_v2")) and callable(_function("cublasGemmStridedBatchedEx"))
    ours = inspect.signature(stand_in.nccl.NcclCommunicator.allReduce).parameters
    assert list(ours) == ["self", *_parameters(nccl.NcclCommunicator.allReduce)[1:]]


@pytest.mark.usefixtures("library_path")
def test_cublas_has_the_status_that_is_taken_for_a_lack_of_memory():
    import cupy

    from typedtensor._backends.gpu import cuda

    assert "ALLOC_FAILED" in str(cupy.cuda.cublas.CUBLASError(cuda._CUBLAS_OUT_OF_MEMORY))
    assert [cuda._lacks_memory(cupy.cuda.cublas.CUBLASError(status)) for status in (3, 7)] == [True, False]


def test_cupy_takes_the_arguments_of_a_launch(monkeypatch):
    """CuPy packs them before it looks for a driver, so the kind of error tells whether it took them."""
    need("nvrtc")
    if not why_missing("cuda"):
        pytest.skip("this machine has a GPU, on which the launch would go ahead")
    import cupy

    launches, runtime = [], runtime_of("cuda-shim")
    monkeypatch.setattr(stand_in.Function, "__call__", lambda self, *launch: launches.append(launch))
    GpuBackend(runtime).full((3,), 1, float32)
    [(grid, block, (_, struct))] = launches

    pointer = cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(4096, 12, None, 0), 0)
    function, stream = cupy.cuda.Function.__new__(cupy.cuda.Function), SimpleNamespace(ptr=0)
    with pytest.raises(cupy.cuda.runtime.CUDARuntimeError):
        function(grid, block, (pointer, struct), stream=stream)
    with pytest.raises(TypeError):
        function(grid, block, (pointer, struct.view(np.uint8)), stream=stream)


def test_cupy_without_a_driver_falls_back_to_the_cpu():
    need("nvrtc")
    if not why_missing("cuda"):
        pytest.skip("this machine has a GPU")
    with pytest.raises(DeviceError, match=r"NVIDIA driver|CuPy finds no"):
        Cuda(0)
    assert cuda_if_available() is Cpu()
