"""`apply`, which every op ends in: it computes a primitive, merges its inputs' tapes and records the step."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from typedtensor import _rules
from typedtensor._core.autocast import narrowed
from typedtensor._core.context import context
from typedtensor._core.origins import origin_of
from typedtensor._core.primitive import Primitive, Value
from typedtensor._core.tape import Ghost
from typedtensor._core.tensor import Level, TensorBase, is_tensor
from typedtensor._devices import Device
from typedtensor._errors import TapeError
from typedtensor._kernels.buffer import Buffer
from typedtensor._rules import tapes
from typedtensor._rules.tapes import GRADIENT, INFERRED, PLAIN, TRACED, WEIGHT

if TYPE_CHECKING:
    from typedtensor._core.variables import Variable
    from typedtensor._tensor import AnyTensor

_BITS = [1 << state for state in range(TRACED + 1)]
_TRAINABLE = 2 << TRACED
_concrete = TensorBase._concrete


def _merged_states() -> list[int | None]:
    """`tapes.merge` for each set of states, as bits, or None where that is an error."""
    table: list[int | None] = [None] * (2 * _TRAINABLE)
    for bits in range(len(table)):
        with suppress(TapeError):
            table[bits] = tapes.merge("", [s for s in range(TRACED + 1) if bits >> s & 1], bits >= _TRAINABLE)
    return table


_MERGED = _merged_states()


def compute(device: Device, primitive: Primitive, settings: object, *values: Value) -> Value:
    """A primitive on buffers, with no tape: it runs now or, under `tt.compile`, becomes a node of the graph."""
    if context.capture is not None:
        return context.capture.add(device, primitive, settings, values)
    if primitive.cacheable:
        return device._backend.run(primitive.kernel, settings, values)
    return primitive.kernel(device._backend, settings, *values)


def apply(op: str, primitive: Primitive, settings: object, *args: Value, device: Device | None = None) -> AnyTensor:
    """The primitive's result for checked arguments. `op` is its name in errors.

    `device` is for when no argument is a tensor. The result is then a `constant`.
    """
    if primitive.multiplies and context.autocast and context.dry_run is None and context.substitutes is None:
        primitive = narrowed(primitive, context.autocast)
    values: list[Value] = []
    sources: list[Ghost | None] = []
    reads: tuple[tuple[int, Variable, float], ...] = ()
    states = wanted = 0
    bit = 1
    first = None
    is_plain = primitive.cacheable and context.capture is None
    for x in args:  # a plain loop, since this runs for every op and a comprehension costs as much as a call
        if isinstance(x, TensorBase):
            if first is None:
                first = x
            states |= _BITS[x._state]
            if x._state >= WEIGHT and x._ghost is not None:
                sources.append(x._ghost)
                wanted += bit
            else:
                sources.append(None)
            if x._variable is not None:
                reads += ((len(values), x._variable, x._variable.read()),)
            x = x._data
            if type(x) is not Buffer:
                is_plain = False
        else:
            sources.append(None)
        values.append(x)
        bit += bit

    state = _MERGED[states + _TRAINABLE if wanted else states]
    if state is None:
        raise lost_gradient(op, args)
    on: Device = device if first is None else first._device  # type: ignore[assignment]  # one of the two is given
    if is_plain:
        y = on._backend.run(primitive.kernel, settings, values)
    else:
        level = _innermost(args)
        y = level.apply(op, primitive, settings, args, state) if level else compute(on, primitive, settings, *values)
        on = primitive.target(settings) if primitive.target else on

    if has_several := type(y) is tuple:
        values += y
        y = y[0]
    else:
        values.append(y)
    ghost, dtype = None, y.dtype
    if dtype.kind != "float":
        state = PLAIN if state < WEIGHT else state  # no gradient can pass through an integer, so none is lost
    elif wanted and state >= WEIGHT:
        places, saved = primitive.saves(wanted, settings), []
        for place in places:
            saved.append(values[place])
        ghost = Ghost((y.shape, dtype), on, sources, primitive, settings, places, saved, reads)
    out = _concrete[0](y, on, state, ghost)
    if state == INFERRED:
        out._origin = origin_of(op, args)
    if reads:
        if primitive.is_view:
            reads[0][1].lend(out)
        for place, variable, _ in reads:
            if variable.is_buffer and ghost is not None and place in ghost.places:
                variable.lend_to_step(ghost)
    if has_several:
        return (out, *_by_products(values[len(args) + 1 :], on, state))  # type: ignore[return-value]  # see below
    return out


def _by_products(results: Sequence[Value], device: Device, state: int) -> list[AnyTensor]:
    return [_concrete[0](each, device, state) for each in results]


# The same function, as it is for a primitive that has several results.
apply_all: Callable[..., tuple[AnyTensor, ...]] = apply  # type: ignore[assignment]


def _innermost(args: Sequence[Value]) -> Level | None:
    found = None
    for x in args:
        if isinstance(x, TensorBase) and not isinstance(x._data, Buffer):
            found = x._data.level if found is None or x._data.level.depth > found.depth else found
    return found


def lost_gradient(op: str, args: Sequence[Value]) -> TapeError:
    """The op that fails may lie far from the layer at fault."""
    untraced = [x for x in args if is_tensor(x) and x._state in (INFERRED, GRADIENT)]
    culprit = max(untraced, key=lambda x: x._state)
    problem = _rules.lost_gradient(op) if culprit._state == INFERRED else _rules.gradient_meets_tape(op)
    problem += f" The operand at fault has the shape {_rules.show(culprit.shape)}."
    return TapeError(f"{problem} {culprit._origin}" if culprit._origin else problem)
