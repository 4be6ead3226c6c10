"""For inference: folds a scale and a shift of each channel, such as a batch norm, into the convolution before it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache

from typedtensor._compile.graph import Graph, Input, Node, Symbol
from typedtensor._compile.weights import Weights
from typedtensor._core.primitive import Primitive
from typedtensor._core.primitives.elementwise import MAP
from typedtensor._core.primitives.layout import RESHAPE
from typedtensor._core.primitives.windows import CONV
from typedtensor._dtypes import computed_as
from typedtensor._kernels.buffer import Buffer, Dims
from typedtensor._kernels.calculus import differentiate
from typedtensor._kernels.expr import Expr, walk
from typedtensor._kernels.records import Pointwise


def with_norms_folded(graph: Graph, results: Iterable[Input], weights: Weights) -> Graph:
    """The filters and biases become nodes that depend on weights alone. The old convolutions are left unused."""
    uses = Counter([*results, *[x for node in graph if isinstance(node, Node) for x in node.inputs]])
    fixed: set[Input] = set()
    convolutions: dict[Input, Node] = {}
    folded: Graph = []
    for node in graph:
        made = [node]
        if isinstance(node, Node):
            varying = [x for x in node.inputs if x not in fixed and not weights.is_fixed(x)]
            if node.primitive is MAP and len(varying) == 1 and varying[0] in convolutions and uses[varying[0]] == 1:
                made = [*_folded(convolutions[varying[0]], node)] or made
        for each in made:
            if isinstance(each, Node):
                is_fixed = [x in fixed or weights.is_fixed(x) for x in each.inputs]
                fixed.update(each.outputs if all(is_fixed) else ())
                if each.primitive is CONV and all(is_fixed[1:]):
                    convolutions[each.outputs[0]] = each
        folded += made
    return folded


def _folded(convolution: Node, after: Node) -> Sequence[Node]:
    (x, filters, bias), (y,), (out,) = convolution.inputs, convolution.outputs, after.outputs
    assert isinstance(filters, Buffer | Symbol) and isinstance(after.settings, tuple) and y and out
    (op, dtype), place, channels = after.settings, after.inputs.index(y), (y.shape[1], 1, 1)
    tensors = [each for each in after.inputs if each is not y and isinstance(each, Buffer | Symbol)]
    scaling = _scaling(op, place)
    if scaling is None or not (dtype is y.dtype is filters.dtype is computed_as(dtype)) or not tensors:
        return []
    if out.shape != y.shape or any(each.shape not in (channels, (1, *channels)) for each in tensors):
        return []
    nodes = []

    def add(primitive: Primitive, settings: object, inputs: Sequence[Input], shape: Dims, like: Input = y) -> Symbol:
        assert isinstance(like, Buffer | Symbol)
        nodes.append(
            Node(after.device, primitive, settings, inputs, [new := Symbol(shape, like.dtype, y.device)], False)
        )
        return new

    def applied(op: Pointwise, first: Input, shape: Dims, of_others: Dims) -> Symbol:
        inputs = [
            add(RESHAPE, of_others, [each], of_others, each) if each in tensors else each for each in after.inputs
        ]
        return add(MAP, (op, dtype), [*inputs[:place], first, *inputs[place + 1 :]], shape)

    filters = applied(scaling, filters, filters.shape, (*channels, 1))
    bias = applied(op, 0.0 if bias is None else bias, channels[:1], channels[:1])
    return [*nodes, convolution._replace(inputs=[x, filters, bias], outputs=[out])]


@lru_cache(maxsize=256)
def _scaling(op: Pointwise, place: int) -> Pointwise | None:
    """The operand times the op's slope, if the op only scales and shifts that operand."""
    moving: set[Expr] = set()
    for node in walk(op.value.results):
        moves = [arg in moving for arg in node.args]
        is_linear = node.op in ("add", "sub", "neg") or (node.op, moves) in (
            ("mul", [True, False]),
            ("mul", [False, True]),
            ("div", [True, False]),
        )
        if node.op == "position" or (any(moves) and not is_linear):
            return None
        if any(moves) or (node.op, node.value) == ("operand", place):
            moving.add(node)
    return Pointwise(lambda *xs: xs[place] * differentiate(op.value(*xs)[0], xs[place]), arity=op.value.arity)
