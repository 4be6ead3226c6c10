"""Computes an activation's slope in the forward pass, where it shares costly work with the value.

The tape saves GELU's input, so its backward step evaluates erf again. Saving the slope instead takes the same memory.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache

from typedtensor._compile import maps
from typedtensor._compile.tasks import Key, Map, Task, is_real
from typedtensor._dtypes import float32, float64
from typedtensor._kernels.buffer import Buffer
from typedtensor._kernels.expr import Expr, Formula, walk
from typedtensor._kernels.sink import Write, new_slot

_COSTLY = ("exp", "expm1", "log", "log1p", "sin", "cos", "tanh", "erf")
_KEEP_THE_DTYPE = ("add", "sub", "mul", "div", "neg", "abs", "sqrt", "sigmoid", *_COSTLY)


def with_early_slopes(nodes: Sequence[Task]) -> list[Task]:
    writers = Counter(key for node in nodes for key in node.writes)
    readers: defaultdict[Key, list[int]] = defaultdict(list)
    for place, node in enumerate(nodes):
        for key in node.reads:
            readers[key].append(place)
    changed = list(nodes)
    for key, places in readers.items():
        if len(places) == 2 and writers[key] == 1:
            early, late = places
            forward, backward = changed[early], changed[late]
            if isinstance(forward, Map) and isinstance(backward, Map) and (both := _moved(forward, backward, key)):
                changed[early], changed[late] = both
    return changed


def _moved(forward: Map, backward: Map, key: Key) -> tuple[Map, Map] | None:
    if len(forward.parts) > 1 or len(backward.parts) > 1 or forward.shape != backward.shape:
        return None
    (value, (x, *others), _), (gradient, operands, outputs) = forward.parts[0], backward.parts[0]
    saved = [place for place, y in enumerate(operands) if isinstance(y, Buffer) and id(y.memory) == key]
    if others or len(saved) != 1 or not isinstance(x, Buffer) or is_real(x) or x.dtype not in (float32, float64):
        return None
    (place,) = saved
    same = operands[place]
    if not isinstance(same, Buffer) or maps.view_of(same) != maps.view_of(x) or key in forward.writes | backward.writes:
        return None
    if (formulas := _split(value, gradient, place)) is None:
        return None
    slope, rest = formulas
    backend = forward.backend
    stored = new_slot(backend, x.shape, x.dtype).view(x.shape, backend.elementwise.result_strides(slope, [x], x.shape))
    joined = maps.join(forward, maps.single(backend, Write(slope, [x], [stored])))
    remaining = Write(rest, [*operands[:place], stored, *operands[place + 1 :]], outputs)
    return None if joined is None else (joined, maps.single(backend, remaining))


def _functions_of(formula: Formula, place: int) -> dict[Expr, object]:
    """The nodes that depend on nothing but one operand, each with a description that equal ones share."""
    found: dict[Expr, object] = {}
    for node in walk(formula.results):
        if node.op == "const" or (node.op == "operand" and node.value == place):
            found[node] = repr(node.value) if node.op == "const" else "x"
        elif node.op in _KEEP_THE_DTYPE and all(arg in found for arg in node.args):
            found[node] = (node.op, *[found[arg] for arg in node.args])
    return found


@lru_cache(maxsize=256)
def _split(value: Formula, gradient: Formula, place: int) -> tuple[Formula, Formula] | None:
    """The slope as a formula of x, and the gradient with the slope in the place of x, if that saves a costly call."""
    own = _functions_of(gradient, place)
    known = set(_functions_of(value, 0).values())
    if not any(node.op in _COSTLY and description in known for node, description in own.items()):
        return None
    nodes = walk(gradient.results)
    used = {arg for node in nodes if node not in own for arg in node.args} | set(gradient.results)
    slopes = [node for node in used if node in own and node.op != "const"]
    if len(slopes) != 1:
        return None
    (slope,) = slopes

    def rest(*operands: Expr) -> tuple[Expr, ...]:
        new = {slope: operands[place]}
        for node in nodes:
            if node is not slope:
                new[node] = Expr(node.op, *[new[arg] for arg in node.args], value=node.value) if node.args else node
        return tuple([new[result] for result in gradient.results])

    whole = Formula(lambda *operands: slope, gradient.arity)
    return Formula(lambda x: whole(*[x] * gradient.arity)), Formula(rest, gradient.arity)
