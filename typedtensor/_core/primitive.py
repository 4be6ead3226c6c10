"""The record that defines a primitive."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from typedtensor._dtypes import DType
from typedtensor._kernels.buffer import Dims
from typedtensor._kernels.sink import LateInt

if TYPE_CHECKING:
    from typedtensor._core.primitives.run import Run
    from typedtensor._devices import Device

# Any: a rule is written once and runs on buffers or on tensors, of which it reads only the shape and the dtype. An
# input may also be a Python number, or None if it is optional.
Value: TypeAlias = Any
NUMBERS = (int, float, LateInt)


class Spec(NamedTuple):
    shape: Dims
    dtype: type[DType]


class Part(NamedTuple):
    """A gradient that is zero outside one slice. It keeps T slices of a tensor from costing T whole tensors."""

    region: tuple[tuple[int, int, int], ...]
    values: Value


Saved = Mapping[int, Value]  # by place in (*inputs, *results)
Wanted = Sequence[Any]  # for each input its `Spec`, or None if it needs no gradient. Any: so that a rule need not ask


def _nothing(wanted: int, settings: object) -> tuple[int, ...]:
    return ()


@dataclass(frozen=True, slots=True, eq=False)
class Primitive:
    """Each function takes the settings, which are all that is not an input, such as an axis.

    | field | arguments | gives |
    | --- | --- | --- |
    | `infer` | settings, *inputs | the result's `Spec`, or a list if there are several results |
    | `kernel` | backend, settings, *inputs | the result, or a tuple. Only the first of those has a derivative |
    | `saves` | wanted, settings | the places in (*inputs, *results) that `vjp` reads. Bit i of wanted is input i |
    | `vjp` | run, settings, grad, saved, wanted | each input's gradient, which may be left broadcast. None is zero |
    | `jvp` | run, settings, inputs, tangents, result | the result's tangent. A tangent that is None is zero |
    | `batch` | run, settings, *inputs | the result with a batch axis in front. An input has one, of size 1 if shared |
    | `expand` | run, settings, *inputs | the same work in simpler primitives, which stands in for `jvp` |
    | `backward` | backend, settings, grad, saved, wanted | as `vjp`, by a fused kernel, or None if there is none |
    """

    name: str
    infer: Callable[..., Spec | list[Spec]]
    kernel: Callable[..., Value]
    saves: Callable[[int, Any], tuple[int, ...]] = _nothing
    vjp: Callable[[Run, Any, Value, Saved, Wanted], Sequence[Value]] | None = None
    jvp: Callable[[Run, Any, Sequence[Value], Sequence[Value], Value], Value] | None = None
    batch: Callable[..., Value] | None = None
    expand: Callable[..., Value] | None = None
    backward: Callable[..., Sequence[Value] | None] | None = None
    multiplies: bool = False  # its work is sums of products, which `autocast` may round
    is_view: bool = False  # its result may share its input's memory
    checks_indices: bool = False  # it may raise for its values, so it must run even if nothing reads its result
    cacheable: bool = True  # its kernel and its gradient only launch kernels, and their settings recur
    calls_library: bool = False  # its kernel needs real buffers, so a compiled function calls it between launches
    target: Callable[[Any], Device] | None = None  # the result's device, if that is not the inputs'

    def __repr__(self) -> str:
        return self.name


def saving(*places: int) -> Callable[[int, object], tuple[int, ...]]:
    return lambda wanted, settings: places


def saving_the_other_factor(wanted: int, settings: object) -> tuple[int, ...]:
    """For a product of the first two inputs."""
    return ((), (1,), (0,), (0, 1))[wanted & 3]


def like_input(settings: object, x: Value, *others: Value) -> Spec:
    return Spec(x.shape, x.dtype)


def linear(primitive: Callable[[], Primitive]) -> Callable[..., Value]:
    """The `jvp` of a primitive that is linear in its first input, and has no derivative by the others."""
    return lambda run, settings, inputs, tangents, result: run(primitive(), settings, tangents[0], *inputs[1:])
