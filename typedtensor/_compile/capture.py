"""Runs Python code with no effect, and keeps the primitives that it asks for as a graph."""

from __future__ import annotations

import gc
import sys
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NoReturn

from typedtensor._compile.graph import Graph, Host, Input, Node, Symbol
from typedtensor._compile.guards import Guards
from typedtensor._core.backward import FUSED_BACKWARD
from typedtensor._core.context import HostStep, Numbers, change, context
from typedtensor._core.origins import users_frame
from typedtensor._core.primitive import Primitive, Value
from typedtensor._core.primitives.effects import TRANSFER
from typedtensor._core.tensor import Data, is_tensor
from typedtensor._core.variables import Variable, all_parameters
from typedtensor._devices import Cpu, Device
from typedtensor._errors import CompileError
from typedtensor._interrupts import handlers_within
from typedtensor._kernels.buffer import Buffer, packed_strides
from typedtensor._kernels.sink import LateFloat, LateInt
from typedtensor._tensor import AnyTensor


class _Placeholder:
    """The memory of a buffer that the captured code holds. The graph has only the symbol, so if a placeholder is still
    alive when the code has returned, the code has stored a tensor somewhere."""

    __slots__ = ("__weakref__", "symbol")

    def __init__(self, symbol: Symbol) -> None:
        self.symbol = symbol


class _NeverComputed:
    """The data of a tensor that a failed capture has left behind."""

    def __getattr__(self, name: str) -> NoReturn:
        raise CompileError(
            "tt.compile: this tensor has no values. It was made inside a compiled function, which failed."
        )


def in_graph(x: Value) -> Input:
    """What the graph has for a value of the captured code."""
    if isinstance(x, Buffer) and isinstance(x.memory, _Placeholder):
        return x.memory.symbol
    found: Input = x.value if isinstance(x, LateInt) and x.value is not None else x
    return found


@contextmanager
def _outside_capture() -> Iterator[None]:
    """A signal handler is no part of the function that it interrupts, and may well save a checkpoint."""
    state, tracer = dict(vars(context)), sys.gettrace()
    try:
        sys.settrace(None)
        vars(context).clear()
        yield
    finally:
        vars(context).update(state)
        sys.settrace(tracer)


def _users_line() -> str:
    frame = users_frame()
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


class Capture:
    def __init__(self, guards: Guards, specialise: bool, notes_lines: bool) -> None:
        self.guards = guards
        self.specialise = specialise  # whether its programs get kernels for their own sizes
        self._notes_lines = notes_lines
        self.has_gradients = False  # whether it has run a backward pass, so that its weights are about to change
        self.keys: list[LateInt] = []  # a tape may hold these
        self.lenders: dict[Variable, None] = {}  # the buffers that its tapes have saved
        self._graph: Graph = []
        self._settled = 0  # host steps go here: as early as they can, so that the kernels run in few stretches
        self._placeholders: weakref.WeakSet[_Placeholder] = weakref.WeakSet()
        self._written: list[tuple[Variable, list[tuple[weakref.ref[AnyTensor], Data]]]] = []

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Capture what this thread does in the block. Whatever that changed is put back at the end."""
        with handlers_within(_outside_capture), self.guards:
            try:
                context.capture = self
                yield
            finally:
                context.capture = None
                self._restore()

    def stand_in(self, symbol: Symbol) -> Buffer:
        """What the captured code holds for a symbol."""
        self._placeholders.add(placeholder := _Placeholder(symbol))
        return Buffer(placeholder, symbol.dtype, symbol.shape, packed_strides(symbol.shape))

    def add(
        self, device: Device, primitive: Primitive, settings: object, values: Sequence[Value], may_raise: bool = True
    ) -> Value:
        """Add a node, and give stand-ins for its results."""
        inputs, specs = list(map(in_graph, values)), primitive.infer(settings, *values)
        self.has_gradients |= primitive is FUSED_BACKWARD or not may_raise
        target = primitive.target(settings) if primitive.target else device
        outputs = [x and Symbol(*x, target) for x in (specs if isinstance(specs, list) else [specs])]
        may_raise = (may_raise and primitive.checks_indices) or primitive is TRANSFER
        line = _users_line() if self._notes_lines else ""
        repetition = 0 if context.recomputation is None else context.recomputation.repetition
        self._graph.append(Node(device, primitive, settings, inputs, outputs, may_raise, line, repetition))
        if may_raise:
            self._settled = len(self._graph)
        results = tuple([x and self.stand_in(x) for x in outputs])
        return results if isinstance(specs, list) else results[0]

    def _add_host(self, step: Host) -> None:
        self._graph.insert(self._settled, step)
        self._settled += 1

    def each_call(self, step: HostStep, kinds: Sequence[type]) -> Numbers:
        numbers = tuple([LateFloat("nan") if kind is float else LateInt() for kind in kinds])
        self.keys += [number for number in numbers if isinstance(number, LateInt)]
        self._add_host(Host(step, numbers))
        return numbers

    def watch(self, owner: object, name: str) -> None:
        self.guards.watch(owner, name)

    def before_write(self, variable: Variable) -> None:
        self._as_if_written(variable)
        self._add_host(Host(variable.prepare_for_write))

    def _as_if_written(self, variable: Variable) -> None:
        """The code that follows sees a new version, and the variable's views and tapes get copies of the old values."""
        self._written.append((variable, [(weakref.ref(view), view._data) for view in variable.views()]))
        variable.prepare_for_write()

    def take_graph(self) -> Graph:
        """The nodes so far. Later ones start a new graph."""
        graph, self._graph, self._settled = self._graph, [], 0
        return graph

    def end_function(self) -> Graph:
        """As `take_graph`, once the function has returned. It adds what the function did to settings."""
        for variable in self.lenders:  # a later write could not reach a tape that leaves the function
            self._as_if_written(variable)
        for owner, name, now in self.guards.changes():
            self._add_host(Host(partial(change, owner, name, now)))
        self.guards.watch(Cpu(), "_allow_winograd")  # which kernels are chosen by
        used = {x for node in self._graph if isinstance(node, Node) for x in node.inputs if isinstance(x, Buffer)}
        for reference in all_parameters.valuerefs():
            if (parameter := reference()) is not None and parameter._data in used:
                self.guards.watch(parameter, "_ghost")  # which is None while it is frozen
        return self.take_graph()

    def stored_buffers(self) -> list[Buffer]:
        """The buffers that the captured code has stored somewhere."""
        if self._placeholders:
            gc.collect()  # or garbage in a cycle would count
        return self._holders()

    def _holders(self) -> list[Buffer]:
        alive = list(self._placeholders)
        return [x for x in gc.get_referrers(*alive) if type(x) is Buffer] if alive else []

    def abandon(self) -> None:
        """Make what is left of a failed capture say so when it is used."""
        left = self._holders()
        for x in filter(is_tensor, gc.get_referrers(*left) if left else ()):
            x._data = _NeverComputed()  # type: ignore[assignment]  # whatever is asked of it raises

    def _restore(self) -> None:
        written, self._written = self._written, []
        for variable, views in written:
            variable.version -= 1
            for reference, data in views:
                if (view := reference()) is not None:
                    view._data = data
                    variable.lend(view)
