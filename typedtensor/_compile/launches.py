"""Turns fused tasks into launches, and lets a map store its result over an operand that nothing reads again."""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from typedtensor._compile import maps, rows
from typedtensor._compile.in_place import plain_copy, without_round_trips
from typedtensor._compile.tasks import (
    Call,
    Fence,
    Key,
    Map,
    OnHost,
    Reducing,
    Task,
    Transfer,
    WithEpilogue,
    is_real,
    keys_of,
)
from typedtensor._kernels.backend import Backend
from typedtensor._kernels.buffer import Buffer
from typedtensor._kernels.rows import repeated_axes, unrepeated
from typedtensor._kernels.sink import Launch, Recorder, Slot, Write

# Among an epilogue's operands. More, as in Adam's update, push the product's own data out of the cache, so such a map
# follows the product as a pass of its own.
_MOST_STREAMS = 3


class Run(NamedTuple):
    """A launch, and the back end that it belongs to."""

    backend: Backend
    launch: Launch


Step = Run | OnHost | Transfer


class Schedule:
    def __init__(self, tasks: Sequence[Task], inputs: Iterable[Key], results: Iterable[Key], specialise: bool) -> None:
        self._specialise = specialise
        self._shares: dict[Slot, Slot] = {}
        self._recorders: dict[Backend, Recorder] = {}
        self._needed = set(results)  # by the tasks after the one at hand
        tasks, self._homes = without_round_trips(tasks, self._needed)
        self._lasting = {*inputs, *self._needed, *self._homes}
        self._first_writer = {key: task for task in reversed(tasks) for key in task.writes}
        backwards = []
        for task in reversed(tasks):
            backwards.append(self._steps_of(task))
            self._needed |= task.reads
        self.steps = self._bundled([self._at_home(step) for steps in reversed(backwards) for step in steps])

    def _bundled(self, steps: Sequence[Step]) -> list[Step]:
        found: list[Step] = []
        for backend, group in groupby(steps, lambda step: isinstance(step, Run) and step.backend):
            if backend:
                launches = [step.launch for step in group if isinstance(step, Run)]
                fewer = backend.bundled(launches, lambda x: self.owner(x) if isinstance(x, Slot) else x)
                found += [Run(backend, launch) for launch in fewer]
            else:
                found += group
        return found

    def owner(self, slot: Slot) -> Slot:
        """The slot whose memory this one uses."""
        found = slot
        while found in self._shares:
            found = self._shares[found]
        if found is not slot:
            self._shares[slot] = found
        return found

    def _at_home(self, step: Step) -> Step:
        """The step, with each slot that lies in a real buffer replaced by that."""

        def moved(x: Buffer) -> Buffer:
            return x.over(self._homes[id(x.memory)].memory) if id(x.memory) in self._homes else x

        if isinstance(step, OnHost) or not self._homes:
            return step
        if isinstance(step, Transfer):
            return replace(step, sources=list(map(moved, step.sources)))
        words = tuple([moved(x) if isinstance(x, Buffer) else x for x in step.launch.words])
        return Run(step.backend, step.launch._replace(words=words))

    def _takes_over(self, task: Task, write: Write) -> bool:
        """Whether it copies a spent slot to a new one, as a scatter does first. If so, the two are now one."""
        source, target = plain_copy(write) or (None, None)
        if source is None or target is None or is_real(target) or self._first_writer[id(target.memory)] is not task:
            return False
        if not self._is_temporary(source) or id(source.memory) in self._needed or id(target.memory) in self._homes:
            return False
        if source.memory.nbytes != target.memory.nbytes:
            return False
        self._shares[source.memory] = target.memory
        self._lasting.add(id(source.memory))  # so that it shares with no other
        return True

    def _steps_of(self, task: Task) -> list[Step]:
        if isinstance(task, Fence):
            return []
        if isinstance(task, OnHost | Transfer):
            return [task]
        if isinstance(task, Call):
            return [Run(task.backend, task.launch)]
        if isinstance(task, Map):
            write = maps.composed(task, self._needed)
            return [] if self._takes_over(task, write) else self._written(task.backend, self._in_place(task, write, ()))
        if isinstance(task, Reducing):
            return self._reduced(task)
        assert isinstance(task, WithEpilogue)
        backend, launch = task.call.backend, task.call.launch
        write = self._in_place(task, maps.composed(task.epilogue, self._needed), task.call.reads)
        streams = {id(x.memory) for x in write.operands if isinstance(x, Buffer) and 0 not in x.strides}
        if launch.product and len(streams) <= _MOST_STREAMS and (words := launch.product.with_epilogue(write)):
            return [Run(backend, Launch(launch.kernel, words))]
        return [Run(backend, launch), *self._written(backend, write)]

    def _recorder(self, backend: Backend) -> Recorder:
        if backend not in self._recorders:
            self._recorders[backend] = Recorder(backend)
        self._recorders[backend].launches = []
        return self._recorders[backend]

    def _reduced(self, task: Reducing) -> list[Step]:
        recorder = self._recorder(task.work.backend)
        if len(task.work.parts) == 1:  # eager mode has this kernel too
            (op,), (_, (x,), (out,)) = task.ops.values(), task.work.parts[0]
            assert isinstance(x, Buffer)
            recorder.backend.reduce.launch(op, x, repeated_axes(out), unrepeated(out))
        else:
            write = rows.composed(task, self._needed)
            operands, outputs = [x for x in write.operands if x is not None], [x for x in write.outputs if x]
            self._in_place(task, Write(write.formula, operands, outputs), ())
            recorder.backend.rows.launch(write, self._specialise)
        return [Run(task.work.backend, launch) for launch in recorder.launches]

    def _written(self, backend: Backend, write: Write) -> list[Step]:
        recorder = self._recorder(backend)
        elementwise = recorder.backend.elementwise
        (elementwise.launch_fixed if self._specialise else elementwise.launch)(*write)
        return [Run(backend, launch) for launch in recorder.launches]

    def _in_place(self, task: Task, write: Write, still_read: Container[Key]) -> Write:
        """Memory that was just read is in the cache, so it is the cheapest to write."""
        views: dict[Slot, set[object]] = {}
        for x in write.operands:
            if isinstance(x, Buffer) and self._is_temporary(x):
                views.setdefault(x.memory, set()).add(_footprint(x))
        stored = keys_of(write.outputs)
        spent = [slot for slot in views if id(slot) not in self._needed and id(slot) not in still_read]
        spent = [slot for slot in spent if id(slot) not in stored]
        for out in write.outputs:
            if self._is_temporary(out) and self._first_writer[id(out.memory)] is task and out.memory not in views:
                same = next((slot for slot in spent if views[slot] == {_footprint(out)}), None)
                if same is not None and out.size * out.dtype.itemsize == same.nbytes:
                    spent.remove(same)
                    self._shares[out.memory] = same
        return write

    def _is_temporary(self, x: Buffer) -> bool:
        return not is_real(x) and id(x.memory) not in self._lasting


def _footprint(x: Buffer) -> object:
    return x.dtype, x.memory.nbytes, *maps.view_of(x)[1:]
