"""Writes a list of launches as a script, which c/script.h runs in one call."""

import struct
from array import array
from collections.abc import Callable, Sequence
from operator import itemgetter

import numpy as np

from typedtensor._backends.cpu.runtime import runtime
from typedtensor._dtypes import int64
from typedtensor._kernels.buffer import Buffer
from typedtensor._kernels.sink import Frame, LateFloat, LateInt, Launch, Locate, Place, Slot, Stage, Word, Words
from typedtensor._kernels.traits import Memory


def encode(launches: Sequence[Launch], locate: Locate) -> bytes:
    """A patch's value is an entry of the frame."""
    script = array("q")
    for function, words, _ in launches:
        block, patches = [], []
        for place, word in enumerate(words):
            number, entry = (word, None) if type(word) is int else _encode(word, locate)
            block.append(number)
            if entry is not None:
                patches += [place, entry]
        script.extend([function, len(block), len(patches) // 2, *block, *patches])
    script.append(0)
    return script.tobytes()


def _encode(word: Word, locate: Locate) -> tuple[int, int | None]:
    """A word's bits, and the entry of the frame to add to them."""
    if isinstance(word, LateFloat | LateInt):
        return 0, locate(word).entry
    if isinstance(word, float):
        return struct.unpack("q", struct.pack("d", word))[0], None
    if not isinstance(word, Buffer):
        return int(word or 0), None
    start = word.offset * word.dtype.itemsize
    if isinstance(word.memory, Slot):
        entry, shift = locate(word.memory)
        return start + shift, entry
    return word.memory.address + start, None


def link(memory: Memory, launches: Sequence[Launch], locate: Locate) -> Stage:
    entries: dict[int, int] = {}  # those of the frame that it uses, each with its place among the script's values

    def among_used(what: object) -> Place:
        entry, shift = locate(what)
        return Place(entries.setdefault(entry, len(entries)), shift)

    script = memory.upload(np.frombuffer(encode(launches, among_used), np.int64), int64)
    values: Callable[[Frame], Words] = itemgetter(*entries) if entries else lambda frame: ()
    words = [word for launch in launches for word in launch.words]
    real = [x for x in words if isinstance(x, Buffer) and not isinstance(x.memory, Slot)]
    # `launch` lets other threads run if its arguments are large, so it is shown the largest buffer in the script.
    real.sort(key=lambda x: x.memory.nbytes)
    launch, replay = runtime().launch, runtime().replay
    return lambda frame: launch(replay, script, values(frame), real[-1] if real else None)  # and holds all of them
