"""Fresh virtual environments on each supported Python, for tests that run outside the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

PYTHONS = ["3.11", "3.12", "3.13"]
# Nothing from the checkout may leak in.
CLEAN = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "MYPYPATH", "VIRTUAL_ENV")}


def run(*command, cwd=None, expect=0):
    done = subprocess.run([str(part) for part in command], cwd=cwd, env=CLEAN, capture_output=True, text=True)
    assert done.returncode == expect, done.stdout + done.stderr
    return done.stdout


def find_python(version):
    """That version's interpreter, from PATH or from pyenv. The test skips if there is none."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    for candidate in [
        sys.executable,
        shutil.which(f"python{version}"),
        *pyenv.glob(f"versions/{version}.*/bin/python"),
    ]:
        done = candidate and subprocess.run([candidate, "--version"], capture_output=True, text=True)
        if done and done.stdout.startswith(f"Python {version}."):
            return candidate
    return pytest.skip(f"Python {version} is not installed")


def new_environment(folder, version):
    """The interpreter of an empty environment."""
    run(find_python(version), "-m", "venv", "--without-pip", folder)
    return Path(folder) / "bin" / "python"


def install(python, *requirements):
    # Our own pip serves, which saves setting one up in each environment.
    run(sys.executable, "-m", "pip", "--python", python, "install", "-q", "--no-compile", *requirements)
