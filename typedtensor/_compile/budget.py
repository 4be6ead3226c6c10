"""Decides whether a call that has no replay is captured, or runs in eager mode.

A capture costs some tens of eager calls, which a shape that never comes back would waste. The decision counts calls
and reads no clock, so a program takes the same path in every run.
"""

from __future__ import annotations

from collections.abc import Hashable

RECENT = 32  # how many signatures without a replay are remembered
_RUN = 16  # calls in a row that count as one return of their signature
_SAVED = 4  # the most captures that can be saved up, which a function starts with
_EAGER_CALLS = 500  # that earn a capture, so that captures add about a tenth to their time
_REPLAYS = 50  # that earn one, by the time that they save
# Captures are free until they have had so many nodes between them, and for the sizes of a full batch and a short one.
_FREE_NODES, _FREE_SIZES = 96, 2
_LEAST_NODES = 6  # what the smallest capture counts as


class Budget:
    def __init__(self) -> None:
        self._captures = float(_SAVED)
        self._replays = 0
        self._returns: dict[int, float] = {}  # by the signature's hash, in the order of the last call
        self._last: int | None = None
        self._nodes = 0
        self._sizes: set[Hashable] = set()
        self.forgotten = 0  # how many signatures did not come back in time

    def is_free(self, sizes: Hashable) -> bool:
        if self._nodes >= _FREE_NODES or len(self._sizes | {sizes}) > _FREE_SIZES:
            return False
        self._sizes.add(sizes)
        return True

    def is_earned(self, signature: Hashable, replays: int, last_paid: bool | None) -> bool:
        """`replays` counts all so far. `last_paid` says if the signature's last capture, if any, was of use."""
        new_replays, self._replays = replays - self._replays, replays
        self._captures = min(self._captures + new_replays / _REPLAYS + 1 / _EAGER_CALLS, _SAVED)
        key = hash(signature)
        is_run, self._last = key == self._last and not new_replays, key
        returns = self._returns[key] = self._returns.pop(key, -1) + (1 / _RUN if is_run else 1)
        for old in list(self._returns)[:-RECENT]:
            self._returns.pop(old, None)
            self.forgotten += 1
        needed = max(2, len(self._returns) // 4)  # among many signatures, some come back by chance
        if last_paid is not None:
            needed = 0 if last_paid else _EAGER_CALLS // _RUN
        if returns < needed or self._captures < 1:
            return False
        self._captures -= 1
        self._returns.pop(key, None)
        return True

    def count(self, nodes: int) -> None:
        self._nodes += max(nodes, _LEAST_NODES)
