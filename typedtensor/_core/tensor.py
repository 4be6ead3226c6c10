"""A tensor's fields. `Tensor` adds the methods, and nothing below it needs those."""

from __future__ import annotations

import gc
from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import count
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, TypeAlias

from typing_extensions import TypeIs

from typedtensor._core.context import context
from typedtensor._core.primitive import Primitive, Value
from typedtensor._dtypes import DType
from typedtensor._kernels.buffer import Buffer, Dims
from typedtensor._rules.tapes import PLAIN, WEIGHT

if TYPE_CHECKING:
    from typedtensor._core.origins import Origin
    from typedtensor._core.tape import Ghost
    from typedtensor._core.variables import Variable
    from typedtensor._devices import Device
    from typedtensor._tensor import AnyTensor

_levels = count()


class Level(ABC):
    """One call of `vmap` or `jvp`. The tensors that depend on its arguments hold a `Wrapper` in place of a buffer."""

    def __init__(self) -> None:
        self.depth = next(_levels)  # so that of two levels that are both running, the inner one is deeper

    @abstractmethod
    def apply(self, op: str, primitive: Primitive, settings: object, args: Sequence[Value], state: int) -> Value:
        """The data of the result, or a tuple. No argument is of a deeper level, and `state` is the result's."""

    def own_key(self, key: Value, device: Device) -> Value:
        return key


class Wrapper(ABC):
    """The data of a tensor inside a transform. It holds tensors of the level outside, which have tapes of their own.

    So a backward pass inside the transform sees one row, and one that starts outside sees the whole batch.
    """

    level: Level
    shape: Dims
    dtype: type[DType]

    @abstractmethod
    def tensors(self) -> list[AnyTensor]: ...

    @abstractmethod
    def untaped(self, keep_tangents: bool) -> Data:
        """The same values, on none of the tapes outside."""

    @abstractmethod
    def buffer(self, op: str) -> Buffer:
        """The one set of values that it stands for, or an error if there is none."""


Data: TypeAlias = Buffer | Wrapper


class NoValues:
    """The data of a tensor that a dry run has made, until the next dry run. Only its shape and dtype can be read."""

    def __init__(self, hollow: Buffer) -> None:
        self.hollow, self.shape, self.dtype = hollow, tuple(map(int, hollow.shape)), hollow.dtype

    def __getattr__(self, name: str) -> NoReturn:
        raise RuntimeError("this tensor has no values, since a dry run made it. It can be used in another dry run.")


class TensorBase:
    __slots__ = ("__weakref__", "_data", "_device", "_ghost", "_origin", "_state", "_variable")

    _concrete: ClassVar[list[type[AnyTensor]]] = []  # `Tensor`, once it is defined

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls._concrete.append(cls)  # type: ignore[arg-type]  # the first subclass is Tensor

    def __init__(self, data: Data, device: Device, state: int = PLAIN, ghost: Ghost | None = None, /) -> None:
        self._data = data
        self._device: Any = device  # Any: `Tensor` knows which
        self._state = state
        # Its place on a tape. An untraced tensor gets one from `trace()` too, so that `grads[x]` can find it.
        self._ghost = ghost
        # Set on a parameter or a buffer, and on a view of one.
        self._variable: Variable | None = None
        self._origin: Origin | None = None  # set if it is `INFERRED`


def is_tensor(x: object) -> TypeIs[AnyTensor]:
    return isinstance(x, TensorBase)


def live_tensors() -> list[AnyTensor]:
    """Each refers to its class, so the collector finds them without listing every object of the process."""
    return [x for x in gc.get_referrers(*TensorBase._concrete) if type(x) in TensorBase._concrete]


def new_tensor(data: Data, device: Device, state: int = PLAIN, ghost: Ghost | None = None) -> AnyTensor:
    return TensorBase._concrete[0](data, device, state, ghost)


def constant(data: Data, device: Device) -> AnyTensor:
    """A tensor that an op makes for its own use. Like a Python number, it leaves the tape that it meets as it is."""
    return new_tensor(data, device, WEIGHT)


def fixed(x: AnyTensor) -> AnyTensor:
    """x's values as a `constant`, for a part of an op that has no derivative."""
    return constant(untaped(x._data, keep_tangents=False), x._device)


def alias(x: AnyTensor, state: int, ghost: Ghost | None) -> AnyTensor:
    """x's values in another place on the tape."""
    out = type(x)(x._data, x._device, state, ghost)
    out._origin = x._origin if state == x._state else None
    if x._variable is not None:
        x._variable.lend(out)
    return out


def wants_gradient(x: AnyTensor) -> bool:
    return x._state >= WEIGHT and x._ghost is not None


def note_cut(x: AnyTensor) -> None:
    """x's values go on without their derivatives."""
    if type(x._data) is not Buffer or wants_gradient(x):
        context.cuts += 1


def in_state(x: AnyTensor, state: int) -> AnyTensor:
    """x as `PLAIN`, on no tape, or as `TRACED`, with any history that it has."""
    if x._state == state:
        return x
    return alias(x, state, x._ghost if state >= WEIGHT and x._state >= WEIGHT else None)


def untaped(data: Data, keep_tangents: bool = True) -> Data:
    return data if isinstance(data, Buffer) else data.untaped(keep_tangents)


def buffer_of(op: str, data: Data) -> Buffer:
    return data if isinstance(data, Buffer) else data.buffer(op)
