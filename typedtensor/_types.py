"""The words that annotations are written in. None of them does anything at run time."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias, TypeVar, TypeVarTuple

from typing_extensions import TypeAliasType
from typing_extensions import TypeVar as DefaultedTypeVar

from typedtensor._dtypes import DType

if TYPE_CHECKING:
    # The plugin can only use classes that mypy has loaded, and this import is what loads them.
    from typedtensor import _plugin_types as _plugin_types
    from typedtensor._devices import Device


if TYPE_CHECKING:
    # As in jaxtyping: `Float[Tensor, "batch width"]` is a bare Tensor to every checker, and the plugin reads the rest.
    from typing import Annotated as Bool
    from typing import Annotated as Float
    from typing import Annotated as Int
else:

    class _ShortSignature:
        def __class_getitem__(cls, given):
            name = cls.__name__
            if not isinstance(given, tuple) or len(given) != 2 or not isinstance(given[1], str):
                raise TypeError(f'{name} takes a class and a shape, as in {name}[Tensor, "batch width"]')
            return Annotated[given[0], Shaped(name, given[1])]

    class Float(_ShortSignature):
        """A tensor of any float dtype, with its shape: `Float[Tensor, "batch time 2*width"]`."""

    class Int(_ShortSignature):
        """A tensor of any integer dtype, with its shape: `Int[Tensor, "batch time"]`."""

    class Bool(_ShortSignature):
        """A `bool_` tensor, with its shape: `Bool[Tensor, "*batch time"]`."""


__all__ = ["Bool", "Float", "Int"]  # they are imports to a checker, which exports those only if told to


@dataclass(frozen=True)
class Shaped:
    """What `Float[Tensor, "batch width"]` says beyond `Tensor`."""

    annotation: str
    shape: str


class Tape:
    """The base of the three tape types, which say whether a tensor can lead to gradients."""


class NoTape(Tape):
    """Nothing is recorded for this tensor."""


class Traced(Tape):
    """The tensor comes from `trace()`, and the ops on it are recorded."""


class Weight(Tape):
    """A parameter, or an expression of parameters alone, which a tape adopts on contact."""


if TYPE_CHECKING:
    # What the plugin knows beyond the public types. Each inner class keeps its base's name, which messages show.
    _NoTape = NoTape
    _DType = DType

    class Inferred:
        class NoTape(_NoTape):
            """A parameter gave this for an untraced input, so it must not meet a tape."""

    class Gradient:
        class NoTape(_NoTape):
            """This comes from a gradient, so it must not meet a tape."""

    class Chosen:
        class DType(_DType):
            """A dtype that is chosen at run time, and so cannot be taken for any one of the eight."""


class Omitted:
    """Stands at run time for what a tensor's annotation leaves out, which means more than Any does."""


_Dims = TypeVarTuple("_Dims")
_A = TypeVar("_A")
_B = TypeVar("_B")

Shape: TypeAlias = tuple[*_Dims]

# The plugin gives these their meaning. To every other checker they are gradual, so that it stays quiet.
Dim = TypeAliasType("Dim", int, type_params=(_A,))
Add = TypeAliasType("Add", Any, type_params=(_A, _B))
Sub = TypeAliasType("Sub", Any, type_params=(_A, _B))
Mul = TypeAliasType("Mul", Any, type_params=(_A, _B))
Div = TypeAliasType("Div", Any, type_params=(_A, _B))

# No defaults here: other checkers reject a function in which a variable without one follows a variable with one.
DT = TypeVar("DT", bound=DType)
Dev = TypeVar("Dev", bound="Device")
Tp = TypeVar("Tp", bound=Tape)
Bs = TypeVarTuple("Bs")

# A layer whose result's shape depends on how it was built has this parameter, in which the plugin keeps the
# constructor's arguments. Its rule is in _rules/layers.py.
# The default lets an annotation leave it out, as in `nn.Conv2d[In, Out]`.
Args = DefaultedTypeVar("Args", default=Any)
