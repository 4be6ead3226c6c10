"""Reads and sums at computed places along one axis. The index has the table's size on every other axis, or 1."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from typedtensor._core.primitive import Primitive, Spec, Value, linear, saving
from typedtensor._kernels.backend import Backend
from typedtensor._kernels.buffer import Buffer, with_dim

if TYPE_CHECKING:
    from typedtensor._core.primitives.run import Run

_Gather = tuple[int, bool]  # the axis, and whether a negative index counts from the end
_Scatter = tuple[int, bool, int]  # likewise, and the result's size along the axis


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
