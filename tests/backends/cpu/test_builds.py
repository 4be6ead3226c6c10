"""Runs the kernels' tests again on other builds. Each needs a process of its own, because CC is read once."""

import importlib.util
import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
VECTOR_KERNELS = ["products", "windows", "softmax", "norm"]
ALL_KERNELS = [*VECTOR_KERNELS, "elementwise", "reduce", "gather"]

pytestmark = pytest.mark.slow
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="builds for x86-64")


def run_tests(names, *options, **environment):
    files = [str(HERE / f"test_{name}.py") for name in names]
    # The warning would mean that the build failed and NumPy was being compared with itself.
    command = [sys.executable, "-m", "pytest", "-qx", "-s", "-W", "error:typedtensor runs on NumPy", *options, *files]
    done = subprocess.run(command, cwd=HERE.parents[2], env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]


def has_avx2():
    return Path("/proc/cpuinfo").exists() and " avx2" in Path("/proc/cpuinfo").read_text()


def sanitized():
    """The environment of a build under AddressSanitizer, for AVX2 where the processor has that."""
    found = subprocess.run(["cc", "-print-file-name=libasan.so"], capture_output=True, text=True).stdout.strip()
    if not os.path.isabs(found):
        pytest.skip("the compiler has no libasan")
    target = "-march=haswell" if has_avx2() else ""
    return {"CC": f"cc -O1 -fsanitize=address {target}", "LD_PRELOAD": found, "ASAN_OPTIONS": "detect_leaks=0"}


def test_avx2_under_address_sanitizer():
    run_tests(ALL_KERNELS, "-k", "not float64 and not ulp and not repeated_launches", **sanitized())


def test_the_sanitizer_sees_a_read_past_a_buffer():
    program = """
from typedtensor._devices import Cpu
from typedtensor._dtypes import float32
backend = Cpu()._backend
backend.copy(backend.memory.empty((100,), float32).narrow(0, 1, 100))
"""
    command = [sys.executable, "-c", program]
    done = subprocess.run(command, cwd=HERE.parents[2], env=os.environ | sanitized(), capture_output=True, text=True)
    assert "heap-buffer-overflow" in done.stderr


@on_x86
def test_baseline_x86():
    chosen = "float32 and not float64 and not any_window and not batches and not edges"
    run_tests([*VECTOR_KERNELS, "elementwise"], "-k", chosen, CC="cc -march=x86-64")


@pytest.mark.parametrize("vector_bytes", [16, 64], ids=["neon", "avx512"])
def test_the_tiles_of_processors_with_32_registers(vector_bytes):
    run_tests(
        ["products", "windows"],
        "-k",
        "(any_size or real_models) and float32",
        CC=f"cc -O1 -DPRETEND_VECTOR_BYTES={vector_bytes}",
    )


@pytest.mark.skipif(not importlib.util.find_spec("ziglang"), reason="needs the ziglang package")
def test_clang_from_ziglang_when_there_is_no_compiler(tmp_path):
    run_tests(
        VECTOR_KERNELS, "-k", "(any_size or real_models or softmax or norm) and float32", CC="", PATH=str(tmp_path)
    )
