"""The backward pass. It knows no op: each step is its primitive's `vjp`."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping, Sequence
from functools import partial
from math import prod

from typedtensor import _rules
from typedtensor._core.apply import compute
from typedtensor._core.context import context
from typedtensor._core.primitive import NUMBERS, Part, Primitive, Spec, Value, Wanted
from typedtensor._core.primitives.layout import PLACE, whole
from typedtensor._core.primitives.run import Run
from typedtensor._core.tape import Ghost, history, let_go
from typedtensor._core.tensor import new_tensor
from typedtensor._devices import Device
from typedtensor._errors import TapeError
from typedtensor._kernels.backend import Backend
from typedtensor._kernels.formulas import ADD
from typedtensor._rules.dims import Dynamic
from typedtensor._rules.tapes import TRACED

# A ghost's primitive, settings and places, and what is wanted.
_Step = tuple[Primitive, object, tuple[int, ...], Wanted]


def gradients(
    seeds: Mapping[Ghost, Value],
    wanted: Container[Ghost] | None,
    retain: bool,
    state: int | None = None,
    ends: Container[Ghost] = (),
) -> dict[Ghost, Value]:
    """From the gradients of some ghosts, to those of the `wanted` ones, or of all that are watched.

    They are buffers, or tensors if a `state` is given for those. Only `TRACED` ones can be differentiated again.
    """
    steps, kept, borders = _plan(seeds, wanted, ends)
    if context.dry_run is not None:
        context.dry_run.backward_passes += 1
    run_on = Run.on_buffers if state is None else partial(Run.on_tensors, "grad", state=state)
    is_direct = state is None and context.capture is None
    totals = dict(seeds)
    parts: dict[Ghost, _Parts] = {}
    found: dict[Ghost, Value] = {}
    for ghost, needs in reversed(steps.items()):
        grad = totals.pop(ghost, None)
        if parts and ghost in parts:
            grad = parts.pop(ghost).added_to(grad)
        if ghost in kept:
            found[ghost] = run_on(ghost.device).full(ghost.shape, 0, ghost.dtype) if grad is None else grad
        if grad is None or not needs:
            continue

        primitive, saved = ghost.primitive, ghost.saved
        assert primitive is not None and saved is not None
        while callable(saved):
            saved = saved()
        ghost.saved = saved if retain else None
        step = (primitive, ghost.settings, ghost.places, needs)
        if is_direct and primitive.cacheable:
            grads = ghost.device._backend.run(_step_kernel, step, (grad, *saved))
        elif state is not None:
            grads = _vjp(run_on(ghost.device), step, grad, _as_tensors(ghost, saved, state))
        elif primitive.backward is not None:
            grads = compute(ghost.device, FUSED_BACKWARD, step, grad, *saved)
        else:
            grads = _vjp(_unchecked(ghost.device), step, grad, saved)

        place = -1
        for grad in grads:  # with no `zip` or `enumerate`, which cost as much as a small kernel
            place += 1
            if grad is None or (source := ghost.inputs[place]) is None:
                continue
            if type(grad) is Part:
                pending = parts.get(source) or parts.setdefault(source, _Parts(run_on(source.device), source))
                if pending.add(grad):
                    totals[source] = parts.pop(source).added_to(totals.get(source))
            elif source in totals:
                totals[source] = run_on(source.device).map(ADD, totals[source], grad, dtype=grad.dtype)
            else:
                totals[source] = grad
    for ghost, place in () if retain else borders:
        if steps.get(ghost) and ghost.saved is None:
            let_go(ghost, place)
    return found


def _plan(
    roots: Mapping[Ghost, Value], wanted: Container[Ghost] | None, ends: Container[Ghost]
) -> tuple[dict[Ghost, Wanted], set[Ghost], list[tuple[Ghost, int]]]:
    """The ghosts between the roots and those to keep, in order of recording, each with the inputs that it must serve.

    Then those to keep, and each input with a history that the pass leaves out, as a ghost and a place.
    Every check happens here, so a pass that is refused has freed nothing.
    """
    steps: dict[Ghost, Wanted] = {}
    kept: set[Ghost] = set()
    borders: list[tuple[Ghost, int]] = []
    for ghost in history(roots, ends):
        if ghost.watchers is not None if wanted is None else ghost in wanted:
            kept.add(ghost)
            steps[ghost] = ()
        if ends and ghost in ends:
            continue
        needs: list[object] = []
        is_needed = False
        for source in ghost.inputs:
            if source in steps:
                needs.append(source.spec)
                is_needed = True
            else:
                if source is not None and source.primitive is not None:
                    borders.append((ghost, len(needs)))
                needs.append(None)
        if is_needed:
            if ghost.saved is None:
                raise TapeError(_rules.freed_tape())
            for _, variable, version in ghost.reads:
                if variable.version != version and not variable.is_buffer:
                    raise TapeError(_rules.stale_tape())
            steps[ghost] = needs
    return steps, kept, borders


def _vjp(run: Run, step: _Step, grad: Value, saved: Sequence[Value], fused: Backend | None = None) -> Sequence[Value]:
    """The gradient of each input that is wanted, in that input's shape and dtype."""
    primitive, settings, places, needs = step
    arguments = (settings, grad, dict(zip(places, saved, strict=True)), [x and Spec(*x) for x in needs])
    assert primitive.vjp is not None
    grads = (fused and primitive.backward and primitive.backward(fused, *arguments)) or primitive.vjp(run, *arguments)
    return tuple([_fitted(run, grad, x) if x else None for grad, x in zip(grads, arguments[3], strict=True)])


def _fitted(run: Run, grad: Value, x: Spec) -> Value:
    return grad if grad is None or type(grad) is Part else run.cast(run.sum_to(grad, x.shape), x.dtype)


def _step_kernel(backend: Backend, step: _Step, grad: Value, *saved: Value) -> Sequence[Value]:
    return _vjp(Run.on_backend(backend), step, grad, saved, backend)


# In a graph, the gradient of a primitive that has a fused kernel for it is one node.
FUSED_BACKWARD = Primitive(
    "backward",
    infer=lambda step, *_: [x and Spec(*x) for x in step[3]],
    kernel=_step_kernel,
    expand=lambda run, step, grad, *saved: _vjp(run, step, grad, saved),
)


def _unchecked(device: Device) -> Run:
    """The forward pass has checked all indices, so a graph may drop or move what a backward pass does with them."""
    capture = context.capture
    add: Callable[..., Value] = (
        partial(compute, device)
        if capture is None
        else lambda primitive, settings, *values: capture.add(device, primitive, settings, values, may_raise=False)
    )
    return Run(add, device)


def _as_tensors(ghost: Ghost, saved: Sequence[Value], state: int) -> list[Value]:
    """What a step saved, each value in its place on the tape again."""
    ghosts = dict(enumerate((*ghost.inputs, ghost))) if state == TRACED else {}
    variables = {place: variable for place, variable, _ in ghost.reads}
    tensors = []
    for place, x in zip(ghost.places, saved, strict=True):
        if x is not None and not isinstance(x, NUMBERS):
            x = new_tensor(x, ghost.device, state, ghosts.get(place))
            if place in variables:
                variables[place].lend(x)
        tensors.append(x)
    return tensors


class _Parts:
    """The gradients of one ghost's slices, which are put together once they take as much room as the whole."""

    def __init__(self, run: Run, ghost: Ghost) -> None:
        self._run, self._shape, self._room = run, ghost.shape, prod(ghost.shape)
        self._parts: list[Part] = []

    def add(self, part: Part) -> bool:
        self._parts.append(part)
        self._room -= prod(part.values.shape)
        return not isinstance(self._room, Dynamic) and self._room <= 0  # an export must not depend on this

    def added_to(self, total: Value) -> Value:
        parts = self._parts if total is None else [Part(whole(self._shape), total), *self._parts]
        regions, values = zip(*parts, strict=True)
        return self._run(PLACE, (self._shape, regions, 0), *values)
