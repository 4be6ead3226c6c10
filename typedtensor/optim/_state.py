"""An optimizer's state as named tensors, to save or to overwrite."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from typedtensor._core.context import will_change
from typedtensor._dtypes import float64, int64
from typedtensor._interrupts import uninterrupted
from typedtensor._ops.interop import tensor
from typedtensor._ops.mutable import buffer
from typedtensor._tensor import AnyTensor
from typedtensor.nn import _state as loading
from typedtensor.optim import _schedules, _settings

if TYPE_CHECKING:
    from typedtensor.optim._optimizer import Optimizer


class State:
    """The optimizer's own tensors, and stand-ins for the numbers that it keeps in Python.

    `names` has one name for each parameter. Without it, they go by their places.
    """

    def __init__(self, optimizer: Optimizer, names: Sequence[str] | None = None) -> None:
        self._optimizer = optimizer
        self._lr: AnyTensor = buffer(tensor(optimizer.lr, dtype=float64))
        self._steps = _count(optimizer.steps)
        self._slot_steps = [_count(slot.steps) for slot in optimizer._slots]

        self.tensors = {"lr": self._lr, "steps": self._steps} | optimizer._repairs
        if optimizer._scaler:
            self.tensors |= optimizer._scaler.state()
        self._schedule = _schedules.state_of(optimizer._schedule)
        self.tensors |= {f"schedule.{name}": x for name, x in self._schedule.items()}
        for place, slot in enumerate(optimizer._slots):
            own = dict(zip(slot.update.state, slot.state, strict=True)) | slot.matrix_state
            own["step"] = self._slot_steps[place] if slot.device_steps is None else slot.device_steps
            self.tensors |= {f"state.{names[place] if names else place}.{key}": x for key, x in own.items()}

    @property
    def on_device(self) -> list[AnyTensor]:
        stand_ins = {id(x) for x in (self._lr, self._steps, *self._slot_steps, *self._schedule.values())}
        return [x for x in self.tensors.values() if id(x) not in stand_ins]

    def match(self, values: Mapping[str, AnyTensor]) -> list[loading.Update]:
        """Each tensor with its new value, checked. Nothing has changed yet."""
        updates, _ = loading.match(self.tensors, values)
        self.check_numbers(values)
        return updates

    def check_numbers(self, values: Mapping[str, AnyTensor]) -> None:
        """Refuse the rates and counts that no optimizer can have had."""
        for name, own in self.tensors.items():
            if name == "loss_scale":
                _settings.positive(name, values[name].astype(own.dtype).item())
            elif name == "lr":
                _settings.non_negative(name, values[name].item())
            elif own.dtype is int64:
                _settings.count(name, values[name].item(), least=0)

    def apply(self, updates: list[loading.Update]) -> None:
        with uninterrupted():
            loading.apply(updates)
            self.adopt_numbers()

    def adopt_numbers(self) -> None:
        """Give the optimizer what has been written to the stand-ins."""
        optimizer = self._optimizer
        will_change(optimizer, *optimizer._slots)
        optimizer.lr, optimizer._steps = self._lr.item(), int(self._steps)
        for slot, steps in zip(optimizer._slots, self._slot_steps, strict=True):
            slot.steps = int(steps)


def _count(number: int) -> AnyTensor:
    return buffer(tensor(number, dtype=int64))
