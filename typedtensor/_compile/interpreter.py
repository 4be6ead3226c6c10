"""Runs a graph node by node on the kernels of eager mode, for when its fused kernels cannot be built."""

from __future__ import annotations

from collections.abc import Sequence

from typedtensor._compile.graph import Graph, Host, Input, Node, Symbol, overwritten, pruned
from typedtensor._compile.program import Program
from typedtensor._core.apply import compute
from typedtensor._core.variables import count_writes
from typedtensor._errors import MissingKernel
from typedtensor._interrupts import uninterrupted
from typedtensor._kernels.sink import Frame, LateInt


class Interpreter:
    def __init__(self, graph: Graph, arguments: Sequence[Symbol | LateInt], wanted: Sequence[Input]) -> None:
        self._graph, self._arguments, self._wanted = pruned(graph, wanted), arguments, wanted
        self._last_use = {id(x): node for node in self._graph if isinstance(node, Node) for x in node.inputs}
        for x in wanted:
            self._last_use.pop(id(x), None)

    def run(self, inputs: Frame) -> Frame:
        values = dict(zip(map(id, self._arguments), inputs, strict=True))
        with uninterrupted():
            for node in self._graph:
                if isinstance(node, Host):
                    for late, number in zip(node.numbers, node.step() or (), strict=True):
                        values[id(late)] = float(number) if isinstance(late, float) else int(number)
                    continue
                made = compute(node.device, node.primitive, node.settings, *[values.get(id(x), x) for x in node.inputs])
                values.update(zip(map(id, node.outputs), made if type(made) is tuple else [made], strict=False))
                count_writes(overwritten([node]))
                values.pop(id(None), None)  # a result that the primitive does not have
                for x in node.inputs:
                    if self._last_use.get(id(x)) is node:
                        values.pop(id(x), None)
        return [values.get(id(x), x) for x in self._wanted]


def runnable(
    graph: Graph,
    arguments: Sequence[Symbol | LateInt],
    like: Frame,
    wanted: Sequence[Input],
    specialise: bool,
    is_inference: bool = False,
) -> Program | Interpreter:
    try:
        return Program(graph, arguments, like, wanted, specialise, is_inference)
    except MissingKernel:
        return Interpreter(graph, arguments, wanted)
