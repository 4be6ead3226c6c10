"""Checks of the settings that layers and losses take, so that a bad one fails where it is written."""

from __future__ import annotations

import math
from typing import TypeVar

import numpy as np

from typedtensor._ops import _checks

_Choice = TypeVar("_Choice", bound=str)


def flag(op: str, name: str, value: object) -> bool:
    """A real bool. A number here is nearly always an argument in the wrong place."""
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{op}: {name} must be True or False, not {value!r}")
    return bool(value)


def real(op: str, name: str, value: object, low: float = -math.inf, high: float = math.inf) -> float:
    """A finite number from `low` to `high`."""
    if isinstance(value, bool):
        raise TypeError(f"{op}: {name} must be a number, not {value}")
    number = float(_checks.number(f"{op}: {name}", value))
    if not math.isfinite(number):
        raise ValueError(f"{op}: {name} must be finite, not {value}")
    if not low <= number <= high:
        limits = f"at least {low}" if high == math.inf else f"from {low} to {high}"
        raise ValueError(f"{op}: {name} must be {limits}, not {value}")
    return number


def choice(op: str, name: str, value: _Choice, *choices: str) -> _Choice:
    if not isinstance(value, str) or value not in choices:
        *others, last = (f'"{each}"' for each in choices)
        raise ValueError(f"{op}: {name} is {', '.join(others)} or {last}, not {value!r}")
    return value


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
