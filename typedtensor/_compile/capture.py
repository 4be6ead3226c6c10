"""Runs Python code with no effect, and keeps the work that it asks for as a graph."""

from __future__ import annotations

import gc
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NoReturn

from typedtensor._compile.diversion import diverted, real_backend
from typedtensor._compile.graph import ORDER, Host, Key, Node, Transfer, is_real, keys_of
from typedtensor._compile.guards import Guards
from typedtensor._compile.recorder import Recorder
from typedtensor._devices import Device
from typedtensor._errors import CompileError
from typedtensor._kernels import replay
from typedtensor._kernels.buffer import Buffer
from typedtensor._kernels.rehearsal import LateFloat, LateInt, Slot
from typedtensor._ops.mutable import Cell, all_parameters
from typedtensor._tensor import AnyTensor


class _Placeholder:
    """The memory of the buffers that the captured code holds. The graph has only the slot, so if a placeholder is still
    alive when the code has returned, the code has stored a tensor somewhere."""

    __slots__ = ("__weakref__", "slot")

    def __init__(self, slot: Slot) -> None:
        self.slot = slot


def _no_values(buffer: object) -> NoReturn:
    raise CompileError("tt.compile: this tensor has no values. It was made inside a compiled function, which failed.")


class _NeverComputed(Buffer):
    __slots__ = ()
    dtype = memory = shape = property(_no_values)
    __index__ = _no_values  # native code takes what is not a plain buffer for a number


def _over(memory: object, x: Buffer) -> Buffer:
    return Buffer(memory, x.dtype, x.shape, x.strides, x.offset, x.packed)


def _in_graph(x: object) -> object:
    if isinstance(x, Buffer) and isinstance(x.memory, _Placeholder):
        return _over(x.memory.slot, x)
    return x.value if isinstance(x, LateInt) and x.value is not None else x


class Capture:
    def __init__(self, guards: Guards) -> None:
        self.guards = guards
        self.slots: dict[Key, Slot] = {}
        self.keys: list[LateInt] = []  # a tape may hold these
        self._nodes: list[Node] = []
        self._settled = 0  # host steps go here: as early as they can, so that the kernels run in few stretches
        self._checked: set[object] = set()
        self._recorders: dict[Device, Recorder] = {}
        self._placeholders: weakref.WeakValueDictionary[Slot, _Placeholder] = weakref.WeakValueDictionary()
        self._written: list[tuple[Cell, list[tuple[weakref.ref[AnyTensor], Buffer]]]] = []

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Capture what this thread does in the block. Whatever that changed is put back at the end."""
        with diverted(), self.guards:
            try:
                replay.capture.listener = self
                yield
            finally:
                replay.capture.listener = None
                self._restore()

    def recorder(self, device: Device) -> Recorder:
        if device not in self._recorders:
            self._recorders[device] = Recorder(self, real_backend(device))
        return self._recorders[device]

    # The graph

    def add(self, node: Node) -> None:
        self._nodes.append(node)
        if ORDER in node.writes:
            self._settled = len(self._nodes)

    def _add_host(self, node: Host) -> None:
        self._nodes.insert(self._settled, node)
        self._settled += 1

    def is_first_check(self, index: object) -> bool:
        """Whether no earlier kernel has checked these indices. A backward pass meets only those that have passed."""
        is_first = index not in self._checked
        self._checked.add(index)
        return is_first

    def take_graph(self) -> list[Node]:
        """The nodes so far. Later ones start a new graph."""
        nodes, self._nodes, self._settled = self._nodes, [], 0
        return nodes

    def end_function(self) -> list[Node]:
        """As `take_graph`, once the function has returned. It adds what the function did to settings."""
        for owner, name, now in self.guards.changes():
            self._add_host(Host(set(), {ORDER}, partial(replay.change, owner, name, now)))
        used = {key for node in self._nodes for key in node.reads}
        for reference in all_parameters.valuerefs():
            if (parameter := reference()) is not None and id(parameter._data.memory) in used:
                self.watch(parameter, "_ghost")  # which is None while it is frozen
        return self.take_graph()

    # The border between the captured code and the graph

    def outward(self, x: Buffer) -> Buffer:
        if is_real(x):
            return x
        self.slots[id(x.memory)] = x.memory
        return _over(self._placeholders.setdefault(x.memory, _Placeholder(x.memory)), x)

    def inward(self, values: Iterable[object]) -> list[Any]:  # Any: each value keeps its type
        return list(map(_in_graph, values))

    def stored_buffers(self) -> list[Buffer]:
        """The buffers that the captured code has stored somewhere."""
        if self._placeholders:
            gc.collect()  # or garbage in a cycle would count
        return self._holders()

    def _holders(self) -> list[Buffer]:
        alive = list(self._placeholders.values())
        return [x for x in gc.get_referrers(*alive) if type(x) is Buffer] if alive else []

    def abandon(self) -> None:
        """Make what is left of a failed capture say so when it is used."""
        for x in self._holders():
            x.__class__ = _NeverComputed

    # What `replay` calls

    def each_call(self, step: replay.HostStep, kinds: Sequence[type]) -> replay.Numbers:
        numbers = tuple([LateFloat("nan") if kind is float else LateInt() for kind in kinds])
        self.keys += [number for number in numbers if isinstance(number, LateInt)]
        self._add_host(Host(set(), {ORDER}, step, numbers))
        return numbers

    def through_host(self, step: replay.Crossing, x: Buffer, source: Device, target: Device) -> Buffer:
        (x,), out = self.inward([x]), self.recorder(target).rehearsal.empty(x.shape, x.dtype)
        self.add(Transfer(keys_of([x]), {id(out.memory), ORDER}, step, x, out))
        return self.outward(out)

    def before_write(self, cell: Cell) -> None:
        self._written.append((cell, [(weakref.ref(view), view._data) for view in cell.views()]))
        cell.prepare_for_write()  # the code that follows must see the new version, and its views their old values
        self._add_host(Host(set(), {ORDER}, cell.prepare_for_write))

    def watch(self, owner: object, name: str) -> None:
        self.guards.watch(owner, name)

    def _restore(self) -> None:
        written, self._written = self._written, []
        for cell, views in written:
            cell.version -= 1
            for reference, data in views:
                if (view := reference()) is not None:
                    view._data = data
                    cell.lend(view)
