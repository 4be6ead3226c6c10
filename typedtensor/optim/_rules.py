"""Each optimizer's arithmetic for one element, as in PyTorch. `_update` makes a kernel's formula of it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from typedtensor._kernels.expr import Expr, expm1, maximum, sqrt

# A count of steps is a Python number, or lives on the device where a loss scale may skip steps.
Count = TypeVar("Count", float, Expr)


class Rule(ABC):
    """An optimizer's arithmetic for one element, in the formulas of `tt.custom`. Give it to an `Optimizer`.

    It must not change once it is in use. Rules that are equal share their kernels.

    >>> class SignSGD(optim.Rule):
    ...     state = ()
    ...     def direction(self, grad, state, factors):
    ...         return tt.custom.where(grad > 0, 1, tt.custom.where(grad < 0, -1, 0))
    >>> w = nn.parameter(tt.tensor([1.0, -1.0]))
    >>> optim.Optimizer([w], SignSGD(), lr=0.25).backward_step((w * w).sum())
    >>> w.tolist()
    [0.75, -0.75]
    """

    @property
    @abstractmethod
    def state(self) -> tuple[str, ...]:
        """The names of what is remembered for each element. All of it starts at 0."""

    def factors(self, step: Count) -> tuple[Count, ...]:
        """The numbers that depend on which step this is for the parameter, counting from 1."""
        return ()

    def _rate(self, lr: Expr, factors: Sequence[Expr]) -> Expr:
        return lr

    @abstractmethod
    def direction(self, grad: Expr, state: dict[str, Expr], factors: Sequence[Expr]) -> Expr:
        """What the weight falls by at a learning rate of 1. It also puts the new values in `state`."""


@dataclass(frozen=True)
class SGDRule(Rule):
    momentum: float
    dampening: float
    nesterov: bool

    @property
    def state(self) -> tuple[str, ...]:
        return ("momentum_buffer",) if self.momentum else ()

    def factors(self, step: Count) -> tuple[Count, ...]:
        # The first gradient is not dampened.
        return (1 - self.dampening * (step > 1),) if self.dampening else ()

    def direction(self, grad: Expr, state: dict[str, Expr], factors: Sequence[Expr]) -> Expr:
        if not self.momentum:
            return grad
        velocity = self.momentum * state["momentum_buffer"] + (factors[0] * grad if self.dampening else grad)
        state["momentum_buffer"] = velocity
        return grad + self.momentum * velocity if self.nesterov else velocity


@dataclass(frozen=True)
class AdamRule(Rule):
    beta1: float
    beta2: float
    eps: float
    amsgrad: bool

    @property
    def state(self) -> tuple[str, ...]:
        return ("exp_avg", "exp_avg_sq", "max_exp_avg_sq") if self.amsgrad else ("exp_avg", "exp_avg_sq")

    def factors(self, step: Count) -> tuple[Count, ...]:
        return 1 / _one_minus_power(self.beta1, step), _one_minus_power(self.beta2, step) ** -0.5

    def direction(self, grad: Expr, state: dict[str, Expr], factors: Sequence[Expr]) -> Expr:
        mean = state["exp_avg"] = _average(state["exp_avg"], grad, self.beta1)
        square = state["exp_avg_sq"] = _average(state["exp_avg_sq"], grad * grad, self.beta2)
        if self.amsgrad:
            square = state["max_exp_avg_sq"] = maximum(state["max_exp_avg_sq"], square)
        unbias_mean, unbias_root = factors
        return mean * unbias_mean / (sqrt(square) * unbias_root + self.eps)


@dataclass(frozen=True)
class RMSpropRule(Rule):
    alpha: float
    eps: float
    momentum: float
    centered: bool

    @property
    def state(self) -> tuple[str, ...]:
        kept = {"square_avg": True, "grad_avg": self.centered, "momentum_buffer": self.momentum}
        return tuple(name for name in kept if kept[name])

    def direction(self, grad: Expr, state: dict[str, Expr], factors: Sequence[Expr]) -> Expr:
        square = state["square_avg"] = _average(state["square_avg"], grad * grad, self.alpha)
        if self.centered:
            mean = state["grad_avg"] = _average(state["grad_avg"], grad, self.alpha)
            square = maximum(square - mean * mean, 0)  # rounding can take a steady gradient's variance below 0
        direction = grad / (sqrt(square) + self.eps)
        if self.momentum:
            direction = state["momentum_buffer"] = self.momentum * state["momentum_buffer"] + direction
        return direction


@dataclass(frozen=True)
class AdagradRule(Rule):
    lr_decay: float
    initial: float
    eps: float

    @property
    def state(self) -> tuple[str, ...]:
        return ("sum",)

    def factors(self, step: Count) -> tuple[Count, ...]:
        return (1 / (1 + (step - 1) * self.lr_decay),)

    def direction(self, grad: Expr, state: dict[str, Expr], factors: Sequence[Expr]) -> Expr:
        state["sum"] += grad * grad
        return factors[0] * grad / (sqrt(self.initial + state["sum"]) + self.eps)


def _average(old: Expr, new: Expr, decay: float) -> Expr:
    return decay * old + (1 - decay) * new


def _one_minus_power(beta: float, step: Count) -> Count:
    """1 - beta**step, without the cancellation that would cost float32 half of its digits."""
    exponent = step * (math.log(beta) if beta else -math.inf)
    return -expm1(exponent) if isinstance(exponent, Expr) else -math.expm1(exponent)
