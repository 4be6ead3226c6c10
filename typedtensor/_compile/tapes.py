"""Tapes that cross the border of a compiled function."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import NoReturn, overload

from typedtensor import _tape
from typedtensor._compile.capture import Capture
from typedtensor._compile.fusion import without_dead_work
from typedtensor._compile.graph import keys_of
from typedtensor._compile.program import Program
from typedtensor._errors import TapeError
from typedtensor._kernels import replay
from typedtensor._kernels.backend import Backend
from typedtensor._kernels.buffer import Buffer, Operand
from typedtensor._kernels.rehearsal import Frame
from typedtensor._tape import Ghost


class _Refusal(Sequence[Ghost]):
    """The inputs of a step that no backward pass may reach. A pass looks at all inputs before it frees anything."""

    def __init__(self, message: str) -> None:
        self.message = message

    def __len__(self) -> int:
        return 1

    @overload
    def __getitem__(self, index: int) -> Ghost: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Ghost]: ...
    def __getitem__(self, index: int | slice) -> NoReturn:
        raise TapeError(self.message)


def barred(like: Ghost, message: str) -> Ghost:
    """A ghost with a history, through which a backward pass is a `TapeError`."""
    return Ghost(like.shape, like.dtype, like.device, _Refusal(message), lambda backend, grad, needs: ())


def connect(stand_in: Ghost, real: Ghost) -> None:
    """Let gradients go on from a stand-in to the argument, for a tape that the function has stored somewhere."""
    real.order = min(real.order, stand_in.order - 1)  # it may be a leaf that was made only now
    stand_in.inputs, stand_in.backward = (real,), lambda backend, grad, needs: (grad,)


@contextmanager
def as_leaves(ghosts: Sequence[Ghost]) -> Iterator[None]:
    """Within the block, a backward pass stops at these ghosts and keeps their gradients."""
    before = [(ghost.inputs, ghost.watched) for ghost in ghosts]
    try:
        for ghost in ghosts:
            ghost.inputs, ghost.watched = (), True
        yield
    finally:
        for ghost, (inputs, watched) in zip(ghosts, before, strict=True):
            ghost.inputs, ghost.watched = inputs, watched


class BackwardPass:
    """The steps from a result back to the leaves, which the caller's tape gets as one compiled step.

    Making one raises the `TapeError` that the pass would raise, if its steps are freed or stale.
    """

    def __init__(self, capture: Capture, result: Ghost) -> None:
        history = _history(result)
        self.leaves = [ghost for ghost in history if not ghost.inputs]
        self.reads = list(dict.fromkeys(source for ghost in history for source, _ in ghost.reads))

        seed = capture.recorder(result.device).rehearsal.empty(result.shape, result.dtype)
        loss = Ghost((), result.dtype, result.device, (result,), lambda backend, grad, needs: (capture.outward(seed),))
        made_before = set(capture.slots)
        found = _tape.gradients(loss, set(self.leaves), retain=True)
        self._grads: list[Buffer] = capture.inward(found[leaf] for leaf in self.leaves)
        self._nodes = without_dead_work(capture.take_graph(), keys_of(self._grads))

        used = keys_of(self._grads).union(*[node.reads for node in self._nodes])
        slots = [capture.slots[key] for key in used & made_before]
        # What it needs of each forward pass.
        self.saved: list[Operand] = [*[slot.whole for slot in slots], *capture.keys]
        self._inputs = [seed.memory, *slots, *capture.keys]

    @cached_property
    def _program(self) -> Program:  # lazy, since many callers only want the value
        return Program(self._nodes, self._inputs, self._grads)

    def run(self, saved: Frame, backend: Backend, grad: Buffer, needs: Sequence[bool]) -> list[Buffer]:
        replay.refuse(
            "a backward pass cannot reach the result of another compiled function", "Call that one inside too."
        )
        return self._program.run([backend.pack(grad), *saved])


def _history(result: Ghost) -> list[Ghost]:
    found = {result: None}
    unvisited = [result]
    while unvisited:
        for source in unvisited.pop().inputs:
            if source is not None and source not in found:
                found[source] = None
                unvisited.append(source)
    return list(found)
