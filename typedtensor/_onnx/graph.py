"""An ONNX graph under construction, in plain Python until it is written."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from typedtensor._backends.host import convert
from typedtensor._core.primitive import Primitive
from typedtensor._dtypes import DType, bfloat16, float32, int64
from typedtensor._kernels.buffer import Dims
from typedtensor._kernels.traits import HostArray
from typedtensor._onnx.sizes import Number, Sizes, term_of
from typedtensor._onnx.terms import Term


class Unsupported(Exception):
    """Raised by a row of a table, with the reason that ONNX cannot say it."""


def in_file(dtype: type[DType]) -> type[DType]:
    """The dtype that the file computes in. Few runtimes have kernels for bfloat16, so only weights are kept in it."""
    return float32 if dtype is bfloat16 else dtype


@dataclass(eq=False)
class Value:
    """An input, a constant or a node's result. It has a `shape` if a primitive takes or gives it."""

    dtype: type[DType]
    shape: Dims = ()
    node: Node | None = None
    load: Callable[[], HostArray] | None = None  # a constant's stored values, which may be on a device until then
    name: str = ""
    origin: Origin | None = None


class Origin(NamedTuple):
    """The primitive that gave a value, for the rows that make one ONNX op of two primitives."""

    primitive: Primitive
    settings: Any  # Any: each primitive has its own kind
    inputs: Sequence[Any]


@dataclass(eq=False)
class Node:
    op: str
    inputs: Sequence[Value | None]
    attributes: dict[str, Any]  # Any: numbers, strings, lists of them, a dtype or a `Body`
    outputs: list[Value] = field(default_factory=list)
    name: str = ""


@dataclass(eq=False)
class Body:
    inputs: Sequence[Value]
    outputs: Sequence[Value]


# A number takes the dtype of the op's first value, a list is one of int64, and None leaves an input out.
Argument: TypeAlias = Value | float | Sequence[int] | None


class Graph:
    def __init__(self, sizes: Sizes, compute: Callable[[Graph, Term], Value]) -> None:
        """`compute` gives a dynamic number as an int64 or a float64 scalar."""
        self.sizes = sizes
        self.sources: dict[str, tuple[Value, int]] = {}  # the input and the axis that give each named dim
        self._compute = compute
        self._reshaped: dict[Value, tuple[Value, Dims]] = {}
        self._known: dict[object, Any] = {}  # Any: nodes and constants, by all that tells them apart

    def op(self, op: str, *arguments: Argument, dtype: type[DType] | None = None, **attributes: Any) -> Value:
        """A node's one result, which by default has the dtype of its first input."""
        return self.node(op, arguments, [dtype], **attributes)[0]

    def node(
        self, op: str, arguments: Sequence[Argument], dtypes: Sequence[type[DType] | None], **attributes: Any
    ) -> list[Value]:
        """Equal nodes are made once."""
        like = next((x.dtype for x in arguments if isinstance(x, Value)), int64)
        inputs = tuple([self._input(x, like) for x in arguments])
        attributes = {name: _static(each) for name, each in attributes.items()}
        key = (op, inputs, repr(sorted(attributes.items())))
        if key not in self._known or any(isinstance(each, Body) for each in attributes.values()):
            node = self._known[key] = Node(op, inputs, attributes)
            node.outputs = [Value(dtype or like, node=node) for dtype in dtypes]
        outputs: list[Value] = self._known[key].outputs
        return outputs

    def _input(self, x: Argument, like: type[DType]) -> Value | None:
        if x is None or isinstance(x, Value):
            return x
        return self.ints(x) if isinstance(x, Sequence) else self.number(x, like)

    def constant(self, values: object, dtype: type[DType]) -> Value:
        stored = convert(np.array(values), dtype)
        return self._once((dtype, stored.shape, stored.tobytes()), lambda: Value(dtype, stored.shape, load=stored.view))

    def _once(self, key: object, make: Callable[[], Value]) -> Value:
        if key not in self._known:
            self._known[key] = make()
        value: Value = self._known[key]
        return value

    def number(self, x: Value | float, dtype: type[DType]) -> Value:
        return self.cast(x, dtype) if isinstance(x, Value) else self.term(term_of(x), dtype)

    def term(self, term: Term, dtype: type[DType]) -> Value:
        if isinstance(term, int | float):
            return self.constant(term, dtype)
        return self.cast(self._once(("term", repr(term)), partial(self._compute, self, term)), dtype)

    def ints(self, items: Sequence[int]) -> Value:
        if not any(map(is_dynamic, items)):
            return self.constant(list(items), int64)
        parts = [self.op("Unsqueeze", self.number(x, int64), [0]) if is_dynamic(x) else [x] for x in items]
        return self.op("Concat", *parts, axis=0)

    def cast(self, x: Value, dtype: type[DType]) -> Value:
        return x if x.dtype is dtype else self.op("Cast", x, dtype=dtype, to=dtype)

    def where(self, condition: Value, a: Value | float, b: Value | float) -> Value:
        """One of the two is a value, and gives the dtype."""
        dtype = next(x.dtype for x in (a, b) if isinstance(x, Value))
        return self.op("Where", condition, self.number(a, dtype), self.number(b, dtype), dtype=dtype)

    def reshape(self, x: Value, old: Dims, new: Dims) -> Value:
        """Where it can, with a constant for a shape, which lets runtimes fuse the ops around it."""
        x, old = self.unreshaped(x, old)
        if old == new:
            return x
        y = self._reshape(x, old, new)
        self._reshaped[y] = x, old
        return y

    def unreshaped(self, x: Value, shape: Dims) -> tuple[Value, Dims]:
        """The same elements as they were before any reshape, and their shape then."""
        return self._reshaped.get(x, (x, shape))

    def _reshape(self, x: Value, old: Dims, new: Dims) -> Value:
        if not any(map(is_dynamic, new)):
            return self.op("Reshape", x, new, allowzero=int(0 in new))
        kept = [axis < len(old) and is_dynamic(size) and size == old[axis] for axis, size in enumerate(new)]
        sizes = [0 if is_kept else -1 if is_dynamic(size) else size for is_kept, size in zip(kept, new, strict=True)]
        if 0 not in new and (-1 not in sizes or sizes.count(-1) + sizes.count(0) == 1):
            return self.op("Reshape", x, sizes)
        return self.op("Reshape", x, new, allowzero=1)

    def expand(self, x: Value, old: Dims, new: Dims) -> Value:
        if 0 in new:  # ONNX Runtime's optimizer would drop an `Expand` from 1 to 0
            return self.op("Reshape", self.constant([], x.dtype), new, allowzero=1)
        return x if old == new else self.op("Expand", x, new)

    def permute(self, x: Value, axes: Sequence[int]) -> Value:
        if x.node is not None and x.node.op == "Transpose" and (source := x.node.inputs[0]) is not None:
            first = x.node.attributes["perm"]
            x, axes = source, [first[axis] for axis in axes]
        return x if list(axes) == sorted(axes) else self.op("Transpose", x, perm=axes)

    def full(self, shape: Dims, value: float, dtype: type[DType]) -> Value:
        return self.expand(self.number(value, dtype), (), shape)

    def draw(self, key: object, shape: Dims) -> Value:
        """The runtime's own random numbers in [0, 1). One key gives one draw, as it does here."""
        node = Node("RandomUniformLike", [self.full(shape, 0, float32)], {})
        node.outputs = [Value(float32, node=node)]
        return self._once((key, repr(shape)), lambda: node.outputs[0])


def is_dynamic(number: object) -> bool:
    return isinstance(number, Number)


def _static(attribute: object) -> object:
    """An attribute cannot follow a dim, so this reads the example's value."""
    if isinstance(attribute, tuple | list):
        return list(map(_static, attribute))
    return attribute.__class__(attribute) if is_dynamic(attribute) else attribute  # type: ignore[call-arg]


def ordered(outputs: Iterable[Value]) -> list[Node]:
    """The nodes that the outputs need, each after its inputs."""
    nodes: dict[Node, None] = {}
    pending = [(x.node, False) for x in outputs if x.node is not None][::-1]
    while pending:  # not a recursion, which a long model would overflow
        node, is_ready = pending.pop()
        if is_ready:
            nodes[node] = None
        elif node not in nodes:
            pending.append((node, True))
            pending += [(x.node, False) for x in reversed(node.inputs) if x and x.node]
    return list(nodes)


def fold_views(outputs: Sequence[Value]) -> None:
    """Store a weight as it is used, so that a product has a constant for tools to pack and quantize."""
    nodes = ordered(outputs)
    uses = Counter([*[x for node in nodes for x in node.inputs], *outputs])
    for node in nodes:
        (y, *_), (x, *others) = node.outputs, node.inputs or [None]
        if (
            node.op in _VIEWS
            and y not in outputs
            and x
            and x.load
            and uses[x] == 1
            and all(each and each.load for each in others)
        ):
            y.node, y.name, y.shape = None, x.name, x.shape  # of which only the count is read
            y.load = partial(_viewed, node)


def _viewed(node: Node) -> HostArray:
    return _VIEWS[node.op](*[x.load() for x in node.inputs if x and x.load], **node.attributes)


_VIEWS: dict[str, Callable[..., HostArray]] = {
    "Transpose": lambda x, perm: x.transpose(perm),
    "Reshape": lambda x, shape, allowzero=0: x.reshape(shape),
}
