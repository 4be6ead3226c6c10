"""Decides which turns of a loop need not run.

A turn is known by the shapes of its item, and by how the body's tests of its number come out. Once such a turn has run
and shown nothing new, those like it are left out. So the short last batch runs, and so does step 500's validation.
Only a loop that trains is treated so, or one that has run a model for long: in others, each turn may add to a shape.
"""

from __future__ import annotations

import sys
import time
from collections import Counter, deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import is_dataclass
from numbers import Number
from typing import Any

import numpy as np

from typedtensor._commands.findings import Finding, counted
from typedtensor._core.tensor import is_tensor
from typedtensor._dry_run.lines import Line
from typedtensor._dry_run.listener import DryRun
from typedtensor.nn._tree import children, is_module

_MOST_SHAPES = 8  # turns of training, after which new sizes are taken for the batches of uneven data
_LONG = 20_000  # primitives, for a loop that does not train
_PATIENCE = 1.0  # seconds of turns left out in a row, after which the loop is ended

_Probe = Callable[[], object]
_Growing = list[Any] | deque[Any]  # Any: the program's own items


class Skipper:
    """What the rewritten program calls."""

    def __init__(self, run: DryRun) -> None:
        self.run = run
        self.left_out: Counter[Line] = Counter()
        self.ended: set[Line] = set()
        self._excused: dict[Line, None] = {}

    def loop(self, can_end: bool) -> Loop:
        return Loop(self, can_end)

    def may_mislead(self) -> bool:
        return bool(self.run.stand_ins or self.left_out)

    def excuses(self) -> bool:
        """Whether to go on after an assertion has failed."""
        if self.may_mislead():
            self._excused[_caller()] = None
        return self.may_mislead()

    def notes(self) -> list[Finding]:
        notes = []
        for line, count in self.left_out.copy().items():
            what = "this loop was ended" if line in self.ended else f"{counted(count, 'turn')} of this loop left out"
            notes.append(Finding(*line, "note", f"{what}, since its shapes repeat"))
        return notes + [
            Finding(*x, "note", "this assertion fails on stand-ins, and was passed") for x in [*self._excused]
        ]


class Loop:
    def __init__(self, skipper: Skipper, can_end: bool) -> None:
        """It `can_end` if leaving out a turn brings it nearer to its end."""
        self._skipper, self._run, self._can_end = skipper, skipper.run, can_end
        run = self._run
        self._start = run.primitives, run.products + run.backward_passes, run.backward_passes, run.updates
        self._turns = 0
        self._running: tuple[object, tuple[int, ...], list[tuple[_Growing, int]]] | None = None
        self._settled: dict[object, list[tuple[_Growing, list[object]]]] = {}  # with what such a turn adds to lists
        self._deadline: float | None = None
        self.is_over = False

    def runs_a_model(self) -> bool:
        return self._run.products + self._run.backward_passes > self._start[1]

    def skips(self, item: object, tests: Sequence[_Probe], lists: Sequence[_Probe]) -> bool:
        run = self._run
        trains = run.backward_passes > self._start[2] and run.updates > self._start[3]
        minds_shapes = not trains or self._turns < _MOST_SHAPES
        progress = (len(run.lines), len(run.seen), len(run.undo)) if minds_shapes else (len(run.lines),)
        if self._running is not None:
            kind, before, lengths = self._running
            if progress == before:
                self._settled[kind] = [(x, [x[place] for place in range(old, len(x))]) for x, old in lengths]
            self._running = None
        kind = (_outline(item) if minds_shapes else None, *map(_outcome, tests))
        if kind in self._settled and (trains or run.primitives > self._start[0] + _LONG):
            self._leave_out(_caller(), self._settled[kind], trains)
            return True
        self._turns += 1
        self._deadline = None
        growing = {id(x): x for x in map(_value, lists) if isinstance(x, list | deque)}
        self._running = kind, progress, [(x, len(x)) for x in growing.values()]
        return False

    def _leave_out(self, line: Line, additions: list[tuple[_Growing, list[object]]], trains: bool) -> None:
        self._skipper.left_out[line] += 1
        for growing, items in additions:
            growing.extend(items)
        self._deadline = self._deadline or time.monotonic() + _PATIENCE
        # Predictions that are being collected will meet labels, so their number must come out right.
        may_be_short = trains or not any(items for _, items in additions)
        if not self._can_end or (may_be_short and time.monotonic() > self._deadline):
            self.is_over = True
            self._skipper.ended.add(line)


def _caller() -> Line:
    frame = sys._getframe(2)
    return Line(frame.f_code.co_filename, frame.f_lineno)


def _value(probe: _Probe) -> object:
    try:
        return probe()
    except Exception:  # it runs at the top of the body, where a name may have no value yet
        return None


def _outcome(test: _Probe) -> bool | None:
    value = _value(test)
    return bool(value) if isinstance(value, int | np.bool_) else None


def _outline(item: object, depth: int = 4) -> object:
    """What two items share if they are likely to give the same shapes."""
    if is_tensor(item) or isinstance(item, np.ndarray):
        return item.shape, item.dtype
    if isinstance(item, Number | None):
        return type(item)
    if isinstance(item, str):
        return item
    if depth and not is_module(item) and (isinstance(item, list | tuple | Mapping) or is_dataclass(item)):
        return tuple([_outline(child, depth - 1) for _, child in children(item)])
    return id(item)
