"""What importing the package loads."""

import subprocess
import sys
from pathlib import Path


def run(program):
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=Path(__file__).parents[1], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def test_the_plugin_loads_no_run_time_and_the_package_still_works_beside_mypy():
    run("""
import sys, mypy.build, typedtensor.mypy_plugin
assert "numpy" not in sys.modules
from typedtensor import nn
from typedtensor import *
assert nn.ReLU()(ones((2,))).sum().item() == 2
""")


def test_nothing_optional_is_loaded():
    run("""
import sys, typedtensor
assert not {"mypy", "cupy", "pyopencl", "safetensors", "mpi4py", "tqdm"} & set(sys.modules)
""")
