"""What `vmap` and `jvp` share: getting into a level and out of it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from typedtensor._core.context import context
from typedtensor._core.primitive import Value
from typedtensor._core.tensor import Level, alias, in_state, is_tensor, new_tensor, untaped
from typedtensor._core.variables import detached
from typedtensor._errors import TapeError
from typedtensor._rules.tapes import PLAIN, TRACED, WEIGHT
from typedtensor._tensor import AnyTensor


@contextmanager
def running(levels: tuple[Level, ...]) -> Iterator[None]:
    before, context.levels = context.levels, levels
    try:
        yield
    finally:
        context.levels = before


def check_running(level: Level, op: str, transform: str) -> None:
    if level not in context.levels:
        raise TapeError(
            f"{op}: this tensor was made inside {transform}, and has left it by way of a list, an attribute or a"
            " thread. Return it from the function."
        )


def outer_state(state: int) -> int:
    """What a wrapper holds is either recorded or not. The tensor around it has the state that the rules give."""
    return TRACED if state >= WEIGHT else PLAIN


def in_outer_state(values: Sequence[Value], state: int) -> list[Value]:
    return [in_state(x, outer_state(state)) if is_tensor(x) else x for x in values]


def leaving(held: AnyTensor, state: int) -> AnyTensor:
    """A tensor that a wrapper held, as the result of the transform."""
    return alias(held, state, held._ghost if state >= WEIGHT and held._state >= WEIGHT else None)


def off_tape(held: AnyTensor, keep_tangents: bool) -> AnyTensor:
    if held._variable is not None:  # it needs a copy, and has no tangent
        return detached(held)
    return new_tensor(untaped(held._data, keep_tangents), held._device)
