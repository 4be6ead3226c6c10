"""Times a training step of each model, with the contenders taking turns, and prints a table."""

import argparse
import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.__main__ import count, counts, describe_machine, some_of
from benchmarks.models.definitions import MODELS, Size
from benchmarks.models.steps import CONTENDERS, prepare

# PyTorch is faster if malloc keeps what it frees. Our own pool does so anyway.
MALLOC = {"MALLOC_MMAP_THRESHOLD_": str(1 << 32), "MALLOC_TRIM_THRESHOLD_": str(1 << 32)}
# Each ratio is the time of a contender over that of the fastest of some others.
RATIOS = [
    ("eager", ["torch"]),
    ("compiled", ["torch", "torch-compile"]),
    ("eager-bf16", ["eager"]),
    ("compiled-bf16", ["compiled"]),
    ("eager-bf16", ["torch-bf16"]),
]


def check_losses(name: str, arguments: argparse.Namespace) -> None:
    """Over three steps that move the loss. Each library has its own dropout masks, so there is no dropout here."""
    found = {}
    for contender in arguments.contenders:
        if contender != "torch-compile":
            step = prepare(name, contender, Size(arguments.batch, dropout=0), arguments.device, lr=1e-4)
            found[contender] = [step().item() for _ in range(3)]
    expected = next(iter(found.values()), [])
    for contender, losses in found.items():
        if not np.allclose(losses, expected, rtol=2e-2 if any(CONTENDERS[each].autocast for each in found) else 1e-3):
            sys.exit(f"{name}: the losses of {contender} differ from the others': {found}")


def race(name: str, threads: int, arguments: argparse.Namespace) -> dict[str, float]:
    """The seconds of each contender's fastest step."""
    clock: Callable[[], float] = time.process_time if arguments.cpu_time else time.perf_counter
    steps = {
        each: prepare(name, each, Size(arguments.batch), arguments.device, threads) for each in arguments.contenders
    }
    best = dict.fromkeys(steps, float("inf"))
    for _ in range(1 + arguments.turns):
        for contender, step in steps.items():
            time.sleep(0.05 * (threads > 1))  # lets the other's spinning threads go to sleep
            for _ in range(2):
                start = clock()
                step()
                best[contender] = min(best[contender], clock() - start)
    return best


def table(races: dict[str, dict[str, float]], contenders: list[str]) -> str:
    ratios = [(ours, peers) for ours, named in RATIOS if (peers := [x for x in named if x in contenders])]
    ratios = [(ours, peers) for ours, peers in ratios if ours in contenders]
    rows = [["ms", *contenders, *[f"{ours} / {' or '.join(peers)}" for ours, peers in ratios]]]
    rows.append(["---"] * len(rows[0]))
    found = [[times[ours] / min(times[x] for x in peers) for ours, peers in ratios] for times in races.values()]
    for (name, times), own in zip(races.items(), found, strict=True):
        rows.append([name, *[f"{times[x] * 1000:.1f}" for x in contenders], *[f"{x:.2f}" for x in own]])
    means = [f"{statistics.geometric_mean(column):.2f}" for column in zip(*found, strict=True)]
    rows.append(["geometric mean", *[""] * len(contenders), *means])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.models", description=__doc__)
    add = parser.add_argument
    add("--models", type=some_of(MODELS), default=list(MODELS), help=f"some of {','.join(MODELS)}")
    add("--contenders", type=some_of(CONTENDERS), default=list(CONTENDERS)[:4], help=f"some of {','.join(CONTENDERS)}")
    add("--threads", type=counts, default=[1], help="such as 1,2")
    add("--device", default="cpu", help='"cpu", "cuda:0", or without PyTorch "opencl:0"')
    add("--batch", type=float, default=1.0, help="a factor on each batch")
    add("--turns", type=count, default=4)
    add("--cpu-time", action="store_true", help="for one thread on a busy machine")
    add("--unchecked", action="store_true", help="do not compare the losses")
    add("--save", type=Path, help="a JSON file for the seconds, by threads, model and contender")
    arguments = parser.parse_args()
    if not MALLOC.items() <= os.environ.items():
        os.execve(sys.executable, sys.orig_argv, os.environ | MALLOC)
    print(describe_machine(arguments.device, ["torch"] * any("torch" in each for each in arguments.contenders)))
    for name in () if arguments.unchecked else arguments.models:
        check_losses(name, arguments)
    seconds = {}
    for threads in arguments.threads:
        races = seconds[threads] = {name: race(name, threads, arguments) for name in arguments.models}
        print(f"\nThreads: {threads}\n\n{table(races, arguments.contenders)}", flush=True)
    if arguments.save:
        arguments.save.write_text(json.dumps(seconds))


if __name__ == "__main__":
    main()
