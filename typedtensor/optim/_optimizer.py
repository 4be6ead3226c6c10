"""What every optimizer does around its rule."""

from __future__ import annotations

import dis
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, TypedDict

from typedtensor import _rules
from typedtensor._core.context import Numbers, change, context, each_call, refuse, watch, will_change
from typedtensor._core.primitive import Value
from typedtensor._core.tensor import Data
from typedtensor._core.variables import copied, count_writes, writable, write
from typedtensor._devices import Device
from typedtensor._errors import DeviceError, TapeError
from typedtensor._gradients import Gradients, differentiate
from typedtensor._interrupts import uninterrupted
from typedtensor._kernels.buffer import Buffer
from typedtensor._kernels.expr import Formula
from typedtensor._kernels.formulas import COPY
from typedtensor._ops import _checks
from typedtensor._rules import pytorch_names
from typedtensor._tensor import AnyTensor, Tensor
from typedtensor._types import NoTape, Traced, Weight
from typedtensor.nn._batch_norm import statistics_beside
from typedtensor.optim import _repairs, _schedules, _settings
from typedtensor.optim._groups import Parameters, grouped
from typedtensor.optim._loss_scale import DynamicScale, Scaler
from typedtensor.optim._matrix_rules import MatrixRule
from typedtensor.optim._rules import Rule
from typedtensor.optim._schedules import Schedule
from typedtensor.optim._slot import Slot
from typedtensor.optim._state import State
from typedtensor.optim._update import Update, Write


def _prepare(device: Device, formula: Formula, operands: Sequence[Value], outputs: Sequence[Value]) -> None:
    device._backend.elementwise.prepare(formula, operands, outputs)


class Options(TypedDict, total=False):
    """The keywords that every optimizer takes. `Optimizer` describes them."""

    schedule: Schedule | None
    decoupled_weight_decay: bool
    loss_scale: float | DynamicScale | None
    weight_limit: float | None
    repair_gradients: bool
    repair_weights: bool


class Optimizer:
    """The base of `SGD`, `Adam` and the others, each of which takes these keywords too.

    With a `Rule` of your own, it is an optimizer of your own.

    | keyword | meaning |
    | --- | --- |
    | `schedule` | a function from the number of steps so far to a factor on `lr` |
    | `decoupled_weight_decay` | shrink the weight by `lr * weight_decay`, in place of adding to its gradient |
    | `loss_scale` | a number or a `DynamicScale`, for half precision. A step that overflows is skipped |
    | `weight_limit` | clamp each weight to [-limit, limit] after the step |
    | `repair_gradients` | take a NaN or infinite gradient as 0 |
    | `repair_weights` | before the step, set a NaN or infinite weight at flat index i to 1 / (i + 1) |
    """

    # So that setting what does not exist, such as `learning_rate`, is an error.
    __slots__ = (
        *("__weakref__", "_factor_count", "_lr", "_may_skip", "_misplaced", "_moves", "_repairs", "_rule"),
        *("_queued", "_scaler", "_schedule", "_slots", "_steps", "_weight_decay"),
    )

    def __init_subclass__(cls, **options: object) -> None:
        super().__init_subclass__(**options)
        # A constructor that assigns `self.weight_decay`, and does not just pass it on, keeps an attribute of its own
        # and applies that itself. Our property would apply it a second time.
        code = getattr(vars(cls).get("__init__"), "__code__", None)
        if code and "weight_decay" in code.co_names and "weight_decay" not in vars(cls):
            stored = [each.argval for each in dis.get_instructions(code) if each.opname == "STORE_ATTR"]
            if "weight_decay" in stored:
                setattr(cls, "weight_decay", pytorch_names.Missing("weight_decay", "It has not been set."))  # noqa: B010

    def __init__(
        self,
        parameters: Parameters,
        rule: Rule,
        lr: float,
        weight_decay: float = 0.0,
        *,
        schedule: Schedule | None = None,
        decoupled_weight_decay: bool = False,
        loss_scale: float | DynamicScale | None = None,
        weight_limit: float | None = None,
        repair_gradients: bool = False,
        repair_weights: bool = False,
    ) -> None:
        refuse("an optimizer cannot be made", "Make it once, outside.")
        name = type(self).__name__
        if not isinstance(rule, Rule):
            raise TypeError(f"{name}: expected an optim.Rule, got {type(rule).__name__}")
        if isinstance(rule, MatrixRule) and decoupled_weight_decay is False:
            raise ValueError(f"{name}: its weight decay is always decoupled")
        members = grouped(name, parameters)
        device = members[0][0].device
        self.lr = lr
        self._rule = rule
        self._factor_count = len(rule.factors(1.0))
        self._schedule = _schedules.checked("schedule", schedule)
        self._steps = 0
        self._moves = 0  # how often the state has changed its memory, or the updates their formulas
        self._misplaced = False
        self._weight_decay = _settings.non_negative("weight_decay", weight_decay)
        self._scaler = None
        if loss_scale is not None:
            self._scaler = Scaler(loss_scale, device, statistics_beside(x for x, _ in members))
        repair_gradients = _settings.switch("repair_gradients", repair_gradients)
        if repair_gradients and isinstance(loss_scale, DynamicScale):
            raise ValueError(f"{name}: repair_gradients would hide the overflows that a DynamicScale adapts to")
        self._may_skip = loss_scale is not None and not repair_gradients
        shared = Update(
            rule,
            members[0][0].dtype,
            self._weight_decay > 0,
            _settings.switch("decoupled_weight_decay", decoupled_weight_decay),
            None if weight_limit is None else _settings.positive("weight_limit", weight_limit),
            repair_gradients,
            _settings.switch("repair_weights", repair_weights),
            self._may_skip,
        )
        repairs = {"repaired_gradients": repair_gradients, "repaired_weights": repair_weights}
        self._repairs = {kind: _repairs.new_counter(device) for kind, wanted in repairs.items() if wanted}
        if (self._scaler or self._repairs) and any(x.device is not device for x, _ in members):
            raise DeviceError(f"{name}: a loss scale or a repair needs all the parameters on one device")
        self._queued = [each for each in dict.fromkeys(x.device for x, _ in members) if each._backend.memory.runs_ahead]
        self._slots = [
            Slot(x, group._lr_scale, group._weight_decay, shared._replace(dtype=x.dtype)) for x, group in members
        ]

    @property
    def weight_decay(self) -> float:
        """That of the parameters whose group has none of its own. It may be set between steps.

        A subclass whose `__init__` assigns this name has an ordinary attribute in its place.
        """
        watch(self, "_weight_decay")
        return self._weight_decay

    @weight_decay.setter
    def weight_decay(self, weight_decay: float) -> None:
        refuse("optimizer.weight_decay cannot be set", "Set it outside.")
        weight_decay = _settings.non_negative("weight_decay", weight_decay)
        will_change(self, *self._slots)
        with uninterrupted():
            if (weight_decay > 0) != (self._weight_decay > 0):
                for slot in self._slots:
                    slot.use(slot.update._replace(decays=weight_decay > 0))
                change(self, "_moves", self._moves + 1)
            self._weight_decay = weight_decay

    @property
    def lr(self) -> float:
        """The learning rate, before the schedule and a group's scale. It may be set at any time."""
        _refuse_reading("lr")
        return self._lr

    @lr.setter
    def lr(self, lr: float) -> None:
        each_call(partial(self._set_lr, _settings.non_negative("lr", lr)), changes=[self])

    def _set_lr(self, lr: float) -> Numbers:
        self._lr = lr
        return ()

    @property
    def scheduled_lr(self) -> float:
        """The learning rate of the next step: `lr` times the schedule's factor."""
        _refuse_reading("scheduled_lr")
        if self._schedule is None:
            return self._lr
        return self._lr * _settings.non_negative("the schedule's factor", self._schedule(self._steps))

    @property
    def steps(self) -> int:
        """How many steps have been asked for, skipped ones included. This is where the schedule stands."""
        _refuse_reading("steps")
        return self._steps

    @property
    def loss_scale(self) -> float:
        """What the loss is multiplied by now."""
        return self._scaler.scale.item() if self._scaler else 1.0

    @property
    def skipped_steps(self) -> int:
        """How many steps the loss scale has skipped because a gradient overflowed."""
        return int(self._scaler.skipped) if self._scaler else 0

    @property
    def repaired_gradients(self) -> int:
        """How many elements of gradients `repair_gradients` has taken as 0."""
        return int(self._repairs.get("repaired_gradients", 0))

    @property
    def repaired_weights(self) -> int:
        """How many elements of parameters `repair_weights` has replaced."""
        return int(self._repairs.get("repaired_weights", 0))

    def backward(
        self, loss: Tensor[tuple[()], Any, Any, Traced] | Tensor[tuple[()], Any, Any, Weight], retain: bool = False
    ) -> Gradients:
        """The gradients of this optimizer's parameters alone, to add up or clip before `step`.

        A loss scale is applied for the pass and taken out again, so these are the true gradients.

        >>> w = nn.parameter(tt.tensor([3.0, 4.0]))
        >>> optim.SGD([w], lr=0.1, loss_scale=1024).backward((w * w).sum())[w].tolist()
        [6.0, 8.0]
        """
        return self._gradients("backward", loss, retain)

    def backward_step(self, loss: Tensor[tuple[()], Any, Any, Traced] | Tensor[tuple[()], Any, Any, Weight]) -> None:
        """`step(backward(loss))`. No gradient is computed that this optimizer does not need.

        >>> w = nn.parameter(tt.tensor([2.0]))
        >>> optim.SGD([w], lr=0.25).backward_step((w * w).sum())
        >>> w.tolist()
        [1.0]
        """
        self._step("backward_step", self._gradients("backward_step", loss, False))

    def step(self, grads: Gradients) -> None:
        """Update each parameter that has a gradient and is not frozen.

        >>> w = nn.parameter(tt.tensor([2.0]))
        >>> optim.SGD([w], lr=0.25).step((w * w).sum().backward())
        >>> w.tolist()
        [1.0]
        """
        if not isinstance(grads, Gradients):
            hint = ". For a loss, call backward_step(loss)" if isinstance(grads, Tensor) else ""
            raise TypeError(f"step: expected the Gradients from loss.backward(), got {type(grads).__name__}{hint}")
        self._step("step", grads)

    def _gradients(self, op: str, loss: AnyTensor, retain: bool) -> Gradients:
        if self._misplaced:
            raise _state_is_away(op)
        wanted = {slot.parameter._ghost for slot in self._slots if slot.parameter._ghost}
        if self._scaler:
            return self._scaler.gradients(op, loss, wanted, retain)
        return differentiate(op, loss, wanted, retain)

    def _step(self, op: str, gradients: Gradients) -> None:
        if self._misplaced:
            raise _state_is_away(op)
        slots, grads, found = [], [], gradients._buffers
        needs_kernels = False
        for slot in self._slots:
            ghost = slot.parameter._ghost  # None while it is frozen
            if ghost in found:
                grad = found[ghost]
                if not isinstance(grad, Buffer):
                    grad = grad.buffer(op)
                slots.append(slot)
                grads.append(grad)
                needs_kernels = needs_kernels or slot.built_for != (grad.dtype, grad.strides, grad.offset)
        if not slots:
            raise TapeError(_rules.no_gradients_at_all(op))

        if self._queued:
            each_call(self._check)
        # Whatever needs memory or a new kernel comes first, so that a failure leaves the model as it was.
        skip = self._scaler.overflowed(grads) if self._scaler and self._may_skip else None
        repairs = self._count_repairs(slots, grads) if self._repairs else ()
        states: list[list[Data]] = []
        if isinstance(self._rule, MatrixRule):
            for place, slot in enumerate(slots):
                grads[place], state = slot.transformed(self._rule, grads[place])
                states.append(state)
            needs_kernels = True
        count = len(slots) * (2 if self._may_skip else 2 + self._factor_count)
        if needs_kernels and context.capture is None:  # a capture builds all of its kernels before it runs one
            with self._together(only_prepares=True):
                self._write(slots, grads, states, (0.0,) * count, skip, repairs, _prepare)
            for slot, grad in zip(slots, grads, strict=True):
                slot.built_for = (grad.dtype, grad.strides, grad.offset)
        watch(self, "_moves")
        with uninterrupted():
            for slot in slots:
                writable(slot.parameter)
            numbers = each_call(partial(self._advance, slots), (float,) * count, (self, *slots))
            if not self._queued or context.capture is not None:
                self._write(slots, grads, states, numbers, skip, repairs, write)
                return
            with self._together(only_prepares=False):
                self._write(slots, grads, states, numbers, skip, repairs, write)
            count_writes(id(x.memory) for slot in slots if isinstance(x := slot.parameter._data, Buffer))

    def _check(self) -> Numbers:
        """A GPU reports a bad index late, and the gradients that came of it must not reach the model."""
        for device in self._queued:
            device._backend.memory.check()
        return ()

    @contextmanager
    def _together(self, only_prepares: bool) -> Iterator[None]:
        with ExitStack() as stack:
            for device in self._queued:
                stack.enter_context(device._backend.elementwise.together(only_prepares))
            yield

    def _write(
        self,
        slots: Sequence[Slot],
        grads: Sequence[Buffer],
        states: Sequence[Sequence[Data]],
        numbers: Numbers,
        skip: Data | None,
        repairs: Sequence[tuple[AnyTensor, Data]],
        write: Write,
    ) -> None:
        width = len(numbers) // len(slots)
        for place, slot in enumerate(slots):
            slot.write(grads[place], numbers[place * width : (place + 1) * width], skip, write)
            if states:
                slot.write_matrix_state(states[place], skip, write)
        if self._scaler and skip is not None:
            self._scaler.record(skip, write)
        for counter, total in repairs:
            write(counter._device, COPY, (total,), (counter._data,))

    def _count_repairs(self, slots: Sequence[Slot], grads: Sequence[Buffer]) -> list[tuple[AnyTensor, Data]]:
        checked: dict[str, Sequence[Data]] = {
            "repaired_gradients": grads,
            "repaired_weights": [slot.parameter._data for slot in slots],
        }
        return [(counter, _repairs.counted(counter, checked[kind])) for kind, counter in self._repairs.items()]

    def _advance(self, slots: Sequence[Slot]) -> Numbers:
        """Count a step, and give each slot's learning rate, weight decay and, if the host knows them, factors."""
        lr = self.scheduled_lr
        self._steps += 1
        numbers: list[float] = []
        steps = 0
        factors: Numbers = ()
        for slot in slots:
            numbers += (lr * slot.lr_scale, self._weight_decay if slot.own_decay is None else slot.own_decay)
            if self._may_skip:
                continue
            slot.steps += 1
            if slot.steps != steps:  # nearly always, every parameter is at the same step
                steps = slot.steps
                factors = self._rule.factors(steps)
            numbers += factors
        return tuple(numbers)

    def state_dict(self) -> dict[str, Tensor[Any, Any, Any, NoTape]]:
        """A snapshot of all that changes in training. A parameter's entries go by its place in the optimizer.

        >>> list(optim.Adam([nn.parameter(tt.ones((2,)))]).state_dict())
        ['lr', 'steps', 'state.0.exp_avg', 'state.0.exp_avg_sq', 'state.0.step']
        """
        return {name: x.detach() for name, x in State(self).tensors.items()}

    def load_state_dict(self, state: Mapping[str, Tensor[Any, Any, Any, Any]]) -> None:
        """Take over a `state_dict` from any device: all of it, or none if some entry does not fit."""
        own = State(self)
        own.apply(own.match(state))

    def move_state(self, device: Device) -> None:
        """Move the state in place, to free the parameters' device for a while. It must be back before the next step."""
        device = _checks.device_or_cpu("move_state", device)
        if len({slot.parameter.device for slot in self._slots}) > 1:
            raise DeviceError("move_state: the parameters are on several devices, so the state could not come back")
        tensors = [x for x in State(self).on_device if x.device is not device]
        moved = [copied(x.to(device)._data, device) for x in tensors]
        will_change(self, *tensors)
        with uninterrupted():
            for x, data in zip(tensors, moved, strict=True):
                x._data, x._device = data, device
            change(self, "_moves", self._moves + bool(tensors))
            self._misplaced = any(slot.parameter.device is not device for slot in self._slots)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self._slots)} parameters, lr={self._lr}, at step {self._steps}>"

    pytorch_names.advise(locals(), pytorch_names.OPTIMIZER)


def _refuse_reading(name: str) -> None:
    refuse(f"optimizer.{name} cannot be read", "It would stay as it is now. Use a schedule, or read it outside.")


def _state_is_away(op: str) -> DeviceError:
    return DeviceError(f"{op}: the optimizer's state is not on its parameters' device. Call move_state(device) first.")
