"""One capture of a function, and its replay."""

from __future__ import annotations

import gc
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from typedtensor._compile import tapes
from typedtensor._compile.arguments import Arguments, contents, is_pinned, pin, substituted
from typedtensor._compile.capture import Capture, in_graph
from typedtensor._compile.debugging import Record
from typedtensor._compile.graph import Graph, Symbol
from typedtensor._compile.guards import Guards
from typedtensor._compile.interpreter import Interpreter, runnable
from typedtensor._compile.program import Program
from typedtensor._compile.reads import LARGEST_ARRAY
from typedtensor._compile.results import Dismantler, Results, ghost_of_argument, give_views_a_copy
from typedtensor._core.tape import Ghost
from typedtensor._core.tensor import new_tensor
from typedtensor._errors import CompileError, TapeError
from typedtensor._kernels.buffer import Buffer
from typedtensor._rules.tapes import WEIGHT
from typedtensor._tensor import AnyTensor
from typedtensor._transforms.trees import tensors_in

_OUTSIDE_HISTORY = (
    "tt.compile: a backward pass inside a compiled function reaches an argument whose history lies outside it. Compute"
    " that argument inside the function, or pass it with .detach(), or call backward outside."
)
_STORES = "stores a tensor outside itself on every call, so it runs in eager mode. Return the tensor."
_CHANGES = (
    "changes Python state that its result depends on, such as a counter, an iterator or a random generator, or reads a"
    f" NumPy array of over {LARGEST_ARRAY >> 20} MiB, so it runs in eager mode. Do that outside, and pass a tensor."
)


@dataclass(slots=True)
class Replay:
    """Does what a function did, for other arguments of the same signature, as long as the guards hold."""

    guards: Guards
    program: Program | Interpreter
    results: Results
    is_specialised: bool  # whether it has kernels for its own sizes
    record: Record | None


class Shared(Exception):
    """An argument is also a global. It is pinned now, and the call must be captured again."""


def first_call(
    function: Callable[..., object],
    args: tuple[object, ...],
    kwargs: dict[str, object],
    arguments: Arguments,
    specialise: bool,
    record: Record | None,
) -> tuple[object, Replay | str, int]:
    """Capture the function and run it once. Gives its result, a replay or why there is none, and the graph's size."""
    guards = Guards(function, *arguments.objects)
    capture = Capture(guards, specialise, notes_lines=record is not None)
    try:
        inputs = [Symbol(x.shape, x.dtype, x._device) for x in arguments.tensors]
        ghosts = _stand_in_ghosts(arguments.tensors)
        try:
            with capture.listening():
                graph, results = _run(capture, function, (args, kwargs), arguments, inputs, ghosts)
        except TapeError:  # as from `grads[x]`, where x is the global and the argument was traced
            _pin_shared(guards.tensors(), (args, kwargs), arguments)
            raise
        # Otherwise only their values count, which a stand-in has too.
        tells_apart = guards.compares_tensors or any(ghost and ghost.watchers for ghost in ghosts)
        _pin_shared([x for x in guards.tensors() if x._ghost or tells_apart], (args, kwargs), arguments)
        stored = capture.stored_buffers()
        problem = _STORES if stored else _CHANGES if _changes_what_it_read(guards) else None
        if record is not None and not problem:
            record.check(graph, inputs, results.buffers, results.constants)
        keys = capture.keys if stored else []
        wanted = [*results.buffers, *map(in_graph, stored), *keys]
        is_inference = not (problem or capture.has_gradients or results.has_tapes)
        program = runnable(graph, inputs, arguments.buffers, wanted, specialise and not problem, is_inference)
        buffers = program.run(arguments.buffers)
    except BaseException:
        capture.abandon()
        raise
    rest = iter(buffers[len(results.buffers) :])
    for buffer, computed in zip(stored, rest, strict=False):
        buffer.memory, buffer.offset = computed.memory, computed.offset
        buffer.strides, buffer.packed = computed.strides, computed.packed
    for key, drawn in zip(keys, rest, strict=True):
        key.value = drawn
    if stored:
        for x, ghost in zip(arguments.tensors, ghosts, strict=True):
            if ghost is not None and ghost is not x._ghost:
                tapes.connect(ghost, ghost_of_argument(x, ghost.watchers is not None))
    replay = Replay(guards, program, results, specialise, record)
    return results.make(arguments.tensors, buffers), problem or replay, len(graph)


def _changes_what_it_read(guards: Guards) -> bool:
    if guards.hold() or not guards.is_complete:
        return False
    gc.collect()  # it may have changed only objects of its own, which are garbage now
    return not guards.hold()


def _pin_shared(outside: list[AnyTensor], given: object, arguments: Arguments) -> None:
    unpinned = set(map(id, arguments.tensors))
    for x in outside:
        pin(x, arguments.pinned)
    if any(is_pinned(x, arguments.pinned) for x in tensors_in(given) if id(x) in unpinned):
        raise Shared from None


def _stand_in_ghosts(tensors: list[AnyTensor]) -> list[Ghost | None]:
    """A ghost for each argument that has one or could get one from `trace()`."""
    made: dict[object, Ghost] = {}
    ghosts: list[Ghost | None] = []
    for x in tensors:
        ghost = x._ghost
        if x.dtype.kind != "float" or (ghost is None and x._state >= WEIGHT):
            ghosts.append(None)
        elif ghost is not None and x._variable is not None and ghost is x._variable.ghost:
            ghosts.append(ghost)  # an optimizer knows its parameter by it
        else:
            leaf = Ghost((x.shape, x.dtype), x._device)
            stand_in = tapes.barred(leaf, _OUTSIDE_HISTORY) if ghost is not None and len(ghost.inputs) else leaf
            ghosts.append(made.setdefault(ghost or id(x), stand_in))
    return ghosts


def _run(
    capture: Capture,
    function: Callable[..., object],
    given: object,
    arguments: Arguments,
    symbols: list[Symbol],
    ghosts: list[Ghost | None],
) -> tuple[Graph, Results]:
    """All that the function made dies with this frame, unless it was stored somewhere."""
    found = zip(arguments.tensors, symbols, ghosts, strict=True)
    stand_ins = [new_tensor(capture.stand_in(symbol), x._device, x._state, ghost) for x, symbol, ghost in found]
    # Any: the arguments and the keywords
    passed: Any = substituted(given, iter(stand_ins).__next__, set(map(id, arguments.objects)))
    before = contents(passed)
    value = function(*passed[0], **passed[1])
    if contents(passed) != before:
        raise CompileError(
            "tt.compile: the function changes a list, dict or dataclass among its arguments, which a replay would not"
            " do. Return the new values."
        )
    copies: dict[int, Buffer] = give_views_a_copy(value)
    graph = capture.end_function()
    return graph, Dismantler(capture, stand_ins, copies).dismantle(value)
