"""Starts a process for each contender and lets them take turns, so that all meet the same moods of the machine."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.workloads import Workload

ROOT = Path(__file__).parent.parent


class BenchmarkError(Exception):
    """A contender failed, or computed something else than the others."""


@dataclass(frozen=True)
class Settings:
    device: str
    turns: int
    seconds: float  # of one turn
    caches: Path  # where the compilers keep what they build


@dataclass
class Timing:
    first_seconds: float
    losses: list[float]  # of the first three steps
    gradient: list[float]  # of the first step, where there is no optimizer
    turns: list[float]  # the fastest step of each turn, in seconds
    megabytes: float  # the process's peak

    @property
    def seconds(self) -> float:
        return min(self.turns)


class Worker:
    """A handle on `benchmarks.worker`."""

    def __init__(self, contender: str, workload: Workload, threads: int, settings: Settings) -> None:
        self.contender, self._threads = contender, threads
        cache = settings.caches / contender / workload.title.replace(" ", "-")  # so that each first step is a cold one
        environment = os.environ | {f"{library}_NUM_THREADS": str(threads) for library in ("OMP", "MKL", "OPENBLAS")}
        environment |= {"TYPEDTENSOR_CACHE": str(cache), "TORCHINDUCTOR_CACHE_DIR": str(cache)}
        environment["TORCHINDUCTOR_COMPILE_THREADS"] = str(threads)
        if contender not in ("eager", "compiled"):  # the peers are faster if malloc keeps what they free
            environment |= {"MALLOC_MMAP_THRESHOLD_": str(1 << 32), "MALLOC_TRIM_THRESHOLD_": str(1 << 32)}
        command, pipe = [sys.executable, "-m", "benchmarks.worker"], subprocess.PIPE
        self._process = subprocess.Popen(command, cwd=ROOT, env=environment, stdin=pipe, stdout=pipe, text=True)
        # torch.compile needs as long for its first step as all the others together, so it takes it on another core.
        self.starts_aside = threads == 1 and contender == "torch-compile" and (os.cpu_count() or 1) > 1
        job = {"contender": contender, "workload": asdict(workload), "threads": threads, "device": settings.device}
        self._send(**job, starts_aside=self.starts_aside)

    def _send(self, **message: Any) -> None:
        print(json.dumps(message), file=self._process.stdin, flush=True)

    def _receive(self) -> Any:
        assert self._process.stdout is not None
        if not (line := self._process.stdout.readline()):
            raise BenchmarkError(f"{self.contender} failed with status {self._process.wait()}; its error is above")
        return json.loads(line)

    def wait_until_ready(self) -> None:
        self.timing = Timing(**self._receive(), turns=[], megabytes=0)

    def take_turn(self, seconds: float, steps: int = 2) -> None:
        self._send(seconds=seconds, steps=steps)
        answer = self._receive()
        self.timing.turns.append(answer["seconds"])
        self.timing.megabytes = answer["megabytes"]
        if self._threads > 1:
            time.sleep(0.05)  # lets its spinning threads go to sleep

    def close(self) -> None:
        self._process.terminate()
        self._process.communicate()


def race(entries: Sequence[tuple[str, Workload]], threads: int, settings: Settings) -> list[Timing]:
    """Time each (contender, workload) in turns. Only with one thread does each have a core for its first step."""
    with ExitStack() as stack:
        workers: dict[int, Worker] = {}
        starting = []
        for place in sorted(range(len(entries)), key=lambda place: entries[place][0] != "torch-compile"):
            worker = workers[place] = stack.enter_context(closing(Worker(*entries[place], threads, settings)))
            if threads > 1 or worker.starts_aside:
                starting.append(worker)
            else:
                worker.wait_until_ready()
        for worker in starting:
            worker.wait_until_ready()
        for _ in range(settings.turns):
            for worker in workers.values():
                worker.take_turn(settings.seconds)
        return [workers[place].timing for place in range(len(entries))]


def check_agreement(timings: dict[str, Timing]) -> None:
    """All must have the same losses and gradients, and their optimizers must have moved the loss as far."""
    (name, first), *others = timings.items()
    for other, timing in others:
        moves = [losses[2] - losses[0] for losses in (first.losses, timing.losses)]
        if not (
            np.allclose(first.losses, timing.losses, rtol=2e-4, atol=0)
            and np.isclose(*moves, rtol=0.02, atol=1e-6 * abs(first.losses[0]))
            and np.allclose(
                first.gradient, timing.gradient, rtol=1e-2, atol=1e-5 * np.abs(first.gradient).max(initial=0)
            )
        ):
            raise BenchmarkError(f"{name} and {other} disagree: {first} against {timing}")


def best_seconds(runs: Sequence[Callable[[], object]], turns: int) -> list[float]:
    """For contenders that run in this process."""
    best = [float("inf")] * len(runs)
    for _ in range(turns):
        for place, run in enumerate(runs):
            time.sleep(0.05)  # lets the other library's threads go to sleep
            for _ in range(2):
                start = time.perf_counter()
                run()
                best[place] = min(best[place], time.perf_counter() - start)
    return best
