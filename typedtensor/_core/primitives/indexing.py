"""Reads and writes at computed places along one axis. The index has the table's size on every other axis, or 1."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from typedtensor._core.primitive import Primitive, Saved, Spec, Value, Wanted, linear, saving
from typedtensor._core.primitives.elementwise import GENERATE
from typedtensor._dtypes import DType, bool_, int32, int64
from typedtensor._kernels.backend import Backend
from typedtensor._kernels.buffer import Buffer, Dims, with_dim
from typedtensor._kernels.formulas import EQUAL, IS_CHOSEN, LAST, POSITIONS, SHARE_OF_TIE, WHERE
from typedtensor._kernels.records import Reduction

if TYPE_CHECKING:
    from typedtensor._core.primitives.run import Run

_Gather = tuple[int, bool]  # the axis, and whether a negative index counts from the end
_Scatter = tuple[int, bool, int]  # likewise, and the result's size along the axis
_Put = tuple[int, bool, Reduction]  # as for a gather, and `LAST`, `MAX` or `MIN`


def _gathered(settings: _Gather, x: Value, index: Value) -> Spec:
    return Spec(with_dim(x.shape, settings[0], index.shape[settings[0]]), x.dtype)


def _gather(backend: Backend, settings: _Gather, x: Buffer, index: Buffer) -> Buffer:
    return backend.gather.forward(x, index.broadcast_to(_gathered(settings, x, index).shape), *settings)


def _gather_batch(run: Run, settings: _Gather, x: Value, index: Value) -> Value:
    axis, wrap = settings
    if x.shape[0] != 1:
        return run(GATHER, (axis + 1, wrap), x, index)
    # The rows of indices become one long one, so that the gradient of a shared table is a single table.
    size, count = index.shape[0], index.shape[axis + 1]
    joined = run.reshape(run.move(index, 0, axis), with_dim(index.shape[1:], axis, size * count))
    y = run(GATHER, settings, run.reshape(x, x.shape[1:]), joined)
    return run.move(run.reshape(y, (*y.shape[:axis], size, count, *y.shape[axis + 1 :])), axis, 0)


# Inputs: the table and the index.
GATHER: Primitive = Primitive(
    "gather",
    infer=_gathered,
    kernel=_gather,
    saves=saving(1),
    vjp=lambda run, settings, grad, saved, wanted: [
        run(SCATTER, (*settings, wanted[0].shape[settings[0]]), grad, saved[1], None),
        None,
    ],
    jvp=linear(lambda: GATHER),
    batch=_gather_batch,
    checks_indices=True,
)


def _scattered(settings: _Scatter, source: Value, index: Value, base: Value) -> Spec:
    return Spec(with_dim(source.shape, settings[0], settings[2]), source.dtype)


def _scatter(backend: Backend, settings: _Scatter, source: Buffer, index: Buffer, base: Buffer | None) -> Buffer:
    (axis, wrap, _), index = settings, index.broadcast_to(source.shape)
    if base is None:
        return backend.gather.backward(source, index, _scattered(settings, source, index, base).shape, axis, wrap)
    return backend.gather.scatter_add(base, index, source, axis, wrap)


def _scatter_jvp(run: Run, settings: _Scatter, inputs: Sequence[Value], tangents: Sequence[Value], y: Value) -> Value:
    source, _, base = tangents
    return base if source is None else run(SCATTER, settings, source, inputs[1], base)


# The transpose of GATHER. Inputs: the values, the index, and the table to add them to, or None for zeros.
# None is for indices that have been checked, as a gradient's have, so that no optimizer on a GPU waits for this.
SCATTER: Primitive = Primitive(
    "scatter",
    infer=_scattered,
    kernel=_scatter,
    saves=saving(1),
    vjp=lambda run, settings, grad, saved, wanted: [
        wanted[0] and run(GATHER, settings[:2], grad, saved[1]),
        None,
        grad,
    ],
    jvp=_scatter_jvp,
    batch=lambda run, settings, *inputs: run(SCATTER, (settings[0] + 1, *settings[1:]), *run.spread(*inputs)),
    checks_indices=True,
)


def _put(backend: Backend, settings: _Put, source: Buffer, index: Buffer, base: Buffer) -> Buffer:
    axis, wrap, op = settings
    return backend.gather.put(op, base, index.broadcast_to(source.shape), source, axis, wrap)


def _is_last(run: Run, settings: _Put, index: Value, size: int) -> Value:
    """Whether no later index names the same place."""
    axis, count = settings[0], index.shape[settings[0]]
    turns = run(GENERATE, (POSITIONS, int64, with_dim((1,) * len(index.shape), axis, count)))
    nothing = _zeros(run, with_dim(index.shape, axis, size), int64)
    last = run(PUT, settings, run.broadcast(turns, index.shape), index, nothing)
    return run.map(EQUAL, run(GATHER, settings[:2], last, index), turns, dtype=bool_)


def _zeros(run: Run, shape: Dims, dtype: type[DType]) -> Value:
    return run.broadcast(run.full((), 0, dtype), shape)


def _ties(run: Run, settings: _Put, source: Value, index: Value, base: Value, y: Value) -> list[Value]:
    """Which elements of the source and of the base became the result, and how many did in each of its places."""
    chosen = run.map(IS_CHOSEN, source, run(GATHER, settings[:2], y, index), dtype=int32)
    kept = run.map(IS_CHOSEN, base, y, dtype=int32)
    return [chosen, kept, run(SCATTER, (*settings[:2], y.shape[settings[0]]), chosen, index, kept)]


def _put_vjp(run: Run, settings: _Put, grad: Value, saved: Saved, wanted: Wanted) -> list[Value]:
    (axis, wrap, op), index = settings, saved[1]
    if op is not LAST:
        chosen, kept, ties = _ties(run, settings, saved[0], index, saved[2], saved[3])
        share = run.map(SHARE_OF_TIE, grad, 1, ties)
        by_source = wanted[0] and run.map(WHERE, run(GATHER, (axis, wrap), share, index), 0, chosen)
        return [by_source, None, wanted[2] and run.map(WHERE, share, 0, kept)]
    by_source = wanted[0] and run(GATHER, (axis, wrap), grad, index)
    if wanted[0] and index.shape[axis] > 1:
        by_source = run.map(WHERE, by_source, 0, _is_last(run, settings, index, grad.shape[axis]))
    zeros = wanted[2] and _zeros(run, with_dim(grad.shape, axis, index.shape[axis]), grad.dtype)
    return [by_source, None, wanted[2] and run(PUT, settings, zeros, index, grad)]


def _put_jvp(run: Run, settings: _Put, inputs: Sequence[Value], tangents: Sequence[Value], y: Value) -> Value:
    source, base = (_zeros(run, inputs[at].shape, y.dtype) if tangents[at] is None else tangents[at] for at in (0, 2))
    if settings[2] is LAST:
        return run(PUT, settings, source, inputs[1], base)
    chosen, kept, ties = _ties(run, settings, inputs[0], inputs[1], inputs[2], y)
    terms = run.map(WHERE, source, 0, chosen), inputs[1], run.map(WHERE, base, 0, kept)
    return run.map(SHARE_OF_TIE, run(SCATTER, (*settings[:2], y.shape[settings[0]]), *terms), 1, ties)


# Inputs: the values, the index, and the table that they go into. Of several values for one place, the last stays, or
# the largest or the smallest of them and the table's own.
PUT: Primitive = Primitive(
    "put",
    infer=lambda settings, source, index, base: Spec(base.shape, base.dtype),
    kernel=_put,
    saves=lambda wanted, settings: (1,) if settings[2] is LAST else (0, 1, 2, 3),
    vjp=_put_vjp,
    jvp=_put_jvp,
    batch=lambda run, settings, *inputs: run(PUT, (settings[0] + 1, *settings[1:]), *run.spread(*inputs)),
    checks_indices=True,
)
