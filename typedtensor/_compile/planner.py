"""Gives each temporary buffer a place in an arena, which others use before and after it."""

from __future__ import annotations

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable, Sequence

from typedtensor._kernels.backend import Backend
from typedtensor._kernels.sink import Slot

_ALIGNMENT = 128  # bytes
_LARGE = 256 << 20  # an arena grows no further, since some devices limit the size of one allocation


class Arena:
    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.size = 0
        self._gaps: list[tuple[int, int]] = []  # where each starts and ends, in order

    def take_gap(self, size: int) -> int | None:
        """The start of the smallest gap that is large enough."""
        fitting = [(end - start, place) for place, (start, end) in enumerate(self._gaps) if end - start >= size]
        if not fitting:
            return None
        spare, place = min(fitting)
        start, end = self._gaps[place]
        self._gaps[place : place + 1] = [(start + size, end)] if spare > size else []
        return start

    def grow(self, size: int) -> int:
        start = self._gaps.pop()[0] if self._gaps and self._gaps[-1][1] == self.size else self.size
        self.size = start + size
        return start

    def release(self, start: int, size: int) -> None:
        gaps, end = self._gaps, start + size
        place = bisect(gaps, (start, end))
        if place < len(gaps) and gaps[place][0] == end:
            end = gaps.pop(place)[1]
        if place and gaps[place - 1][1] == start:
            place -= 1
            start = gaps.pop(place)[0]
        gaps.insert(place, (start, end))


def _size(slot: Slot) -> int:
    return -(-max(slot.nbytes, 1) // _ALIGNMENT) * _ALIGNMENT


def plan(uses: Sequence[Iterable[Slot]]) -> dict[Slot, tuple[Arena, int]]:
    """Each slot's arena and start, given the slots that each launch uses."""
    last = {slot: time for time, slots in enumerate(uses) for slot in slots}
    arenas: defaultdict[Backend, list[Arena]] = defaultdict(list)
    places: dict[Slot, tuple[Arena, int]] = {}
    for time, slots in enumerate(uses):
        for slot in slots:
            if slot not in places:
                places[slot] = _take(arenas[slot.backend], slot)
        for slot in dict.fromkeys(slots):
            if last[slot] == time:
                arena, start = places[slot]
                arena.release(start, _size(slot))
    return places


def _take(arenas: list[Arena], slot: Slot) -> tuple[Arena, int]:
    size = _size(slot)
    for arena in arenas:
        if (start := arena.take_gap(size)) is not None:
            return arena, start
    if not arenas or arenas[-1].size + size > _LARGE:
        arenas.append(Arena(slot.backend))
    return arenas[-1], arenas[-1].grow(size)
