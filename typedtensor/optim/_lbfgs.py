"""L-BFGS, which calls the loss several times in a step and so is no `Optimizer`."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple

from typedtensor._core.context import refuse, will_change
from typedtensor._dtypes import computed_as
from typedtensor._errors import DTypeError
from typedtensor._gradients import differentiate
from typedtensor._interrupts import uninterrupted
from typedtensor._ops import _checks
from typedtensor._ops.creation import zeros_like
from typedtensor._ops.join import concat
from typedtensor._tensor import AnyTensor, Tensor
from typedtensor._types import NoTape, Traced, Weight
from typedtensor.optim import _settings
from typedtensor.optim._groups import Group, grouped

Loss = Callable[[], Tensor[tuple[()], Any, Any, Traced] | Tensor[tuple[()], Any, Any, Weight]]

# The strong Wolfe conditions: the loss falls by this share of what its slope promised, and the slope flattens to this.
_FALL, _FLATTENING = 1e-4, 0.9


class _Point(NamedTuple):
    """All the parameters as one vector, with the loss and its gradient there."""

    place: AnyTensor
    loss: AnyTensor
    grad: AnyTensor


class _Trial(NamedTuple):
    """A point on the line that is searched."""

    distance: float
    loss: float
    slope: float
    point: _Point


class LBFGS:
    """A quasi-Newton method for a loss with no noise, such as a whole batch's. `step` takes a function that gives it.

    Without a line search, a step that is too long may diverge. A step that raises leaves the parameters as they were.

    >>> w = nn.parameter(tt.tensor([3.0, -4.0]))
    >>> optimizer = optim.LBFGS([w], line_search_fn="strong_wolfe")
    >>> optimizer.step(lambda: ((w - 1) * tt.tensor([1.0, 9.0]).trace()).square().sum()).item()
    2029.0
    >>> [round(value, 3) for value in w.tolist()]
    [1.0, 1.0]
    """

    __slots__ = ("_history", "_last", "_limits", "_lr", "_parameters", "_searches", "_tolerances")

    def __init__(
        self,
        parameters: Iterable[Tensor[Any, Any, Any, Weight]],
        lr: float = 1.0,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: Literal["strong_wolfe"] | None = None,
    ) -> None:
        self._parameters = [x for x, _ in grouped("LBFGS", Group(parameters)._parameters)]
        dtype = _checks.alike("LBFGS", *self._parameters)
        if computed_as(dtype) is not dtype:
            raise DTypeError(f"LBFGS: {dtype} is too coarse for differences of gradients. Use float32 or float64.")
        if not isinstance(line_search_fn, str | None) or line_search_fn not in (None, "strong_wolfe"):
            raise ValueError(f'LBFGS: line_search_fn is "strong_wolfe" or None, not {line_search_fn!r}')
        self._lr, self._searches = _settings.non_negative("lr", lr), line_search_fn is not None
        max_iter = _settings.count("max_iter", max_iter)
        self._limits = max_iter, max_iter * 5 // 4 if max_eval is None else _settings.count("max_eval", max_eval)
        self._tolerances = (
            _settings.non_negative("tolerance_grad", tolerance_grad),
            _settings.non_negative("tolerance_change", tolerance_change),
        )
        # Each move, the change of gradient that it made, and their dot product.
        self._history: deque[tuple[AnyTensor, AnyTensor, float]] = deque(
            maxlen=_settings.count("history_size", history_size)
        )
        self._last: tuple[AnyTensor, AnyTensor] | None = None  # the last move, and the gradient before it

    @property
    def lr(self) -> float:
        """The length of a step, or with a line search the first that is tried, as a share of the Newton step."""
        return self._lr

    @lr.setter
    def lr(self, lr: float) -> None:
        will_change(self)
        self._lr = _settings.non_negative("lr", lr)

    def step(self, closure: Loss) -> Tensor[tuple[()], Any, Any, NoTape]:
        """Take up to `max_iter` steps, and give the loss before them. `closure` only computes the loss."""
        refuse("LBFGS cannot step", "It reads the loss to choose its path. Compile the closure alone.")
        if not callable(closure):
            raise TypeError(f"LBFGS: step takes a function that computes the loss, not {type(closure).__name__}")
        start = concat([x.detach().flatten() for x in self._parameters])
        will_change(self)
        before, self._history = (self._history, self._last), self._history.copy()
        try:
            first = self._evaluate(closure, start)
            self._move_to(self._descend(closure, first))
        except BaseException:
            self._history, self._last = before
            self._move_to(start)
            raise
        return first.loss

    def _descend(self, closure: Loss, point: _Point) -> AnyTensor:
        (iterations, budget), (flat, small) = self._limits, self._tolerances
        budget -= 1
        for iteration in range(iterations):
            if point.grad.abs().max().item() <= flat:
                break
            # With no history there is no scale, and the gradient may be of any size.
            distance = self._lr * (1.0 if self._last else min(1.0, 1 / point.grad.abs().sum().item()))
            direction = self._direction(point.grad)
            here = _Trial(0.0, point.loss.item(), _dot(point.grad, direction), point)
            if here.slope > -small:
                break
            if self._searches:
                found, used = self._search(closure, here, direction, distance, max(budget, 1))
                distance, budget = found.distance, budget - used
            self._last = (direction * distance, point.grad)
            if not self._searches:
                if iteration == iterations - 1:  # the next call evaluates it
                    return point.place + self._last[0]
                found, budget = self._try(closure, here, direction, distance), budget - 1
            point = found.point
            if budget <= 0 or self._last[0].abs().max().item() <= small or abs(found.loss - here.loss) < small:
                break
        return point.place

    def _direction(self, grad: AnyTensor) -> AnyTensor:
        """Minus the gradient, times the inverse Hessian that the history implies."""
        if self._last is not None:
            move, change = self._last[0], grad - self._last[1]
            if (curvature := _dot(move, change)) > 1e-10:
                self._history.append((move, change, curvature))
            self._last = (zeros_like(move), grad)  # so that it is not counted again
        direction, shares = -grad, []
        for move, change, curvature in reversed(self._history):
            shares.append((move @ direction) / curvature)
            direction = direction - shares[-1] * change
        if self._history:
            _, change, curvature = self._history[-1]
            direction = direction * (curvature / _dot(change, change))
        for move, change, curvature in self._history:
            direction = direction + (shares.pop() - (change @ direction) / curvature) * move
        return direction

    def _search(
        self, closure: Loss, start: _Trial, direction: AnyTensor, distance: float, budget: int
    ) -> tuple[_Trial, int]:
        """A point that meets the strong Wolfe conditions, or the lowest that was seen, and the calls that it took.

        `best` is the lowest point that fell enough. Once there is a `far`, such a point lies between the two.
        """
        best, far = start, None
        for used in range(1, budget + 1):
            trial = self._try(closure, start, direction, distance)
            if not trial.loss <= min(best.loss, start.loss + _FALL * distance * start.slope):
                far = trial
            elif abs(trial.slope) <= -_FLATTENING * start.slope:
                return trial, used
            else:
                best, far = trial, best if trial.slope * (trial.distance - best.distance) >= 0 else far
            distance = 4 * distance if far is None else _between(best, far)
            if distance == best.distance:
                break
        return best, used

    def _try(self, closure: Loss, start: _Trial, direction: AnyTensor, distance: float) -> _Trial:
        point = self._evaluate(closure, start.point.place + direction * distance)
        return _Trial(distance, point.loss.item(), _dot(point.grad, direction), point)

    def _evaluate(self, closure: Loss, place: AnyTensor) -> _Point:
        self._move_to(place)
        loss: AnyTensor = closure()
        grads = differentiate("LBFGS", loss, {x._ghost for x in self._parameters if x._ghost})
        grads._among("LBFGS", self._parameters)  # which refuses a loss that depends on none of them
        parts = [grads[x].detach() if x in grads else zeros_like(x) for x in self._parameters]
        return _Point(place, loss.detach(), concat([x.flatten() for x in parts]))

    def _move_to(self, place: AnyTensor) -> None:
        with uninterrupted():
            for x, values in zip(self._parameters, place.split([x.size for x in self._parameters]), strict=True):
                if not x.is_frozen:
                    x.assign(values.reshape(x.shape))


def _dot(a: AnyTensor, b: AnyTensor) -> float:
    return (a @ b).item()


def _between(a: _Trial, b: _Trial) -> float:
    """The minimum of the cubic through two trials, kept a tenth of the way from each, or else the middle."""
    width = b.distance - a.distance
    bend = a.slope + b.slope - 3 * (b.loss - a.loss) / width
    square = bend * bend - a.slope * b.slope
    root = math.copysign(math.sqrt(square), width) if square >= 0 else math.nan
    share = 1 - (b.slope + root - bend) / ((b.slope - a.slope + 2 * root) or math.nan)
    return a.distance + width * (min(max(share, 0.1), 0.9) if math.isfinite(share) else 0.5)
