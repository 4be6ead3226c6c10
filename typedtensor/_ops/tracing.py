"""Getting on and off a tape."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, Any

from typedtensor._core.apply import lost_gradient
from typedtensor._core.tape import Ghost
from typedtensor._core.tensor import alias, note_cut, untaped, wants_gradient
from typedtensor._core.variables import detached, is_frozen
from typedtensor._ops import _checks
from typedtensor._ops._typing import DT, Dev, S, Tp
from typedtensor._rules.tapes import GRADIENT, INFERRED, PLAIN, TRACED, WEIGHT
from typedtensor._types import NoTape, Traced

if TYPE_CHECKING:
    from typedtensor._tensor import Tensor


def trace(x: Tensor[S, DT, Dev, Any]) -> Tensor[S, DT, Dev, Traced]:
    """x with a tape: ops on it are recorded, and `grads[x]` will hold its gradient. A history that x has is kept.

    >>> x = tt.tensor([1.0, 2.0, 3.0])
    >>> (x.trace() ** 2).sum().backward()[x].tolist()
    [2.0, 4.0, 6.0]
    """
    data = x._data
    if x._ghost is None and data.dtype.kind == "float" and not is_frozen(x):
        ghost = Ghost((data.shape, data.dtype), x._device)
        # Two threads that trace one tensor must agree on its ghost. Python does not switch threads within this line.
        x._ghost = x._ghost or ghost
    out = alias(x, TRACED, x._ghost)
    if x._ghost is not None:
        x._ghost.watchers = (*(x._ghost.watchers or (weakref.ref(x),))[:1], weakref.ref(x), weakref.ref(out))
    return out


def detach(x: Tensor[S, DT, Dev, Any]) -> Tensor[S, DT, Dev, NoTape]:
    """x's values as a constant, with no tape. For a parameter this is a snapshot.

    >>> tt.ones((2,)).trace().detach().tape is tt.NoTape
    True
    """
    note_cut(x)
    return detached(x)


def on_tape_of(x: Tensor[S, DT, Dev, Any], other: Tensor[Any, Any, Any, Tp]) -> Tensor[S, DT, Dev, Tp]:
    """x, traced exactly when `other` is. A layer that is given such a constant gets its gradient in training.

    >>> positions, x = tt.arange(3), tt.ones((3,))
    >>> positions.on_tape_of(x.trace()).tape is tt.Traced, positions.on_tape_of(x).tape is tt.NoTape
    (True, True)
    """
    joins = _checks.tensor("on_tape_of", other)._state
    if joins >= WEIGHT:
        if x._state in (INFERRED, GRADIENT):
            raise lost_gradient("on_tape_of", [x])
        return alias(x, max(x._state, joins), x._ghost if x._state >= WEIGHT else None)
    if x._state != WEIGHT:
        return x
    out = alias(x, INFERRED if wants_gradient(x) else PLAIN, None)
    out._data = untaped(x._data)
    return out
