"""Making and changing parameters and buffers."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from typedtensor import _rules
from typedtensor._core.deferred import Deferred, snapshot
from typedtensor._core.tensor import buffer_of
from typedtensor._core.variables import (
    Keeps,
    copied,
    is_mutable,
    is_parameter,
    new_variable,
    replace,
    set_frozen,
    writable,
    write,
)
from typedtensor._errors import TapeError
from typedtensor._kernels import formulas
from typedtensor._ops import _checks
from typedtensor._ops._typing import DT, Dev, S
from typedtensor._types import NoTape, Weight

if TYPE_CHECKING:
    from typedtensor._tensor import Tensor


def parameter(tensor: Tensor[S, DT, Dev, Any]) -> Tensor[S, DT, Dev, Weight]:
    """A trainable copy of a float tensor. It gets a gradient whenever it meets a traced tensor.

    >>> w = tt.nn.parameter(tt.tensor([1.0, 2.0]))
    >>> (tt.tensor([3.0, 4.0]).trace() * w).sum().backward()[w].tolist()
    [3.0, 4.0]
    """
    _checks.operands("parameter", tensor)
    return new_variable("parameter", tensor, trainable=True)


def buffer(tensor: Tensor[S, DT, Dev, Any], *, keep_dtype: bool = False) -> Tensor[S, DT, Dev, NoTape]:
    """A copy that a module saves but does not train, such as a running mean. `assign` changes it.

    With `keep_dtype`, its module's `astype` leaves it alone, as a table of rotary frequencies needs.

    >>> seen = tt.nn.buffer(tt.tensor(0))
    >>> seen.assign(seen + 1)
    >>> seen.item()
    1
    """
    keeps: Keeps = "dtype" if _checks.flag("buffer", "keep_dtype", keep_dtype) else None
    return new_variable("buffer", _checks.tensor("buffer", tensor), trainable=False, keeps=keeps)


def assign(x: Tensor[S, DT, Dev, Any], value: Tensor[S, DT, Dev, Any]) -> None:
    """Overwrite a parameter or a buffer with values of the same shape, dtype and device. No tape records this.

    >>> w = tt.nn.parameter(tt.ones((2,)))
    >>> w.assign(w * 3)
    >>> w.tolist()
    [3.0, 3.0]
    """
    if not is_mutable(x):
        raise TapeError("assign: only a parameter or a buffer can change. Make one with nn.parameter or nn.buffer.")
    _checks.alike("assign", x, _checks.tensor("assign", value))
    _rules.assign(x.shape, value.shape)
    if isinstance(x._data, Deferred):
        replace(x, snapshot("assign", value._data, x._device))
        return
    source = buffer_of("assign", value._data)
    if value._variable is x._variable:  # a view of x itself would overlap the output
        source = copied(source, x._device)
    write(x._device, formulas.COPY, (source,), (writable(x),))
    if x._variable is not None and x._variable.backup is not None:
        x._variable.backup.assign(x)


def freeze(x: Tensor[Any, Any, Any, Any]) -> None:
    """Stop training one parameter, in place: it gets no gradient, and optimizers leave it alone.

    >>> layer = nn.Linear(2, 1)
    >>> layer.bias.freeze()
    >>> layer.bias.is_frozen, len(layer.trainable_parameters())
    (True, 1)
    """
    set_frozen(_parameter("freeze", x), True)


def unfreeze(x: Tensor[Any, Any, Any, Any]) -> None:
    """Train one parameter again, in place, even in a module that is frozen.

    >>> layer = nn.Linear(2, 1).freeze()
    >>> layer.bias.unfreeze()
    >>> layer.weight.is_frozen, layer.bias.is_frozen
    (True, False)
    """
    set_frozen(_parameter("unfreeze", x), False)


def _parameter(op: str, x: Tensor[Any, Any, Any, Any]) -> Tensor[Any, Any, Any, Any]:
    if not is_parameter(x):
        raise TapeError(f"{op}: this is no parameter. A part of one, or any other tensor, is held still by .detach().")
    return x
