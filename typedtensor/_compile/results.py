"""Takes apart what a captured function returned, and puts it together again from each replay's buffers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from typedtensor._compile.capture import Capture, in_graph
from typedtensor._compile.graph import Input, Symbol
from typedtensor._compile.guards import compiled
from typedtensor._compile.tapes import BackwardPass, barred
from typedtensor._core.primitive import Value
from typedtensor._core.tape import Ghost
from typedtensor._core.variables import copied, is_mutable
from typedtensor._devices import Device
from typedtensor._errors import TapeError
from typedtensor._gradients import Gradients, gradients_from
from typedtensor._kernels.buffer import Buffer
from typedtensor._rules.tapes import TRACED
from typedtensor._tensor import AnyTensor, Tensor
from typedtensor._transforms.trees import opened, tensors_in

# Each makes its part from the call's tensor arguments, the program's results, and the ghosts made so far.
_GhostMaker = Callable[[Sequence[AnyTensor], list[Buffer], list[Ghost]], Ghost]
Constant = tuple[Device | None, object]  # a buffer with its device, or any other value


def ghost_of_argument(x: AnyTensor, is_watched: bool) -> Ghost:
    ghost: Ghost | None = x._ghost
    if ghost is None or (is_watched and ghost.watchers is None):
        ghost = x.trace()._ghost
    assert ghost is not None
    return ghost


class Results:
    """It must hold none of the captured code's tensors or tapes, or those would seem to have been stored."""

    def __init__(self) -> None:
        self.buffers: list[Input] = []  # what the program must give
        self.constants: list[Constant] = []  # what every call returns unchanged, for the debug mode
        self.has_tapes = False
        # From the call's tensor arguments and the program's results.
        self.make: Callable[[Sequence[AnyTensor], list[Buffer]], object] = lambda arguments, buffers: None


def give_views_a_copy(value: object) -> dict[int, Buffer]:
    """A result that views a parameter must not change with it. These are the copies, by the `id` of the tensors."""
    views = [x for x in tensors_in(value) if x._variable is not None and not is_mutable(x)]
    return {id(x): copied(x._data, x._device) for x in views}


class Dismantler:
    def __init__(self, capture: Capture, stand_ins: Sequence[AnyTensor], copies: dict[int, Buffer]) -> None:
        self._capture = capture
        self._copies = copies
        self._arguments = {id(x): place for place, x in enumerate(stand_ins)}
        self._argument_ghosts = {
            x._ghost: (place, x._ghost.watchers is not None) for place, x in enumerate(stand_ins) if x._ghost
        }
        self._places: dict[Ghost, int] = {}
        self._ghost_makers: list[_GhostMaker] = []
        self._names: dict[str, Any] = {"Tensor": Tensor, "watched": _watched}  # Any: it gets the function too
        self._results = Results()

    def dismantle(self, value: object) -> Results:
        own = set()
        for x in tensors_in(value):
            ghost = x._ghost
            if ghost is None or ghost in self._argument_ghosts or is_mutable(x):
                continue
            # A leaf in real memory is a parameter or a constant, the same in every call.
            if len(ghost.inputs) or isinstance(in_graph(x._data), Symbol):
                own.add(ghost)
        # A result's step ends at the results before it, so that those get their whole gradients on the caller's tape.
        ends = set(self._argument_ghosts)
        for ghost in sorted(own, key=lambda ghost: ghost.order):
            self._add_ghost(ghost, self._own_ghost(ghost, ends))
            ends.add(ghost)
        # As one function, since a call for each part would take a tenth of a small function's replay.
        made = self._expression(value)
        lines = [f"ghosts.append({self._name(maker)}(arguments, buffers, ghosts))" for maker in self._ghost_makers]
        exec(
            compiled("\n ".join(["def make(arguments, buffers):", "ghosts = []", *lines, f"return {made}"])),
            self._names,
        )
        self._results.make, self._results.has_tapes = self._names.pop("make"), bool(lines)
        return self._results

    def _buffer(self, data: Value) -> int:
        self._results.buffers.append(in_graph(data))
        return len(self._results.buffers) - 1

    def _add_ghost(self, ghost: Ghost, maker: _GhostMaker) -> None:
        self._places[ghost] = len(self._ghost_makers)
        self._ghost_makers.append(maker)

    def _ghost(self, ghost: Ghost) -> int:
        if ghost not in self._places:
            if ghost in self._argument_ghosts:
                place, is_watched = self._argument_ghosts[ghost]
                self._add_ghost(ghost, lambda arguments, _, __: ghost_of_argument(arguments[place], is_watched))
            else:
                # One with a history is that of a tensor which the caller cannot name, and must not be kept alive.
                self._add_ghost(ghost, _always(barred(ghost, "") if len(ghost.inputs) else ghost))
        return self._places[ghost]

    def _own_ghost(self, ghost: Ghost, ends: set[Ghost]) -> _GhostMaker:
        spec, device, is_watched = ghost.spec, ghost.device, ghost.watchers is not None
        if not len(ghost.inputs):
            return lambda arguments, buffers, ghosts: Ghost(spec, device)
        try:
            backward = BackwardPass(self._capture, ghost, ends)
        except TapeError as error:
            message = str(error)
            like = Ghost(spec, device)
            # One ghost serves every call, unless it is a key of gradients.
            return (
                (lambda arguments, buffers, ghosts: barred(like, message))
                if is_watched
                else _always(barred(like, message))
            )
        leaves = [self._ghost(leaf) for leaf in backward.leaves]
        saved = [self._buffer(x) for x in backward.saved]
        backward.leaves = []

        def make(arguments: Sequence[AnyTensor], buffers: list[Buffer], ghosts: list[Ghost]) -> Ghost:
            made = backward.ghost([ghosts[place] for place in leaves], [buffers[place] for place in saved])
            made.watchers = () if is_watched else None
            return made

        return make

    def _name(self, value: object) -> str:
        name = f"c{len(self._names)}"
        self._names[name] = value
        return name

    def _expression(self, value: object) -> str:
        if type(value) is Tensor and not is_mutable(value):
            return self._tensor(value)
        if isinstance(value, Gradients):
            items = [f"ghosts[{self._ghost(key)}]: buffers[{self._buffer(x)}]" for key, x in value._buffers.items()]
            return f"{self._name(gradients_from)}({{{', '.join(items)}}})"
        container = opened(value)
        if container is None:
            self._results.constants.append((None, id(value) if type(value) is Tensor else value))
            return self._name(value)
        listed = "".join([f"{self._expression(item)}, " for item in container.items])
        return f"({listed})" if type(value) is tuple else f"{self._name(container.close)}([{listed}])"

    def _tensor(self, x: AnyTensor) -> str:
        if id(x) in self._arguments:
            return f"arguments[{self._arguments[id(x)]}]"
        place = self._buffer(self._copies.get(id(x), x._data))
        if isinstance(constant := self._results.buffers[place], Buffer):
            self._results.constants.append((x._device, constant))
        fields = f"buffers[{place}], {self._name(x._device)}, {x._state}"
        return (
            f"Tensor({fields})" if x._ghost is None else f"watched(Tensor({fields}, ghosts[{self._ghost(x._ghost)}]))"
        )


def _watched(x: AnyTensor) -> AnyTensor:
    return x.trace() if x._ghost is not None and x._ghost.watchers == () and x._state == TRACED else x


def _always(ghost: Ghost) -> _GhostMaker:
    return lambda arguments, buffers, ghosts: ghost
