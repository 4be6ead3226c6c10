"""Lets `cache.assign(cache.at[index].set(value))` change only the indexed elements.

As lowered, it copies the cache to a slot, changes that, and copies it back. Where nothing could tell the difference,
the slot lies in the cache's own memory, and both copies go.
"""

from __future__ import annotations

from collections.abc import Container, Sequence
from dataclasses import replace

from typedtensor._compile.tasks import ORDER, Call, Key, Map, OnHost, Task, is_real
from typedtensor._core.variables import Variable
from typedtensor._kernels.buffer import Buffer
from typedtensor._kernels.formulas import COPY
from typedtensor._kernels.sink import Write


def plain_copy(write: Write) -> tuple[Buffer, Buffer] | None:
    """The source and the target, if it only copies one packed buffer to another."""
    source, target = write.operands[0] if write.formula is COPY else None, write.outputs[0]
    if isinstance(source, Buffer) and source.packed and target.packed and not source.offset and not target.offset:
        return (source, target) if (source.dtype, source.size) == (target.dtype, target.size) else None
    return None


def without_round_trips(tasks: Sequence[Task], results: Container[Key]) -> tuple[list[Task], dict[Key, Buffer]]:
    """The tasks, which are in their final order, less those copies, and the real buffer that each such slot lies in."""
    left, homes, start = list(tasks), {}, 0
    while start < len(left):
        task = left[start]
        home, slot = (isinstance(task, Map) and len(task.parts) == 1 and plain_copy(task.parts[0])) or (None, None)
        is_candidate = home and slot and is_real(home) and not is_real(slot) and id(slot.memory) not in results
        if home and slot and is_candidate and (shorter := _at_home(left[start + 1 :], home, slot)) is not None:
            left[start:], homes[id(slot.memory)] = shorter, home
        else:
            start += 1
    return left, homes


def _at_home(tasks: list[Task], home: Buffer, slot: Buffer) -> list[Task] | None:
    """The tasks after the first copy as they are if the slot is its home, or None if it cannot be."""
    home_key, slot_key = id(home.memory), id(slot.memory)
    changes = [time for time, task in enumerate(tasks) if slot_key in task.writes]
    if len(changes) != 1 or not isinstance(tasks[changes[0]], Call) or slot.memory.whole.size != slot.size:
        return None

    # From the change to the copy back, nothing may see the old values, or fail with the change half made.
    (change,) = changes
    end = next((time for time in range(change, len(tasks)) if home_key in tasks[time].reads | tasks[time].writes), 0)
    back, between = tasks[end], tasks[change + 1 : end]
    if not isinstance(back, Map) or (copy := plain_copy(back.parts[0])) is None or end < change:
        return None
    if copy[0].memory is not slot.memory or copy[1].memory is not home.memory or copy[0].size != slot.size:
        return None
    if any(ORDER in task.writes and not _saves_views(task) for task in between):
        return None

    # Nor may the home change in any other way while the slot is in use.
    fused = [replace(back, parts=back.parts[1:])] if back.parts[1:] else []
    last = max(time for time, task in enumerate(tasks) if slot_key in task.reads)
    if any(home_key in task.writes for task in tasks[: last + 1] if task is not back):
        return None
    if any(out.memory is home.memory for part in back.parts[1:] for out in part.outputs):
        return None

    early, late = ([task for task in between if _saves_views(task) is wanted] for wanted in (True, False))
    kept = [*tasks[:change], *early, tasks[change], *late, *fused, *tasks[end + 1 :]]
    for task in kept:  # for the sake of the next change of the same buffer
        if slot_key in task.reads:
            task.reads = task.reads | {home_key}
    return kept


def _saves_views(task: Task) -> bool:
    """The step that gives a buffer's views a copy before it is written."""
    return isinstance(task, OnHost) and getattr(task.step, "__func__", None) is Variable.prepare_for_write
