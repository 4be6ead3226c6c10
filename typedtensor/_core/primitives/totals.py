"""A formula and its reduction in one pass, for eager mode. A compiled function fuses the two by itself."""

from __future__ import annotations

from typing import TYPE_CHECKING

from typedtensor._core.primitive import NUMBERS, Primitive, Saved, Spec, Value, Wanted
from typedtensor._core.primitives.elementwise import MAP
from typedtensor._dtypes import DType
from typedtensor._kernels.backend import Backend
from typedtensor._kernels.buffer import Buffer, Dims, reduced_shape
from typedtensor._kernels.records import Pointwise, Reduction
from typedtensor._kernels.rows import RowWrite, Total

if TYPE_CHECKING:
    from typedtensor._core.primitives.run import Run

_Total = tuple[Pointwise, Reduction, Dims, type[DType]]  # the formula, the reduction, its axes, and the dtype of both


def _total(backend: Backend, settings: _Total, x: Buffer, *rest: Value) -> Buffer:
    term, op, axes, dtype = settings
    operands = [each if isinstance(each, NUMBERS) else each.broadcast_to(x.shape) for each in (x, *rest)]
    out = backend.memory.empty(reduced_shape(x.shape, axes), dtype)
    spread = out.broadcast_to(x.shape)
    if out.size < x.size and backend.rows.suits([each for each in operands if isinstance(each, Buffer)], [spread], ()):
        backend.rows.launch(RowWrite(term.value, operands, [spread], (Total(op, dtype, 0, None),), x.shape, ()), False)
        return out
    return backend.reduce.forward(op, backend.map(term.value, x, *rest, dtype=dtype), axes, dtype)


def _total_vjp(run: Run, settings: _Total, grad: Value, saved: Saved, wanted: Wanted) -> list[Value]:
    assert MAP.vjp is not None
    return list(MAP.vjp(run, (settings[0], settings[3]), run.broadcast(grad, wanted[0].shape), saved, wanted))


def expanded(run: Run, settings: _Total, *operands: Value) -> Value:
    term, op, axes, dtype = settings
    return run.reduce(op, run.map(term, *operands, dtype=dtype), axes, dtype)


# The axes are kept. The other operands broadcast to the first, which alone has a gradient, and that only for a sum
# whose formula's derivative does not read its result.
TOTAL = Primitive(
    "total",
    infer=lambda settings, x, *rest: Spec(reduced_shape(x.shape, settings[2]), settings[3]),
    kernel=_total,
    saves=lambda wanted, settings: settings[0].reads(wanted),
    vjp=_total_vjp,
    expand=expanded,
)
