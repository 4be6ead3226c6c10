"""Checks a real GPU: the test suite, then compute-sanitizer, then the benchmark beside PyTorch.

Run `python -m tests.hardware` in a clone. Nothing has to be installed but pytest, NumPy and CuPy.
"""

import argparse
import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
STEPS = ("tests", "sanitizer", "benchmark")
# Only memcheck sees cuBLAS, whose bounds come from us. What the other tools said of its kernels we could not mend.
TOOLS = {"memcheck": "cuda", "racecheck": "cuda+noblas", "synccheck": "cuda+noblas", "initcheck": "cuda+noblas"}
GOAL = ("W1", "W2", "W3", "W4", "W5")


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


def use_the_clone():
    """Let this process, and each that it starts in any folder, import typedtensor with no installation."""
    folders = [str(ROOT)]
    if importlib.util.find_spec("typing_extensions") is None:
        folders.append(str(ROOT / "tests" / "bare"))
    sys.path[:0] = folders
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [*folders, os.environ.get("PYTHONPATH")]))


def succeeds(*command, **environment):
    print("$", *command, flush=True)
    return subprocess.run(command, cwd=ROOT, env=os.environ | environment).returncode == 0


def run_tests(device, output):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "tests.hardware", f"--junitxml={output / 'tests.xml'}"]
    # In place of the usual options, which also collect doctests: those run on the CPU.
    command.append("--continue-on-collection-errors")  # such an error still fails the step, but after the rest has run
    return succeeds(*command, "-o", "addopts=--import-mode=importlib -ra", "tests", TYPEDTENSOR_REQUIRE=device)


def run_sanitizer(device, output):
    if device != "cuda":
        raise Skipped("it is only for CUDA")
    toolkit = Path(os.environ.get("CUDA_PATH", "/usr/local/cuda"), "bin")
    program = shutil.which("compute-sanitizer") or shutil.which("compute-sanitizer", path=toolkit)
    if program is None:
        raise Skipped(f"compute-sanitizer, which comes with the CUDA toolkit, is not on PATH or in {toolkit}")

    def sanitize(tool, log, *arguments):
        log.unlink(missing_ok=True)
        # A failed call of ours raises anyway, and the libraries make some on purpose as they probe the driver.
        options = ["--tool", tool, "--error-exitcode", "1", "--report-api-errors", "no", "--log-file", log]
        return succeeds(program, *options, sys.executable, "-m", "tests.backends.gpu.targets", *arguments)

    # Some virtual machines and drivers keep the sanitizer from the card, and then its silence would prove nothing.
    control = output / "planted-fault.log"
    print("First a planted fault, which must be reported:")
    sanitize("memcheck", control, "cuda", "--fault", "thread-too-many")
    if not control.exists() or "Invalid __global__" not in control.read_text():
        raise Skipped(f"compute-sanitizer did not report a planted stray access: see {control}")
    passed = [sanitize(tool, output / f"{tool}.log", target) for tool, target in TOOLS.items()]
    return all(passed)


def torch_has_cuda():
    probe = [sys.executable, "-c", "import torch; torch.ones(1, device='cuda').sum().item()"]
    return subprocess.run(probe, capture_output=True).returncode == 0


def compare_with_torch(results):
    """A line for each workload of the goal."""
    [races] = results["races"].values()
    for name in GOAL:
        eager, compiled, torch = (min(races[name][who]["turns"]) for who in ("eager", "compiled", "torch"))
        verdict = "meets the goal" if eager <= torch else "MISSES the goal"
        yield f"{name}: {eager / torch:.2f} of PyTorch eager's time, which {verdict}; compiled, {compiled / torch:.2f}"


def run_benchmark(device, output):
    with_torch = device == "cuda" and torch_has_cuda()
    if not with_torch:
        print("PyTorch is not installed, or has no such device: timing typedtensor alone")
    # Not torch.compile: it needs Triton, a C compiler and Python's headers, and its failure would end the whole run.
    options = ["--device", f"{device}:0", "--contenders", "eager,compiled,torch" if with_torch else "eager,compiled"]
    passed = succeeds(sys.executable, "-m", "benchmarks", *options, "--output", output)
    if passed and with_torch:
        print(*compare_with_torch(json.loads((output / "results.json").read_text())), sep="\n")
    return passed


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.hardware", description=__doc__)
    parser.add_argument("--device", choices=("cuda", "opencl"), default="cuda", help="its first device is used")
    parser.add_argument("--only", choices=STEPS, action="append", help="run this step and not the others")
    parser.add_argument("--output", type=Path, default=ROOT / "build" / "hardware", help="for the logs and results")
    arguments = parser.parse_args()

    use_the_clone()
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
