"""Tapes that cross the border of a compiled function."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple, NoReturn, overload

from typedtensor._compile.capture import Capture, in_graph
from typedtensor._compile.graph import Input, Node, Symbol, pruned
from typedtensor._compile.interpreter import Interpreter, runnable
from typedtensor._compile.program import Program
from typedtensor._core.backward import gradients
from typedtensor._core.context import refuse
from typedtensor._core.primitive import Primitive, Saved, Value, Wanted, like_input
from typedtensor._core.primitives.layout import RESHAPE
from typedtensor._core.primitives.run import Run
from typedtensor._core.tape import Ghost, history
from typedtensor._errors import TapeError
from typedtensor._kernels.sink import LateInt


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
    return Ghost(like.spec, like.device, _Refusal(message), RESHAPE)


def connect(stand_in: Ghost, real: Ghost) -> None:
    """Let gradients go on from a stand-in to the argument, for a tape that the function has stored somewhere."""
    real.order = min(real.order, stand_in.order - 1)  # it may be a leaf that was made only now
    stand_in.inputs, stand_in.primitive, stand_in.settings, stand_in.saved = (real,), RESHAPE, real.shape, []


class _Step(NamedTuple):
    """A ghost of the capture, with nothing that the captured code made. Its inputs go by their places in a list."""

    ghost: Ghost
    inputs: list[int | None]
    saved: list[Input] | None


class BackwardPass:
    """The steps from a result back to the leaves, which the caller's tape gets as one step.

    Making one raises the `TapeError` that the pass would raise, if its steps are freed or stale.
    """

    def __init__(self, capture: Capture, result: Ghost, ends: Collection[Ghost]) -> None:
        ghosts = history([result], ends)
        self.leaves = [ghost for ghost in ghosts if ghost in ends or not ghost.inputs]
        inner = [ghost for ghost in ghosts if ghost not in ends and ghost.inputs]
        self.reads = list(dict.fromkeys(variable for ghost in inner for _, variable, _ in ghost.reads))
        places = {ghost: place for place, ghost in enumerate((*self.leaves, *inner))}
        self._steps = [
            _Step(
                Ghost(ghost.spec, ghost.device, (), ghost.primitive, ghost.settings, ghost.places, None, ghost.reads),
                [None if source is None else places[source] for source in ghost.inputs],
                list(map(in_graph, ghost.saved)) if isinstance(ghost.saved, list) else None,
            )
            for ghost in inner
        ]

        self._seed = Symbol(result.shape, result.dtype, result.device)
        found = gradients({result: capture.stand_in(self._seed)}, set(self.leaves), retain=True, ends=ends)
        self._grads = [in_graph(found[leaf]) for leaf in self.leaves]
        self._graph = pruned(capture.take_graph(), self._grads)
        self._program: Program | Interpreter | None = None  # made when needed, since many callers only want the value
        self._specialise = capture.specialise

        nodes = [node for node in self._graph if isinstance(node, Node)]
        made = {self._seed, *[x for node in nodes for x in node.outputs]}
        used = [*[x for step in self._steps for x in step.saved or ()], *[x for node in nodes for x in node.inputs]]
        # What it needs of each forward pass.
        self.saved = [x for x in dict.fromkeys(used) if isinstance(x, Symbol | LateInt) and x not in made]

    def vjp(self, run: Run, grad: Value, saved: list[Value], leaves: Sequence[Ghost]) -> Sequence[Value]:
        refuse("a backward pass cannot reach the result of another compiled function", "Call that one inside too.")
        if run.state is not None:
            return self._on_tensors(grad, saved, leaves, run.state)
        inputs = [self._seed.device._backend.pack(grad), *saved]
        if self._program is None:
            self._program = runnable(self._graph, [self._seed, *self.saved], inputs, self._grads, self._specialise)
        return self._program.run(inputs)

    def _on_tensors(self, grad: Value, saved: list[Value], leaves: Sequence[Ghost], state: int) -> list[Value]:
        """For a gradient that is itself differentiated or batched: the tape that eager mode would have made."""
        values = {
            symbol: x if isinstance(symbol, LateInt) else x._data for symbol, x in zip(self.saved, saved, strict=True)
        }
        ghosts = list(leaves)
        for like, inputs, kept in self._steps:
            if kept is None:
                raise TapeError("grad: a function that is compiled around tt.recompute has only a first derivative")
            sources = [None if place is None else ghosts[place] for place in inputs]
            reads = [(place, variable, variable.version) for place, variable, _ in like.reads]
            filled = [values[x] if isinstance(x, Symbol | LateInt) else x for x in kept]
            ghosts.append(
                Ghost(like.spec, like.device, sources, like.primitive, like.settings, like.places, filled, reads)
            )
        found = gradients({ghosts[-1]: grad}, set(leaves), retain=True, state=state, ends=set(leaves))
        return [found.pop(leaf, None) for leaf in leaves]

    def ghost(self, leaves: list[Ghost], saved: list[Value]) -> Ghost:
        """That of one call's result. What it saves has places past those of the inputs and the result."""
        places = tuple(range(len(leaves) + 1, len(leaves) + 1 + len(saved)))
        reads = [(-1, variable, variable.version) for variable in self.reads]
        spec, device = (self._seed.shape, self._seed.dtype), self._seed.device
        return Ghost(spec, device, leaves, _COMPILED, (self, leaves), places, saved, reads)


def _vjp(run: Run, call: tuple[BackwardPass, list[Ghost]], grad: Value, saved: Saved, wanted: Wanted) -> Value:
    return call[0].vjp(run, grad, list(saved.values()), call[1])


# A whole compiled function, as a step of its caller's tape. It is never applied.
_COMPILED = Primitive("compiled", infer=like_input, kernel=lambda *_: None, vjp=_vjp, cacheable=False)
