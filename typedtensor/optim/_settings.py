"""Checks of the numbers and switches that configure training."""

from math import inf

from typedtensor._ops import _checks


def non_negative(name: str, value: object) -> float:
    number = _checks.number(name, value)
    if not 0 <= number < inf:
        raise ValueError(f"{name} must be a finite number from 0 up, not {number}")
    return float(number)


def positive(name: str, value: object) -> float:
    number = _checks.number(name, value)
    if not 0 < number < inf:
        raise ValueError(f"{name} must be a finite number above 0, not {number}")
    return float(number)


def fraction(name: str, value: object) -> float:
    number = _checks.number(name, value)
    if not 0 <= number < 1:
        raise ValueError(f"{name} must be at least 0 and below 1, not {number}")
    return float(number)


def count(name: str, value: object, least: int = 1) -> int:
    number = _checks.number(name, value)
    if not isinstance(number, int):
        raise TypeError(f"{name} must be an int, not {number}")
    if not least <= number < 2**63:
        raise ValueError(f"{name} must be at least {least} and below 2**63, not {number}")
    return number


def switch(name: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return value
