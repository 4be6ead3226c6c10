"""Checks a real GPU: the test suite, then compute-sanitizer, then the benchmark beside PyTorch.

Run `python -m tests.hardware` in a clone. Nothing has to be installed but pytest, NumPy, typing-extensions and CuPy.
"""

import argparse
import importlib.util
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
STEPS = ("tests", "sanitizer", "benchmark")
TOOLS = ("memcheck", "racecheck", "synccheck", "initcheck")


class Skipped(Exception):
    """A step cannot run here."""


# These hooks make the module a pytest plugin, which keeps the tests of one device.


def pytest_collection_modifyitems(items):
    device = os.environ["TYPEDTENSOR_REQUIRE"]

    def runs_there(item):
        values = item.callspec.params.values() if hasattr(item, "callspec") else ()
        return any(isinstance(value, str) and value == device for value in values)

    items[:] = filter(runs_there, items)


def _skip_if_a_package_is_missing(report, path):
    """A test that needs a package which is not installed, such as safetensors, is skipped and says which."""
    missing = re.search(r"^E +ModuleNotFoundError: No module named '(\w+)'$", str(report.longrepr), re.MULTILINE)
    if report.failed and missing and missing[1] not in ("typedtensor", "tests"):
        report.outcome, report.longrepr = "skipped", (str(path), 0, f"Skipped: needs {missing[1]}")
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _skip_if_a_package_is_missing((yield), collector.path)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _skip_if_a_package_is_missing((yield), item.path)


def succeeds(*command, **environment):
    print("$", *command, flush=True)
    return subprocess.run(command, cwd=ROOT, env=os.environ | environment).returncode == 0


def run_tests(device, output):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "tests.hardware", f"--junitxml={output / 'tests.xml'}"]
    # In place of the usual options, which also collect doctests: those run on the CPU.
    return succeeds(*command, "-o", "addopts=--import-mode=importlib -ra", "tests", TYPEDTENSOR_REQUIRE=device)


def run_sanitizer(device, output):
    if device != "cuda":
        raise Skipped("it is only for CUDA")
    toolkit = Path(os.environ.get("CUDA_PATH", "/usr/local/cuda"), "bin")
    program = shutil.which("compute-sanitizer") or shutil.which("compute-sanitizer", path=toolkit)
    if program is None:
        raise Skipped(f"compute-sanitizer, which comes with the CUDA toolkit, is not on PATH or in {toolkit}")
    cases = [sys.executable, "-m", "tests.backends.gpu.targets", "cuda"]
    passed = [
        succeeds(program, "--tool", tool, "--error-exitcode", "1", "--log-file", output / f"{tool}.log", *cases)
        for tool in TOOLS
    ]
    return all(passed)


def run_benchmark(device, output):
    with_torch = device == "cuda" and importlib.util.find_spec("torch") is not None
    if not with_torch:
        print("PyTorch is not installed, or has no such device: timing typedtensor alone")
    contenders = [] if with_torch else ["--contenders", "eager,compiled"]
    return succeeds(sys.executable, "-m", "benchmarks", "--device", f"{device}:0", "--output", output, *contenders)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.hardware", description=__doc__)
    parser.add_argument("--device", choices=("cuda", "opencl"), default="cuda", help="its first device is used")
    parser.add_argument("--only", choices=STEPS, action="append", help="run this step and not the others")
    parser.add_argument("--output", type=Path, default=ROOT / "build" / "hardware", help="for the logs and results")
    arguments = parser.parse_args()

    import typedtensor as tt

    try:
        print(tt.device(arguments.device)._backend.runtime.description, flush=True)
    except tt.DeviceError as error:
        sys.exit(str(error))
    output = arguments.output.absolute()
    output.mkdir(parents=True, exist_ok=True)

    verdicts = {}
    for step, run in zip(STEPS, (run_tests, run_sanitizer, run_benchmark), strict=True):
        if step in (arguments.only or STEPS):
            try:
                verdicts[step] = "passed" if run(arguments.device, output) else "FAILED"
            except Skipped as reason:
                verdicts[step] = f"NOT RUN: {reason}"
    for step, verdict in verdicts.items():
        print(f"{step:<11}{verdict}")
    print(f"The logs and results are in {output}.")
    sys.exit("FAILED" in verdicts.values())


if __name__ == "__main__":
    main()
