"""One capture of a function, and its replay."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from typedtensor._compile import tapes
from typedtensor._compile.arguments import Arguments, contents, substituted
from typedtensor._compile.capture import Capture, in_graph
from typedtensor._compile.graph import Graph, Symbol
from typedtensor._compile.guards import Guards
from typedtensor._compile.program import Program
from typedtensor._compile.results import Dismantler, Results, ghost_of_argument, give_views_a_copy
from typedtensor._core.tape import Ghost
from typedtensor._core.tensor import new_tensor
from typedtensor._errors import CompileError
from typedtensor._kernels.buffer import Buffer
from typedtensor._rules.tapes import WEIGHT
from typedtensor._tensor import AnyTensor

_OUTSIDE_HISTORY = (
    "tt.compile: a backward pass inside a compiled function reaches an argument whose history lies outside it. Compute"
    " that argument inside the function, or pass it with .detach(), or call backward outside."
)


class Replay(NamedTuple):
    """Does what a function did, for other arguments of the same signature, as long as the guards hold."""

    guards: Guards
    program: Program
    results: Results


def first_call(
    function: Callable[..., object], args: tuple[object, ...], kwargs: dict[str, object], arguments: Arguments
) -> tuple[object, Replay | None]:
    """Capture the function and run it once. If it stores a tensor somewhere there is no replay, as that would not."""
    capture = Capture(Guards(function, *arguments.objects))
    try:
        inputs = [Symbol(x.shape, x.dtype, x._device) for x in arguments.tensors]
        ghosts = _stand_in_ghosts(arguments.tensors)
        with capture.listening():
            graph, results = _run(capture, function, (args, kwargs), _stand_ins(capture, arguments, inputs, ghosts))
        stored = capture.stored_buffers()
        keys = capture.keys if stored else []
        program = Program(graph, inputs, arguments.buffers, [*results.buffers, *map(in_graph, stored), *keys])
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
    return results.make(arguments.tensors, buffers), None if stored else Replay(capture.guards, program, results)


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


def _stand_ins(
    capture: Capture, arguments: Arguments, symbols: list[Symbol], ghosts: list[Ghost | None]
) -> list[AnyTensor]:
    found = zip(arguments.tensors, symbols, ghosts, strict=True)
    return [new_tensor(capture.stand_in(symbol), x._device, x._state, ghost) for x, symbol, ghost in found]


def _run(
    capture: Capture, function: Callable[..., object], given: object, stand_ins: list[AnyTensor]
) -> tuple[Graph, Results]:
    """All that the function made dies with this frame, unless it was stored somewhere."""
    passed: Any = substituted(given, iter(stand_ins).__next__)  # Any: the arguments and the keywords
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
