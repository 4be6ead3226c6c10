"""Takes Python out of eager kernels.

What a family does depends only on its arguments' layouts, never on their values. So a method need run only once for
each set of layouts, on stand-ins, while its allocations and launches are recorded. From then on a builtin of
c/shortcuts.h repeats those, which costs about a microsecond.
"""

from __future__ import annotations

import struct
from array import array
from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import NamedTuple

from typedtensor._backends.cpu.backend import CpuBackend
from typedtensor._backends.cpu.runtime import Kernel, Word, Words, runtime
from typedtensor._dtypes import DType
from typedtensor._kernels.buffer import Buffer, Dims, packed_strides

# Each method with its most arguments (a call with more has an epilogue, and goes the long way), and the place of any
# that holds a formula's operands. Numbers there are passed on to the kernel; anywhere else they are part of the key.
_METHODS: dict[str, tuple[int, int | None]] = {
    "elementwise.map": (4, 1),
    "elementwise.write": (3, 1),
    "elementwise.forward": (4, 1),
    "elementwise.backward": (3, 2),
    "reduce.forward": (4, None),
    "reduce.locate": (3, None),
    "reduce.backward": (5, None),
    "matmul.forward": (2, None),
    "matmul.backward": (3, None),
    "gather.forward": (4, None),
    "gather.backward": (5, None),
    "linear.forward": (3, None),
    "linear.backward": (4, None),
    "softmax.forward": (3, None),
    "softmax.backward": (4, None),
    "cross_entropy.forward": (2, None),
    "cross_entropy.backward": (3, None),
    "norm.forward": (6, None),
    "norm.backward": (9, None),
    "attention.forward": (6, None),
    "attention.backward": (6, None),
    "conv.forward": (5, None),
    "conv.backward": (6, None),
    "max_pool.forward": (2, None),
    "max_pool.backward": (3, None),
    "avg_pool.forward": (2, None),
    "avg_pool.backward": (2, None),
    "full": (3, 1),
    "reshape": (2, None),
    "sum": (3, None),
    "sum_to": (2, None),
}


class _Recording(NamedTuple):
    """A source is an input of the call, in the order of the arguments, or else one of the allocations after those."""

    # In words: the number of allocations and their bytes, then the number of launches. For each of those: its length,
    # its number of patches, its kernel and block, and each patch as a place in that and a source to add there.
    table: bytes
    allocations: tuple[Buffer, ...]
    results: object  # as the method returned them; each buffer's memory is the number of a source
    arguments: object  # kept alive, since the key holds their addresses


class _Shortcut(NamedTuple):
    method: Callable[..., object]
    recorder: Callable[..., _Recording]
    recordings: dict[bytes, _Recording]
    arity: int
    operands: int


class _Float(float):
    source: int


class _Int(int):
    source: int


class _Recorder:
    def __init__(self) -> None:
        self.sources = 0
        self.allocations: list[Buffer] = []
        self.launches: list[list[int]] = []

    def next_source(self) -> int:
        self.sources += 1
        return self.sources - 1

    def stand_in(self, argument: object, is_operand: bool) -> object:
        """The argument with its inputs numbered, in the order that `add_argument` in c/shortcuts.h meets them."""
        if isinstance(argument, Buffer):
            return Buffer(self.next_source(), argument.dtype, argument.shape, argument.strides, 0, argument.packed)
        if type(argument) is tuple or type(argument) is list:
            return tuple([self.stand_in(each, is_operand) for each in argument])
        if not is_operand:
            return argument
        number = _Float() if isinstance(argument, float) else _Int()
        number.source = self.next_source()
        return number

    def empty(self, shape: Dims, dtype: type[DType]) -> Buffer:
        new = Buffer(self.next_source(), dtype, shape, packed_strides(shape))
        if new.size * dtype.itemsize >= 2**60:
            raise MemoryError(f"cannot allocate a {dtype} tensor of shape {shape}")
        self.allocations.append(new)
        return new

    def launch(self, kernel: Kernel, /, *arguments: Word | Words) -> None:
        words, patches = [kernel], []
        for argument in arguments:
            for word in argument if isinstance(argument, tuple) else (argument,):
                if type(word) is int:
                    words.append(word)
                elif isinstance(word, Buffer):
                    patches += [len(words), word.memory]
                    words.append(word.offset * word.dtype.itemsize)
                elif isinstance(word, _Float | _Int):
                    patches += [len(words), word.source]
                    words.append(0)
                else:
                    words.append(
                        struct.unpack("q", struct.pack("d", word))[0] if isinstance(word, float) else word or 0
                    )
        self.launches.append([len(words), len(patches) // 2, *words, *patches])

    def table(self) -> bytes:
        sizes = [new.size * new.dtype.itemsize for new in self.allocations]
        words = array("q", [len(sizes), *sizes, len(self.launches)])
        for launch in self.launches:
            words.extend(launch)
        return words.tobytes()


def _record(name: str, operands: int | None, *arguments: object) -> _Recording:
    recorder, backend = _Recorder(), CpuBackend()
    backend.launch = recorder.launch
    vars(backend.memory).update(empty=recorder.empty)
    stand_ins = [recorder.stand_in(argument, place == operands) for place, argument in enumerate(arguments)]
    results = attrgetter(name)(backend)(*stand_ins)
    vars(backend).clear()  # it and its families refer to each other, and should not wait for the cyclic collector
    return _Recording(recorder.table(), tuple(recorder.allocations), results, stand_ins)


def take_shortcuts(backend: CpuBackend) -> None:
    """Replace this back end's methods by builtins. Those do the same work, but not by way of its `launch`."""
    for name, (arity, operands) in _METHODS.items():
        family, _, method = name.rpartition(".")
        owner = getattr(backend, family) if family else backend
        recorder = partial(_record, name, operands)
        shortcut = _Shortcut(getattr(owner, method), recorder, {}, arity, -1 if operands is None else operands)
        setattr(owner, method, runtime().make_shortcut(shortcut))
