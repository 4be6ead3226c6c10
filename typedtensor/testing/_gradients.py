"""Compares the backward pass with central differences."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from typedtensor import _random
from typedtensor._core.context import context
from typedtensor._core.variables import is_frozen, is_mutable, is_parameter
from typedtensor._dtypes import DType, float32, float64
from typedtensor._errors import DTypeError
from typedtensor._gradients import Gradients
from typedtensor._ops import _checks
from typedtensor._ops.interop import tensor
from typedtensor._rules.tapes import WEIGHT
from typedtensor._tensor import AnyTensor, Tensor
from typedtensor.nn._module import Module
from typedtensor.nn._tree import named_tensors

Floats = NDArray[np.float64]

# (eps, tol): about where the rounding error of a difference meets its truncation error.
_DEFAULTS: dict[type[DType], tuple[float, float]] = {float32: (1e-3, 1e-2), float64: (1e-6, 1e-5)}


def check_gradients(
    function: Callable[..., object], *inputs: object, eps: float | None = None, tol: float | None = None
) -> None:
    """Raise AssertionError unless the gradients of `function(*inputs)` match central differences.

    It checks every element of each float tensor among the inputs, and of the parameters of each module among them, or
    of `function` itself if that is a module or its method. Tensors are passed in traced, and anything else as it is.
    The function returns a tensor or a tuple of them, which is weighted at random because a plain sum hides errors:
    the sum of a softmax is constant.

    Every pass makes the same random draws. Parameters, buffers and the random state are as before when it ends.

    `eps` is the step. `tol` is relative to each gradient, or for the smaller ones to the input's largest, capped at 1.
    They default to 1e-6 and 1e-5 in float64, which makes the sharper test, and to 1e-3 and 1e-2 in float32.

    >>> tt.testing.check_gradients(lambda x: x.softmax(1), tt.randn((2, 3), dtype=tt.float64))
    >>> tt.testing.check_gradients(lambda x: x * x.detach(), tt.tensor([3.0], dtype=tt.float64))
    Traceback (most recent call last):
    AssertionError: check_gradients: input 0 at index (0,): numerical 6, analytical 3
    """
    if not callable(function) or isinstance(function, type):
        raise TypeError(f"check_gradients: expected a function or a module, got {function!r}")
    for name, value in (("eps", eps), ("tol", tol)):
        if value is not None and not 0 < _checks.number(f"check_gradients: {name}", value) < np.inf:
            raise ValueError(f"check_gradients: {name} must be a positive number, not {value}")
    trial = _Trial(function, inputs)
    try:
        outputs = trial.run()
        generator = np.random.default_rng(0)
        # Signed and away from 0. A lone scalar keeps its own scale, so that the report shows its true gradient.
        weights = [generator.uniform(0.5, 1.5, y.shape) * generator.choice((-1, 1), y.shape) for y in outputs]
        if len(outputs) == 1 and outputs[0].size == 1:
            weights = [np.ones(outputs[0].shape)]
        precision = _precision([*outputs, *(target.tensor for target in trial.targets)])
        grads = _backward(outputs, weights)
        if context.dry_run is not None:  # it has no values to compare
            return
        exact = [_values(grads[t.tensor]) if t.tensor in grads else np.zeros(t.tensor.shape) for t in trial.targets]
        for target, analytical in zip(trial.targets, exact, strict=True):
            numerical, noise = _differences(trial, target, weights, eps or _DEFAULTS[precision][0], precision)
            _compare(target.name, numerical, analytical, noise, tol or _DEFAULTS[precision][1])
    finally:
        trial.restore()


@dataclass(frozen=True, eq=False)
class _Target:
    name: str
    tensor: AnyTensor


class _Trial:
    """Runs the function again and again from the same state."""

    def __init__(self, function: Callable[..., object], inputs: Sequence[object]) -> None:
        self.function = function
        # Detached, so that a history does not matter and one tensor given twice counts as two.
        self.inputs = [x.detach() if isinstance(x, Tensor) and not is_mutable(x) else x for x in inputs]
        held = {id(x): _Target(name, x) for name, x in self._tensors()}.values()
        self.targets = [target for target in held if self._is_checked(target.tensor)]
        if not self.targets:
            raise ValueError("check_gradients: there is nothing to check. Pass a float tensor or a module.")
        self.snapshots = [(t.tensor, t.tensor.detach()) for t in held if is_mutable(t.tensor)]
        self.random_state = _random.get_state()

    def _tensors(self) -> Iterator[tuple[str, AnyTensor]]:
        owner = getattr(self.function, "__self__", self.function)
        if isinstance(owner, Module):
            yield from ((f"parameter {name}", x) for name, x in named_tensors(owner))
        for place, x in enumerate(self.inputs):
            if isinstance(x, Tensor):
                yield f"input {place}", x
            elif isinstance(x, Module):
                yield from ((f"input {place}, parameter {name}", each) for name, each in named_tensors(x))

    def _is_checked(self, x: AnyTensor) -> bool:
        wanted = is_parameter(x) or any(x is each for each in self.inputs)
        return wanted and x.dtype.kind == "float" and not is_frozen(x)

    def restore(self) -> None:
        for x, snapshot in self.snapshots:
            x.assign(snapshot)
        _random.set_state(self.random_state)

    def run(self, changed: AnyTensor | None = None, values: AnyTensor | None = None) -> list[AnyTensor]:
        """The float outputs, with `changed` holding `values`. Always traced, so that layers stay in one mode."""
        self.restore()
        inputs = self.inputs
        if changed is not None and values is not None:
            if is_mutable(changed):
                changed.assign(values)
            else:
                inputs = [values if x is changed else x for x in inputs]
        result = self.function(*[x.trace() if isinstance(x, Tensor) else x for x in inputs])
        outputs = [y for y in _flatten(result) if y.dtype.kind == "float"]
        if not outputs:
            raise TypeError("check_gradients: the function must return a float tensor, or a tuple that holds one")
        return outputs


def _flatten(result: object) -> list[AnyTensor]:
    if isinstance(result, tuple | list):
        return [y for each in result for y in _flatten(each)]
    return [result] if isinstance(result, Tensor) else []


def _values(x: AnyTensor) -> Floats:
    return np.array(x.numpy(), np.float64)


def _precision(tensors: list[AnyTensor]) -> type[DType]:
    for x in tensors:
        if x.dtype not in _DEFAULTS:
            raise DTypeError(f"check_gradients: {x.dtype} is too coarse for differences. Use .astype(tt.float64).")
    return float32 if any(x.dtype is float32 for x in tensors) else float64


def _backward(outputs: list[AnyTensor], weights: list[Floats]) -> Gradients:
    total = Gradients()
    for y, weight in zip(outputs, weights, strict=True):
        if y._state >= WEIGHT:
            weighted = y * tensor(weight, dtype=y.dtype, device=y.device).on_tape_of(y)
            total += weighted.sum().backward(retain=True)
    return total


def _differences(
    trial: _Trial, target: _Target, weights: list[Floats], eps: float, precision: type[DType]
) -> tuple[Floats, Floats]:
    """The numerical gradient, and how much of each element may be rounding error."""
    trial.restore()
    x = target.tensor
    center = np.array(x.numpy())
    weight = np.concatenate([each.ravel() for each in weights])
    rounding = 8 * float(np.finfo(precision.__name__).eps)
    numerical, noise = np.zeros(x.shape), np.zeros(x.shape)
    for index in np.ndindex(x.shape):
        places, results = [], []
        for step in (eps, -eps):
            moved = center.copy()
            moved[index] += step
            outputs = trial.run(x, tensor(moved, device=x.device))
            places.append(float(moved[index]))  # as rounded, which is the step that was really taken
            results.append(np.concatenate([_values(y).ravel() for y in outputs]))
        span = places[0] - places[1]
        if span == 0:
            raise ValueError(f"check_gradients: eps={eps} does not move {target.name}, whose value is {center[index]}")
        moves = results[0] != results[1]  # an output that stays at -inf adds nothing, and a NaN counts
        with np.errstate(all="ignore"):
            numerical[index] = weight[moves] @ (results[0][moves] - results[1][moves]) / span
            noise[index] = rounding * np.linalg.norm(weight[moves] * np.maximum(abs(results[0][moves]), 1)) / span
    return numerical, noise


def _compare(name: str, numerical: Floats, analytical: Floats, noise: Floats, tol: float) -> None:
    finite = np.isfinite(numerical) & np.isfinite(analytical)
    floor = min(1.0, float(np.abs(numerical[finite]).max(initial=0)))
    with np.errstate(all="ignore"):
        excess = np.abs(numerical - analytical) - (tol * np.maximum(np.abs(numerical), floor) + noise)
    excess = np.where(finite, excess, np.inf)
    wrong = int((excess > 0).sum())
    if wrong:
        index = tuple(map(int, np.unravel_index(excess.argmax(), excess.shape)))
        others = f" ({wrong} of its {excess.size} elements differ)" if wrong > 1 else ""
        raise AssertionError(
            f"check_gradients: {name} at index {index}: "
            f"numerical {numerical[index]:.6g}, analytical {analytical[index]:.6g}{others}"
        )
