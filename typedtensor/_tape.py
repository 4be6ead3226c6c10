"""The tape: ghosts of tensors, the steps that link them, and the backward pass. It knows no op.

There is no tape object. Each traced tensor points to its ghost, and each ghost to the ghosts that it was computed
from, so tapes merge by meeting, and dropping the last tensor frees its history with no help from the cyclic collector.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from itertools import count
from operator import attrgetter
from typing import NamedTuple, Protocol

from typedtensor import _shapes
from typedtensor._devices import Device
from typedtensor._dtypes import DType
from typedtensor._errors import TapeError
from typedtensor._kernels.backend import Backend
from typedtensor._kernels.buffer import Buffer, Dims
from typedtensor._kernels.formulas import ADD


class Part(NamedTuple):
    """A gradient that is zero outside one view. It keeps T slices of a tensor from costing T whole tensors."""

    select: Callable[[Buffer], Buffer]
    values: Buffer


# From the result's gradient to one for each input, of which only the needed ones are read. A gradient may be left in
# the shape that its input was broadcast to.
Backward = Callable[[Backend, Buffer, Sequence[bool]], Sequence[Buffer | Part | None]]


class Versioned(Protocol):
    """Something that can change after a step has read it."""

    version: int


_clock = count()


class Ghost:
    """A tensor without its data, and the step that made it. A leaf has no inputs."""

    __slots__ = ("__weakref__", "backward", "device", "dtype", "inputs", "order", "reads", "shape", "watched")

    def __init__(
        self,
        shape: Dims,
        dtype: type[DType],
        device: Device,
        inputs: Sequence[Ghost | None] = (),
        backward: Backward | None = None,
        reads: Sequence[tuple[Versioned, int]] = (),
    ) -> None:
        self.shape = shape
        self.dtype = dtype
        self.device = device
        self.inputs = inputs  # None for one that wants no gradient
        self.backward = backward  # holds the only buffers on the tape; None once freed
        self.reads = reads  # the parameters and buffers among the inputs, with their versions then
        self.watched = backward is None  # whether its gradient is kept for the caller
        self.order = next(_clock)


def gradients(
    loss: Ghost, wanted: Container[Ghost] | None, retain: bool, scale: Buffer | None = None
) -> dict[Ghost, Buffer]:
    """The gradient of the loss by each watched ghost, or only by the `wanted` ones, times `scale`."""
    steps, kept = _plan(loss, wanted)
    totals = _Totals()
    totals.add(loss, scale or loss.device._backend.full(loss.shape, 1.0, loss.dtype))
    found: dict[Ghost, Buffer] = {}
    for ghost, needs in reversed(steps):
        grad = totals.pop(ghost)
        if ghost in kept:
            found[ghost] = grad
        backward = ghost.backward
        if backward is None or not needs:
            continue
        if not retain:
            ghost.backward = None
        for source, need, part in zip(ghost.inputs, needs, backward(ghost.device._backend, grad, needs), strict=False):
            if need:
                assert source is not None
                assert part is not None
                totals.add(source, part)
    return found


def _plan(loss: Ghost, wanted: Container[Ghost] | None) -> tuple[list[tuple[Ghost, Sequence[bool]]], set[Ghost]]:
    """The ghosts between the loss and those to keep, in order of recording, each with the inputs that it must serve.

    Every check happens here, so a pass that is refused has freed nothing.
    """
    history = {loss}
    unvisited = [loss]
    while unvisited:
        for source in unvisited.pop().inputs:
            if source is not None and source not in history:
                history.add(source)
                unvisited.append(source)

    steps: list[tuple[Ghost, Sequence[bool]]] = []
    kept: set[Ghost] = set()
    on_path: set[Ghost] = set()
    for ghost in sorted(history, key=attrgetter("order")):
        needs: Sequence[bool] = [source in on_path for source in ghost.inputs]
        if ghost.watched and (wanted is None or ghost in wanted):
            kept.add(ghost)
        if True in needs:
            _check_can_run(ghost)
        elif ghost in kept:
            needs = ()
        else:
            continue
        on_path.add(ghost)
        steps.append((ghost, needs))
    return steps, kept


def _check_can_run(step: Ghost) -> None:
    if step.backward is None:
        raise TapeError(_shapes.freed_tape())
    for source, version in step.reads:
        if source.version != version:
            raise TapeError(_shapes.stale_tape())


class _Totals:
    """Each ghost's gradient so far."""

    def __init__(self) -> None:
        self._totals: dict[Ghost, Buffer] = {}
        self._owned: set[Ghost] = set()  # totals that nothing else refers to, which may be added to in place
        self.pop = self._totals.pop

    def add(self, ghost: Ghost, grad: Buffer | Part) -> None:
        backend = ghost.device._backend
        total = self._totals.get(ghost)
        if isinstance(grad, Part):
            if total is None:
                total = backend.full(ghost.shape, 0.0, ghost.dtype)
            elif ghost not in self._owned:
                total = backend.copy(total)
            self._owned.add(ghost)
            place = grad.select(total)
            backend.elementwise.write(ADD.value, (place, grad.values), (place,))
        else:
            if grad.shape != ghost.shape:
                grad = backend.sum_to(grad, ghost.shape)
            total = grad if total is None else backend.elementwise.map(ADD.value, (total, grad), grad.shape, grad.dtype)
        self._totals[ghost] = total
