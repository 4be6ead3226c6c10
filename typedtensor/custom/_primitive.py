"""The step that `with_gradient` puts on the tape."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, NoReturn

from typedtensor import _rules
from typedtensor._core.apply import apply
from typedtensor._core.backward import gradients
from typedtensor._core.context import context
from typedtensor._core.primitive import Primitive, Saved, Value, Wanted, like_input
from typedtensor._core.primitives.run import Run
from typedtensor._core.tensor import alias, in_state, new_tensor
from typedtensor._core.variables import detached
from typedtensor._devices import Device
from typedtensor._errors import ShapeError, TapeError
from typedtensor._ops import _checks
from typedtensor._ops.creation import zeros_like
from typedtensor._rules.tapes import PLAIN, TRACED, WEIGHT
from typedtensor._tensor import AnyTensor
from typedtensor._transforms.vmap import vmap


class _Custom(NamedTuple):
    name: str
    gradient: Callable[..., object]  # of the result's gradient, and then of the op's tensors
    devices: list[Device]


def with_own_gradient(
    name: str, gradient: Callable[..., object], result: AnyTensor, inputs: Sequence[AnyTensor]
) -> AnyTensor:
    """`result`, as if it had been computed from `inputs` by an op with this gradient."""
    settings = _Custom(name, gradient, [x._device for x in inputs])
    return apply(name, _CUSTOM, settings, alias(detached(result), WEIGHT, None), *inputs)


def _gradients(op: _Custom, grad: AnyTensor, inputs: list[AnyTensor], needs: Sequence[object]) -> list[Value]:
    """What the user's function gives, checked."""
    name, cuts = f"the gradient of {op.name}", context.cuts
    returned = op.gradient(grad, *inputs)
    grads = list(returned) if isinstance(returned, tuple | list) else [returned]
    if len(grads) != len(inputs):
        raise TypeError(f"{name}: returned {len(grads)} gradients for {len(inputs)} tensors")

    def refuse(*_: object) -> NoReturn:
        raise TapeError(
            f"{op.name}: it has only a first derivative, by backward() or tt.grad, because its gradient reads or"
            " detaches a tensor. Write the gradient with ops, or with other functions that have gradients."
        )

    def checked(place: int, x: AnyTensor) -> AnyTensor:
        found = _checks.tensor(name, grads[place])
        _checks.alike(name, x, found)
        if found.shape != x.shape:
            raise ShapeError(f"{name}: tensor {place} is {_rules.show(x.shape)}, but got {_rules.show(found.shape)}")
        if context.cuts != cuts:
            return with_own_gradient(op.name, refuse, found, [grad, *inputs])
        return in_state(found if found._variable is None else found * 1, grad._state)

    return [checked(place, x) if need else None for place, (x, need) in enumerate(zip(inputs, needs, strict=True))]


def _vjp(run: Run, op: _Custom, grad: Value, saved: Saved, wanted: Wanted) -> list[Value]:
    found = zip(saved.values(), op.devices, strict=True)
    if run.state is not None:
        inputs = [new_tensor(x._data, device, x._state, x._ghost) for x, device in found]
        return [None, *_gradients(op, in_state(grad, run.state), inputs, wanted[1:])]
    assert run.device is not None
    grads = _gradients(op, new_tensor(grad, run.device), [new_tensor(*each) for each in found], wanted[1:])
    return [None, *[None if x is None else x._data for x in grads]]


def _jvp(run: Run, op: _Custom, inputs: Sequence[Value], tangents: Sequence[Value], y: Value) -> Value:
    """The gradient is linear in the result's gradient, and its own gradient by that is the transposed map."""
    probe = zeros_like(y).trace()
    grads = _gradients(op, probe, [in_state(x, TRACED) for x in inputs[1:]], [t is not None for t in tangents[1:]])
    pairs = zip(grads, tangents[1:], strict=True)
    seeds: dict[Value, Value] = {}
    for grad, tangent in pairs:
        if grad is not None and grad._ghost is not None:
            seeds[grad._ghost] = seeds[grad._ghost] + tangent if grad._ghost in seeds else tangent
    assert probe._ghost is not None
    return gradients(seeds, {probe._ghost}, True, TRACED if y._state == TRACED else PLAIN).get(probe._ghost)


def _batch(run: Run, op: _Custom, *inputs: Value) -> Value:
    return run(_CUSTOM, op._replace(gradient=vmap(op.gradient)), *run.spread(*inputs))


# Inputs: the result, which has been computed already, and then the op's own tensors.
_CUSTOM = Primitive(
    "custom",
    infer=like_input,
    kernel=lambda backend, op, result, *inputs: result,
    saves=lambda wanted, op: tuple(range(1, len(op.devices) + 1)),
    vjp=_vjp,
    jvp=_jvp,
    batch=_batch,
    cacheable=False,
)
