"""What a capture gives: primitives and host steps, in an order that they can run in."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from typedtensor._core.context import HostStep
from typedtensor._core.primitive import Primitive
from typedtensor._core.primitives.effects import WRITE
from typedtensor._devices import Device
from typedtensor._dtypes import DType
from typedtensor._kernels.buffer import Buffer, Dims
from typedtensor._kernels.expr import Formula


@dataclass(frozen=True, eq=False)
class Symbol:
    """An argument or a result. It has no strides yet: lowering chooses those."""

    shape: Dims
    dtype: type[DType]
    device: Device


# A buffer here is real: a parameter, an optimizer's state or a constant. A number may be a late one.
Input = Symbol | Buffer | float | None


class Node(NamedTuple):
    device: Device
    primitive: Primitive
    settings: object
    inputs: Sequence[Input]
    outputs: Sequence[Symbol | None]
    may_raise: bool
    line: str = ""  # of the user's code, in debug mode
    repetition: int = 0  # if `tt.recompute` is running a function again, a number for that run


class Host(NamedTuple):
    """Python code, whose results take the place of the late numbers."""

    step: HostStep | Callable[[], None]
    numbers: Sequence[float] = ()


Graph = list[Node | Host]


def overwritten(graph: Graph) -> set[int]:
    """The ids of the real memory that it changes."""
    writes = [node for node in graph if isinstance(node, Node) and node.primitive is WRITE]
    outputs = [x for node in writes if isinstance(node.settings, Formula) for x in node.inputs[node.settings.arity :]]
    return {id(x.memory) for x in outputs if isinstance(x, Buffer)}


def pruned(graph: Graph, results: Iterable[Input]) -> Graph:
    """Without the nodes that neither the results nor any effect needs."""
    needed = set(results)
    kept: Graph = []
    for node in reversed(graph):
        if isinstance(node, Node):
            if not (node.may_raise or node.primitive is WRITE) and needed.isdisjoint(filter(None, node.outputs)):
                continue
            needed.update(node.inputs)
        kept.append(node)
    return kept[::-1]
