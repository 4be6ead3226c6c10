"""The debug mode: every call is captured again and compared with the replay that would have run.

That finds what no guard can see, such as the time of day or the contents of a file.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from itertools import zip_longest
from types import FunctionType, MethodType

import numpy as np

from typedtensor._compile.graph import Graph, Input, Node, Symbol
from typedtensor._compile.reads import is_plain, same
from typedtensor._compile.results import Constant
from typedtensor._devices import Device
from typedtensor._errors import CompileError
from typedtensor._kernels.buffer import Buffer
from typedtensor._kernels.expr import Formula, walk
from typedtensor._kernels.records import Pointwise
from typedtensor._kernels.sink import LateFloat, LateInt


def is_on() -> bool:
    return os.environ.get("TYPEDTENSOR_DEBUG_COMPILE", "0") not in ("", "0")


class Record:
    """What a function's first capture did, for later ones to be compared with."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._steps: list[_Step] | None = None

    def check(
        self, graph: Graph, arguments: Sequence[Symbol], results: Sequence[Input], constants: Sequence[Constant]
    ) -> None:
        places = {symbol: place for place, symbol in enumerate(arguments)}

        def described(inputs: Sequence[Input]) -> tuple[object, ...]:
            return tuple([[places.get(x)] if isinstance(x, Symbol) else x for x in inputs])

        steps: list[_Step] = []
        for node in graph:
            if isinstance(node, Node):
                work = (node.primitive, node.settings, described(node.inputs))
                steps.append((f"the op at {node.line}", node.device, work))
                places |= {symbol: len(places) + at for at, symbol in enumerate(node.outputs) if symbol}
        symbols = [None if isinstance(x, Buffer) else x for x in results]
        steps.append(("what it returns", None, described(symbols)))
        steps += [("what it returns", device, value) for device, value in constants]
        if self._steps is None:
            self._steps = steps
        for (where, device, now), (_, earlier, before) in zip_longest(steps, self._steps, fillvalue=("", None, None)):
            if device is not earlier or not _alike(now, before, device):
                raise CompileError(
                    f"tt.compile: a replay of {self._name} would be wrong: {where} is not as it was at the capture,"
                    " though no guard saw a change. It may come from the time, a file, another thread or an extension"
                    " module. Pass that value as a tensor."
                )


_Step = tuple[str, Device | None, object]  # where it comes from, where it runs, and what it does


def _alike(now: object, before: object, device: Device | None) -> bool:
    if now is before or type(now) is not type(before):
        return now is before
    if isinstance(now, tuple | list) and isinstance(before, tuple | list):
        return len(now) == len(before) and all(_alike(a, b, device) for a, b in zip(now, before, strict=True))
    if isinstance(now, Buffer) and isinstance(before, Buffer):
        return (now.shape, now.dtype) == (before.shape, before.dtype) and _bytes(now, device) == _bytes(before, device)
    if isinstance(now, Pointwise) and isinstance(before, Pointwise):
        return _alike(now.value, before.value, device)
    if isinstance(now, Formula) and isinstance(before, Formula):
        now, before = [[(node.op, node.value) for node in walk(each.results)] for each in (now, before)]
        return _alike(now, before, device)
    if isinstance(now, LateFloat | LateInt | FunctionType | MethodType):  # each capture makes its own
        return True
    if isinstance(now, np.ndarray) and isinstance(before, np.ndarray):
        return now.tobytes() == before.tobytes()
    return same(now, before) if is_plain(now) else bool(now == before)


def _bytes(x: Buffer, device: Device | None) -> bytes:
    assert device is not None
    return device._backend.memory.download(x).tobytes()
