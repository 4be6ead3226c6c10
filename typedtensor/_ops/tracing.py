"""Getting on and off a tape, and the backward pass."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from typedtensor import _gradients, _tensor
from typedtensor._ops import _checks
from typedtensor._ops._record import (
    GRADIENT,
    INFERRED,
    PLAIN,
    TRACED,
    WEIGHT,
    lost_gradient,
    wants_gradient,
)
from typedtensor._ops._typing import DT, Dev, S, Tp
from typedtensor._ops.mutable import is_frozen
from typedtensor._tape import Ghost
from typedtensor._types import NoTape, Traced, Weight

if TYPE_CHECKING:
    from typedtensor._gradients import Gradients
    from typedtensor._tensor import AnyTensor, Tensor


def trace(x: Tensor[S, DT, Dev, Any]) -> Tensor[S, DT, Dev, Traced]:
    """x with a tape: ops on it are recorded, and `grads[x]` will hold its gradient. A history that x has is kept.

    >>> x = tt.tensor([1.0, 2.0, 3.0])
    >>> (x.trace() ** 2).sum().backward()[x].tolist()
    [2.0, 4.0, 6.0]
    """
    data = x._data
    if x._ghost is None and data.dtype.kind == "float" and not is_frozen(x):
        ghost = Ghost(data.shape, data.dtype, x._device)
        # Two threads that trace one tensor must agree on its ghost. Python does not switch threads within this line.
        x._ghost = x._ghost or ghost
    if x._ghost is not None:
        x._ghost.watched = True
    return _alias(x, TRACED, x._ghost)


def _alias(x: AnyTensor, state: int, ghost: Ghost | None) -> AnyTensor:
    out: AnyTensor = _tensor.Tensor(x._data, x._device, state)
    out._ghost = ghost
    if x._cell is not None:
        x._cell.lend(out)
    return out


def detach(x: Tensor[S, DT, Dev, Any]) -> Tensor[S, DT, Dev, NoTape]:
    """x's values as a constant, with no tape. For a parameter this is a snapshot.

    >>> tt.ones((2,)).trace().detach().tape is tt.NoTape
    True
    """
    return _tensor.Tensor(x._data if x._cell is None else x._device._backend.copy(x._data), x._device)


def on_tape_of(x: Tensor[S, DT, Dev, Any], other: Tensor[Any, Any, Any, Tp]) -> Tensor[S, DT, Dev, Tp]:
    """x, traced exactly when `other` is. A layer that is given such a constant gets its gradient in training.

    >>> positions, x = tt.arange(3), tt.ones((3,))
    >>> positions.on_tape_of(x.trace()).tape is tt.Traced, positions.on_tape_of(x).tape is tt.NoTape
    (True, True)
    """
    joins = _checks.tensor("on_tape_of", other)._state
    if joins < WEIGHT:
        return _alias(x, INFERRED if wants_gradient(x) else PLAIN, None) if x._state == WEIGHT else x
    if x._state in (INFERRED, GRADIENT):
        raise lost_gradient("on_tape_of", x._state)
    return _alias(x, max(x._state, joins), x._ghost if x._state >= WEIGHT else None)


def backward(
    x: Tensor[tuple[()], Any, Any, Traced] | Tensor[tuple[()], Any, Any, Weight], retain: bool = False
) -> Gradients:
    """The gradients of this scalar by the parameters and traced tensors that it comes from.

    The steps that ran are freed, unless `retain` keeps them for another pass.

    >>> w = tt.nn.parameter(tt.tensor(3.0))
    >>> (w * w).backward()[w].item()
    6.0
    """
    return _gradients.differentiate("backward", x, retain=retain)
