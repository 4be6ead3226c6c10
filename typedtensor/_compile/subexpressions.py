"""Computes once what a graph computes several times from the same inputs."""

from __future__ import annotations

from collections.abc import Hashable, Iterable

from typedtensor._compile.graph import Graph, Host, Input, Node, Symbol
from typedtensor._core.primitives.effects import TRANSFER, WRITE
from typedtensor._kernels.buffer import Buffer
from typedtensor._kernels.sink import LateFloat


def without_repeats(graph: Graph, results: Iterable[Input]) -> Graph:
    """The graph with each node that equals an earlier one left out. The results keep their symbols.

    Random draws stay apart since each has a key of its own, and what `tt.recompute` repeats by its number.
    """
    # These need memory of their own: a result may become a parameter, and a write overwrites its last inputs.
    apart = {
        *results,
        *[x for node in graph if isinstance(node, Node) and node.primitive is WRITE for x in node.inputs],
    }
    first: dict[Hashable, Node] = {}
    earlier: dict[Input, Input] = {}
    kept: Graph = []
    for node in graph:
        if isinstance(node, Host):
            kept.append(node)
            continue
        node = node._replace(inputs=[earlier.get(x, x) if isinstance(x, Symbol) else x for x in node.inputs])
        if node.primitive is WRITE:
            first.clear()  # a parameter, and any view of it, now stands for other values
        elif node.primitive is not TRANSFER and apart.isdisjoint(filter(None, node.outputs)):
            work = key_of((node.device, node.primitive, node.settings, node.inputs, node.may_raise, node.repetition))
            if (same := first.setdefault(work, node)) is not node:
                earlier.update(zip(node.outputs, same.outputs, strict=True))
                continue
        kept.append(node)
    return kept


def key_of(value: object) -> Hashable:
    """Equal for settings and inputs that do the same. It holds ids, so it is good only while they are alive."""
    if isinstance(value, tuple | list):
        return tuple(map(key_of, value))
    if isinstance(value, Buffer):
        return id(value.memory), value.dtype, value.shape, value.strides, value.offset
    if isinstance(value, int | float) and not isinstance(value, LateFloat):
        return repr(value)  # which tells 1 from 1.0, and 0.0 from -0.0
    return value if isinstance(value, str) else id(value)
