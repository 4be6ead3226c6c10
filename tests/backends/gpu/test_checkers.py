"""Bounds and races, with a planted fault for each check to prove that it can fail."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.backends.gpu import cases
from tests.backends.gpu.needs import gcc_library, need
from tests.backends.gpu.targets import FAULTS, runtime_of, with_fault
from tests.sampling import is_drawn
from typedtensor._backends.gpu import GpuBackend

pytestmark = pytest.mark.slow


def run_cases(prefix, *arguments, **environment):
    command = [*prefix, sys.executable, "-m", "tests.backends.gpu.targets", *arguments]
    root = Path(__file__).parents[3]
    return subprocess.run(command, cwd=root, env=os.environ | environment, capture_output=True, text=True, timeout=900)


def sanitized(*arguments):
    need("asan")
    preload = f"{gcc_library('libasan.so')} {gcc_library('libstdc++.so')}"
    return run_cases([], "cuda-shim", *arguments, LD_PRELOAD=preload, ASAN_OPTIONS="detect_leaks=0")


def simulated(log, *arguments):
    """Oclgrind goes on after an error and exits with 0, so its log is the verdict."""
    need("oclgrind")
    done = run_cases(["oclgrind", "--data-races", "--check-api", "--log", log], "opencl+gpu", *arguments)
    assert done.stdout.startswith("Oclgrind"), done.stderr
    return done, log.read_text()


def test_the_cuda_source_stays_in_bounds():
    names = list(filter(is_drawn, cases.CASES))
    done = sanitized(*names)
    assert done.returncode == 0, done.stdout[-200:] + done.stderr
    assert done.stdout.split()[-1] == names[-1]


@pytest.mark.parametrize(
    ("fault", "report"),
    [
        ("thread-too-many", "heap-buffer-overflow"),
        ("shared-too-small", "global-buffer-overflow"),
        ("unaligned-vector", "misaligned address"),
    ],
)
def test_the_sanitizer_catches(fault, report):
    done = sanitized("--fault", fault)
    assert done.returncode != 0
    assert report in done.stderr


def test_no_kernel_has_a_race(tmp_path):
    # Oclgrind cannot run the absolute value of a signed integer, and those cases share no memory between threads.
    names = [name for name in cases.CASES if is_drawn(name) and not name.startswith("integer_functions-int")]
    done, log = simulated(tmp_path / "log", *names)
    assert log == ""
    assert done.returncode == 0, done.stdout[-200:] + done.stderr


@pytest.mark.parametrize(
    ("fault", "report"),
    [
        ("plain-add", "data race at global memory"),
        ("missing-barrier", "data race at local memory"),
        ("early-return", "divergence"),
        ("thread-too-many", "Invalid write"),
    ],
)
def test_oclgrind_catches(tmp_path, fault, report):
    _, log = simulated(tmp_path / "log", "--fault", fault)
    assert report in log


@pytest.mark.parametrize(
    ("fault", "error", "report"),
    [
        ("missing-barrier", AssertionError, "Not equal to tolerance"),
        ("wrong-shuffle", AssertionError, "Not equal to tolerance"),
        ("early-return", RuntimeError, "only part of a block reached a barrier"),
    ],
)
def test_the_shim_catches(fault, error, report):
    need("cuda-shim")
    backend = GpuBackend(with_fault(runtime_of("cuda-shim"), fault))
    with pytest.raises(error, match=report):
        cases.check(backend, FAULTS[fault][2])
