"""Runs a function in a process of its own, so that a crash or a hang fails one test and nothing else."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PATIENCE = 300  # seconds. Only a hang waits this long: it leaves room to build every kernel on a busy machine


def run_alone(function, *arguments):
    name = Path(function.__code__.co_filename).stem
    code = f"from tests.stress.{name} import *; {function.__name__}(*{arguments!r})"
    command = [sys.executable, "-X", "faulthandler", "-c", code]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, cwd=ROOT, start_new_session=True, **options) as process:
        try:
            said = process.communicate(timeout=PATIENCE)[0]
        except subprocess.TimeoutExpired:
            pytest.fail(f"{function.__name__} hangs")
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # its own children too
    assert process.returncode == 0, said
