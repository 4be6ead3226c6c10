"""Times training steps in typedtensor, PyTorch and JAX, and writes results.md, results.json and chart.svg."""

import argparse
import importlib.metadata
import importlib.util
import json
import os
import platform
import sys
import tempfile
from collections.abc import Callable, Collection
from dataclasses import asdict, replace
from pathlib import Path

from benchmarks import footprint
from benchmarks.contenders import CONTENDERS
from benchmarks.harness import BenchmarkError, Settings, check_agreement, race
from benchmarks.report import OURS, Results, draw_chart, markdown
from benchmarks.workloads import WORKLOADS


def some_of(known: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        if unknown := set(text.split(",")) - set(known):
            raise argparse.ArgumentTypeError(f"{', '.join(sorted(unknown))} is not one of {', '.join(known)}")
        return [name for name in known if name in text.split(",")]

    return parse


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is less than 1")
    return int(text)


def counts(text: str) -> list[int]:
    return sorted({count(part) for part in text.split(",")})


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--workloads", type=some_of(WORKLOADS), default=list(WORKLOADS), help="such as W1,W2 (default: all six)")
    add(
        "--contenders", type=some_of(CONTENDERS), help=f"some of {','.join(CONTENDERS)} (default: all; no jax on a GPU)"
    )
    add("--threads", type=counts, help="default: 1,2 on the CPU, else 1")
    add("--device", default="cpu", help='"cpu" or "cuda:0"')
    add("--turns", type=count, default=5, help="for each contender on each workload (default: 5)")
    add("--seconds", type=float, default=0.1, help="the least length of a turn (default: 0.1)")
    add("--steps-only", action="store_true", help="leave out import time, the long run and the larger sizes")
    add("--caches", type=Path, help="keep compiled code here between runs; first steps are then no longer cold")
    add("--output", type=Path, default=Path("build/benchmarks"), help="default: build/benchmarks")
    arguments = parser.parse_args()
    on_cpu = arguments.device == "cpu"
    arguments.contenders = arguments.contenders or [name for name in CONTENDERS if on_cpu or name != "jax"]
    arguments.threads = arguments.threads or ([1, 2] if on_cpu else [1])
    arguments.steps_only |= not on_cpu
    arguments.packages = list(dict.fromkeys(CONTENDERS[name].package for name in arguments.contenders))
    if missing := [package for package in arguments.packages if not importlib.util.find_spec(package)]:
        parser.error(f"install {' and '.join(missing)}, or choose others with --contenders")
    return arguments


def describe_machine(device: str, packages: list[str]) -> str:
    processor = platform.processor() or platform.machine()
    if (cpuinfo := Path("/proc/cpuinfo")).exists():
        names = [line.partition(":")[2].strip() for line in cpuinfo.read_text().splitlines() if "model name" in line]
        processor = f"{names[0]}, {len(names)} cores" if names else processor
    versions = [f"{package} {importlib.metadata.version(package)}" for package in packages if package != "typedtensor"]
    return f"Device {device}; {processor}; {', '.join([f'Python {platform.python_version()}', *versions])}."


def measure(arguments: argparse.Namespace, settings: Settings, results: Results) -> None:
    for threads in arguments.threads:
        for name in arguments.workloads:
            entries = [(contender, WORKLOADS[name]) for contender in arguments.contenders]
            timings = dict(zip(arguments.contenders, race(entries, threads, settings), strict=True))
            check_agreement(timings)
            results.races.setdefault(threads, {})[name] = timings
            times = ", ".join(f"{contender} {timing.seconds * 1000:.4g}" for contender, timing in timings.items())
            print(f"{name}, threads {threads}, ms: {times}", file=sys.stderr)
    if arguments.steps_only:
        return
    results.import_seconds = {package: footprint.import_seconds(package) for package in arguments.packages}
    if ours := [name for name in OURS if name in arguments.contenders]:
        results.long_run_megabytes = {name: footprint.memory_in_long_run(name, settings) for name in ours}
        for name, what in footprint.GROWTHS:
            if name in arguments.workloads:
                results.growth[f"{name}, {what}"] = footprint.growth(ours, name, what, replace(settings, turns=2))


def write(results: Results, folder: Path) -> None:
    print(markdown(results))
    (folder / "results.md").write_text(markdown(results))
    (folder / "results.json").write_text(json.dumps(asdict(results), indent=1))
    if importlib.util.find_spec("matplotlib"):
        draw_chart(results, folder / "chart.svg")
    else:
        print("There is no chart, because matplotlib is not installed.", file=sys.stderr)


def main() -> None:
    arguments = parse_arguments()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # installed packages have their bytecode, and a clone should too
    arguments.output.mkdir(parents=True, exist_ok=True)
    results = Results(describe_machine(arguments.device, arguments.packages))
    with tempfile.TemporaryDirectory(prefix="benchmarks-") as empty:
        caches = (arguments.caches or Path(empty)).absolute()
        try:
            measure(arguments, Settings(arguments.device, arguments.turns, arguments.seconds, caches), results)
        except BenchmarkError as error:
            sys.exit(f"benchmarks: {error}")
        finally:
            if results.races:  # a run that fails late keeps what it has measured
                write(results, arguments.output)


if __name__ == "__main__":
    main()
