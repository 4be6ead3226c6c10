"""Learning-rate schedules: functions from the number of steps taken so far to a factor on the learning rate."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from typedtensor._core.context import refuse
from typedtensor._dtypes import float64
from typedtensor._ops import _checks
from typedtensor._ops.interop import tensor
from typedtensor._ops.mutable import buffer
from typedtensor._tensor import AnyTensor, Tensor
from typedtensor.optim import _settings

Schedule = Callable[[int], float]


def checked(name: str, schedule: Schedule | None) -> Schedule | None:
    if schedule is not None and not callable(schedule):
        raise TypeError(f"{name} must be a function from the step to a factor, not {type(schedule).__name__}")
    return schedule


@dataclass(frozen=True)
class Warmup:
    """Rises in a line to 1 over `steps` steps. The schedule `then` takes over from there, at its own step 0.

    >>> [optim.Warmup(4, then=optim.StepDecay(1, 0.5))(step) for step in range(6)]
    [0.25, 0.5, 0.75, 1.0, 1.0, 0.5]
    """

    steps: int
    then: Schedule | None = None

    def __post_init__(self) -> None:
        _settings.count("Warmup: steps", self.steps, least=0)
        checked("Warmup: then", self.then)

    def __call__(self, step: int) -> float:
        if step < self.steps:
            return (step + 1) / self.steps
        return 1.0 if self.then is None else self.then(step - self.steps)


@dataclass(frozen=True)
class StepDecay:
    """Falls by the factor `gamma` after every `step_size` steps.

    >>> [optim.StepDecay(2, 0.5)(step) for step in range(5)]
    [1.0, 1.0, 0.5, 0.5, 0.25]
    """

    step_size: int
    gamma: float = 0.1

    def __post_init__(self) -> None:
        _settings.count("StepDecay: step_size", self.step_size)
        _settings.non_negative("StepDecay: gamma", self.gamma)

    def __call__(self, step: int) -> float:
        return math.pow(self.gamma, step // self.step_size)


@dataclass(frozen=True)
class CosineDecay:
    """Falls from 1 to `final` along half a cosine wave over `steps` steps, and stays there.

    >>> [optim.CosineDecay(2)(step) for step in range(4)]
    [1.0, 0.5, 0.0, 0.0]
    """

    steps: int
    final: float = 0.0

    def __post_init__(self) -> None:
        _settings.count("CosineDecay: steps", self.steps)
        _settings.non_negative("CosineDecay: final", self.final)

    def __call__(self, step: int) -> float:
        return _along_cosine(1, self.final, step / self.steps)


@dataclass(frozen=True)
class OneCycle:
    """Rises from 1 / `div_factor` to 1 in the first `pct_start` of `steps`, and falls to `final_div_factor` times less
    than it started at, each along half a cosine wave. So `lr` is the peak.

    >>> [round(optim.OneCycle(5, pct_start=0.4, div_factor=4, final_div_factor=25)(step), 2) for step in range(6)]
    [0.25, 1.0, 0.75, 0.26, 0.01, 0.01]
    """

    steps: int
    pct_start: float = 0.3
    div_factor: float = 25.0
    final_div_factor: float = 1e4

    def __post_init__(self) -> None:
        _settings.count("OneCycle: steps", self.steps)
        _settings.fraction("OneCycle: pct_start", self.pct_start)
        _settings.positive("OneCycle: div_factor", self.div_factor)
        _settings.positive("OneCycle: final_div_factor", self.final_div_factor)

    def __call__(self, step: int) -> float:
        peak, first = self.pct_start * self.steps - 1, 1 / self.div_factor
        if step < peak:
            return _along_cosine(first, 1, step / peak)
        return _along_cosine(1, first / self.final_div_factor, (step - peak) / (self.steps - 1 - peak))


def _along_cosine(start: float, end: float, progress: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * min(progress, 1.0))) / 2


class ReduceOnPlateau:
    """Falls by `factor`, down to `floor`, when more than `patience` reports in a row bring no improvement.

    An improvement beats the best so far by the share `threshold` of it. After a fall, `cooldown` reports do not count.
    A checkpoint of the optimizer holds its state.

    >>> plateau = optim.ReduceOnPlateau(factor=0.5, patience=1)
    >>> optimizer = optim.SGD(nn.Linear(1, 1).parameters(), lr=1.0, schedule=plateau)
    >>> for validation_loss in (3.0, 2.0, 2.5, 2.0):
    ...     plateau.report(validation_loss)
    >>> optimizer.scheduled_lr
    0.5
    """

    def __init__(
        self,
        mode: Literal["min", "max"] = "min",
        factor: float = 0.1,
        patience: int = 10,
        *,
        threshold: float = 1e-4,
        cooldown: int = 0,
        floor: float = 0.0,
    ) -> None:
        self._sign = 1 if _checks.choice("ReduceOnPlateau", "mode", mode, "min", "max") == "min" else -1
        self._factor = _settings.fraction("ReduceOnPlateau: factor", factor)
        self._patience = _settings.count("ReduceOnPlateau: patience", patience, least=0)
        self._threshold = _settings.fraction("ReduceOnPlateau: threshold", threshold)
        self._cooldown = _settings.count("ReduceOnPlateau: cooldown", cooldown, least=0)
        self._floor = _settings.fraction("ReduceOnPlateau: floor", floor)
        # The factor now, the best report times the sign, the reports since then, and those of cooldown that are left.
        self._state: AnyTensor = buffer(tensor([1.0, math.inf, 0.0, 0.0], dtype=float64))

    def report(self, metric: float | Tensor[tuple[()], Any, Any, Any]) -> None:
        """Give the latest value of what is watched, such as an epoch's validation loss. NaN is no improvement."""
        refuse("ReduceOnPlateau.report cannot be called", "Call it outside.")
        value = self._sign * _checks.number("report", metric.item() if isinstance(metric, Tensor) else metric)
        scale, best, waited, cooling = self._state.tolist()
        waited += 1
        if value < (best if math.isinf(best) else best - abs(best) * self._threshold):
            best, waited = value, 0
        if cooling:
            cooling, waited = cooling - 1, 0
        if waited > self._patience:
            scale, waited, cooling = max(scale * self._factor, self._floor), 0, self._cooldown
        self._state.assign(tensor([scale, best, waited, cooling], dtype=float64))

    def __call__(self, step: int) -> float:
        return float(self._state.tolist()[0])


def state_of(schedule: Schedule | None) -> dict[str, AnyTensor]:
    """What a checkpoint needs beside the count of steps."""
    if isinstance(schedule, Warmup):
        return state_of(schedule.then)
    return {"plateau": schedule._state} if isinstance(schedule, ReduceOnPlateau) else {}
