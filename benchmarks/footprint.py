"""What a user pays besides the step itself: the import, memory in a long run, and time as the work grows."""

import subprocess
import sys
from collections.abc import Sequence
from contextlib import closing

from benchmarks.harness import ROOT, Settings, Worker, race
from benchmarks.workloads import WORKLOADS

LONG_RUN = 10_000
GROWTHS = (("W2", "batch"), ("W5", "batch"), ("W6", "depth"))


def import_seconds(package: str) -> float:
    program = f"from time import perf_counter as now; start = now(); import {package}; print(now() - start)"
    return min(float(subprocess.check_output([sys.executable, "-c", program], cwd=ROOT)) for _ in range(2))


def memory_in_long_run(contender: str, settings: Settings) -> tuple[float, float]:
    """Peak megabytes on W2 after 100 steps, and after LONG_RUN more."""
    with closing(Worker(contender, WORKLOADS["W2"], 1, settings)) as worker:
        worker.wait_until_ready()
        worker.take_turn(0, 100)
        early = worker.timing.megabytes
        worker.take_turn(0, LONG_RUN)
        return early, worker.timing.megabytes


def growth(contenders: Sequence[str], name: str, what: str, settings: Settings) -> dict[str, float]:
    """For each contender, how many times longer a step takes at ten times the batch or depth."""
    sizes = (WORKLOADS[name], WORKLOADS[name].grown(what))
    timings = iter(race([(contender, size) for contender in contenders for size in sizes], 1, settings))
    return {
        name: large.seconds / small.seconds for name, small, large in zip(contenders, timings, timings, strict=True)
    }
