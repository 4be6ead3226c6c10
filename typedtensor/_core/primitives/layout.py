"""Views, and the one primitive that puts parts together. All are linear."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import TYPE_CHECKING

from typedtensor._core.primitive import Part, Primitive, Saved, Spec, Value, Wanted, linear
from typedtensor._kernels.backend import Backend
from typedtensor._kernels.buffer import Buffer, Dims
from typedtensor._kernels.formulas import ADD, COPY

if TYPE_CHECKING:
    from typedtensor._core.primitives.run import Run

Region = tuple[tuple[int, int, int], ...]  # the start, the length and the step along each axis


def whole(shape: Dims) -> Region:
    return tuple([(0, size, 1) for size in shape])


def along(shape: Dims, axis: int, start: int, length: int, step: int = 1) -> Region:
    region = list(whole(shape))
    region[axis] = (start, length, step)
    return tuple(region)


def _select(x: Buffer, region: Region, shape: Dims) -> Buffer:
    """The region as a view of `shape`, which may have more or fewer axes of size 1."""
    shift, steps = 0, []
    for (start, length, step), stride in zip(region, x.strides, strict=True):
        shift += start * stride
        if length != 1:
            steps.append(step * stride)
    return x.view(shape, tuple([0 if size == 1 else steps.pop(0) for size in shape]), shift)


# Settings: the new shape.
RESHAPE: Primitive = Primitive(
    "reshape",
    infer=lambda shape, x: Spec(shape, x.dtype),
    kernel=lambda backend, shape, x: backend.reshape(x, shape),
    vjp=lambda run, shape, grad, saved, wanted: [run.reshape(grad, wanted[0].shape)],
    jvp=linear(lambda: RESHAPE),
    batch=lambda run, shape, x: run.reshape(x, (x.shape[0], *shape)),
    is_view=True,
)

# Settings: the axes in their new order.
PERMUTE: Primitive = Primitive(
    "permute",
    infer=lambda axes, x: Spec(tuple([x.shape[axis] for axis in axes]), x.dtype),
    kernel=lambda backend, axes, x: x.permute(axes),
    vjp=lambda run, axes, grad, saved, wanted: [run.permute(grad, list(map(axes.index, range(len(axes)))))],
    jvp=linear(lambda: PERMUTE),
    batch=lambda run, axes, x: run.permute(x, [0, *[axis + 1 for axis in axes]]),
    is_view=True,
)

# Settings: the new shape.
BROADCAST: Primitive = Primitive(
    "broadcast",
    infer=lambda shape, x: Spec(shape, x.dtype),
    kernel=lambda backend, shape, x: x.broadcast_to(shape),
    vjp=lambda run, shape, grad, saved, wanted: [grad],
    jvp=linear(lambda: BROADCAST),
    batch=lambda run, shape, x: run.broadcast(run.align(x, rank=len(shape) + 1)[0], (x.shape[0], *shape)),
    is_view=True,
)


def _slice_vjp(run: Run, settings: tuple[Region, Dims], grad: Value, saved: Saved, wanted: Wanted) -> list[Value]:
    region, shape = settings[0], wanted[0].shape
    if prod(grad.shape) != prod(shape):
        return [Part(region, grad)]
    return [run(SLICE, (region, shape), run.reshape(grad, shape)) if all(shape) else run.full(shape, 0, grad.dtype)]


# Settings: a region, and the result's shape, which differs from the region's only by axes of size 1.
SLICE: Primitive = Primitive(
    "slice",
    infer=lambda settings, x: Spec(settings[1], x.dtype),
    kernel=lambda backend, settings, x: _select(x, *settings),
    vjp=_slice_vjp,  # a region that holds everything at most flips it, and so undoes itself
    jvp=linear(lambda: SLICE),
    batch=lambda run, settings, x: run(SLICE, (((0, x.shape[0], 1), *settings[0]), (x.shape[0], *settings[1])), x),
    is_view=True,
    cacheable=False,  # the batches of a data set would fill the cache
)

_Place = tuple[Dims, tuple[Region, ...], float]  # the shape, each part's region, and the value outside them


def _is_tiled(shape: Dims, regions: Sequence[Region]) -> bool:
    """Whether the regions cut the whole shape along one axis."""
    axis = next((axis for axis, span in enumerate(regions[0]) if span != (0, shape[axis], 1)), None)
    if axis is None:
        return len(regions) == 1
    end = 0
    for region in sorted(regions, key=lambda region: region[axis]):
        if region != along(shape, axis, end, region[axis][1]):
            return False
        end += region[axis][1]
    return end == shape[axis]


def _room_for(backend: Backend, shape: Dims, part: Buffer) -> Buffer:
    """New memory with the innermost axis that a map would give the part, so that channels-last images stay so."""
    inner = last = len(shape) - 1
    if not part.packed and part.shape != shape and len(part.shape) == len(shape):
        strides = backend.elementwise.result_strides(COPY, [part], part.shape)
        inner = next((axis for axis, step in enumerate(strides) if step == 1 and part.shape[axis] > 1), last)
    if inner == last:
        return backend.memory.empty(shape, part.dtype)
    out = backend.memory.empty((*shape[:inner], *shape[inner + 1 :], shape[inner]), part.dtype)
    return out.permute((*range(inner), last, *range(inner, last)))


def _place(backend: Backend, settings: _Place, *parts: Buffer) -> Buffer:
    shape, regions, outside = settings
    out, is_tiled = _room_for(backend, shape, max(parts, key=lambda part: part.size)), _is_tiled(shape, regions)
    if not is_tiled and regions[0] != whole(shape):
        backend.elementwise.write(COPY, (outside,), (out,))
    for place, (region, part) in enumerate(zip(regions, parts, strict=True)):
        target = _select(out, region, part.shape)
        formula, operands = (COPY, [part]) if is_tiled or not place else (ADD.value, [target, part])
        backend.elementwise.write(formula, operands, (target,))
    return out


def _place_jvp(run: Run, settings: _Place, parts: Sequence[Value], tangents: Sequence[Value], y: Value) -> Value:
    given = [(region, t) for region, t in zip(settings[1], tangents, strict=True) if t is not None]
    regions, tangents = zip(*given, strict=True)
    return run(PLACE, (y.shape, regions, 0), *tangents)


def _place_batch(run: Run, settings: _Place, *given: Value) -> Value:
    (shape, regions, outside), parts = settings, run.spread(*given)
    size = parts[0].shape[0]
    return run(PLACE, ((size, *shape), tuple([((0, size, 1), *region) for region in regions]), outside), *parts)


# The transpose of SLICE: new memory with the sum of the parts, each in its region. Only a single part may have anything
# but 0 outside it. The result is packed if a part fills it.
PLACE: Primitive = Primitive(
    "place",
    infer=lambda settings, *parts: Spec(settings[0], parts[0].dtype),
    kernel=_place,
    vjp=lambda run, settings, grad, saved, wanted: [
        x and run(SLICE, (region, x.shape), grad) for region, x in zip(settings[1], wanted, strict=True)
    ],
    jvp=_place_jvp,
    batch=_place_batch,
)
