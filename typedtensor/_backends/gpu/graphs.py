"""Replays stretches of a compiled function as CUDA graphs, each of which Python starts with one call.

A graph holds addresses and numbers. So it is kept for the addresses that it saw, and starts only when a replay has been
given those again, as the memory pool soon does. A launch with a number that changes, such as a random key or a learning
rate, stays outside. So does one that checks indices, which the host must hear of.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from itertools import groupby

from typedtensor._backends.gpu.launcher import Bundle, Launcher
from typedtensor._backends.gpu.runtime import Graphs
from typedtensor._kernels.buffer import Buffer
from typedtensor._kernels.sink import Frame, LateFloat, LateInt, Launch, Locate, Slot, Stage, link_calls

_FEWEST_LAUNCHES = 3
_MOST_KEPT = 16  # sets of addresses, for one stretch


def _is_fixed(launch: Launch) -> bool:
    checks = isinstance(launch.kernel, Launcher | Bundle) and launch.kernel.may_fault
    return not checks and not any(isinstance(word, LateFloat | LateInt) for word in launch.words)


def link_graphs(graphs: Graphs, launches: Sequence[Launch], locate: Locate) -> Stage:
    stages = []
    for is_fixed, group in groupby(launches, _is_fixed):
        stretch = list(group)
        is_graph = is_fixed and len(stretch) >= _FEWEST_LAUNCHES
        stages.append(_stretch(graphs, stretch, locate) if is_graph else link_calls(stretch, locate))

    def run(frame: Frame) -> None:
        for stage in stages:
            stage(frame)

    return run


def _stretch(graphs: Graphs, launches: Sequence[Launch], locate: Locate) -> Stage:
    plain = link_calls(launches, locate)
    buffers = [x for launch in launches for x in launch.words if isinstance(x, Buffer)]
    entries = sorted({locate(x.memory).entry for x in buffers if isinstance(x.memory, Slot)})
    known: dict[Hashable, Callable[[], None] | None] = {}  # None: met once, which is not yet worth a graph

    def run(frame: Frame) -> None:
        if not graphs.allowed:
            known.clear()
            plain(frame)
            return
        key = graphs.key([frame[entry] for entry in entries])
        if key in known:
            start = known[key] = known.get(key) or graphs.record(partial(plain, frame))
            start()
            return
        if len(known) >= _MOST_KEPT:
            known.clear()
        known[key] = None
        plain(frame)

    return run
