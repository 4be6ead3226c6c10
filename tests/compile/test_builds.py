"""Some of these tests again, in processes whose C compiler is missing or checks every access."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.backends.cpu.test_builds import sanitized

HERE = Path(__file__).parent


def run_tests(chosen, **environment):
    files = [HERE / f"test_{name}.py" for name in ("training", "fusion", "rows", "scatters", "weights")]
    command = [sys.executable, "-m", "pytest", "-qxs", "-k", chosen, *files]
    done = subprocess.run(command, cwd=HERE.parents[1], env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def test_a_machine_with_no_compiler():
    assert "runs on NumPy" in run_tests("effects_of_eager_ones and cpu", CC="no-such-compiler")


@pytest.mark.slow
def test_replays_under_address_sanitizer():
    chosen = "(cpu and (effects_of_eager_ones or columns or middle or sides)) or broadcasts or flipped"
    chosen += " or serves_all_sizes or with_heads or checks_both or test_packed"
    assert "runs on NumPy" not in run_tests(chosen, **sanitized())
