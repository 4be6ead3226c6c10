"""Classes that exist only for the mypy plugin, which carries what it knows inside ordinary types.

Nothing imports this module at run time.
"""

from typing import Generic, TypeVar

_A = TypeVar("_A")
_B = TypeVar("_B")


class Dim(int, Generic[_A]):
    """An int whose value is the dim `_A`."""


class Add(int, Generic[_A, _B]):
    """The sum of two dims."""


class Sub(int, Generic[_A, _B]):
    """The difference of two dims."""


class Mul(int, Generic[_A, _B]):
    """The product of two dims."""


class Div(int, Generic[_A, _B]):
    """The quotient of two dims, rounded down."""
