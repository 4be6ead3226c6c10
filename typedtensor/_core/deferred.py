"""Tensors that are not computed until they are needed, so that a weight which a file replaces is never made.

Such a tensor holds a recipe in place of a buffer. Random keys are drawn when the recipe is written down, so it gives
the values that the program would have had anyway.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from typedtensor._core.apply import compute
from typedtensor._core.context import context
from typedtensor._core.primitive import Primitive, Spec, Value
from typedtensor._core.primitives.layout import PLACE, whole
from typedtensor._core.tensor import Data, Level, Wrapper, buffer_of, is_tensor, live_tensors
from typedtensor._devices import Device
from typedtensor._errors import TapeError
from typedtensor._kernels.buffer import Buffer
from typedtensor._rules.tapes import TRACED

if TYPE_CHECKING:
    from typedtensor._tensor import AnyTensor


class Deferred(Wrapper):
    """The result of `make(*inputs)`. It never changes, so any number of tensors may share it."""

    level: Deferral

    def __init__(
        self, level: Deferral, spec: Spec, make: Callable[..., Buffer], inputs: Sequence[Value], is_view: bool
    ) -> None:
        self.level, self.shape, self.dtype = level, spec.shape, spec.dtype
        self._make, self._inputs, self._is_view = make, inputs, is_view
        self._kept: Buffer | None = None

    def tensors(self) -> list[AnyTensor]:
        return []

    def untaped(self, keep_tangents: bool) -> Data:
        return self

    def buffer(self, op: str) -> Buffer:
        values = self._kept or self._evaluate()
        if context.capture is None:  # or they are stand-ins
            self._kept, self._inputs = values, ()
        return values

    def in_own_memory(self, device: Device) -> Buffer:
        """The values, packed, in memory that nothing else refers to."""
        values = self._kept or self._evaluate()
        return copied(values, device) if self._kept or self._is_view or not values.packed else values

    def _evaluate(self) -> Buffer:
        done: dict[Deferred, Buffer] = {}
        stack = [self]  # not a recursion, since a loop in a constructor makes a long chain
        while stack:
            node = stack[-1]
            node.level.check_usable()
            if waiting := [x for x in node._inputs if isinstance(x, Deferred) and x not in done]:
                stack += waiting
            elif stack.pop() not in done:
                inputs = [done[x] if isinstance(x, Deferred) else x for x in node._inputs]
                done[node] = node._kept or node._make(*inputs)
        return done[self]


class Deferral(Level):
    """A `with` block in which tensors may be deferred. Those that are still alive at its end are computed then."""

    def __init__(self) -> None:
        super().__init__()
        self._alive: weakref.WeakSet[Deferred] = weakref.WeakSet()
        self._has_failed = False

    def source(
        self, spec: Spec, make: Callable[..., Buffer], inputs: Sequence[Value] = (), is_view: bool = False
    ) -> Deferred:
        """`make` gives new memory each time, unless its result is a view."""
        self._alive.add(deferred := Deferred(self, spec, make, inputs, is_view))
        return deferred

    def later(self, device: Device, primitive: Primitive, settings: object, values: Sequence[Value]) -> Value:
        """As `compute`, and deferred where that can be."""
        self.check_usable()
        make, spec = partial(compute, device, primitive, settings), primitive.infer(settings, *values)
        if isinstance(spec, Spec) and context.capture is None:
            return self.source(spec, make, values, primitive.is_view)
        return make(*[x.buffer(primitive.name) if isinstance(x, Deferred) else x for x in values])

    def apply(self, op: str, primitive: Primitive, settings: object, args: Sequence[Value], state: int) -> Value:
        self.check_usable()
        if state == TRACED:
            raise TapeError(f"{op}: nothing can be trained inside `with nn.deferred_init()`. End the block first.")
        device = next(x._device for x in args if is_tensor(x))
        return self.later(device, primitive, settings, [_as_of_now(x) if is_tensor(x) else x for x in args])

    def check_usable(self) -> None:
        if self._has_failed:
            raise RuntimeError("this tensor has no values, since the load or the block that made it ended in an error")

    def __enter__(self) -> Deferral:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: object, traceback: object) -> None:
        try:
            if kind is None and self._alive:
                # Every tensor, and not just a model's: a mask may be in a closure or a cache.
                for x in live_tensors():
                    if isinstance(data := getattr(x, "_data", None), Deferred) and data.level is self:
                        x._data = data.buffer("") if x._variable is None else data.in_own_memory(x._device)
        except BaseException:
            self._has_failed = True
            raise
        self._has_failed = kind is not None


def _as_of_now(x: AnyTensor) -> Data:
    return x._data if x._variable is None else snapshot("copy", x._data, x._device)


def copied(data: Data, device: Device) -> Buffer:
    """The values in new, packed memory."""
    if isinstance(data, Deferred):
        return data.in_own_memory(device)
    copy: Buffer = compute(device, PLACE, (data.shape, (whole(data.shape),), 0), buffer_of("copy", data))
    return copy


def snapshot(op: str, data: Data, device: Device) -> Data:
    """Values that no write to `data` will change."""
    return data if isinstance(data, Deferred) else copied(buffer_of(op, data), device)
