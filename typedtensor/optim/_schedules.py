"""Learning-rate schedules: functions from the number of steps taken so far to a factor on the learning rate."""

import math
from collections.abc import Callable
from dataclasses import dataclass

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
        progress = min(step / self.steps, 1.0)
        return self.final + (1 - self.final) * (1 + math.cos(math.pi * progress)) / 2
