"""A linear layer with int8 weights. Where a back end has no kernel for it, the weights become floats for each call."""

from __future__ import annotations

from typedtensor._core.primitive import Primitive, Saved, Spec, Value, Wanted, saving
from typedtensor._core.primitives.products import LINEAR, MATMUL
from typedtensor._core.primitives.run import Run
from typedtensor._dtypes import int32
from typedtensor._kernels.expr import cast, where
from typedtensor._kernels.records import Pointwise

# A level is a uint8 that holds an int8.
DEQUANTIZE = Pointwise(
    lambda largest, level, mean: largest / 127 * (cast(level, int32) - where(level > 127, 256, 0)) + mean
)


def _floats(run: Run, levels: Value, largest: Value, mean: Value) -> Value:
    column, row = run.reshape(largest, (*largest.shape, 1)), run.reshape(mean, (*mean.shape[:-1], 1, mean.shape[-1]))
    return run.map(DEQUANTIZE, column, levels, row)


def _expand(run: Run, settings: None, x: Value, *rest: Value) -> Value:
    return run(LINEAR, None, x, _floats(run, *rest[:3]), rest[3])


def _batch(run: Run, settings: None, x: Value, *rest: Value) -> Value:
    assert LINEAR.batch is not None
    if any(each is not None and each.shape[0] != 1 for each in rest):
        return LINEAR.batch(run, None, x, _floats(run, *rest[:3]), rest[3])
    return run(INT8_LINEAR, None, x, *[each if each is None else run.reshape(each, each.shape[1:]) for each in rest])


def _vjp(run: Run, settings: None, grad: Value, saved: Saved, wanted: Wanted) -> list[Value]:
    dx = wanted[0] and run(MATMUL, None, run.reshape(grad, (1, *grad.shape)), _floats(run, *saved.values()))
    return [dx, None, None, None, grad]


# Inputs: x (..., in), levels (out, in), the size (out,) that level 127 stands for, the mean row, and a bias or None.
INT8_LINEAR: Primitive = Primitive(
    "int8_linear",
    infer=lambda settings, x, levels, *rest: Spec((*x.shape[:-1], levels.shape[0]), x.dtype),
    kernel=lambda backend, settings, *inputs: (
        backend.int8_linear.forward(*inputs) or _expand(Run.on_backend(backend), settings, *inputs)
    ),
    saves=saving(1, 2, 3),
    vjp=_vjp,
    batch=_batch,
    expand=_expand,
)
