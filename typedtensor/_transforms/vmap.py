"""`vmap`: a function of one row, run on a whole batch by each primitive's batch rule."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from typedtensor import _rules
from typedtensor._core.context import context
from typedtensor._core.primitive import Primitive, Saved, Value, Wanted, like_input
from typedtensor._core.primitives.elementwise import GENERATE
from typedtensor._core.primitives.run import Run
from typedtensor._core.tape import Ghost
from typedtensor._core.tensor import Data, Level, Wrapper, constant, is_tensor, new_tensor, wants_gradient
from typedtensor._devices import Device
from typedtensor._dtypes import bool_, int64
from typedtensor._errors import ShapeError, TapeError
from typedtensor._gradients import Gradients
from typedtensor._kernels.buffer import Buffer
from typedtensor._kernels.expr import POSITION, equal
from typedtensor._kernels.formulas import POSITIONS, WHERE
from typedtensor._kernels.records import Pointwise
from typedtensor._tensor import AnyTensor
from typedtensor._transforms._levels import check_running, in_outer_state, leaving, off_tape, running
from typedtensor._transforms.trees import opened

# An axis, None for what is not mapped, or a tuple, list or dict of those that matches the value's own.
Axes: TypeAlias = "int | Sequence[Axes] | dict[Any, Axes] | None"

_IS_ROW = Pointwise(lambda row: equal(POSITION, row))


def _own_key(key: Value, row: Value) -> Value:
    """Distinct for each row, also under another vmap, since the mixing is no sum."""
    mixed = (key + row + 1) * 0x5851F42D4C957F2D
    return (mixed + mixed // 2**32) * 0x14057B7EF767814F


_OWN_KEY = Pointwise(_own_key)


class Batched(Wrapper):
    """One row of `batch`, whose first axis is the mapped one."""

    def __init__(self, level: Level, batch: AnyTensor) -> None:
        self.level, self.batch = level, batch
        self.shape, self.dtype = batch.shape[1:], batch.dtype

    def tensors(self) -> list[AnyTensor]:
        return [self.batch]

    def untaped(self, keep_tangents: bool) -> Data:
        return Batched(self.level, off_tape(self.batch, keep_tangents))

    def buffer(self, op: str) -> Buffer:
        check_running(self.level, op, "tt.vmap")
        raise TapeError(
            f"{op} cannot be done under tt.vmap, where a tensor has other values in each row. Return the tensor and"
            " use it outside, choose with tt.where, or pin a batch norm's mode with .eval()."
        )


class _Vmap(Level):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size

    def holds(self, x: object) -> bool:
        return is_tensor(x) and isinstance(x._data, Batched) and x._data.level is self

    def apply(self, op: str, primitive: Primitive, settings: object, args: Sequence[Value], state: int) -> Value:
        check_running(self, op, "tt.vmap")
        assert primitive.batch is not None
        run = Run.on_tensors(op, next(filter(is_tensor, args))._device)
        held = in_outer_state([x._data.batch if self.holds(x) else x for x in args], state)
        inputs = [
            run.reshape(x, (1, *x.shape)) if is_tensor(x) and not self.holds(given) else x
            for x, given in zip(held, args, strict=True)
        ]
        result = primitive.batch(run, settings, *inputs)
        rows = [
            Batched(self, run.broadcast(y, _rules.fits(op, (self.size, *y.shape[1:]))))
            for y in (result if isinstance(result, tuple) else [result])
        ]
        return tuple(rows) if isinstance(result, tuple) else rows[0]

    def row_number(self, device: Device) -> AnyTensor:
        return constant(
            Batched(self, Run.on_tensors("vmap", device)(GENERATE, (POSITIONS, int64, (self.size,)))), device
        )

    def own_key(self, key: Value, device: Device) -> Value:
        return Run.on_tensors("vmap", device).map(_OWN_KEY, key, self.row_number(device))

    def enter(self, x: AnyTensor, axis: int) -> AnyTensor:
        batch = x if axis == 0 else Run.on_tensors("vmap", x._device).move(x, axis, 0)
        row = new_tensor(Batched(self, leaving(batch, batch._state)), x._device, x._state)
        if wants_gradient(batch) and (source := batch._ghost) is not None:
            # A pass that starts inside ends at a leaf's row, since the whole leaf's gradient would be one for each row.
            spec = (row.shape, row.dtype)
            is_leaf = not len(source.inputs)
            row._ghost = Ghost(spec, x._device) if is_leaf else Ghost(spec, x._device, (source,), _ROW, self, (), [])
            row._ghost.watchers = None if x._ghost is None or x._ghost.watchers is None else ()
        return row

    def leave(self, y: AnyTensor, axis: int | None) -> AnyTensor:
        if axis is None:
            if self.holds(y):
                raise ShapeError("vmap: out_axes is None for a result that depends on a mapped argument")
            return y
        data = y._data
        batch = leaving(data.batch, y._state) if isinstance(data, Batched) and self.holds(y) else None
        batch = y.broadcast_to((self.size, *y.shape)) if batch is None else batch
        moved: AnyTensor = Run.on_tensors("vmap", y._device).move(
            batch, 0, _rules.axis_index("vmap", batch.shape, axis)
        )
        return moved


def _row_vjp(run: Run, level: _Vmap, grad: Value, saved: Saved, wanted: Wanted) -> list[Value]:
    assert run.device is not None
    is_own = run(GENERATE, (_IS_ROW, bool_, (level.size, *[1] * len(grad.shape))), level.row_number(run.device))
    return [run.map(WHERE, grad, 0, is_own)]


# Taking one row of a batch, as a step of the tape inside. It is never applied.
_ROW = Primitive("row", infer=like_input, kernel=lambda *_: None, vjp=_row_vjp, cacheable=False)


def _with_axes(name: str, value: object, axes: Axes, change: Callable[[AnyTensor, int | None], object]) -> object:
    """`value` with each tensor changed, given its axis."""
    container = opened(value)
    if axes is None or isinstance(axes, int):
        if is_tensor(value):
            return change(value, axes)
        if container is not None:
            return container.close([_with_axes(name, item, axes, change) for item in container.items])
        if isinstance(value, Gradients) and axes is not None:
            raise TypeError("vmap: Gradients have no batch axis. Use tt.grad(loss, parameters), which gives tensors.")
        if name == "in_axes" and axes is not None and not isinstance(value, int | float | str | None):
            raise TypeError(f"vmap: {type(value).__name__} is no tensor to map over. Give it None in in_axes.")
        return value
    if isinstance(axes, dict) and isinstance(value, dict) and axes.keys() == value.keys():
        axes = [axes[key] for key in value]
    if container is None or not isinstance(axes, tuple | list) or len(axes) != len(container.items):
        found = type(value).__name__ + (f" of {len(container.items)}" if container else "")
        raise ValueError(f"vmap: {name} has {axes!r} for a {found}")
    return container.close([_with_axes(name, *pair, change) for pair in zip(container.items, axes, strict=True)])


# Any: each tensor gains or loses an axis, which only the plugin can say.
def vmap(function: Callable[..., Any], in_axes: Axes = 0, out_axes: Axes = 0) -> Callable[..., Any]:
    """A function that gives what `function` would for each row of its arguments, stacked, and runs each kernel once.

    `in_axes` is the axis to map over, or a tuple with one for each positional argument, where None passes it whole.
    `out_axes` is where the results get theirs. Tensors may come in tuples, lists, dicts and dataclasses, and keyword
    arguments are mapped over their first axis. Each row has its own random numbers and dropout masks.

    >>> tt.vmap(lambda a, b: a @ b, in_axes=(0, None))(tt.tensor([[1.0, 2.0], [3.0, 4.0]]), tt.ones((2,))).tolist()
    [3.0, 7.0]
    >>> slope = tt.vmap(lambda x: tt.grad(x.trace() ** 3, x))
    >>> slope(tt.tensor([1.0, 2.0])).tolist()
    [3.0, 12.0]
    """
    if not callable(function):
        raise TypeError(f"vmap: expected a function or a module, got {type(function).__name__}")

    @functools.wraps(function, updated=())
    def mapped(*args: object, **keywords: object) -> object:
        sizes: dict[int, tuple[int, ...]] = {}

        def both(change: Callable[[AnyTensor, int], object]) -> Any:  # Any: the arguments and the keywords
            def mapped_only(x: AnyTensor, axis: int | None) -> object:
                return x if axis is None else change(x, _rules.axis_index("vmap", x.shape, axis))

            return _with_axes("in_axes", (args, keywords), (in_axes, 0), mapped_only)

        both(lambda x, axis: sizes.setdefault(x.shape[axis], x.shape))
        if len(sizes) != 1:
            found = " and ".join(f"{size} in {_rules.show(shape)}" for size, shape in sizes.items())
            raise ShapeError(f"vmap: the mapped axes differ: {found}" if sizes else "vmap: no tensor is mapped over")
        level = _Vmap(*sizes)
        rows, named = both(level.enter)
        with running((*context.levels, level)):
            result = function(*rows, **named)
        return _with_axes("out_axes", result, out_axes, level.leave)

    return mapped
