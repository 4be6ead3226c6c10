"""Finds the launches of one kernel that can run as one: all the updates of an optimizer, or the sums for biases.

A launch costs several microseconds however little it does, and a small one leaves most of a GPU idle.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from typedtensor._backends.gpu.launcher import Bundle, Launcher, room
from typedtensor._kernels.buffer import Buffer, Dims
from typedtensor._kernels.sink import Kernel, Launch, Slot

if TYPE_CHECKING:
    from typedtensor._backends.gpu.queue import Queue

Owner = Callable[[object], object]  # from a buffer's memory to the memory that it really uses

_MOST_BLOCKS = 1 << 24  # in a member, so that a bundle's fit in 31 bits
# A launch that moves keeps temporaries alive for longer. A bundle may do so for this share of them all, up to a limit.
_SHARE, _MOST_BYTES = 1 / 16, 32 << 20


class Call(NamedTuple):
    """A command, and the words that it takes, each as the place of a launch and a place among its words."""

    command: Kernel
    words: list[tuple[int, int]]


@dataclass
class _Group:
    members: list[int]
    kind: Hashable  # equal where groups can join
    room: int
    reads: list[tuple[int, Buffer]]  # each with the id of its memory's owner
    writes: list[tuple[int, Buffer]]
    held: int = 0  # bytes of temporaries that live longer for it


def bundled(queue: Queue, launches: Sequence[Launch], owner: Owner) -> list[Call]:
    """Calls with the same effect as the launches, with their kernels built."""
    aliases = [_aliases(launch, owner) for launch in launches]
    groups = [_single(queue, place, launch, aliases[place], owner) for place, launch in enumerate(launches)]
    limit = min(_temporary_bytes([write for group in groups for write in group.writes]) * _SHARE, _MOST_BYTES)
    # First each launch looks for company among the later ones, and then among the earlier.
    groups = _joined(_joined(groups[::-1], limit, later=True)[::-1], limit, later=False)
    calls = []
    for group in groups:
        members, same = sorted(group.members), aliases[group.members[0]]
        command, kept = launches[members[0]].kernel, range(len(launches[members[0]].words))
        if len(members) > 1:
            command = Bundle(queue, [launches[member].kernel for member in members], same)
        elif isinstance(command, Launcher):
            command.build()
        places = [at for at in kept if len(members) == 1 or at >= len(same) or same[at] == at]
        calls.append(Call(command, [(member, at) for member in members for at in places]))
    return calls


def _aliases(launch: Launch, owner: Owner) -> Dims:
    """For each buffer, the place of the first that starts at the same address."""
    starts = [(id(owner(x.memory)), x.offset, x.dtype) for x in launch.words if isinstance(x, Buffer)]
    return tuple(map(starts.index, starts))


def _single(queue: Queue, place: int, launch: Launch, aliases: Dims, owner: Owner) -> _Group:
    command = launch.kernel
    used = [(id(owner(x.memory)), x) for x in launch.words if isinstance(x, Buffer)]
    if not isinstance(command, Launcher):  # a product of the BLAS
        return _Group([place], None, 1, used[:-1], used[-1:])
    most = room(command.source, aliases, queue.hardware.argument_bytes) if command.blocks <= _MOST_BLOCKS else 1
    writes = [(key, x) for key, x in used[command.source.reads :] if x.memory is not queue.faults.buffer.memory]
    return _Group([place], (command.source, aliases), most, used[: command.source.reads], writes)


def _temporary_bytes(used: Sequence[tuple[int, Buffer]]) -> int:
    return sum({key: x.memory.nbytes for key, x in used if isinstance(x.memory, Slot)}.values())


def _joined(groups: Sequence[_Group], limit: float, later: bool) -> list[_Group]:
    """Move each group back in this list to the last one of its kind, unless it would pass one that it depends on."""
    result: list[_Group] = []
    last_of_kind: dict[Hashable, int] = {}
    last_read: dict[int, int] = {}
    last_written: dict[int, int] = {}
    last_with_temporaries = -1
    for group in groups:
        hazards = [last_written.get(key, -1) for key, _ in group.reads + group.writes]
        hazard = max(hazards + [last_read.get(key, -1) for key, _ in group.writes], default=-1)
        place = last_of_kind.get(group.kind, -1)
        held = _temporary_bytes(group.reads if later else group.writes) if place < last_with_temporaries else 0
        target = result[place] if place >= max(hazard, 0) else None
        if (
            target is not None
            and len(target.members) + len(group.members) <= group.room
            and (not held or target.held + held <= limit)
            and (place > hazard or _are_independent(target, group))
        ):
            target.members += group.members
            target.reads += group.reads
            target.writes += group.writes
            target.held += held
        else:
            place = last_of_kind[group.kind] = len(result)
            result.append(group)
        for last, used in ((last_read, group.reads), (last_written, group.writes)):
            for key, _ in used:
                last[key] = max(last.get(key, -1), place)
        if _temporary_bytes(group.writes):
            last_with_temporaries = max(last_with_temporaries, place)
    return result


def _are_independent(first: _Group, second: _Group) -> bool:
    return all(
        key != other or are_apart(x, y)
        for writer, user in ((first, second), (second, first))
        for key, x in writer.writes
        for other, y in user.reads + user.writes
    )


def are_apart(x: Buffer, y: Buffer) -> bool:
    """True only if two views of one memory share no element, as the equal parts of a concatenation do not."""
    if (x.dtype, x.shape, x.strides) != (y.dtype, y.shape, y.strides):
        return False
    axes = sorted((abs(stride), size) for size, stride in zip(x.shape, x.strides, strict=True) if stride and size > 1)
    gaps = {abs(x.offset - y.offset)}  # what the faster axes would have to make up for two elements to meet
    while axes:
        stride, size = axes.pop()
        if sum(step * (count - 1) for step, count in axes) >= stride:
            return False
        gaps = {abs(gap - n * stride) for gap in gaps for n in (gap // stride, gap // stride + 1) if n < size}
    return 0 not in gaps
