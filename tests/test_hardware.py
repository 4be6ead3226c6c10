"""The command for a real GPU, as far as it goes without one."""

import os
import subprocess
import sys
from dataclasses import asdict

import pytest

from benchmarks.harness import Timing
from benchmarks.report import Results
from tests import hardware

# As if nothing were installed but pytest and NumPy. The finder hides only what lies in site-packages.
BARE = """
import sys
from importlib.machinery import PathFinder

class Bare(PathFinder):
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        spec = super().find_spec(name, path, target)
        hidden = name in ("typing_extensions", "tqdm", "charset_normalizer", "typedtensor")
        return None if hidden and spec and "-packages" in str(spec.origin) else spec

sys.meta_path[sys.meta_path.index(PathFinder)] = Bare
from tests import hardware
hardware.use_the_clone()

from typing import Generic, Literal, get_args
import typing_extensions
import typedtensor as tt

assert "bare" in typing_extensions.__file__
assert get_args(tt.Dim[Literal[2]]) == (Literal[2],)

First, Second = typing_extensions.TypeVar("First"), typing_extensions.TypeVar("Second", default=str)
class Pair(Generic[First, Second]): ...
assert (get_args(Pair[int]), get_args(Pair[int, int])) == ((int, str), (int, int))
"""


def test_the_package_imports_with_numpy_alone():
    done = subprocess.run([sys.executable, "-c", BARE], cwd=hardware.ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.fixture
def sanitizer(tmp_path, monkeypatch):
    """Puts a compute-sanitizer on PATH that reports what it is told to for the planted fault, and fails one tool."""

    def install(report, failing):
        program = tmp_path / "compute-sanitizer"
        program.write_text(
            f"""#!/bin/sh
            tool=$2
            while [ "$1" != --log-file ]; do shift; done
            case "$*" in *--fault*) echo '{report}' > "$2"; exit 1;; esac
            echo "$*" > "$2"
            [ "$tool" != {failing} ]
            """
        )
        program.chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)

    return install


@pytest.mark.parametrize("failing", ["none", "racecheck"])
def test_every_tool_runs_and_any_of_them_fails_the_step(sanitizer, tmp_path, failing):
    sanitizer("========= Invalid __global__ read of size 4 bytes", failing)
    assert hardware.run_sanitizer("cuda", tmp_path) == (failing == "none")
    assert {tool: (tmp_path / f"{tool}.log").read_text().split()[-1] for tool in hardware.TOOLS} == hardware.TOOLS


def test_a_sanitizer_that_misses_the_planted_fault_proves_nothing(sanitizer, tmp_path):
    sanitizer("========= Error: Device not supported.", "none")
    with pytest.raises(hardware.Skipped, match="did not report a planted"):
        hardware.run_sanitizer("cuda", tmp_path)


def test_each_workload_is_held_against_the_goal():
    def race(**seconds):
        return {name: Timing(0, [], [], [9, best], 0) for name, best in seconds.items()}

    races = dict.fromkeys(hardware.GOAL, race(eager=2, compiled=1, torch=4))
    races["W2"] = race(eager=6, compiled=1, torch=4)
    first, second, *_ = hardware.compare_with_torch(asdict(Results("", {1: races})))
    assert first == "W1: 0.50 of PyTorch eager's time, which meets the goal; compiled, 0.25"
    assert second == "W2: 1.50 of PyTorch eager's time, which MISSES the goal; compiled, 0.25"
