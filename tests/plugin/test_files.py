"""What a body shows reaches a caller in another file, whether that body is checked anew or comes from the cache."""

import os
import subprocess
import sys

import pytest

from tests.plugin.harness import ROOT, mismatches, run_mypy

LIBRARY = """\
from typing import Generic, Literal, TypeVar

import typedtensor as tt
from typedtensor import Dim, Shape, Tensor, nn

D = TypeVar("D", bound=int)
H = TypeVar("H", bound=int)


def heads(x: Tensor[Shape[D]], count: Dim[H]) -> None:
    x.reshape(count, -1)


class Block(nn.Module, Generic[D, H]):
    def __init__(self, width: Dim[D], count: Dim[H]) -> None:
        self.count = count

    def __call__(self, x: Tensor[Shape[D]]) -> None:
        heads(x, self.count)


def data() -> Tensor[Shape[Literal[3]]]:
    return tt.zeros(3)


def learn(x: Tensor[Shape[Literal[3]]]) -> None:
    x.sum().backward()
"""

CALLER = """\
import typedtensor as tt
from parts import Block, data, heads, learn


def main() -> None:
    heads(tt.zeros(32), 4)
    heads(tt.zeros(30), 4)  # E: [shape] D = 30 and H = 4 cannot work
    Block(32, 4)
    Block(30, 4)  # E: [shape] D = 30 and H = 4 cannot work
    learn(data().trace())
    learn(data())  # E: [tape] backward: this tensor is not traced
"""


@pytest.fixture
def caller(tmp_path, monkeypatch):
    monkeypatch.setenv("MYPYPATH", str(tmp_path))
    (tmp_path / "parts.py").write_text(LIBRARY)
    (tmp_path / "caller.py").write_text(CALLER)
    return tmp_path / "caller.py"


def test_cold_and_cached(caller, mypy_cache):
    for edit in ("", "print(1)\n"):
        caller.write_text(CALLER + edit)
        assert mismatches(caller, run_mypy([caller, caller.with_name("parts.py")], mypy_cache)["caller.py"]) == []


@pytest.mark.slow
def test_the_daemon_sees_a_change_to_a_body_alone(caller):
    def daemon(*arguments):
        environment = {**os.environ, "TYPEDTENSOR_PLUGIN_DEBUG": "1", "PYTHONPATH": str(ROOT)}
        command = [sys.executable, "-m", "mypy.dmypy", *arguments]
        return subprocess.run(command, cwd=caller.parent, env=environment, capture_output=True, text=True).stdout

    daemon("start", "--timeout", "120", "--", "--config-file", ROOT / "mypy.ini")
    try:
        assert "caller.py:11: error: parts.py" in daemon("check", "caller.py", "parts.py")
        (caller.parent / "parts.py").write_text(LIBRARY.replace("x.sum()", "x.trace().sum()"))
        after = daemon("check", "caller.py", "parts.py")
        assert "caller.py:11:" not in after and "caller.py:7:" in after
    finally:
        daemon("stop")
