"""Scales the loss, so that small gradients survive half precision. All of it runs on the device."""

from collections.abc import Container, Iterable
from dataclasses import dataclass
from math import nan

from typedtensor._core.primitives.run import Run
from typedtensor._core.tape import Ghost
from typedtensor._core.tensor import Data, new_tensor
from typedtensor._core.variables import writable, write
from typedtensor._devices import Device
from typedtensor._dtypes import bool_, float16, float32, int64
from typedtensor._gradients import Gradients, check_loss, differentiate
from typedtensor._kernels.expr import Expr, Formula, isfinite, maximum, minimum, where
from typedtensor._kernels.formulas import MINIMUM, SUM
from typedtensor._kernels.records import Pointwise
from typedtensor._ops.creation import full
from typedtensor._ops.mutable import buffer
from typedtensor._tensor import AnyTensor
from typedtensor.optim import _settings
from typedtensor.optim._update import Write

# Without bounds, a long run of overflows would end at 0 and a run without any at infinity, never to recover.
_LOWEST, _HIGHEST = 2.0**-14, 2.0**32
_HIGHEST_FOR_FLOAT16 = 2.0**15


@dataclass(frozen=True)
class DynamicScale:
    """A loss scale that halves when a step overflows, and doubles after `growth_interval` steps that do not.

    >>> model = nn.Linear(4, 2).astype(tt.float16)
    >>> optim.Adam(model.parameters(), loss_scale=optim.DynamicScale()).loss_scale
    32768.0
    """

    initial: float = 2.0**15
    growth_interval: int = 2000

    def __post_init__(self) -> None:
        _checked("DynamicScale: initial", self.initial)
        _settings.count("DynamicScale: growth_interval", self.growth_interval)


def _checked(name: str, scale: float) -> float:
    if not _LOWEST <= _settings.positive(name, scale) <= _HIGHEST:
        raise ValueError(f"{name} must be between 2**-14 and 2**32, not {scale}")
    return float(scale)


def _adapt(scale: Expr, streak: Expr, overflow: Expr, interval: Expr) -> tuple[Expr, Expr]:
    grows = streak + 1 >= interval
    scale = where(overflow, maximum(scale / 2, _LOWEST), where(grows, minimum(scale * 2, _HIGHEST), scale))
    return scale, where(overflow | grows, 0, streak + 1)


_ADAPT = Formula(_adapt)
# An overflow becomes NaN, since clipping by value would hide an infinity.
_UNSCALE = Pointwise(lambda grad, scale: where(isfinite(grad), grad / scale, nan))
_OR_NOT_FINITE = Pointwise(lambda total, found: found | ~isfinite(total))
_KEEP_OR_RESTORE = Formula(lambda now, before, overflow: (where(overflow, before, now),) * 2)
_COUNT = Formula(lambda count, happened: where(happened, count + 1, count))


class Scaler:
    """The state of a fixed or dynamic loss scale."""

    def __init__(self, setting: float | DynamicScale, device: Device, statistics: list[AnyTensor]) -> None:
        if isinstance(setting, str | bool):
            raise TypeError(f"loss_scale must be a number or optim.DynamicScale(), not {setting!r}")
        self.dynamic = setting if isinstance(setting, DynamicScale) else None
        initial = setting.initial if isinstance(setting, DynamicScale) else _checked("loss_scale", setting)
        self.scale: AnyTensor = buffer(full((), initial, dtype=float32, device=device))
        self.streak: AnyTensor = buffer(full((), 0, dtype=int64, device=device))
        self.skipped: AnyTensor = buffer(full((), 0, dtype=int64, device=device))

        self._statistics = statistics
        self._back_up()

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        self._back_up()

    def _back_up(self) -> None:
        for x in self._statistics:
            assert x._variable is not None
            if x._variable.backup is None:
                x._variable.backup = buffer(x)
            x._variable.backup.assign(x)

    def state(self) -> dict[str, AnyTensor]:
        return {"loss_scale": self.scale, "steps_at_scale": self.streak, "skipped_steps": self.skipped}

    def gradients(self, op: str, loss: AnyTensor, wanted: Container[Ghost], retain: bool) -> Gradients:
        """The gradients of the scaled loss, with the scale taken out again in float32 or wider."""
        check_loss(op, loss)
        device = self.scale._device
        if loss.dtype is float16:
            # The scale is the loss's own gradient, so a larger one would overflow on every step.
            write(device, MINIMUM.value, (self.scale._data, _HIGHEST_FOR_FLOAT16), (self.scale._data,))
        scale = new_tensor(self.scale._data, device).astype(loss.dtype)
        scaled = differentiate(op, loss, wanted, retain, scale.to(loss.device)._data)
        return scaled._each(_UNSCALE, scaled._buffers, scale._data)

    def overflowed(self, grads: Iterable[Data]) -> Data:
        """Whether any gradient holds a NaN or an infinity, which its sum then does too."""
        run = Run.on_buffers(self.scale._device)
        found: Data = run.full((), 0, bool_)
        for grad in grads:
            total = run.reduce(SUM, grad, tuple(range(len(grad.shape)))) if grad.shape else grad
            found = run.map(_OR_NOT_FINITE, run.reshape(total, ()), found, dtype=bool_)
        return found

    def record(self, overflow: Data, write: Write) -> None:
        """Note how a step went. One that is skipped takes back what its batches did to the running statistics."""
        for x in self._statistics:
            assert x._variable is not None and x._variable.backup is not None
            both = (writable(x), x._variable.backup._data)
            write(x._device, _KEEP_OR_RESTORE, (*both, overflow), both)
        write(self.scale._device, _COUNT, (self.skipped._data, overflow), (self.skipped._data,))
        if self.dynamic:
            state = (self.scale._data, self.streak._data)
            write(self.scale._device, _ADAPT, (*state, overflow, self.dynamic.growth_interval), state)
