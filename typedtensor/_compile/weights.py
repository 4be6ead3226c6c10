"""For inference: what depends on weights alone is computed once, and again only after a weight has been overwritten."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable, Iterable, Sequence
from math import prod
from operator import attrgetter

from typedtensor._compile.graph import Graph, Input, Node, overwritten
from typedtensor._compile.subexpressions import key_of
from typedtensor._core.primitives.effects import TRANSFER
from typedtensor._core.variables import Writes, all_buffers, all_parameters, writes_to
from typedtensor._kernels.backend import Backend
from typedtensor._kernels.buffer import Buffer
from typedtensor._kernels.rows import unrepeated
from typedtensor._kernels.sink import Frame, LateFloat, LateInt, Recorder, Slot, Word

Function = Callable[..., object]  # as for `Backend.run`

_DEEPEST = 8  # steps from a weight, which run one by one whenever it has changed
_SMALL = 4096  # bytes


class Derived(Slot):
    """The result of a function of weights. All programs that need it share one, which goes with the last of them."""

    def __init__(self, backend: Backend, function: Function, settings: object, operands: Sequence[Word]) -> None:
        like = function(Recorder(backend).backend, settings, *operands)
        assert isinstance(like, Buffer)
        super().__init__(backend, like)
        self._work = (function, settings, operands)
        memories = [x.memory for x in operands if isinstance(x, Buffer)]
        self.depth: int = 1 + max(x.depth if isinstance(x, Derived) else 0 for x in memories)
        self.writes: set[Writes] = {
            w for x in memories for w in (x.writes if isinstance(x, Derived) else [writes_to(x)])
        }
        self._kept: tuple[int, Buffer] | None = None

    def current(self) -> Buffer:
        count, kept = sum([each.count for each in self.writes]), self._kept
        if kept is None or kept[0] != count:
            self._kept = kept = None  # so that its memory can be used again
            self._kept = kept = (count, self._computed({}))
        return kept[1]

    def _computed(self, known: dict[Derived, Buffer]) -> Buffer:
        function, settings, operands = self._work
        real = list(operands)
        for place, x in enumerate(operands):
            if isinstance(x, Buffer) and isinstance(x.memory, Derived):
                whole = known.get(x.memory) or x.memory._computed(known)
                real[place] = whole.view(x.shape, x.strides, x.offset)
        known[self] = self.backend.run(function, settings, real)
        return known[self]


_all_derived: weakref.WeakValueDictionary[Hashable, Derived] = weakref.WeakValueDictionary()


class Weights:
    """The parameters and buffers that a graph reads and never changes. Any other tensor may be shared with NumPy."""

    def __init__(self, graph: Graph, results: Iterable[Input], is_inference: bool) -> None:
        tensors = [each() for found in (all_parameters, all_buffers) if is_inference for each in found.valuerefs()]
        self._memories = {id(x._data.memory) for x in tensors if x is not None and isinstance(x._data, Buffer)}
        self._memories -= overwritten(graph)
        self.used: set[Derived] = set()
        self._returned = set(results)  # which must be new memory in every call
        for node in reversed(graph):
            if isinstance(node, Node) and node.primitive.is_view and node.outputs[0] in self._returned:
                self._returned.update(node.inputs)

    def is_fixed(self, x: object) -> bool:
        """Whether an input is the same in every call, as long as no weight changes."""
        if not isinstance(x, Buffer):
            return x is None or (isinstance(x, int | float) and not isinstance(x, LateFloat | LateInt))
        return x.memory.depth < _DEEPEST if isinstance(x.memory, Derived) else id(x.memory) in self._memories

    def derived(self, backend: Backend, function: Function, settings: object, *operands: Word) -> Buffer | None:
        if not all(map(self.is_fixed, operands)) or not any(isinstance(x, Buffer) for x in operands):
            return None
        key = key_of((backend, function, settings, operands))
        if (found := _all_derived.get(key)) is None:
            found = _all_derived[key] = Derived(backend, function, settings, operands)
        self.used.add(found)
        return found.whole

    def result_of(self, node: Node, inputs: Sequence[Word]) -> Buffer | None:
        """The node's result, if that can be kept, and takes no more memory than what it is made from."""
        primitive, (out, *others) = node.primitive, node.outputs or [None]
        if out is None or others or out in self._returned or 0 in out.shape:
            return None
        if primitive.is_view or primitive.checks_indices or primitive.calls_library or primitive is TRANSFER:
            return None
        room = sum(unrepeated(x).size * x.dtype.itemsize for x in inputs if isinstance(x, Buffer))
        if prod(out.shape) * out.dtype.itemsize > room + _SMALL:
            return None
        return self.derived(node.device._backend, primitive.kernel, node.settings, *inputs)


def supplier(slots: Sequence[Derived]) -> Callable[[], Frame]:
    """A function that gives their buffers, and usually has only to compare some counts."""
    writes = list({each for slot in slots for each in slot.writes})
    counted = attrgetter("count")
    kept: list[tuple[int, Frame]] = [(-1, [])]

    def buffers() -> Frame:
        count, (known, found) = sum(map(counted, writes)), kept[0]
        if count != known:
            kept[0] = (-1, found := [])
            kept[0] = (count, found := [slot.current() for slot in slots])
        return found

    return buffers
