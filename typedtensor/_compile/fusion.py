"""The passes that make a list of tasks cheaper."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from typedtensor._compile import maps, rows
from typedtensor._compile.halves import with_halves_joined
from typedtensor._compile.inlining import with_constants_inlined, with_normalised_values_inlined
from typedtensor._compile.slopes import with_early_slopes
from typedtensor._compile.tasks import ORDER, Call, Key, Map, Task, WithEpilogue, is_real


def simplified(tasks: Sequence[Task], results: set[Key]) -> list[Task]:
    """The same results and effects from fewer tasks."""
    tasks = with_early_slopes(without_dead_work(tasks, results))
    tasks = without_dead_work(with_normalised_values_inlined(with_constants_inlined(tasks), results), results)
    tasks = _merged(tasks, _join_maps)
    for _ in range(2):  # the second round finds the siblings that had no reductions yet when they met
        tasks = _merged(tasks, rows.Joiner(tasks, results), siblings=True)
    return with_halves_joined(_merged(tasks, _join_epilogue), results)


def without_dead_work(tasks: Sequence[Task], results: Iterable[Key]) -> list[Task]:
    needed = {ORDER, *results}
    kept = []
    for task in reversed(tasks):
        changes_model = isinstance(task, Map) and any(is_real(x) for part in task.parts for x in part.outputs)
        if changes_model or not needed.isdisjoint(task.writes):
            needed |= task.reads
            kept.append(task)
    return kept[::-1]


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


def _merged(tasks: Sequence[Task], join: Callable[[Task, Task], Task | None], siblings: bool = False) -> list[Task]:
    """Join each task to those that feed it, where `join` can and the order allows.

    A task can move up to the last one that it waits for, and one that nothing waits for yet can move down to it.
    With `siblings`, a task that joins none of those may join one that reads the same memory.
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
        if siblings and group.task is task:
            others = {readers[key][-1].current() for key in task.reads - {ORDER} if readers[key]}
            for other in sorted(others, key=lambda other: -other.position):
                is_late_enough = not waits_for or other.position > waits_for[0].position
                if is_late_enough and (joined := join(other.task, task)):
                    group.task, other.absorbed_by = joined, group
                    group.position, group.awaited = other.position, other.awaited
                    break
        for key in task.reads - task.writes:
            readers[key].append(group)
        writer.update(dict.fromkeys(task.writes, group))
    left = [group for group in groups if group.absorbed_by is None]
    return [group.task for group in sorted(left, key=lambda group: group.position)]
