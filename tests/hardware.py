"""Checks a real GPU: the test suite and compute-sanitizer, then eight models beside PyTorch eager and torch.compile.

Run `python -m tests.hardware` in a clone. Nothing has to be installed but pytest, NumPy and CuPy.
"""

import argparse
import importlib.util
import json
import math
import os
import re
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pytest

from benchmarks.__main__ import count
from benchmarks.models.__main__ import table
from benchmarks.models.definitions import MODELS

ROOT = Path(__file__).parents[1]
STEPS = ("tests", "sanitizer", "benchmark")
# Only memcheck sees cuBLAS, whose bounds come from us. What the other tools said of its kernels we could not mend.
TOOLS = {"memcheck": "cuda", "racecheck": "cuda+noblas", "synccheck": "cuda+noblas", "initcheck": "cuda+noblas"}
TIMING_SHARE = 0.3  # of the time, which is kept for when the card has nothing else to do


class Skipped(Exception):
    """A step cannot run here."""


@dataclass
class Session:
    device: str
    output: Path
    deadline: float = math.inf  # by time.monotonic

    def succeeds(self, log, *command, **environment):
        """Runs a command, with its output in a log. Raises TimeoutError at the deadline."""
        left = self.deadline - time.monotonic()
        if left <= 0:
            raise TimeoutError(log)
        with (self.output / f"{log}.txt").open("w") as file:
            options = {"cwd": ROOT, "env": os.environ | environment, "stdout": file, "stderr": subprocess.STDOUT}
            try:
                passed = subprocess.run(command, timeout=min(left, 1e6), **options).returncode == 0
            except subprocess.TimeoutExpired:
                raise TimeoutError(log) from None
        print(f"{log}: {'done' if passed else 'failed'}", flush=True)
        return passed


# These hooks make the module a pytest plugin, which keeps a part of the tests of one device.


def pytest_collection_modifyitems(items):
    device = os.environ["TYPEDTENSOR_REQUIRE"]

    def runs_there(item):
        values = item.callspec.params.values() if hasattr(item, "callspec") else ()
        return any(isinstance(value, str) and value == device for value in values)

    part, parts = map(int, os.environ["TYPEDTENSOR_TEST_PART"].split("/"))
    items[:] = list(filter(runs_there, items))[part::parts]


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


def run_tests(session, part, parts):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "tests.hardware", "-p", "no:cacheprovider"]
    command.append("--continue-on-collection-errors")  # such an error still fails the step, but after the rest has run
    # In place of the usual options, which also collect doctests: those run on the CPU.
    command += ["-o", "addopts=--import-mode=importlib -ra", "tests"]
    environment = {"TYPEDTENSOR_REQUIRE": session.device, "TYPEDTENSOR_TEST_PART": f"{part}/{parts}"}
    return session.succeeds(f"tests-{part}", *command, **environment)


def run_sanitizer(session):
    output = session.output
    if session.device != "cuda":
        raise Skipped("it is only for CUDA")
    toolkit = Path(os.environ.get("CUDA_PATH", "/usr/local/cuda"), "bin")
    program = shutil.which("compute-sanitizer") or shutil.which("compute-sanitizer", path=toolkit)
    if program is None:
        raise Skipped(f"compute-sanitizer, which comes with the CUDA toolkit, is not on PATH or in {toolkit}")

    def sanitize(tool, log, *arguments):
        log.unlink(missing_ok=True)
        # A failed call of ours raises anyway, and the libraries make some on purpose as they probe the driver.
        options = ["--tool", tool, "--error-exitcode", "1", "--report-api-errors", "no", "--log-file", log]
        command = [program, *options, sys.executable, "-m", "tests.backends.gpu.targets", *arguments]
        return session.succeeds(log.stem, *command)

    # Some virtual machines and drivers keep the sanitizer from the card, and then its silence would prove nothing.
    control = output / "planted-fault.log"
    print("planted-fault must fail, to show that the sanitizer works")
    sanitize("memcheck", control, "cuda", "--fault", "thread-too-many")
    if not control.exists() or "Invalid __global__" not in control.read_text():
        raise Skipped(f"compute-sanitizer did not report a planted stray access: see {control}")
    passed = [sanitize(tool, output / f"{tool}.log", target) for tool, target in TOOLS.items()]
    return all(passed)


def torch_has_cuda():
    probe = [sys.executable, "-c", "import torch; torch.ones(1, device='cuda').sum().item()"]
    return subprocess.run(probe, capture_output=True).returncode == 0


def race(session, log, model, contenders, *options):
    """Each contender's seconds for a step, or None if the run failed."""
    saved = session.output / f"{log}.json"
    command = [sys.executable, "-m", "benchmarks.models", "--device", f"{session.device}:0", "--models", model]
    passed = session.succeeds(log, *command, "--contenders", ",".join(contenders), "--save", saved, *options)
    return json.loads(saved.read_text())["1"][model] if passed else None


def contenders_on(device):
    """In groups, each of which may fail alone: torch.compile needs Triton, a C compiler and Python's headers."""
    if device != "cuda":
        return [["eager", "compiled"]]
    if torch_has_cuda():
        return [["eager", "compiled", "torch"], ["torch-compile"], ["compiled-graphs"]]
    print("PyTorch is not installed, or has no CUDA: timing typedtensor alone")
    return [["eager", "compiled"], ["compiled-graphs"]]


def warm_up(session, model, group):
    """Compares the losses, and fills the compilers' caches while the tests run."""
    return race(session, f"{model}-{group[0]}-warm-up", model, group, "--turns", "1")


def run_benchmark(session, groups, warm_ups, heading):
    """Writes the table after each model, so that running out of time loses none."""
    races, everyone = {}, [contender for group in groups for contender in group]
    for model in MODELS:
        working = [group for group in groups if _has_worked(warm_ups[model, group[0]])]
        contenders = [contender for group in working for contender in group]
        if "eager" in contenders and (times := race(session, model, model, contenders, "--unchecked", "--turns", "10")):
            races[model] = dict.fromkeys(everyone, math.inf) | times
            (session.output / "results.md").write_text(report(races, everyone, heading))
    if races:
        print(f"\n{report(races, everyone, heading)}")
    return len(races) == len(MODELS)


def _has_worked(future):
    return not isinstance(future.exception(), TimeoutError) and future.result()


def report(races, contenders, heading):
    lines = [heading, "", table(races, contenders), ""]
    if any(math.inf in times.values() for times in races.values()):
        lines.append("inf: that contender failed, or was not ready in time. See its warm-up's log.")
    for ours in ("eager", "compiled") if "torch" in contenders else ():
        slower = ", ".join(model for model, times in races.items() if times[ours] >= times["torch"])
        outcome = (
            f"MISSES the goal on {slower}" if slower else f"meets the goal on {len(races)} of {len(MODELS)} models"
        )
        lines.append(f"Less time than PyTorch eager: {ours} {outcome}.")
    return "\n".join(lines) + "\n"


def verdict(*parts):
    """Of a step, whose parts are functions that say whether they passed. A failure outranks a lack of time."""
    late = []
    for part in parts:
        try:
            if not part():
                return "FAILED"
        except Skipped as reason:
            return f"NOT RUN: {reason}"
        except TimeoutError as error:
            late.append(str(error))
    return f"UNFINISHED: no time for {', '.join(late)}. Give more --minutes" if late else "passed"


def run_steps(session, steps, jobs, seconds, heading):
    """The verdicts. Nearly all the time goes on compiling, so all but the timing runs side by side."""
    start, groups = time.monotonic(), contenders_on(session.device) if "benchmark" in steps else []
    session.deadline = start + seconds * (1 - TIMING_SHARE * bool(groups))
    with ThreadPoolExecutor(jobs) as pool:
        shares = max(jobs // 2, 1) if "tests" in steps else 0
        parts = {"tests": [pool.submit(run_tests, session, part, shares) for part in range(shares)]}
        parts["sanitizer"] = [pool.submit(run_sanitizer, session)] if "sanitizer" in steps else []
        warm_ups = {(name, group[0]): pool.submit(warm_up, session, name, group) for group in groups for name in MODELS}
    verdicts = {step: verdict(*[part.result for part in parts[step]]) for step in parts if step in steps}
    if groups:
        session.deadline = start + seconds
        timed = verdict(lambda: run_benchmark(session, groups, warm_ups, heading))
        # A model that was not timed has failed or has run out of time, and its warm-up knows which.
        warmed = verdict(*[warm_ups[name, "eager"].result for name in MODELS])
        verdicts["benchmark"] = timed if warmed == "passed" else warmed
    return verdicts


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.hardware", description=__doc__)
    add = parser.add_argument
    add("--device", choices=("cuda", "opencl"), default="cuda", help="its first device is used")
    add("--only", choices=STEPS, action="append", help="run this step and not the others")
    add("--output", type=Path, default=ROOT / "build" / "hardware", help="for the logs and results")
    add("--minutes", type=float, default=9.5, help="whatever has not ended by then is stopped, and named")
    add("--jobs", type=count, default=min(os.cpu_count() or 1, 16), help="processes on the card at once")
    arguments = parser.parse_args()

    use_the_clone()
    import typedtensor as tt

    try:
        description = tt.device(arguments.device)._backend.runtime.description
    except tt.DeviceError as error:
        sys.exit(str(error))
    print(description, flush=True)
    session = Session(arguments.device, arguments.output.absolute())
    session.output.mkdir(parents=True, exist_ok=True)
    (session.output / "results.md").unlink(missing_ok=True)

    verdicts = run_steps(session, arguments.only or STEPS, arguments.jobs, 60 * arguments.minutes, description)
    for step, found in verdicts.items():
        print(f"{step:<11}{found}")
    print(f"The logs and results are in {session.output}.")
    sys.exit(any(found.startswith(("FAILED", "UNFINISHED")) for found in verdicts.values()))


if __name__ == "__main__":
    main()
