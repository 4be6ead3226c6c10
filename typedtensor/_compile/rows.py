"""Joins reductions with the maps that feed them, and with the maps that use each row's total."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from dataclasses import replace

from typedtensor._compile import maps
from typedtensor._compile.tasks import Call, Key, Map, Reducing, Task, is_real
from typedtensor._dtypes import computed_as
from typedtensor._kernels.backend import Backend
from typedtensor._kernels.buffer import Buffer, Dims, Operand, reduced_shape
from typedtensor._kernels.formulas import COPY
from typedtensor._kernels.records import Reduction
from typedtensor._kernels.rows import RowWrite, Total, repeated_axes
from typedtensor._kernels.sink import Write, new_slot


def single(backend: Backend, op: Reduction, x: Buffer, out: Buffer) -> Reducing:
    work = maps.single(backend, Write(COPY, [x], [out.broadcast_to(x.shape)]))
    return Reducing(set(work.reads), set(work.writes), work, {id(out.memory): op})


def _stored(work: Map, keys: Container[Key]) -> list[Buffer]:
    return list({id(x.memory): x for part in work.parts for x in part.outputs if id(x.memory) in keys}.values())


def _inputs(work: Map) -> list[Buffer]:
    made: set[maps.View] = set()
    found: dict[maps.View, Buffer] = {}
    for part in work.parts:
        found |= {view: x for x in part.operands if isinstance(x, Buffer) and (view := maps.view_of(x)) not in made}
        made.update(map(maps.view_of, part.outputs))
    return list(found.values())


def _for_each_row(work: Map, shape: Dims, axes: Dims) -> Map | None:
    """A map with one element for each row, as one of the whole shape."""
    rows = maps.reshaped(work, reduced_shape(shape, axes)) if axes else None
    if rows is None or any(part.formula.positional for part in rows.parts):
        return None
    parts = [
        Write(
            formula,
            [x.broadcast_to(shape) if isinstance(x, Buffer) else x for x in operands],
            [out.broadcast_to(shape) for out in outputs],
        )
        for formula, operands, outputs in rows.parts
    ]
    return replace(rows, shape=shape, parts=parts)


class Joiner:
    """It knows who reads what among the tasks that it is given, and so what a joined task would have to store."""

    def __init__(self, tasks: Sequence[Task], results: Iterable[Key]) -> None:
        self._readers: defaultdict[Key, set[Task | None]] = defaultdict(set, {key: {None} for key in results})
        self._members: dict[Task, set[Task]] = {task: {task} for task in tasks}
        self._products = {
            id(task.launch.product.result.memory) for task in tasks if isinstance(task, Call) and task.launch.product
        }
        for task in tasks:
            for key in task.reads:
                self._readers[key].add(task)

    def __call__(self, first: Task, second: Task) -> Reducing | None:
        a, b = _as_reducing(first), _as_reducing(second)
        if a is None or b is None or a.work.backend is not b.work.backend or not (a.ops or b.ops):
            return None
        if a.work.depth + b.work.depth > maps.DEEPEST or self._is_better_as_an_epilogue(first, second):
            return None
        members = self._members[first] | self._members[second]
        for shape in dict.fromkeys([a.work.shape, b.work.shape]):
            if (joined := _joined(a, b, shape)) and self._suits(joined, members):
                self._members[joined] = members
                return joined
        return None

    def _is_better_as_an_epilogue(self, first: Task, second: Task) -> bool:
        """As for a bias's gradient, which sums what other kernels read too. Joining would save no pass over memory."""
        if not isinstance(first, Map) or first.reads.isdisjoint(self._products):
            return False
        return any(isinstance(task, Call) for key in first.writes & second.reads for task in self._readers[key])

    def _suits(self, task: Reducing, members: set[Task]) -> bool:
        work, only_stored = task.work, task.ops.keys() - task.used
        needed = {key for key in task.writes if not self._readers[key] <= members}
        buffers, reduced = [*_inputs(work), *_stored(work, needed - only_stored)], _stored(work, only_stored)
        fits = len(buffers) + len(reduced) <= work.backend.most_buffers
        return fits and work.backend.rows.suits(buffers, reduced, task.axes)


def _as_reducing(task: Task) -> Reducing | None:
    if isinstance(task, Map) and not any(is_real(out) for part in task.parts for out in part.outputs):
        return Reducing(task.reads, task.writes, task, {})
    return task if isinstance(task, Reducing) else None


def _joined(first: Reducing, second: Reducing, shape: Dims) -> Reducing | None:
    """Both in one shape, if each element of the second depends only on the same element or row of the first."""
    a, b = maps.reshaped(first.work, shape), maps.reshaped(second.work, shape)
    if a is None:
        return None
    used = first.used | second.used | (second.reads & first.ops.keys())
    axes, *others = {repeated_axes(x) for work in (a, b) if work for x in _stored(work, used)} or {()}
    if b is None and not second.ops:
        b = _for_each_row(second.work, shape, axes)
    if b is None or others or not maps.has_one_view_each(work := maps.chained(a, b)):
        return None
    return Reducing(first.reads | second.reads, work.writes, work, first.ops | second.ops, used, axes)


def composed(task: Reducing, needed: Container[Key]) -> RowWrite:
    """The task as one formula. To `maps.composed`, a reduction is an output and, if it is used, an operand too."""
    work = task.work
    parts: list[Write] = []
    reductions: list[tuple[Reduction, Buffer, Buffer, Buffer | None]] = []
    for part in work.parts:
        out = part.outputs[0]
        if (op := task.ops.get(id(out.memory))) is None:
            parts.append(part)
            continue
        terms = new_slot(work.backend, work.shape, computed_as(out.dtype))
        total = new_slot(work.backend, work.shape, terms.dtype) if id(out.memory) in task.used else None
        parts += [part._replace(outputs=[terms]), *([Write(COPY, [total], [out])] if total else [])]
        reductions.append((op, out, terms, total))
    wanted = {key for key in work.writes if key in needed} | {id(terms.memory) for _, _, terms, _ in reductions}
    formula, taken, given = maps.composed(replace(work, parts=parts), wanted)

    operands: list[Operand | None] = list(taken)
    outputs: list[Buffer | None] = list(given)
    totals = []
    for op, out, terms, total in reductions:
        result, operand = outputs.index(terms), None if total is None else operands.index(total)
        outputs[result] = out if operand is None else None
        if operand is not None:
            operands[operand] = None
        totals.append(Total(op, terms.dtype, result, operand))
    return RowWrite(formula, operands, outputs, tuple(totals), work.shape, task.axes)
