"""Joins elementwise writes, and composes their formulas into one."""

from __future__ import annotations

from collections.abc import Container, Iterator
from functools import lru_cache
from math import prod

from typedtensor._compile.tasks import ORDER, Key, Map, is_real, keys_of
from typedtensor._dtypes import DType
from typedtensor._kernels.backend import Backend
from typedtensor._kernels.buffer import Buffer, Dims, Operand
from typedtensor._kernels.expr import Expr, Formula, cast, walk
from typedtensor._kernels.sink import LateFloat, LateInt, Write

DEEPEST = 150  # formulas are walked by recursion

# Which elements of which memory a buffer in a map's shape reaches.
View = tuple[Key, int, Dims]
# Each formula with the values that it takes, and the dtypes that it stores. Values are numbered in order of making,
# and operands from -1 down.
_Wiring = tuple[tuple[Formula, tuple[int, ...], tuple[type[DType], ...]], ...]


def view_of(x: Buffer) -> View:
    return id(x.memory), x.offset, tuple([0 if n == 1 else step for n, step in zip(x.shape, x.strides, strict=True)])


def buffers_of(node: Map) -> Iterator[Buffer]:
    return (x for part in node.parts for x in (*part.operands, *part.outputs) if isinstance(x, Buffer))


@lru_cache(maxsize=1024)
def _depth(formula: Formula) -> int:
    depths: dict[Expr, int] = {}
    for node in walk(formula.results):
        depths[node] = max([depths[arg] + 1 for arg in node.args], default=0)
    return max(depths.values()) + 1


def single(backend: Backend, write: Write) -> Map:
    shape = write.outputs[0].shape
    operands = [x.broadcast_to(shape) if isinstance(x, Buffer) else x for x in write.operands]
    reads = keys_of(operands)
    if any(map(is_real, write.outputs)) or any(isinstance(x, LateFloat | LateInt) for x in operands):
        reads.add(ORDER)
    part = write._replace(operands=operands)
    return Map(reads, keys_of(write.outputs), backend, shape, [part], _depth(write.formula))


def reshaped(node: Map, shape: Dims) -> Map | None:
    """The same work in another shape, if every buffer can be viewed so."""
    if shape == node.shape:
        return node
    if prod(shape) != prod(node.shape):
        return None
    parts = []
    for formula, operands, outputs in node.parts:
        views: list[Operand] = []
        for x in (*operands, *outputs):
            view = x.try_reshape(shape) if isinstance(x, Buffer) else x
            if view is None:
                return None
            views.append(view)
        stored = [x for x in views[len(operands) :] if isinstance(x, Buffer)]
        parts.append(Write(formula, views[: len(operands)], stored))
    return Map(node.reads, node.writes, node.backend, shape, parts, node.depth)


def join(first: Map, second: Map) -> Map | None:
    """Both as one loop, if each element of the second depends on the same element of the first alone."""
    if first.backend is not second.backend or first.depth + second.depth > DEEPEST:
        return None
    for shape in (first.shape, second.shape):
        a, b = reshaped(first, shape), reshaped(second, shape)
        if a is None or b is None:
            continue
        joined = chained(a, b)
        # What is both read and written is passed twice.
        buffers = len(set(map(view_of, buffers_of(joined)))) + len(joined.reads & joined.writes)
        if buffers <= first.backend.most_buffers and has_one_view_each(joined):
            return joined
    return None


def chained(a: Map, b: Map) -> Map:
    """The parts of two maps of one shape, one after the other."""
    return Map(a.reads | b.reads, a.writes | b.writes, a.backend, a.shape, a.parts + b.parts, a.depth + b.depth)


def has_one_view_each(node: Map) -> bool:
    """Whether all parts reach the memory that it writes in the same way."""
    return sum(key in node.writes for key, _, _ in set(map(view_of, buffers_of(node)))) == len(node.writes)


def composed(node: Map, needed: Container[Key]) -> Write:
    """The map as one write. It stores what is needed later or outlasts the call, and the rest stays in registers."""
    operands: list[Operand] = []
    values: dict[object, int] = {}
    stores: dict[View, Buffer] = {}
    wiring = []
    made = 0
    for formula, inputs, outputs in node.parts:
        taken = []
        for x in inputs:
            name = view_of(x) if isinstance(x, Buffer) else id(x) if isinstance(x, LateFloat | LateInt) else repr(x)
            if name not in values:
                operands.append(x)
                values[name] = -len(operands)
            taken.append(values[name])
        wiring.append((formula, tuple(taken), tuple([out.dtype for out in outputs])))
        for out in outputs:
            values[view_of(out)] = made
            made += 1
            if is_real(out) or id(out.memory) in needed:
                stores[view_of(out)] = out
    if len(node.parts) == 1 and len(stores) == made:
        return node.parts[0]  # eager mode has this kernel too
    formula = formula_of(tuple(wiring), len(operands), tuple([values[view] for view in stores]))
    return Write(formula, operands, list(stores.values()))


@lru_cache(maxsize=1024)
def formula_of(wiring: _Wiring, arity: int, stored: tuple[int, ...]) -> Formula:
    """Remembered, so that layers which do the same share a kernel."""

    def compute(*operands: Expr) -> tuple[Expr, ...]:
        values: list[Expr] = []
        for formula, taken, dtypes in wiring:
            results = formula(*[operands[-1 - value] if value < 0 else values[value] for value in taken])
            # The cast rounds as storing would have, so the results are those of eager mode to the last bit.
            values += map(cast, results, dtypes)
        return tuple([values[value] for value in stored])

    return Formula(compute, arity)
