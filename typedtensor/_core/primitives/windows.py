"""Convolution and pooling of images (N, C, H, W)."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import TYPE_CHECKING

from typedtensor._core.primitive import Primitive, Saved, Spec, Value, Wanted, linear, saving, saving_the_other_factor
from typedtensor._core.primitives.elementwise import GENERATE
from typedtensor._core.primitives.indexing import GATHER, SCATTER
from typedtensor._core.primitives.products import bilinear
from typedtensor._dtypes import int32, int64
from typedtensor._kernels.backend import Backend
from typedtensor._kernels.buffer import Buffer, Dims
from typedtensor._kernels.expr import POSITION
from typedtensor._kernels.formulas import ADD, SUM
from typedtensor._kernels.fused import Grads, Window
from typedtensor._kernels.records import Pointwise

if TYPE_CHECKING:
    from typedtensor._core.primitives.run import Run

_Conv = tuple[Window, int]  # and the number of groups


def _merged(run: Run, x: Value, axis: int) -> Value:
    """x with its batch axis folded into one of a row's axes."""
    x = run.move(x, 0, axis)
    return run.reshape(x, (*x.shape[:axis], x.shape[axis] * x.shape[axis + 1], *x.shape[axis + 2 :]))


def _split(run: Run, x: Value, axis: int, size: int, row: Dims) -> Value:
    return run.move(run.reshape(x, (*row[:axis], size, *row[axis:])), axis, 0)


def _conv_batch(primitive: Callable[[], Primitive], axes: Dims, result_axis: int) -> Callable[..., Value]:
    """Rows with filters of their own become groups. `axes` says where each input has its channels or filters."""

    def batch(run: Run, settings: _Conv, *inputs: Value) -> Value:
        (window, groups), own = settings, primitive()
        row = own.infer(settings, *[x if x is None else Spec(x.shape[1:], x.dtype) for x in inputs])
        assert isinstance(row, Spec)
        if result_axis == 1 and all(x is None or x.shape[0] == 1 for x in inputs[1:]):  # the rows are just more images
            y = run(own, settings, *[x if x is None else _merged(run, x, 0) for x in inputs])
            return _split(run, y, 0, inputs[0].shape[0], row.shape)
        spread = run.spread(*inputs)
        size = spread[0].shape[0]
        if not size:
            return run.full((0, *row.shape), 0, row.dtype)
        merged = [x if x is None else _merged(run, x, axis) for x, axis in zip(spread, axes, strict=True)]
        return _split(run, run(own, (window, size * groups), *merged), result_axis, size, row.shape)

    return batch


def _conv_backward(backend: Backend, settings: _Conv, grad: Buffer, saved: Saved, wanted: Wanted) -> Grads:
    return backend.conv.backward(grad, wanted[1] and saved[0], wanted[0] and saved[1], bool(wanted[2]), *settings)


# Inputs: images, filters, and a bias or None.
CONV: Primitive = Primitive(
    "conv",
    infer=lambda settings, x, weight, bias: Spec((x.shape[0], weight.shape[0], *settings[0].output), x.dtype),
    kernel=lambda backend, settings, x, weight, bias: backend.conv.forward(x, weight, bias, *settings),
    saves=saving_the_other_factor,
    vjp=lambda run, settings, grad, saved, wanted: [
        wanted[0] and run(CONV_INPUT, settings, grad, saved[1]),
        wanted[1] and run(CONV_WEIGHT, settings, grad, saved[0]),
        wanted[2] and run.reshape(run.reduce(SUM, grad, (0, 2, 3), grad.dtype), wanted[2].shape),
    ],
    jvp=bilinear(lambda: CONV),
    batch=_conv_batch(lambda: CONV, (1, 0, 0), 1),
    backward=_conv_backward,
    multiplies=True,
)

# The gradient of a convolution's images, from that of its result and its filters. It is the transposed convolution.
CONV_INPUT: Primitive = Primitive(
    "conv_input",
    infer=lambda settings, y, weight: Spec((y.shape[0], weight.shape[1] * settings[1], *settings[0].image), y.dtype),
    kernel=lambda backend, settings, y, weight: backend.conv.backward(y, None, weight, False, *settings)[0],
    saves=saving_the_other_factor,
    vjp=lambda run, settings, grad, saved, wanted: [
        wanted[0] and run(CONV, settings, grad, saved[1], None),
        wanted[1] and run(CONV_WEIGHT, settings, saved[0], grad),
    ],
    jvp=bilinear(lambda: CONV_INPUT),
    batch=_conv_batch(lambda: CONV_INPUT, (1, 0), 1),
    multiplies=True,
)

# The gradient of a convolution's filters, from that of its result and its images.
CONV_WEIGHT: Primitive = Primitive(
    "conv_weight",
    infer=lambda settings, y, x: Spec((y.shape[1], x.shape[1] // settings[1], *settings[0].size), y.dtype),
    kernel=lambda backend, settings, y, x: backend.conv.backward(y, x, None, False, *settings)[1],
    saves=saving_the_other_factor,
    vjp=lambda run, settings, grad, saved, wanted: [
        wanted[0] and run(CONV, settings, saved[1], grad, None),
        wanted[1] and run(CONV_INPUT, settings, saved[0], grad),
    ],
    jvp=bilinear(lambda: CONV_WEIGHT),
    batch=_conv_batch(lambda: CONV_WEIGHT, (1, 1), 0),
    multiplies=True,
)


def _pooled(window: Window, x: Value) -> Spec:
    return Spec((*x.shape[:2], *window.output), x.dtype)


def _pool_batch(run: Run, primitive: Primitive, window: Window, x: Value) -> Value:
    pooled, shape = run(primitive, window, _merged(run, x, 0)), (*x.shape[:3], *window.output)
    return tuple([run.reshape(y, shape) for y in pooled]) if primitive is MAX_POOL else run.reshape(pooled, shape)


# The place in a flattened image of each point of a grid that has so many columns.
_GRID = Pointwise(lambda columns, down, right, first: POSITION // columns * down + POSITION % columns * right + first)


def _pixels(run: Run, window: Window, winners: Value) -> Value:
    """Where each window's maximum lies in its flattened image. Two short tables spare a division for each."""

    def grid(size: Dims, steps: Dims, first: int) -> Value:
        return run(GENERATE, (_GRID, int64, (prod(size),)), max(size[1], 1), steps[0] * width, steps[1], first)

    width, flat = window.image[1], _flat(run, winners)
    inside = run(GATHER, (0, False), grid(window.size, window.dilation, 0), run.reshape(flat, (prod(flat.shape),)))
    corners = grid(window.output, window.stride, -window.padding[0] * width - window.padding[1])
    return run.map(ADD, run.reshape(inside, flat.shape), corners)


def _flat(run: Run, images: Value) -> Value:
    return run.reshape(images, (*images.shape[:2], prod(images.shape[2:])))


def _max_pool_vjp(run: Run, window: Window, grad: Value, saved: Saved, wanted: Wanted) -> list[Value]:
    spread = run(SCATTER, (2, False, prod(window.image)), _flat(run, grad), _pixels(run, window, saved[2]), None)
    return [run.reshape(spread, wanted[0].shape)]


def _max_pool_jvp(run: Run, window: Window, inputs: Sequence[Value], tangents: Sequence[Value], y: Value) -> Value:
    return run.reshape(run(GATHER, (2, False), _flat(run, tangents[0]), _pixels(run, window, y[1])), y[0].shape)


# Results: the maxima, and each one's place in its window.
MAX_POOL: Primitive = Primitive(
    "max_pool",
    infer=lambda window, x: [_pooled(window, x), _pooled(window, x)._replace(dtype=int32)],
    kernel=lambda backend, window, x: backend.max_pool.forward(x, window),
    saves=saving(2),
    vjp=_max_pool_vjp,
    jvp=_max_pool_jvp,
    batch=lambda run, window, x: _pool_batch(run, MAX_POOL, window, x),
    backward=lambda backend, window, grad, saved, wanted: [backend.max_pool.backward(grad, saved[2], window)],
)


def _avg_pool_vjp(run: Run, window: Window, grad: Value, saved: Saved, wanted: Wanted) -> list[Value]:
    """A mean is a convolution of each channel by itself."""
    channels = run.reshape(grad, (prod(grad.shape[:2]), 1, *window.output))
    mean = run.full((1, 1, *window.size), 1 / prod(window.size), grad.dtype)
    return [run.reshape(run(CONV_INPUT, (window, 1), channels, mean), wanted[0].shape)]


AVG_POOL: Primitive = Primitive(
    "avg_pool",
    infer=_pooled,
    kernel=lambda backend, window, x: backend.avg_pool.forward(x, window),
    vjp=_avg_pool_vjp,
    jvp=linear(lambda: AVG_POOL),
    batch=lambda run, window, x: _pool_batch(run, AVG_POOL, window, x),
    backward=lambda backend, window, grad, saved, wanted: [backend.avg_pool.backward(grad, window)],
)
