"""The passes that make a list of tasks cheaper."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from typedtensor._compile import maps
from typedtensor._compile.slopes import with_early_slopes
from typedtensor._compile.tasks import ORDER, Call, Key, Map, Task, WithEpilogue, is_real
from typedtensor._kernels.buffer import Buffer
from typedtensor._kernels.sink import Write, new_slot

_CHEAP = 16  # the depth of a constant's formula, up to which each user computes it for itself


def simplified(tasks: Sequence[Task], results: set[Key]) -> list[Task]:
    """The same results and effects from fewer tasks."""
    tasks = with_early_slopes(without_dead_work(tasks, results))
    tasks = without_dead_work(_with_constants_inlined(tasks), results)
    return _merged(_merged(tasks, _join_maps), _join_epilogue)


def without_dead_work(tasks: Sequence[Task], results: Iterable[Key]) -> list[Task]:
    needed = {ORDER, *results}
    kept = []
    for task in reversed(tasks):
        changes_model = isinstance(task, Map) and any(is_real(x) for part in task.parts for x in part.outputs)
        if changes_model or not needed.isdisjoint(task.writes):
            needed |= task.reads
            kept.append(task)
    return kept[::-1]


def _with_constants_inlined(tasks: Sequence[Task]) -> list[Task]:
    """Where a map reads a buffer that holds one number everywhere, it computes that number in its place."""
    writers = Counter(key for task in tasks for key in task.writes)
    constants: dict[Key, Map] = {}
    changed = []
    for task in tasks:
        if isinstance(task, Map):
            for key in task.reads & constants.keys():
                task = _with_constant(task, key, constants[key])
            formula, _, (out, *others) = task.parts[-1]
            is_uniform = not task.reads and not formula.positional and not others and not is_real(out)
            if is_uniform and writers[id(out.memory)] == 1 and task.depth <= _CHEAP:
                constants[id(out.memory)] = task
        changed.append(task)
    return changed


def _with_constant(task: Map, key: Key, constant: Map) -> Map:
    # No other task knows of the private slot, so it is never stored.
    formula, numbers, (out,) = maps.composed(constant, {key})
    private = new_slot(task.backend, task.shape, out.dtype)
    parts = [Write(formula, numbers, [private])]
    for part in task.parts:
        operands = [private if isinstance(x, Buffer) and id(x.memory) == key else x for x in part.operands]
        parts.append(part._replace(operands=operands))
    return Map(task.reads - {key}, task.writes, task.backend, task.shape, parts, task.depth + constant.depth)


def _join_maps(first: Task, second: Task) -> Task | None:
    return maps.join(first, second) if isinstance(first, Map) and isinstance(second, Map) else None


def _join_epilogue(first: Task, second: Task) -> Task | None:
    if (
        not (isinstance(first, Call) and first.launch.product and isinstance(second, Map))
        or second.writes & first.reads
    ):
        return None
    result = first.launch.product.result
    epilogue, own = maps.reshaped(second, result.shape), maps.view_of(result)
    if epilogue is None or any(
        view != own for view in map(maps.view_of, maps.buffers_of(epilogue)) if view[0] == own[0]
    ):
        return None
    return WithEpilogue(first.reads | second.reads, first.writes | second.writes, first, epilogue)


@dataclass(eq=False)
class _Group:
    task: Task
    position: int
    awaited: bool = False  # whether some other group must run after it
    absorbed_by: _Group | None = None

    def current(self) -> _Group:
        group = self
        while group.absorbed_by is not None:
            group = group.absorbed_by
        self.absorbed_by = None if group is self else group
        return group


def _merged(tasks: Sequence[Task], join: Callable[[Task, Task], Task | None]) -> list[Task]:
    """Join each task to those that feed it, where `join` can and the order allows.

    A task can move up to the last one that it waits for, and one that nothing waits for yet can move down to it.
    """
    groups: list[_Group] = []
    writer: dict[Key, _Group] = {}
    readers: defaultdict[Key, list[_Group]] = defaultdict(list)
    for task in tasks:
        earlier = [writer[key] for key in task.reads | task.writes if key in writer]
        earlier += [reader for key in task.writes for reader in readers.pop(key, ())]
        waits_for = sorted({other.current() for other in earlier}, key=lambda other: -other.position)

        group = _Group(task, len(groups))
        groups.append(group)
        for other in waits_for:
            is_last = other is waits_for[0]
            can_meet = (is_last or not other.awaited) and not other.task.writes.isdisjoint(task.reads)
            if can_meet and (joined := join(other.task, group.task)):
                group.task, other.absorbed_by = joined, group
                if is_last:
                    group.position, group.awaited = other.position, other.awaited
            else:
                other.awaited = True
        for key in task.reads - task.writes:
            readers[key].append(group)
        writer.update(dict.fromkeys(task.writes, group))
    left = [group for group in groups if group.absorbed_by is None]
    return [group.task for group in sorted(left, key=lambda group: group.position)]
