"""Parameters and buffers: the only tensors that change."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from math import nan
from typing import TYPE_CHECKING, Any

from typedtensor import _rules, _tensor
from typedtensor._errors import TapeError
from typedtensor._kernels import formulas, replay
from typedtensor._kernels.buffer import Buffer
from typedtensor._ops import _checks
from typedtensor._ops._record import (
    PLAIN,
    WEIGHT,
)
from typedtensor._ops._typing import DT, Dev, S
from typedtensor._tape import Ghost
from typedtensor._types import NoTape, Weight

if TYPE_CHECKING:
    from typedtensor._tensor import AnyTensor, Tensor

# `tt.compile` sees only memory, and finds here the parameters whose freezing it must follow.
all_parameters: weakref.WeakValueDictionary[int, AnyTensor] = weakref.WeakValueDictionary()


class Cell:
    """What a parameter or a buffer has beyond a tensor.

    Its memory is overwritten in place, yet a view such as `w.T` is an ordinary tensor and must not change. So the cell
    knows its views, and gives each its own copy just before a write.
    """

    __slots__ = ("_views", "ghost", "owner", "version")

    def __init__(self, owner: AnyTensor | None, ghost: Ghost | None) -> None:
        self.owner: Callable[[], AnyTensor | None] = (lambda: None) if owner is None else weakref.ref(owner)
        self.ghost = ghost  # None for a buffer. A frozen parameter keeps its ghost here
        self.version: float = 0
        self._views: weakref.WeakValueDictionary[int, AnyTensor] | None = None

    def lend(self, view: AnyTensor) -> None:
        if self._views is None:
            views: weakref.WeakValueDictionary[int, AnyTensor] = weakref.WeakValueDictionary()
            if self._views is None:  # or another thread has been quicker, and its view would be forgotten
                self._views = views
        self._views[id(view)] = view
        view._cell = self

    def views(self) -> list[AnyTensor]:
        return [] if self._views is None else list(self._views.values())

    def prepare_for_write(self) -> None:
        if self._views is not None:
            owner = self.owner()
            ghost = self.ghost or (None if owner is None else owner._ghost)
            for view in self.views():
                view._data = view._device._backend.copy(view._data)
                view._cell = _outdated() if ghost is not None and view._ghost is ghost else None
            self._views = None
        self.version += 1


def _outdated() -> Cell:
    """The cell of a `w.trace()` from before a write. Its gradient would go to w, yet come from w's old values."""
    cell = Cell(None, None)
    cell.version = nan  # which equals no version, so that every step that reads it is refused as stale
    return cell


def is_mutable(x: AnyTensor) -> bool:
    return x._cell is not None and x._cell.owner() is x


def is_parameter(x: AnyTensor) -> bool:
    return x._cell is not None and x._cell.ghost is not None and x._cell.owner() is x


def is_frozen(x: AnyTensor) -> bool:
    return is_parameter(x) and x._ghost is None


def set_frozen(parameter: AnyTensor, frozen: bool) -> None:
    assert parameter._cell is not None
    replay.change(parameter, "_ghost", None if frozen else parameter._cell.ghost)


def writable(x: AnyTensor) -> Buffer:
    """The packed memory of a parameter or a buffer, for a kernel to overwrite now."""
    assert x._cell is not None
    listener = replay.capture.listener
    if listener is None:
        x._cell.prepare_for_write()
    else:
        listener.before_write(x._cell)
    return x._data


def _own_copy(x: AnyTensor, trainable: bool) -> AnyTensor:
    out: AnyTensor = _tensor.Tensor(x._device._backend.copy(x._data), x._device, WEIGHT if trainable else PLAIN)
    out._ghost = Ghost(x.shape, x.dtype, x._device) if trainable else None
    out._cell = Cell(out, out._ghost)
    if trainable:
        all_parameters[id(out)] = out
    return out


def parameter(tensor: Tensor[S, DT, Dev, Any]) -> Tensor[S, DT, Dev, Weight]:
    """A trainable copy of a float tensor. It gets a gradient whenever it meets a traced tensor.

    >>> w = tt.nn.parameter(tt.tensor([1.0, 2.0]))
    >>> (tt.tensor([3.0, 4.0]).trace() * w).sum().backward()[w].tolist()
    [3.0, 4.0]
    """
    _checks.floats("parameter", tensor)
    return _own_copy(tensor, trainable=True)


def buffer(tensor: Tensor[S, DT, Dev, Any]) -> Tensor[S, DT, Dev, NoTape]:
    """A copy that a module saves but does not train, such as a running mean. `assign` changes it.

    >>> seen = tt.nn.buffer(tt.tensor(0))
    >>> seen.assign(seen + 1)
    >>> seen.item()
    1
    """
    return _own_copy(_checks.tensor("buffer", tensor), trainable=False)


def assign(x: Tensor[S, DT, Dev, Any], value: Tensor[S, DT, Dev, Any]) -> None:
    """Overwrite a parameter or a buffer with values of the same shape, dtype and device. No tape records this.

    >>> w = tt.nn.parameter(tt.ones((2,)))
    >>> w.assign(w * 3)
    >>> w.tolist()
    [3.0, 3.0]
    """
    if not is_mutable(x):
        raise TapeError("assign: only a parameter or a buffer can change. Make one with nn.parameter or nn.buffer.")
    backend = _checks.alike("assign", x, _checks.tensor("assign", value))
    _rules.assign(x.shape, value.shape)
    # A view of x itself would overlap the output.
    source = backend.copy(value._data) if value._cell is x._cell else value._data
    backend.elementwise.write(formulas.COPY, (source,), (writable(x),))
