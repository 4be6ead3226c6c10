"""Joins a scatter with the maps and gathers that make its values, so that a graph net stores nothing for each edge."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from typedtensor._compile import maps
from typedtensor._compile.graph import Graph, Host, Input, Node, Symbol
from typedtensor._core.primitive import Primitive, Spec, Value
from typedtensor._core.primitives.effects import WRITE
from typedtensor._core.primitives.elementwise import MAP
from typedtensor._core.primitives.indexing import GATHER, SCATTER
from typedtensor._core.primitives.layout import BROADCAST, RESHAPE
from typedtensor._dtypes import DType
from typedtensor._kernels.backend import Backend
from typedtensor._kernels.buffer import Buffer, Dims, with_dim
from typedtensor._kernels.expr import Formula
from typedtensor._kernels.formulas import COPY
from typedtensor._kernels.traits import Lookup

_MOST_STEPS = 8

# The formula, the shape and dtype of its values, the scatter's settings, and each lookup's operand and its `wrap`.
_Settings = tuple[Formula, Dims, type[DType], tuple[int, bool, int], tuple[tuple[int, bool], ...]]


def _infer(settings: _Settings, *inputs: Value) -> Spec:
    _, shape, dtype, (axis, _, size), _ = settings
    return Spec(with_dim(shape, axis, size), dtype)


def _kernel(backend: Backend, settings: _Settings, index: Buffer, base: Buffer | None, *inputs: Value) -> Buffer:
    formula, shape, dtype, (axis, wrap, _), lookups = settings
    operands = list(inputs[: formula.arity])
    for (place, wraps), indices in zip(lookups, inputs[formula.arity :], strict=True):
        operands[place] = Lookup(operands[place], indices, wraps)
    base = base or backend.full((), 0, dtype).broadcast_to(_infer(settings).shape)
    return backend.gather.scatter_formula(Lookup(base, index.broadcast_to(shape), wrap), formula, operands, axis)


_SCATTER_FORMULA = Primitive("scatter_formula", infer=_infer, kernel=_kernel, checks_indices=True)


class _Joined:
    """The nodes that feed one scatter and nothing else, as a formula."""

    def __init__(self, scatter: Node, makers: dict[Input, Node]) -> None:
        (source, index, base), (out,) = scatter.inputs, scatter.outputs
        assert isinstance(scatter.settings, tuple) and isinstance(source, Symbol | Buffer) and out
        self._makers, self._shape, self._axis = makers, source.shape, scatter.settings[0]
        self._operands: list[Input] = []
        self._wiring: list[tuple[Formula, tuple[int, ...], tuple[type[DType], ...]]] = []
        self.gathers: dict[int, Node] = {}  # by the operand that is their table
        self.members: list[Node] = []
        last = self._value(source)
        formula = COPY if last < 0 else maps.formula_of(tuple(self._wiring), len(self._operands), (last,))
        lookups = tuple(
            [(place, node.settings[1]) for place, node in self.gathers.items() if type(node.settings) is tuple]
        )
        self.node = scatter._replace(
            primitive=_SCATTER_FORMULA,
            settings=(formula, source.shape, source.dtype, scatter.settings, lookups),
            inputs=[index, base, *self._operands, *[node.inputs[1] for node in self.gathers.values()]],
            may_raise=any(node.may_raise for node in (scatter, *self.members)),
        )

    def _value(self, x: Input) -> int:
        """Its number, as `maps.formula_of` counts."""
        node = self._makers.get(x) if isinstance(x, Symbol) and len(self.members) < _MOST_STEPS else None
        if node is not None and isinstance(x, Symbol) and isinstance(node.settings, tuple):
            first = node.inputs[0] if node.inputs else None
            if node.primitive in (RESHAPE, BROADCAST) and isinstance(first, Symbol) and first.shape == x.shape:
                self.members.append(node)
                return self._value(first)
            if node.primitive is MAP and x.shape == self._shape and not node.settings[0].value.positional:
                self.members.append(node)
                self._wiring.append((node.settings[0].value, tuple(map(self._value, node.inputs)), (x.dtype,)))
                return len(self._wiring) - 1
            if node.primitive is GATHER and x.shape == self._shape and node.settings[0] == self._axis:
                self.members.append(node)
                self.gathers[len(self._operands)], x = node, first
        self._operands.append(x)
        return -len(self._operands)


def with_scatters_joined(graph: Graph, results: Iterable[Input]) -> Graph:
    uses = Counter([*results, *[x for node in graph if isinstance(node, Node) for x in node.inputs]])
    makers: dict[Input, Node] = {}  # of what is used once, since the last effect: a gather must not move past one
    changed: dict[int, Node | None] = {}
    for node in graph:
        if isinstance(node, Host) or node.primitive is WRITE:
            makers.clear()
        elif node.primitive is SCATTER and (joined := _Joined(node, makers)).gathers:
            changed |= {id(node): joined.node, **dict.fromkeys(map(id, joined.members))}
        elif len(node.outputs) == 1 and uses[node.outputs[0]] == 1:
            makers[node.outputs[0]] = node
    return [new for node in graph if (new := changed.get(id(node), node)) is not None]
