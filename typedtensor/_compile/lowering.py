"""Turns a graph into tasks, by running each primitive's kernel on a back end that sends its work here."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial

from typedtensor._compile import maps, rows, tasks
from typedtensor._compile.graph import Graph, Host, Input, Node, Symbol
from typedtensor._compile.tasks import ORDER, Call, Task, Transfer, keys_of
from typedtensor._compile.weights import Weights
from typedtensor._core.primitives.effects import TRANSFER
from typedtensor._devices import Device
from typedtensor._kernels.backend import Backend
from typedtensor._kernels.buffer import Buffer, Dims
from typedtensor._kernels.records import Reduction
from typedtensor._kernels.sink import Launch, Recorder, Word, Write, new_slot


class _Tasks(Recorder):
    fuses = True

    def __init__(self, real: Backend, found: list[Task], weights: Weights) -> None:
        super().__init__(real)
        self._weights = weights
        self._found = found
        self._may_raise = False
        self._touched: set[tasks.Key] = set()

    def run(self, node: Node, inputs: list[Word]) -> object:
        self.slots, self._touched, self._may_raise = [], set(), node.may_raise
        return node.primitive.kernel(self.backend, node.settings, *inputs)

    def write(self, backend: Backend, write: Write) -> None:
        self._touched |= keys_of(write.outputs)
        self._found.append(maps.single(self.real, write))

    def reduce(self, backend: Backend, op: Reduction, x: Buffer, axes: Dims, out: Buffer) -> None:
        if x.size == out.size:
            super().reduce(backend, op, x, axes, out)
        else:
            self._touched.add(id(out.memory))
            self._found.append(rows.single(self.real, op, x, out))

    def derived(self, function: Callable[..., object], settings: object, x: Buffer) -> Buffer | None:
        return self._weights.derived(self.real, function, settings, x)

    def add(self, launch: Launch) -> None:
        """A launch does not say which buffers it writes, but those can only be the primitive's own new ones."""
        used = keys_of(launch.words)
        new = used & set(map(id, self.slots))
        writes = new | {ORDER} if self._may_raise else new
        self._found.append(Call(used - (new - self._touched), writes, self.real, launch))
        self._touched |= new


class Lowering:
    def __init__(self, graph: Graph, inputs: Mapping[Symbol, Buffer], weights: Weights) -> None:
        self._weights = weights
        self.tasks: list[Task] = []
        self._buffers = dict(inputs)
        self._sinks: dict[Device, _Tasks] = {}
        fences: dict[int, tasks.Fence] = {}
        for node in graph:
            if isinstance(node, Host):
                self.tasks.append(tasks.OnHost(set(), {ORDER}, *node))
                continue
            if node.repetition and node.repetition not in fences:
                self.tasks.append(fences.setdefault(node.repetition, tasks.Fence()))
            start = len(self.tasks)
            found = self._lower(node, list(map(self.lowered, node.inputs)))
            for task in self.tasks[start:] if node.repetition else ():
                task.reads |= fences[node.repetition].writes
            for symbol, buffer in zip(node.outputs, found if isinstance(found, tuple) else [found], strict=False):
                if symbol is not None:
                    assert isinstance(buffer, Buffer) and (buffer.shape, buffer.dtype) == (symbol.shape, symbol.dtype)
                    self._buffers[symbol] = buffer

    def lowered(self, x: Input) -> Word:
        return self._buffers[x] if isinstance(x, Symbol) else x

    def _lower(self, node: Node, inputs: list[Word]) -> object:
        if node.primitive is not TRANSFER and not node.primitive.calls_library:
            if node.device not in self._sinks:
                self._sinks[node.device] = _Tasks(node.device._backend, self.tasks, self._weights)
            return self._weights.result_of(node, inputs) or self._sinks[node.device].run(node, inputs)
        sources, (result,) = [x for x in inputs if isinstance(x, Buffer)], node.outputs
        assert result is not None
        step = partial(node.primitive.kernel, node.device._backend, node.settings)
        target = new_slot(result.device._backend, result.shape, result.dtype)
        self.tasks.append(Transfer(keys_of(sources), {id(target.memory), ORDER}, step, sources, target))
        return target
