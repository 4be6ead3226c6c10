"""`recompute`: a tape that keeps a function's arguments in place of its activations."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any, NamedTuple, TypeVar, cast

from typedtensor import _rules
from typedtensor._core.autocast import autocast
from typedtensor._core.context import Choice, context
from typedtensor._core.tape import Before, Ghost, Kept, clock, history
from typedtensor._core.tensor import Wrapper, alias
from typedtensor._core.variables import Variable, copied
from typedtensor._dtypes import float32
from typedtensor._errors import TapeError
from typedtensor._rules.tapes import PLAIN
from typedtensor._tensor import AnyTensor
from typedtensor._transforms._levels import running
from typedtensor._transforms.trees import map_tensors, tensors_in
from typedtensor.nn import Module
from typedtensor.nn._wrapping import wrapped

F = TypeVar("F", bound=Callable[..., object])


def recompute(function: F) -> F:
    """The same function or module, whose activations are dropped and then computed again in the backward pass.

    That saves memory for about a third more time. The second run has the same dropout masks, modes and buffers as the
    first, and changes no running statistics. It must do the same ops, and its Python side effects happen twice.

    >>> block = tt.recompute(nn.Sequential(nn.Linear(4, 16), nn.GELU(), nn.Dropout(0.1), nn.Linear(16, 4)))
    >>> x = tt.randn((2, 4))
    >>> block(x.trace()).sum().backward()[x].shape
    (2, 4)
    """
    if not callable(function):
        raise TypeError(f"tt.recompute takes a function or a module, not {type(function).__name__}")
    # The casts say that what comes back is called as the original is.
    if isinstance(function, Module):
        return cast(F, wrapped(function, recompute))

    @functools.wraps(function)
    def recomputed(*args: object, **keywords: object) -> object:
        return Recomputation(function, args, keywords).forward(args, keywords)

    return cast(F, recomputed)


class _Use(NamedTuple):
    """A parameter or a buffer, as the first run found it."""

    owner: AnyTensor
    ghost: Ghost | None
    version: float
    values: AnyTensor | None  # of a buffer: a view, which gets a copy of its own if the buffer is overwritten


class Recomputation:
    """One call. Its steps stay on the tape, and each asks this object for the values that it would have saved."""

    def __init__(self, function: Callable[..., object], args: tuple[object, ...], keywords: dict[str, object]) -> None:
        self._function = function
        self._arguments: Any = map_tensors(lambda x: x, (args, keywords))  # Any: both, in containers of its own
        self._levels = context.levels
        self._autocast = context.autocast or float32
        self._outer = context.recomputation
        self._choices: list[Any] = []  # Any: a key or a mode
        self._uses: dict[Variable, _Use] = {}
        self._repeated: Iterator[Any] | None = None  # the choices, during the second run
        self.repetition: int = 0 if self._outer is None else self._outer.repetition  # differs in each second run
        self._outline: list[object] = []
        self._saved: dict[int, Kept] | None = None

    def once(self, choose: Callable[[], Choice]) -> Choice:
        if self._repeated is None:
            self._choices.append(choose() if self._outer is None else self._outer.once(choose))
        choice: Choice | None = self._choices[-1] if self._repeated is None else next(self._repeated, None)
        if choice is None:
            raise self._differs()
        return choice

    def note(self, variable: Variable) -> None:
        if self._repeated is None and variable not in self._uses and (owner := variable.owner()) is not None:
            values = alias(owner, PLAIN, None) if variable.ghost is None else None
            self._uses[variable] = _Use(owner, owner._ghost, variable.version, values)
            if variable.is_buffer and context.capture is not None:
                context.capture.lenders[variable] = None
        if self._outer is not None:
            self._outer.note(variable)

    def forward(self, args: tuple[object, ...], keywords: dict[str, object]) -> object:
        result, steps = self._run(args, keywords)
        self._outer, self._outline = None, _outline(steps)
        for place, ghost in enumerate(steps):
            ghost.saved = functools.partial(self._take, place)
        return result

    def _run(self, args: tuple[object, ...], keywords: dict[str, object]) -> tuple[object, list[Ghost]]:
        """The result, and the steps that were recorded for it and have saved something."""
        start, before, context.recomputation = next(clock), context.recomputation, self
        try:
            with running(self._levels), autocast(self._autocast):
                result = self._function(*args, **keywords)
        finally:
            context.recomputation = before
        tensors = list(tensors_in(result))
        for x in tensors:  # it grows, since under a transform a tensor holds others
            tensors += x._data.tensors() if isinstance(x._data, Wrapper) else []
        steps = history([x._ghost for x in tensors if x._ghost is not None], Before(start))
        return result, [ghost for ghost in steps if ghost.order > start and ghost.saved]

    def _take(self, place: int) -> Kept:
        if self._saved is None:
            self._repeated, self.repetition = iter(self._choices), next(clock) + 1
            with ExitStack() as undo:
                for variable, use in self._uses.items():
                    _turn_back(variable, use, undo)
                steps = self._run(*map_tensors(lambda x: x, self._arguments))[1]
            if _outline(steps) != self._outline:
                raise self._differs()
            self._saved = {place: ghost.saved for place, ghost in enumerate(steps) if ghost.saved}
            self._arguments, self._uses = None, {}
        return self._saved.pop(place)

    def _differs(self) -> TapeError:
        name = getattr(self._function, "__qualname__", "the function")
        return TapeError(
            f"recompute: {name} did other ops when it ran again. It must not depend on Python's random numbers, or on"
            " an attribute or a global that has changed since the forward pass."
        )


def _outline(steps: list[Ghost]) -> list[object]:
    return [(ghost.primitive, ghost.spec, ghost.places) for ghost in steps]


def _turn_back(variable: Variable, use: _Use, undo: ExitStack) -> None:
    """Make a tensor what it was, for now. What the second run writes to a buffer then goes to a copy."""
    owner = use.owner

    def restore(*fields: Any) -> None:  # Any: as they are read below
        owner._data, owner._variable, owner._ghost = fields

    undo.callback(restore, owner._data, owner._variable, owner._ghost)
    owner._ghost = use.ghost
    if variable.version != use.version:
        if use.values is None:
            raise TapeError(_rules.stale_tape())
        owner._data, owner._variable = copied(use.values._data, owner._device), Variable(owner, None)
