"""Checks and normal forms for the arguments of layers and losses, so that a bad one fails where it is written."""

from __future__ import annotations

import math
from collections.abc import Iterable

from typedtensor._dtypes import float64
from typedtensor._ops import _checks
from typedtensor._rules.tapes import TRACED
from typedtensor._tensor import AnyTensor


def real(op: str, name: str, value: object, low: float = -math.inf, high: float = math.inf) -> float:
    """A finite number from `low` to `high`."""
    if isinstance(value, bool):
        raise TypeError(f"{op}: {name} must be a number, not {value}")
    number = _checks.scalar(f"{op}: {name}", value, float64)
    if not -math.inf < number < math.inf:
        raise ValueError(f"{op}: {name} must be finite, not {value}")
    if not low <= number <= high:
        limits = f"at least {low}" if high == math.inf else f"from {low} to {high}"
        raise ValueError(f"{op}: {name} must be {limits}, not {value}")
    return number


def check_batch_first(op: str, batch_first: object) -> None:
    if batch_first is not True:
        raise ValueError(f"{op}: the batch always comes first. Give a (T, B, ...) input as x.transpose(0, 1).")


def optional(parameter: AnyTensor | None) -> AnyTensor:
    """A parameter that a layer may be built without, typed as if it were there so that `layer.bias` needs no assert."""
    return parameter  # type: ignore[return-value]


def shape_of(x: AnyTensor | None) -> tuple[int, ...] | None:
    return None if x is None else x._data.shape


def on_one_tape(*inputs: AnyTensor, masks: Iterable[AnyTensor | None] = ()) -> list[AnyTensor]:
    """A layer's inputs, all traced if one is: else the weights that meet an untraced one would miss their gradient.

    A mask counts too, since one that is computed from traced tokens carries their tape.
    """
    traced = [x for x in (*inputs, *masks) if x is not None and x._state == TRACED]
    return [x.on_tape_of(traced[0]) if traced and x._state != TRACED else x for x in inputs]


def settings(*required: object, **optional: tuple[object, object]) -> str:
    """The arguments that a layer's `repr` shows. Each optional one is (value, default), and shows if they differ."""
    shown = [repr(_short(value)) for value in required]
    for name, (value, default) in optional.items():
        if _short(value) != _short(default):
            shown.append(f"{name}={_short(value)!r}")
    return ", ".join(shown)


def _short(value: object) -> object:
    """A size that is the same on every axis, as one int."""
    return value[0] if isinstance(value, tuple) and len(set(value)) == 1 else value
