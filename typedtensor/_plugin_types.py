"""Classes that exist only for the mypy plugin, which carries what it knows inside ordinary types.

Nothing imports this module at run time.
"""

from typing import TYPE_CHECKING, Any, Generic, TypeVar

_A = TypeVar("_A", covariant=True)
_B = TypeVar("_B", covariant=True)
_F = TypeVar("_F")
_Value = TypeVar("_Value")  # unlike `object` and `Any`, it does not steer how an argument is inferred


class Dim(int, Generic[_A]):
    """An int whose value is the dim `_A`. Its operators are declared again so that mypy offers them to the plugin."""

    if TYPE_CHECKING:

        def __add__(self, other: int, /) -> int: ...
        def __sub__(self, other: int, /) -> int: ...
        def __mul__(self, other: int, /) -> int: ...
        def __floordiv__(self, other: int, /) -> int: ...
        def __radd__(self, other: int, /) -> int: ...
        def __rsub__(self, other: int, /) -> int: ...
        def __rmul__(self, other: int, /) -> int: ...
        def __rfloordiv__(self, other: int, /) -> int: ...
        def __eq__(self, other: object, /) -> bool: ...
        def __hash__(self) -> int: ...


class DimWithDefault(Dim[_A], Generic[_A, _B]):
    """The annotation of a parameter that is `_B` if it is left out."""


class Add(int, Generic[_A, _B]):
    """The sum of two dims."""


class Sub(int, Generic[_A, _B]):
    """The difference of two dims."""


class Mul(int, Generic[_A, _B]):
    """The product of two dims."""


class Div(int, Generic[_A, _B]):
    """The quotient of two dims, rounded down."""


class Ratio(int, Generic[_A, _B]):
    """The quotient of two dims, where the run time refuses a remainder."""


class Count(int, Generic[_A]):
    """The product of the dims of the shape `_A`."""


class Batch(int, Generic[_A]):
    """The length of a batch from the data loader: `_A`, or less for the last one."""


class Fields(Any, Generic[_A]):  # type: ignore[misc]  # so that it passes for the samples' own class, which it is
    """A batch of dataclasses or of named tuples. `_A` is a typed dict of its fields."""

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


class Found(int, Generic[_A]):
    """A size that depends on values. `_A` is its name, which says what op found it, and where."""


class Pending(Generic[_F]):
    """The result of a call whose true signature, `_F`, the plugin has yet to solve."""


class Held(Generic[_F]):
    """A callable under a name, since mypy offers the plugin only calls that have one."""

    call: _F


class Probe:
    """The plugin wraps expressions in calls of these methods to be shown them."""

    if TYPE_CHECKING:

        def returned(self, value: Any, /) -> Any: ...
        def assigned(self, value: Any, /) -> Any: ...
        def default(self, value: int, /) -> Any: ...
        def shown(self, value: _Value, /) -> Any: ...
        def revealed(self, value: _Value, /) -> Any: ...
        def followed(self, value: None, /) -> None: ...
        def summed(self, value: _Value, /) -> Any: ...
        def hold(self, value: _Value, /) -> Any: ...
