"""Lists native launches, and writes them as a script that c/replay.c runs in one call."""

import struct
from collections.abc import Callable, Sequence
from operator import itemgetter

import numpy as np

from typedtensor._backends.cpu.backend import CpuBackend
from typedtensor._backends.cpu.elementwise import result_strides
from typedtensor._backends.cpu.runtime import Kernel, Word, Words, kernel, runtime
from typedtensor._backends.cpu.shaped import shaped_kernel
from typedtensor._dtypes import DType, int64
from typedtensor._kernels.backend import Backend
from typedtensor._kernels.buffer import Buffer, Dims, Operand
from typedtensor._kernels.expr import Formula
from typedtensor._kernels.rehearsal import Frame, LateFloat, LateInt, Launch, Locate, Rehearsal, Slot, Stage


class CpuRehearsal(Rehearsal):
    most_buffers = 64

    def __init__(self, backend: Backend) -> None:
        super().__init__(backend)
        self.twin = CpuBackend()
        vars(self.twin).update(launch=self._launch)
        vars(self.twin.memory).update(empty=self.empty)

    def _launch(self, function: Kernel, /, *arguments: Word | Words) -> None:
        words: list[Word] = []
        for argument in arguments:
            words += argument if isinstance(argument, tuple) else [argument]
        self.launches.append(Launch(function, tuple(words)))

    def result_of(self, formula: Formula, operands: Sequence[Operand], shape: Dims, dtype: type[DType]) -> Buffer:
        return self.empty(shape, dtype).view(shape, result_strides(formula, operands, shape))

    def launches_of(self, formula: Formula, operands: Sequence[Operand], outputs: Sequence[Buffer]) -> list[Launch]:
        if shaped := shaped_kernel(formula, operands, outputs):
            return [Launch(shaped, (*operands, *outputs))]
        return super().launches_of(formula, operands, outputs)

    def link(self, launches: Sequence[Launch], locate: Locate) -> Stage:
        return _Script(self.backend, launches, locate).run


class _Script:
    def __init__(self, backend: Backend, launches: Sequence[Launch], locate: Locate) -> None:
        self._held: list[Buffer] = []  # the script has their addresses
        entries: dict[int, int] = {}  # of the frame, each with its place among the values that c/replay.c gets
        script: list[int] = []
        for function, words in launches:
            block, patches = [], []
            for place, word in enumerate(words):
                number, entry = self._encode(word, locate)
                block.append(number)
                if entry is not None:
                    patches += [place, entries.setdefault(entry, len(entries))]
            script += [function, len(block), len(patches) // 2, *block, *patches]

        self._script = backend.memory.upload(np.array([*script, 0], np.int64), int64)
        self._values: Callable[[Frame], Words] = itemgetter(*entries) if entries else lambda frame: ()
        # `launch` lets other threads run if its arguments are large, so it must see how large those in the script are.
        self._largest = max(self._held, key=lambda x: x.memory.nbytes, default=None)
        self._launch, self._replay = runtime().launch, kernel("replay.c", "replay")

    def _encode(self, word: Word, locate: Locate) -> tuple[int, int | None]:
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
        self._held.append(word)
        return word.memory.address + start, None

    def run(self, frame: Frame) -> None:
        self._launch(self._replay, self._script, self._values(frame), self._largest)
