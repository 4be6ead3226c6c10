"""Single ops beside PyTorch on the CPU: python -m benchmarks.ops [words in the names to time]"""

import argparse
import os
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import typedtensor as tt
from benchmarks.drawn_cases import drawn_cases
from benchmarks.op_cases import CASES, Case

LIMIT = 1.5
# Or the C library would hand PyTorch's large blocks back to the system, and fault them in again for each op.
_ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(2**31), "MALLOC_TRIM_THRESHOLD_": str(2**32)}


def _first(result: Any) -> Any:
    return result[0] if isinstance(result, tuple | list) else result


def contenders(case: Case) -> list[Callable[[], Any]]:
    """Ours and PyTorch's forward pass, and then the two with their backward pass, if there is one."""
    import torch

    rng = np.random.default_rng(0)
    arrays = [make(rng) for make in case.inputs]
    ours, theirs = [tt.tensor(a) for a in arrays], [torch.tensor(a) for a in arrays]
    runs = [lambda: _first(case.ours(*ours)), lambda: _first(case.theirs(torch, *theirs))]
    y = runs[0]()
    floats = [place for place, a in enumerate(arrays) if a.dtype.kind == "f"]
    if case.is_random or y.dtype.kind != "float" or not floats:
        return runs
    weights = rng.standard_normal(y.shape).astype(y.numpy().dtype)
    mine, other = tt.tensor(weights), torch.tensor(weights)

    def our_gradient() -> Any:
        return (_first(case.ours(*[x.trace() for x in ours])) * mine).sum().backward()[ours[floats[0]]]

    def their_gradient() -> Any:
        given = [x.detach().requires_grad_(x.is_floating_point()) for x in theirs]
        (_first(case.theirs(torch, *given)) * other).sum().backward()
        return given[floats[0]].grad

    return [*runs, our_gradient, their_gradient]


def best_times(runs: Sequence[Callable[[], Any]], seconds: float, clock: Callable[[], float]) -> list[float]:
    best, turns, end = [float("inf")] * len(runs), 0, clock() + seconds
    while turns < 3 or clock() < end:
        turns += 1
        for place, run in enumerate(runs):
            run()  # so that the inputs are in the cache for both alike
            start = clock()
            run()
            best[place] = min(best[place], clock() - start)
    return best


def race(case: Case, seconds: float, threads: int) -> list[float]:
    runs = contenders(case)
    for ours, theirs in zip(runs[::2], runs[1::2], strict=True):
        found, expected = ours().numpy(), theirs().numpy()
        miss = np.abs(found.astype(float) - expected) > 2e-3 * (1 + np.abs(expected.astype(float)))
        # Where two elements tie, each library may choose its own.
        if found.shape != expected.shape or (not case.is_random and miss.mean() > 1e-3):
            sys.exit(f"{case.name}: the two libraries gave different results")
    return best_times(runs, seconds, time.process_time if threads == 1 else time.perf_counter)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=0.25, help="for each op")
    parser.add_argument("--drawn", type=int, metavar="ROUNDS", help="time the commonest ops at random sizes")
    parser.add_argument("--seed", type=int, default=0, help="of those sizes")
    options = parser.parse_args()
    if not _ALLOCATOR.keys() <= os.environ.keys():
        os.execve(sys.executable, sys.orig_argv, {**_ALLOCATOR, **os.environ})
    import torch

    tt.set_num_threads(options.threads)
    torch.set_num_threads(options.threads)
    ratios = {}
    print("| Op | Forward, ms | over PyTorch | With backward, ms | over PyTorch |\n| --- | --- | --- | --- | --- |")
    for case in drawn_cases(options.drawn, options.seed) if options.drawn else CASES:
        if not options.words or any(word in case.name for word in options.words):
            times = race(case, options.seconds, options.threads)
            pairs = list(zip(times[::2], times[1::2], strict=True))
            ratios[case.name] = [ours / theirs for ours, theirs in pairs]
            cells = [f"{1000 * ours:.3f} | {ours / theirs:.2f}" for ours, theirs in pairs]
            print(f"| {case.name} | {' | '.join([*cells, '| '][:2])} |", flush=True)
    if not ratios:
        parser.error("no op has those words in its name")
    mean = np.exp(np.mean(np.log([ratio for each in ratios.values() for ratio in each])))
    over = [name for name, each in ratios.items() if max(each) > LIMIT]
    print(f"\n{len(ratios)} ops, geometric mean {mean:.2f}. Over {LIMIT}: {', '.join(over) or 'none'}")


if __name__ == "__main__":
    main()
