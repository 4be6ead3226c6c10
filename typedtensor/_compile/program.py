"""A graph, ready to run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import groupby
from operator import call, itemgetter

from typedtensor._compile import planner
from typedtensor._compile.folding import with_norms_folded
from typedtensor._compile.fusion import simplified
from typedtensor._compile.graph import Graph, Input, Symbol, overwritten, pruned
from typedtensor._compile.launches import Run, Schedule, Step
from typedtensor._compile.lowering import Lowering
from typedtensor._compile.maps import view_of
from typedtensor._compile.scatters import with_scatters_joined
from typedtensor._compile.subexpressions import without_repeats
from typedtensor._compile.tasks import OnHost, Transfer, is_real, keys_of
from typedtensor._compile.weights import Derived, Weights, supplier
from typedtensor._core.variables import count_writes
from typedtensor._dtypes import DType, uint8
from typedtensor._interrupts import uninterrupted
from typedtensor._kernels.backend import Backend
from typedtensor._kernels.buffer import Buffer, Dims
from typedtensor._kernels.formulas import COPY
from typedtensor._kernels.sink import Frame, LateInt, Locate, Place, Slot, Stage, Word, binder

_Allocation = tuple[Callable[[Dims, type[DType]], Buffer], Dims, type[DType]]


class Program:
    """From the buffers and numbers that the inputs stand for, to those that the results do.

    Each run takes its memory from the devices' pools and changes nothing in the program. So results are never
    overwritten, threads need no lock, and a program that is not running holds no memory but its constants
    and what it has derived from weights.
    """

    def __init__(
        self,
        graph: Graph,
        arguments: Sequence[Symbol | LateInt],
        like: Frame,
        wanted: Sequence[Input],
        specialise: bool,
        is_inference: bool,
    ) -> None:
        """Every run's inputs will have the layouts of `like`. `specialise` allows kernels for those alone.

        With `is_inference`, weights are expected to stay as they are, and the program keeps what it derives from them.
        """
        slots = {
            x: Slot(x.device._backend, data) for x, data in zip(arguments, like, strict=True) if isinstance(x, Symbol)
        }
        inputs = [slots[x] if isinstance(x, Symbol) else x for x in arguments]
        graph = with_scatters_joined(without_repeats(pruned(graph, wanted), wanted), wanted)
        weights = Weights(graph, wanted, is_inference)
        graph = pruned(with_norms_folded(graph, wanted, weights), wanted) if is_inference else graph
        lowering = Lowering(graph, {symbol: slot.whole for symbol, slot in slots.items()}, weights)
        results = list(map(lowering.lowered, wanted))
        tasks = simplified(lowering.tasks, keys_of(results))
        schedule = Schedule(tasks, map(id, [*inputs, *weights.used]), keys_of(results), specialise)
        steps = schedule.steps
        derived = list(dict.fromkeys(slot for step in steps for slot in _slots(step) if isinstance(slot, Derived)))
        inputs += derived
        self._derived = supplier(derived) if derived else None
        self._overwritten = overwritten(graph)

        # The frame holds the inputs, then the new memory for results, then the arenas, and then the late numbers.
        places = {id(slot): Place(entry) for entry, slot in enumerate(inputs)}
        self._allocations: list[_Allocation] = []

        def allocate(backend: Backend, shape: Dims, dtype: type[DType]) -> int:
            self._allocations.append((backend.sink.empty, shape, dtype))
            return len(inputs) + len(self._allocations) - 1

        for x in results:
            if isinstance(x, Buffer) and not is_real(x) and id(x.memory) not in places:
                places[id(x.memory)] = Place(allocate(x.memory.backend, x.memory.whole.shape, x.dtype))
        owners = [map(schedule.owner, _slots(step)) for step in steps]
        entries: dict[planner.Arena, int] = {}
        for slot, (arena, start) in planner.plan([[s for s in used if id(s) not in places] for used in owners]).items():
            if arena not in entries:
                entries[arena] = allocate(arena.backend, (arena.size,), uint8)
            places[id(slot)] = Place(entries[arena], start)
        numbers = [number for step in steps if isinstance(step, OnHost) for number in step.numbers]
        first_number = len(inputs) + len(self._allocations)
        places |= {id(number): Place(entry) for entry, number in enumerate(numbers, first_number)}
        self._blanks = [0] * len(numbers)

        def locate(what: object) -> Place:
            return places[id(schedule.owner(what) if isinstance(what, Slot) else what)]

        self._stages = _stages(steps, locate)
        self._results = [_result(x, locate) for x in results]
        self._picky = [
            (at, x.backend) for at, x in enumerate(inputs) if isinstance(x, Slot) and x.backend.alignment > 1
        ]
        self._has_host_steps = any(isinstance(step, OnHost) for step in steps)
        self.launches = sum(isinstance(step, Run) for step in steps)
        self.temporary_bytes = sum(arena.size for arena in entries)

    def run(self, inputs: Frame) -> Frame:
        frame = inputs.copy() if self._derived is None else inputs + self._derived()
        for entry, backend in self._picky:
            if frame[entry].offset % backend.alignment:
                frame[entry] = _realigned(backend, frame[entry])
        # All memory comes first, so that running out of it leaves the model as it was.
        for empty, shape, dtype in self._allocations:
            frame.append(empty(shape, dtype))
        if self._has_host_steps:
            frame += self._blanks
            with uninterrupted():
                try:
                    for stage in self._stages:
                        stage(frame)
                finally:
                    count_writes(self._overwritten)
        else:
            for stage in self._stages:
                stage(frame)
        results = []
        for result in self._results:  # a comprehension would cost a call, and a small function has only a dozen
            results.append(result(frame))
        return results


def _slots(step: Step) -> list[Slot]:
    if isinstance(step, OnHost):
        return []
    words = (*step.sources, step.target) if isinstance(step, Transfer) else step.launch.words
    return [word.memory for word in words if isinstance(word, Buffer) and not is_real(word)]


def _result(x: Word, locate: Locate) -> Callable[[Frame], Word]:
    if isinstance(x, Buffer) and not is_real(x):
        whole = x.memory.whole
        if x.shape == whole.shape and view_of(x) == view_of(whole):
            return itemgetter(locate(x.memory).entry)
    return binder(x, locate)


def _stages(steps: Sequence[Step], locate: Locate) -> list[Stage]:
    stages = []
    for kind, grouped in groupby(steps, lambda step: step.backend if isinstance(step, Run) else type(step)):
        group = list(grouped)
        if isinstance(kind, Backend):
            stages.append(kind.link([step.launch for step in group if isinstance(step, Run)], locate))
        elif kind is OnHost:
            stages.append(_host_stage([step for step in group if isinstance(step, OnHost)], locate))
        else:
            stages += [_transfer_stage(step, locate) for step in group if isinstance(step, Transfer)]
    return stages


def _host_stage(hosts: Sequence[OnHost], locate: Locate) -> Stage:
    steps = []
    for host in hosts:
        kinds = [float if isinstance(number, float) else int for number in host.numbers]
        start = locate(host.numbers[0]).entry if kinds else 0
        steps.append((host.step, kinds, slice(start, start + len(kinds))))

    def run(frame: Frame) -> None:
        for step, kinds, entries in steps:
            numbers = step()
            if numbers:
                assert len(numbers) == len(kinds)
                frame[entries] = map(call, kinds, numbers)  # a kernel reads the bits, so 1 is not 1.0

    return run


def _transfer_stage(transfer: Transfer, locate: Locate) -> Stage:
    step, sources, target = (
        transfer.step,
        [binder(x, locate) for x in transfer.sources],
        binder(transfer.target, locate),
    )
    write = transfer.target.memory.backend.elementwise.write
    return lambda frame: write(COPY, (step(*[source(frame) for source in sources]),), (target(frame),))


def _realigned(backend: Backend, x: Buffer) -> Buffer:
    """x with the same strides, in new memory where its first element is aligned."""
    if 0 in x.shape:
        return Buffer(x.memory, x.dtype, x.shape, x.strides, 0, x.packed)
    reaches = [(size - 1) * stride for size, stride in zip(x.shape, x.strides, strict=True)]
    before, span = -sum(reach for reach in reaches if reach < 0), sum(map(abs, reaches)) + 1
    start = -(-before // 64) * 64
    memory = backend.memory.empty((start - before + span,), x.dtype)
    backend.elementwise.write(COPY, (x.view((span,), (1,), -before),), (memory.narrow(0, start - before, span),))
    return memory.view(x.shape, x.strides, start)
