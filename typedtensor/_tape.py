"""The tape: ghosts of tensors, the steps that link them, and the backward pass. It knows no op.

There is no tape object. Each traced tensor points to its ghost, and each ghost to the ghosts that it was computed
from, so tapes merge by meeting, and dropping the last tensor frees its history with no help from the cyclic collector.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from itertools import count
from operator import attrgetter
from typing import NamedTuple, Protocol

from typedtensor import _rules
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

    version: float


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
        reads: Sequence[tuple[Versioned, float]] = (),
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
    seed = scale or loss.device._backend.full(loss.shape, 1.0, loss.dtype)
    totals = {loss: loss.device._backend.reshape(seed, loss.shape)}
    owned: set[Ghost] = set()
    found: dict[Ghost, Buffer] = {}
    for ghost, needs in reversed(steps.items()):
        grad = totals.pop(ghost)
        if ghost in kept:
            found[ghost] = grad
        backward = ghost.backward
        if backward is None or not needs:
            continue
        if not retain:
            ghost.backward = None
        parts = backward(ghost.device._backend, grad, needs)
        for place, source in enumerate(ghost.inputs):
            if source is None or not needs[place]:
                continue
            part = parts[place]
            if type(part) is Buffer and part.shape == source.shape and source not in totals:
                totals[source] = part
            else:
                assert part is not None
                totals[source] = _added(source, totals.get(source), part, owned)
    return found


def _plan(loss: Ghost, wanted: Container[Ghost] | None) -> tuple[dict[Ghost, Sequence[bool]], set[Ghost]]:
    """The ghosts between the loss and those to keep, in order of recording, each with the inputs that it must serve.

    Every check happens here, so a pass that is refused has freed nothing. The loops are plain ones, because this runs
    for every op and a comprehension costs as much as a call.
    """
    history, seen = [loss], {loss}
    for ghost in history:
        for source in ghost.inputs:
            if source is not None and source not in seen:
                seen.add(source)
                history.append(source)
    history.sort(key=attrgetter("order"))

    steps: dict[Ghost, Sequence[bool]] = {}
    kept: set[Ghost] = set()
    for ghost in history:
        if ghost.watched and (wanted is None or ghost in wanted):
            kept.add(ghost)
            steps[ghost] = ()
        needs = []
        for source in ghost.inputs:
            needs.append(source in steps)
        if True in needs:
            if ghost.backward is None:
                raise TapeError(_rules.freed_tape())
            for parameter, version in ghost.reads:
                if parameter.version != version:
                    raise TapeError(_rules.stale_tape())
            steps[ghost] = needs
    return steps, kept


def _added(ghost: Ghost, total: Buffer | None, grad: Buffer | Part, owned: set[Ghost]) -> Buffer:
    """A ghost's gradient so far, plus `grad`. Nothing else refers to the totals in `owned`, so they may be changed."""
    backend = ghost.device._backend
    if not isinstance(grad, Part):
        grad = backend.sum_to(grad, ghost.shape)
        return grad if total is None else backend.elementwise.map(ADD.value, (total, grad), grad.shape, grad.dtype)
    if total is None:
        total = backend.full(ghost.shape, 0.0, ghost.dtype)
    elif ghost not in owned:
        total = backend.copy(total)
    owned.add(ghost)
    place = grad.select(total)
    backend.elementwise.write(ADD.value, (place, grad.values), (place,))
    return total
