"""Turns fused nodes into launches, and lets a map store its result over an operand that nothing reads again."""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple

from typedtensor._compile import maps
from typedtensor._compile.graph import Call, Host, Key, Map, Node, Product, Transfer, Write, is_real, keys_of
from typedtensor._kernels.buffer import Buffer
from typedtensor._kernels.rehearsal import Launch, Rehearsal, Slot

# Among an epilogue's operands. More, as in Adam's update, push the product's own data out of the cache, so such a map
# follows the product as a pass of its own.
_MOST_STREAMS = 3


class Run(NamedTuple):
    """A launch, and the back end that it belongs to."""

    rehearsal: Rehearsal
    launch: Launch


Step = Run | Host | Transfer


class _OtherLayout(Exception):
    """With an epilogue, the product would lay out its result otherwise than its readers expect."""


class Lowering:
    def __init__(self, nodes: Sequence[Node], inputs: Iterable[Key], results: Iterable[Key]) -> None:
        self._shares: dict[Slot, Slot] = {}
        self._needed = set(results)  # by the nodes after the one at hand
        self._lasting = {*inputs, *self._needed}
        self._first_writer = {key: node for node in reversed(nodes) for key in node.writes}
        backwards = []
        for node in reversed(nodes):
            backwards.append(self._lower(node))
            self._needed |= node.reads
        self.steps = [step for steps in reversed(backwards) for step in steps]

    def owner(self, slot: Slot) -> Slot:
        """The slot whose memory this one uses."""
        found = slot
        while found in self._shares:
            found = self._shares[found]
        if found is not slot:
            self._shares[slot] = found
        return found

    def _lower(self, node: Node) -> list[Step]:
        if isinstance(node, Host | Transfer):
            return [node]
        if isinstance(node, Call):
            rehearsal, launches = node.rehearsal, node.launches
        elif isinstance(node, Map):
            rehearsal = node.rehearsal
            launches = rehearsal.launches_of(*self._in_place(node, maps.composed(node, self._needed), ()))
        else:
            assert isinstance(node, Product)
            rehearsal = node.call.rehearsal
            write = self._in_place(node, maps.composed(node.epilogue, self._needed), node.call.reads)
            launches = self._with_epilogue(node.call, write)
        return [Run(rehearsal, launch) for launch in launches]

    def _with_epilogue(self, call: Call, write: Write) -> list[Launch]:
        again, expected = call.again, call.product
        assert again is not None and expected is not None
        streams = {id(x.memory) for x in write.operands if isinstance(x, Buffer) and 0 not in x.strides}
        if len(streams) > _MOST_STREAMS:
            return call.launches + call.rehearsal.launches_of(*write)

        def epilogue(y: Buffer) -> Write:
            if maps.view_of(y)[1:] != maps.view_of(expected)[1:] or y.memory.nbytes != expected.memory.nbytes:
                raise _OtherLayout
            self._shares[y.memory] = expected.memory
            return write

        try:
            return call.rehearsal.record(lambda backend: again(backend, epilogue=epilogue))[1]
        except _OtherLayout:
            return call.launches + call.rehearsal.launches_of(*write)

    def _in_place(self, node: Node, write: Write, still_read: Container[Key]) -> Write:
        """Memory that was just read is in the cache, so it is the cheapest to write."""
        views: dict[Slot, set[object]] = {}
        for x in write.operands:
            if isinstance(x, Buffer) and self._is_temporary(x):
                views.setdefault(x.memory, set()).add(_footprint(x))
        stored = keys_of(write.outputs)
        spent = [slot for slot in views if id(slot) not in self._needed and id(slot) not in still_read]
        spent = [slot for slot in spent if id(slot) not in stored]
        for out in write.outputs:
            if self._is_temporary(out) and self._first_writer[id(out.memory)] is node and out.memory not in views:
                twin = next((slot for slot in spent if views[slot] == {_footprint(out)}), None)
                if twin is not None and out.size * out.dtype.itemsize == twin.nbytes:
                    spent.remove(twin)
                    self._shares[out.memory] = twin
        return write

    def _is_temporary(self, x: Buffer) -> bool:
        return not is_real(x) and id(x.memory) not in self._lasting


def _footprint(x: Buffer) -> object:
    return x.dtype, x.memory.nbytes, *maps.view_of(x)[1:]
