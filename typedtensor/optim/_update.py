"""One parameter's whole update as one formula, so that it is one kernel on every device."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

from typedtensor._core.primitive import Value
from typedtensor._core.tensor import Data
from typedtensor._devices import Device
from typedtensor._dtypes import DType, computed_as, float32
from typedtensor._kernels.expr import POSITION, Expr, Formula, cast, equal, isfinite, maximum, minimum, where
from typedtensor.optim._rules import Rule

# Runs a formula on a device, from operands into outputs, or only builds its kernel.
Write = Callable[[Device, Formula, Sequence[Value], Sequence[Data]], None]

_SMALLEST_NORMAL = 2.0**-126
# Not Adam's squares: they take a hundred times as many steps to get that small, and each flush costs time.
_FADE_QUICKLY = {"exp_avg", "grad_avg", "momentum_buffer", "square_avg"}


class Update(NamedTuple):
    """Everything that decides the formula."""

    rule: Rule
    dtype: type[DType]
    decays: bool
    decoupled: bool
    weight_limit: float | None
    repair_gradients: bool
    repair_weights: bool
    may_skip: bool

    @property
    def state(self) -> tuple[str, ...]:
        """The names of the tensors that are kept beside the parameter."""
        return self.rule.state if computed_as(self.dtype) is self.dtype else ("master", *self.rule.state)


@lru_cache(maxsize=256)
def update_formula(update: Update) -> Formula:
    """From (grad, parameter, *state, lr, decay, *factors), and `skip` if it may skip, to (parameter, *state)."""
    names = update.state
    factor_count = len(update.rule.factors(1.0))

    def compute(grad: Expr, stored: Expr, *rest: Expr) -> tuple[Expr, ...]:
        state = dict(zip(names, rest, strict=False))
        lr, decay, *factors = rest[len(names) : len(names) + 2 + factor_count]
        weight = _current_weight(update, stored, state.get("master"))
        before = _results(weight, state)
        after = _results(_step(update, weight, grad, lr, decay, state, factors), state)
        if len(after) != len(before):
            raise ValueError(f"{type(update.rule).__name__}: direction stores a name that its `state` does not list")
        if update.may_skip:
            return tuple(where(rest[-1], old, new) for old, new in zip(before, after, strict=True))
        return after

    return Formula(compute, 4 + len(names) + factor_count + update.may_skip)


def _results(weight: Expr, state: dict[str, Expr]) -> tuple[Expr, ...]:
    return (weight, *(weight if name == "master" else value for name, value in state.items()))


def master_or_stored(master: Expr, stored: Expr, dtype: type[DType]) -> Expr:
    """A half that is no longer its master's rounding has been assigned or loaded, and is the one to believe."""
    return where(equal(cast(master, dtype), stored), master, stored)


def _current_weight(update: Update, stored: Expr, master: Expr | None) -> Expr:
    weight = stored if master is None else master_or_stored(master, stored, update.dtype)
    if update.repair_weights:
        weight = where(isfinite(stored), weight, 1 / (POSITION + 1))
    return weight


def _step(
    update: Update, weight: Expr, grad: Expr, lr: Expr, decay: Expr, state: dict[str, Expr], factors: list[Expr]
) -> Expr:
    if update.repair_gradients:
        grad = where(isfinite(grad), grad, 0)
    if update.decays and update.decoupled:
        weight = weight * (1 - lr * decay)
    elif update.decays:
        grad = grad + decay * weight
    weight = weight - update.rule._rate(lr, factors) * update.rule.direction(grad, state, factors)
    if computed_as(update.dtype) is float32:
        # Once a gradient has gone to 0 its averages would stick at a subnormal number, which processors are slow at.
        for name in state.keys() & _FADE_QUICKLY:
            state[name] = where(abs(state[name]) < _SMALLEST_NORMAL, 0, state[name])
    if update.weight_limit is not None:
        weight = minimum(maximum(weight, -update.weight_limit), update.weight_limit)
    return weight


@lru_cache(maxsize=256)
def count_formula(rule: Rule, dtype: type[DType]) -> Formula:
    """From (steps so far, skip) to (steps, *factors), for a count that lives on the device."""
    return Formula(lambda steps, skip: (where(skip, steps, steps + 1), *rule.factors(cast(steps + 1, dtype))))
