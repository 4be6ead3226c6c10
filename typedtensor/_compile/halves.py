"""Joins maps across a split into halves and a concatenation of them, as in a rotary embedding."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from typedtensor._compile import maps
from typedtensor._compile.tasks import Key, Map, Task, is_real, keys_of
from typedtensor._kernels.buffer import Buffer, Dims, with_dim
from typedtensor._kernels.sink import Write


def with_halves_joined(tasks: Sequence[Task], results: set[Key]) -> list[Task]:
    """A map that reads two halves runs on both side by side, with the maps that write them and that those read."""
    left: dict[int, Task] = dict(enumerate(tasks))
    writers: defaultdict[Key, list[int]] = defaultdict(list)
    readers: defaultdict[Key, set[int]] = defaultdict(set, {key: {-1} for key in results})
    for time, task in left.items():
        for key in task.writes:
            writers[key].append(time)
        for key in task.reads:
            readers[key].add(time)

    def can_move(time: int, to: int, users: set[int]) -> bool:
        task = left.get(time)
        if not isinstance(task, Map) or _updates(task):
            return False
        is_overwritten = any(time < later <= to for key in task.reads - task.writes for later in writers[key])
        return time < to and not is_overwritten and all(readers[key] <= {time, *users} for key in task.writes)

    for time, task in enumerate(tasks):
        if not isinstance(task, Map) or _updates(task):
            continue
        for key in sorted(task.reads, key=writers.__getitem__):
            pair = writers[key]
            if len(pair) != 2 or not all(can_move(each, time, {time}) for each in pair):
                continue
            sources = {
                at for each in pair for read in left[each].reads for at in writers[read] if len(writers[read]) == 1
            }
            earlier = [at for at in sorted(sources - {*pair}) if can_move(at, time, {time, *pair})]
            for moved in (earlier, []):
                if joined := _joined(task, [left[at] for at in pair], [left[at] for at in moved]):
                    left[time] = joined
                    for at in (*pair, *moved):
                        for read in left.pop(at).reads:
                            readers[read].add(time)
                    break
            if joined:
                break
    return list(left.values())


def _updates(task: Map) -> bool:
    """Whether it changes the model, or any memory that it has read."""
    made: set[Key] = set()
    for _, operands, outputs in task.parts:
        if any(map(is_real, outputs)) or not (keys_of(operands) - made).isdisjoint(task.writes):
            return True
        made |= keys_of(outputs)
    return False


def _joined(whole: Map, pair: Sequence[Task], earlier: Sequence[Task]) -> Map | None:
    members = [task for task in (*earlier, *pair, whole) if isinstance(task, Map)]
    first, second = members[-3:-1]
    axes = [axis for axis, size in enumerate(whole.shape) if with_dim(whole.shape, axis, size // 2) == first.shape]
    if len(axes) != 1 or whole.shape[axes[0]] % 2 or second.shape != first.shape:
        return None
    parts: list[Write] = []
    for task in members:
        if task.backend is not whole.backend or any(part.formula.positional for part in task.parts):
            return None
        if task is not first and task is not second and task.shape != whole.shape:
            return None
        parts += task.parts if task.shape == first.shape else _in_halves(task, axes[0], first.shape)

    # Whatever is read of its own results must have been written through the very same view.
    writes = {key for task in members for key in task.writes}
    made: set[maps.View] = set()
    for part in parts:
        if any(id(x.memory) in writes and maps.view_of(x) not in made for x in part.operands if isinstance(x, Buffer)):
            return None
        made.update(map(maps.view_of, part.outputs))
    reads, depth = {key for task in members for key in task.reads}, sum(task.depth for task in members)
    joined = replace(whole, reads=reads - writes, writes=writes, shape=first.shape, parts=parts, depth=depth)
    passed = {maps.view_of(x) for x in maps.buffers_of(joined) if id(x.memory) in joined.reads | whole.writes}
    return joined if depth <= maps.DEEPEST and len(passed) <= whole.backend.most_buffers else None


def _in_halves(task: Map, axis: int, shape: Dims) -> list[Write]:
    size = shape[axis]
    return [
        Write(
            formula,
            [x.narrow(axis, start, size) if isinstance(x, Buffer) else x for x in operands],
            [out.narrow(axis, start, size) for out in outputs],
        )
        for start in (0, size)
        for formula, operands, outputs in task.parts
    ]
