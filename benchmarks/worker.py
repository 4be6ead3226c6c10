"""One contender on one workload, in a process of its own. It answers each line of JSON on its input with another."""

import importlib
import json
import os
import resource
import sys
import time
from typing import Any

from benchmarks.contenders import CONTENDERS, Step


def peak_megabytes() -> float:
    if sys.platform == "linux":  # there, getrusage also counts the parent's memory at the fork
        with open("/proc/self/status") as lines:
            return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) / 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def pin(cores: list[int]) -> None:
    if cores:
        os.sched_setaffinity(0, cores)


def first_steps(step: Step, start: float) -> dict[str, Any]:
    first = step()
    seconds = time.perf_counter() - start
    gradient = [value for result in first[1:] for value in result.tolist()]
    return {
        "first_seconds": seconds,
        "losses": [first[0].item(), step()[0].item(), step()[0].item()],
        "gradient": gradient,
    }


def turn(step: Step, seconds: float, steps: int) -> dict[str, Any]:
    """Run for at least this long and this many steps."""
    best, done, deadline = float("inf"), 0, time.perf_counter() + seconds
    while done < steps or time.perf_counter() < deadline:
        start = time.perf_counter()
        step()
        best = min(best, time.perf_counter() - start)
        done += 1
    return {"seconds": best, "megabytes": peak_megabytes()}


def main() -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever a library prints must not pass for an answer
    job = json.loads(input())
    cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
    own = cores[-job["threads"] :]
    pin(cores[: job["threads"]] if job["starts_aside"] else own)  # before any library is imported and starts threads

    from benchmarks.workloads import Problem, Workload

    contender = CONTENDERS[job["contender"]]
    module = importlib.import_module(f"benchmarks.contenders.{contender.module}")
    workload = Workload(**job["workload"])
    problem = Problem(workload)
    start = time.perf_counter()  # building the model counts, since that may compile too
    step = module.prepare(workload, problem, job["device"], job["threads"], contender.compiled)
    del problem
    print(json.dumps(first_steps(step, start)), file=answers, flush=True)
    pin(own)
    for line in sys.stdin:
        print(json.dumps(turn(step, **json.loads(line))), file=answers, flush=True)


if __name__ == "__main__":
    main()
