"""Takes Python out of eager kernels.

What a kernel function does depends only on its settings and its operands' layouts, never on their values. So it need
run only once for each set of those, while its allocations and launches are recorded. From then on a builtin of
c/launch_cache.h repeats them, which costs about a microsecond.
"""

from __future__ import annotations

from array import array
from collections.abc import Callable, Sequence
from typing import NamedTuple

from typedtensor._backends.cpu import script
from typedtensor._kernels.backend import Backend
from typedtensor._kernels.buffer import Buffer
from typedtensor._kernels.sink import LateFloat, LateInt, Place, Recorder, Slot, Word


class _Recording(NamedTuple):
    """A source is an operand of the call, or else one of the allocations, which are numbered after those."""

    table: bytes  # in words: the number of allocations, their bytes, and a script whose values are the sources
    allocations: tuple[Buffer, ...]
    results: object  # as the function returned them; each buffer's memory is the number of a source
    kept: object  # kept alive, since the key holds addresses


class Recordings:
    """What the builtin calls for a key that it has not seen."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._idle: list[Recorder] = []  # one for each thread that has recorded at the same time

    def __call__(self, function: Callable[..., object], settings: object, operands: Sequence[Word]) -> _Recording:
        try:
            recorder = self._idle.pop()
        except IndexError:
            recorder = Recorder(self._backend)
        stand_ins = [self._stand_in(x) for x in operands]
        results = function(recorder.backend, settings, *stand_ins)
        slots, launches, recorder.slots, recorder.launches = recorder.slots, recorder.launches, [], []
        self._idle.append(recorder)

        inputs = [x.memory if isinstance(x, Buffer) else x for x in stand_ins]
        places = {id(source): Place(number) for number, source in enumerate([*inputs, *slots])}

        def numbered(x: object) -> object:
            if isinstance(x, tuple | list):
                return tuple(map(numbered, x))
            return x.over(places[id(x.memory)].entry) if isinstance(x, Buffer) else x

        sizes = array("q", [len(slots), *[slot.nbytes for slot in slots]])
        table = sizes.tobytes() + script.encode(launches, lambda source: places[id(source)])
        return _Recording(table, tuple([slot.whole for slot in slots]), numbered(results), (function, settings))

    def _stand_in(self, x: Word) -> Word:
        if isinstance(x, Buffer):
            return Slot(self._backend, x).whole
        return None if x is None else LateFloat() if isinstance(x, float) else LateInt()
