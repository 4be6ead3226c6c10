"""How an op's result gets its tape: the rules for tapes that meet."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Final

from typedtensor import _rules, _tensor
from typedtensor._errors import TapeError
from typedtensor._tape import Backward, Ghost

if TYPE_CHECKING:
    from typedtensor._devices import Device
    from typedtensor._kernels.buffer import Buffer
    from typedtensor._tensor import AnyTensor

# A tensor's state. The first three are all `NoTape` to the type checker.
PLAIN: Final = 0
INFERRED: Final = 1  # computed from a parameter with no tape, so a tape that it met would miss that parameter
GRADIENT: Final = 2  # computed from a gradient, which has no derivative of its own
WEIGHT: Final = 3
TRACED: Final = 4


def wants_gradient(x: AnyTensor) -> bool:
    return x._state >= WEIGHT and x._ghost is not None


def merge(op: str, inputs: Sequence[AnyTensor]) -> int:
    """The state of a float that is computed from `inputs`."""
    untraced = -1
    traced = trainable = False
    for x in inputs:
        state = x._state
        if state == TRACED:
            traced = True
        elif state == WEIGHT:
            trainable = trainable or x._ghost is not None
        elif state > untraced:
            untraced = state
    if traced:
        if untraced > PLAIN:
            raise _naming_the_operand(lost_gradient(op, untraced), inputs, untraced)
        return TRACED
    if untraced == PLAIN and trainable:
        return INFERRED
    return WEIGHT if untraced < 0 else untraced


def lost_gradient(op: str, state: int) -> TapeError:
    return TapeError(_rules.lost_gradient(op) if state == INFERRED else _rules.gradient_meets_tape(op))


def _naming_the_operand(error: TapeError, inputs: Sequence[AnyTensor], state: int) -> TapeError:
    """The op that fails may lie far from the layer at fault, and a shape is the best clue to it."""
    shape = next(x.shape for x in inputs if x._state == state)
    return TapeError(f"{error} The operand at fault has the shape {_rules.show(shape)}.")


def record(
    op: str, data: Buffer, inputs: Sequence[AnyTensor], backward: Backward | None, device: Device | None = None
) -> AnyTensor:
    """`data` as a tensor on the merged tape of `inputs`, with `backward` as its step if any of them wants a gradient.

    `backward` must hold buffers and never tensors, since a tensor would keep alive data that nothing reads.
    """
    first = inputs[0]
    state = first._state if len(inputs) == 1 else merge(op, inputs)
    out: AnyTensor = _tensor.Tensor(data, device or first._device, state)
    reads = []
    sources: list[Ghost | None] = []
    has_source = False
    for x in inputs:
        cell = x._cell
        if cell is not None:
            reads.append((cell, cell.version))
            if data.memory is x._data.memory:
                cell.lend(out)
        if x._state >= WEIGHT and x._ghost is not None:
            sources.append(x._ghost)
            has_source = True
        else:
            sources.append(None)
    if data.dtype.kind != "float":
        if state < WEIGHT:
            out._state = PLAIN  # no gradient can pass through an integer, so none is lost
    elif has_source and state >= WEIGHT and backward is not None:
        out._ghost = Ghost(data.shape, data.dtype, out._device, sources, backward, reads)
    return out


def constant(data: Buffer, beside: AnyTensor) -> AnyTensor:
    """A tensor that an op makes for its own use. Like a Python number, it leaves the tape of `beside` as it is."""
    return _tensor.Tensor(data, beside._device, beside._state if beside._state >= WEIGHT else PLAIN)
