"""Parameters and buffers: the only tensors that change."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable, Sequence
from math import nan
from typing import TYPE_CHECKING, Literal, TypeAlias

from typedtensor._core.apply import compute
from typedtensor._core.context import change, context
from typedtensor._core.deferred import Deferred, snapshot
from typedtensor._core.deferred import copied as copied
from typedtensor._core.primitive import Value
from typedtensor._core.primitives.effects import WRITE
from typedtensor._core.tape import Ghost
from typedtensor._core.tensor import Data, new_tensor, untaped
from typedtensor._devices import Device
from typedtensor._dtypes import DType, computed_as
from typedtensor._kernels.buffer import Buffer
from typedtensor._kernels.expr import Formula
from typedtensor._rules.tapes import PLAIN, WEIGHT

if TYPE_CHECKING:
    from typedtensor._tensor import AnyTensor

# What a buffer holds on to when its module changes dtype: all of it, or at least the precision of float32.
Keeps: TypeAlias = Literal["dtype", "precision"] | None

# A graph has only memory, and `tt.compile` finds here the parameters whose freezing it must follow.
all_parameters: weakref.WeakValueDictionary[int, AnyTensor] = weakref.WeakValueDictionary()
all_buffers: weakref.WeakValueDictionary[int, AnyTensor] = weakref.WeakValueDictionary()


class Writes:
    """Counts the writes to some memory, for what `tt.compile` derives from its values.

    A variable's version would not do. That changes before a write, so another thread could go on to read old values.
    """

    def __init__(self, memory: object) -> None:
        self.count = 0
        self._memory = memory  # so that its `id` stays its own


_counted: weakref.WeakValueDictionary[int, Writes] = weakref.WeakValueDictionary()


def writes_to(memory: object) -> Writes:
    return _counted.setdefault(id(memory), Writes(memory))


def count_writes(memories: Iterable[int]) -> None:
    """Call it with their ids once the writes have ended, or failed."""
    for key in memories if _counted else ():
        if (writes := _counted.get(key)) is not None:
            writes.count += 1


class Variable:
    """What a parameter or a buffer has beyond a tensor.

    Its memory is overwritten in place, yet a view such as `w.T` is an ordinary tensor and must not change. So it
    knows its views, and gives each its own copy just before a write. A buffer does the same for the steps of a tape
    that have saved it. A parameter does not, since its old values would give a gradient that is out of date.
    """

    __slots__ = ("_steps", "_views", "backup", "ghost", "is_buffer", "keeps", "owner", "version")

    def __init__(self, owner: AnyTensor | None, ghost: Ghost | None) -> None:
        self.owner: Callable[[], AnyTensor | None] = (lambda: None) if owner is None else weakref.ref(owner)
        self.ghost = ghost  # None for a buffer. A frozen parameter keeps its ghost here
        self.version: float = 0
        self.is_buffer = owner is not None and ghost is None
        self.keeps: Keeps = None
        self.backup: AnyTensor | None = None  # of a running statistic: what a skipped step puts back
        self._steps: weakref.WeakKeyDictionary[Ghost, object] | None = (
            weakref.WeakKeyDictionary() if self.is_buffer else None
        )
        self._views: weakref.WeakValueDictionary[int, AnyTensor] | None = None

    def read(self) -> float:
        """Note that its values are used now, and give their version."""
        if context.recomputation is not None:
            context.recomputation.note(self)
        return self.version

    def lend(self, view: AnyTensor) -> None:
        if self._views is None:
            views: weakref.WeakValueDictionary[int, AnyTensor] = weakref.WeakValueDictionary()
            if self._views is None:  # or another thread has been quicker, and its view would be forgotten
                self._views = views
        self._views[id(view)] = view
        view._variable = self

    def views(self) -> list[AnyTensor]:
        return [] if self._views is None else list(self._views.values())

    def lend_to_step(self, ghost: Ghost) -> None:
        assert self._steps is not None
        self._steps[ghost] = context.capture
        if context.capture is not None:
            context.capture.lenders[self] = None

    def _give_steps_a_copy(self) -> None:
        """A capture serves only the steps that it has recorded. The others get their copy when it is replayed."""
        for ghost, capture in list(self._steps.items()) if self._steps else ():
            if capture is context.capture:
                self._steps.pop(ghost, None)  # type: ignore[union-attr]  # there are steps
                ghost.copy_saved(self, copied)

    def prepare_for_write(self) -> None:
        self._give_steps_a_copy()
        if self._views is not None:
            owner = self.owner()
            ghost = self.ghost or (None if owner is None else owner._ghost)
            for view in self.views():
                view._data = snapshot("copy", view._data, view._device)
                view._variable = _outdated() if ghost is not None and view._ghost is ghost else None
            self._views = None
        self.version += 1


def _outdated() -> Variable:
    """For a `w.trace()` from before a write. Its gradient would go to w, yet come from w's old values."""
    variable = Variable(None, None)
    variable.version = nan  # which equals no version, so that every step that reads it is refused as stale
    return variable


def detached(x: AnyTensor) -> AnyTensor:
    """x's values as they are now, with no derivative of any kind."""
    if x._variable is None:
        return new_tensor(untaped(x._data, keep_tangents=False), x._device)
    x._variable.read()
    return new_tensor(snapshot("copy", x._data, x._device), x._device)


def new_variable(op: str, x: AnyTensor, trainable: bool, keeps: Keeps = None) -> AnyTensor:
    ghost = Ghost((x.shape, x.dtype), x._device) if trainable else None
    out = new_tensor(snapshot(op, x._data, x._device), x._device, WEIGHT if trainable else PLAIN, ghost)
    out._variable = Variable(out, ghost)
    out._variable.keeps = keeps
    if ghost is not None:
        ghost.watchers = (weakref.ref(out),)
    (all_parameters if trainable else all_buffers)[id(out)] = out
    return out


def dtype_in_module_of(dtype: type[DType], x: AnyTensor) -> type[DType]:
    """What x becomes when its module is converted to a float dtype."""
    keeps = x._variable.keeps if x._variable is not None and is_mutable(x) else None
    if x.dtype.kind != "float" or keeps == "dtype":
        return x.dtype
    return computed_as(dtype) if keeps == "precision" else dtype


def is_mutable(x: AnyTensor) -> bool:
    return x._variable is not None and x._variable.owner() is x


def is_parameter(x: AnyTensor) -> bool:
    return x._variable is not None and x._variable.ghost is not None and x._variable.owner() is x


def is_frozen(x: AnyTensor) -> bool:
    return is_parameter(x) and x._ghost is None


def set_frozen(parameter: AnyTensor, frozen: bool) -> None:
    assert parameter._variable is not None
    change(parameter, "_ghost", None if frozen else parameter._variable.ghost)


def writable(x: AnyTensor) -> Data:
    """The packed memory of a parameter or a buffer, for `write` to overwrite now."""
    assert x._variable is not None
    x._variable.read()
    if type(x._data) is Deferred:
        x._data = copied(x._data, x._device)
    if context.capture is None:
        x._variable.prepare_for_write()
    else:
        context.capture.before_write(x._variable)
    return x._data


def replace(x: AnyTensor, data: Data) -> None:
    """Give a parameter or a buffer that has no memory yet other values, which nothing else may write to."""
    assert x._variable is not None
    x._variable.prepare_for_write()
    x._data = data


def write(device: Device, formula: Formula, operands: Sequence[Value], outputs: Sequence[Data]) -> None:
    """Store a formula's results in existing memory. The operands are buffers and numbers."""
    try:
        compute(device, WRITE, formula, *operands, *outputs)
    finally:
        if _counted:
            count_writes([id(x.memory) for x in outputs if isinstance(x, Buffer)])
