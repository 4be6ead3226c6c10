"""The command for a real GPU, as far as it goes without one."""

import json
import math
import os
import subprocess
import sys
import time

import pytest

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
    assert hardware.run_sanitizer(hardware.Session("cuda", tmp_path)) == (failing == "none")
    assert {tool: (tmp_path / f"{tool}.log").read_text().split()[-1] for tool in hardware.TOOLS} == hardware.TOOLS


def test_a_sanitizer_that_misses_the_planted_fault_proves_nothing(sanitizer, tmp_path):
    sanitizer("========= Error: Device not supported.", "none")
    with pytest.raises(hardware.Skipped, match="did not report a planted"):
        hardware.run_sanitizer(hardware.Session("cuda", tmp_path))


class Played(hardware.Session):
    """Runs nothing. `trouble` has the logs of the commands that fail, or that run out of time."""

    def succeeds(self, log, *command, **environment):
        if self.trouble.get(log) == "late":
            raise TimeoutError(log)
        if "--save" in command:
            model, contenders, saved = (
                command[command.index(name) + 1] for name in ("--models", "--contenders", "--save")
            )
            seconds = {"eager": 6 if model == "lstm" else 2, "compiled": 1, "torch": 4}
            saved.write_text(json.dumps({1: {model: {who: seconds.get(who, 2) for who in contenders.split(",")}}}))
        return log not in self.trouble


def played(folder, monkeypatch, trouble):
    monkeypatch.setattr(hardware, "torch_has_cuda", lambda: True)
    session = Played("cuda", folder)
    session.trouble = trouble
    return hardware.run_steps(session, ("tests", "benchmark"), 4, math.inf, "a card"), (
        folder / "results.md"
    ).read_text()


def test_each_model_is_held_against_the_goal_even_if_torch_compile_fails(tmp_path, monkeypatch):
    verdicts, table = played(tmp_path, monkeypatch, {"vit-torch-compile-warm-up": "fails"})
    assert verdicts == {"tests": "passed", "benchmark": "passed"}
    assert "| resnet | 2000.0 | 1000.0 | 4000.0 | 2000.0 | 2000.0 | 0.50 | 0.50 |" in table
    assert "| vit | 2000.0 | 1000.0 | 4000.0 | inf | 2000.0 | 0.50 | 0.25 |" in table
    assert "eager MISSES the goal on lstm." in table
    assert "compiled meets the goal on 8 of 8 models." in table


@pytest.mark.parametrize(("trouble", "word"), [("fails", "FAILED"), ("late", "UNFINISHED")])
@pytest.mark.parametrize("log", ["unet-eager-warm-up", "unet"])
def test_what_fails_or_is_late_is_no_pass_and_the_table_keeps_the_rest(tmp_path, monkeypatch, trouble, word, log):
    verdicts, table = played(tmp_path, monkeypatch, {"tests-1": trouble, log: trouble})
    assert [found.partition(":")[0] for found in verdicts.values()] == [word, word]
    assert "| mobilenet |" in table and "| unet |" not in table


def test_a_command_is_stopped_at_the_deadline(tmp_path):
    session = hardware.Session("cuda", tmp_path, time.monotonic() + 0.2)
    with pytest.raises(TimeoutError, match="sleeper"):
        session.succeeds("sleeper", sys.executable, "-c", "import time; time.sleep(600)")
