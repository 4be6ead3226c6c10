"""Any formula, on each element."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from typedtensor import _rules
from typedtensor._core.primitive import NUMBERS, Primitive, Saved, Spec, Value, Wanted
from typedtensor._dtypes import DType, int64
from typedtensor._kernels.buffer import Dims
from typedtensor._kernels.formulas import ADD, POSITIONS
from typedtensor._kernels.records import Derivative, Pointwise

if TYPE_CHECKING:
    from typedtensor._core.primitives.run import Run

_Map = tuple[Pointwise, type[DType]]  # the op, and the result's dtype


def _shape(operands: Sequence[Value]) -> Dims:
    return _rules.broadcast("map", (), *[x.shape for x in operands if not isinstance(x, NUMBERS)])


def _times_slope(run: Run, derivative: Derivative, factor: Value, values: Saved, dtype: type[DType]) -> Value:
    if derivative.passes_through:
        return run.cast(factor, dtype)
    return run.map(derivative.op, factor, *[values[place] for place in derivative.reads], dtype=dtype)


def _map_vjp(run: Run, settings: _Map, grad: Value, saved: Saved, wanted: Wanted) -> list[Value]:
    derivatives = settings[0].derivatives
    return [
        _times_slope(run, derivatives[place], grad, saved, x.dtype) if x and place in derivatives else None
        for place, x in enumerate(wanted)
    ]


def _map_jvp(run: Run, settings: _Map, operands: Sequence[Value], tangents: Sequence[Value], y: Value) -> Value:
    values, total = dict(enumerate((*operands, y))), None
    for place, derivative in settings[0].derivatives.items():
        if tangents[place] is not None:
            term = _times_slope(run, derivative, run.broadcast(tangents[place], y.shape), values, y.dtype)
            total = term if total is None else run.map(ADD, total, term)
    return total


def _map_rows(run: Run, op: Pointwise, dtype: type[DType], operands: Sequence[Value], row: Dims) -> Value:
    if op.value.positional:  # an element's position is the one within its row
        op, operands = op.with_position, (*operands, run(GENERATE, (POSITIONS, int64, (1, *row))))
    return run(MAP, (op, dtype), *run.align(*operands))


def map_batch(run: Run, settings: _Map, *operands: Value) -> Value:
    return _map_rows(run, *settings, operands, _shape(run.align(*operands))[1:])


MAP = Primitive(
    "map",
    infer=lambda settings, *operands: Spec(_shape(operands), settings[1]),
    kernel=lambda backend, settings, *xs: backend.elementwise.map(settings[0].value, xs, _shape(xs), settings[1]),
    saves=lambda wanted, settings: settings[0].reads(wanted),
    vjp=_map_vjp,
    jvp=_map_jvp,
    batch=map_batch,
)

# Settings: the op, the dtype and the shape. The operands are numbers, except that under vmap each row has its own key.
GENERATE = Primitive(
    "generate",
    infer=lambda settings, *numbers: Spec(settings[2], settings[1]),
    kernel=lambda backend, settings, *xs: backend.elementwise.map(settings[0].value, xs, settings[2], settings[1]),
    batch=lambda run, settings, *numbers: _map_rows(run, settings[0], settings[1], numbers, settings[2]),
)
