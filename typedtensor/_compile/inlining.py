"""Lets a map compute an operand for itself, where that is cheaper than storing it and reading it again."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from typedtensor._compile import maps
from typedtensor._compile.tasks import ORDER, Key, Map, Reducing, Task, is_real, keys_of
from typedtensor._kernels.buffer import Buffer
from typedtensor._kernels.expr import walk
from typedtensor._kernels.rows import repeated_axes
from typedtensor._kernels.sink import Write, new_slot

_CHEAP = 16  # the depth of a formula, up to which each user computes it
_ARITHMETIC = ("operand", "const", "cast", "add", "sub", "mul", "div", "neg")


def with_constants_inlined(tasks: Sequence[Task]) -> list[Task]:
    """Where a map reads a buffer that holds one number everywhere, it computes that number in its place."""
    writers = Counter(key for task in tasks for key in task.writes)
    constants: dict[Key, Map] = {}
    changed = []
    for task in tasks:
        if isinstance(task, Map):
            for key in task.reads & constants.keys():
                task = _with_operand(task, key, maps.composed(constants[key], {key}), constants[key])
            formula, _, (out, *others) = task.parts[-1]
            is_uniform = not task.reads and not formula.positional and not others and not is_real(out)
            if is_uniform and writers[id(out.memory)] == 1 and task.depth <= _CHEAP:
                constants[id(out.memory)] = task
        changed.append(task)
    return changed


def with_normalised_values_inlined(tasks: Sequence[Task], results: set[Key]) -> list[Task]:
    """A value such as `(x - mean) / deviation` is computed again from x by each map that reads it.

    So the backward pass of a norm that is written by hand reads one large buffer, as that of a built-in norm does.
    """
    writers = Counter(key for task in tasks for key in task.writes)
    stored = results | {key for task in tasks if not isinstance(task, Map | Reducing) for key in task.reads}
    statistics: set[Key] = set()  # the results of reductions, and what is computed from those alone
    cheap: dict[Key, Map] = {}
    changed = []
    for task in tasks:
        if isinstance(task, Map):
            for key in sorted(task.reads & cheap.keys(), key=list(cheap).index):
                task = _with_value(task, key, cheap[key])
        cheap = {key: value for key, value in cheap.items() if value.reads.isdisjoint(task.writes)}
        if isinstance(task, Reducing) or (isinstance(task, Map) and task.reads and task.reads <= statistics):
            statistics |= task.writes
        elif isinstance(task, Map) and len(task.writes) == 1 and not task.reads.isdisjoint(statistics):
            (key,) = task.writes
            if writers[key] == 1 and key not in stored and _is_cheap(task):
                cheap[key] = task
        changed.append(task)
    return changed


def _is_cheap(task: Map) -> bool:
    """Whether it is a little arithmetic on one large buffer, which is no wider than the result."""
    (out, *others) = task.parts[-1].outputs
    large = {maps.view_of(x): x for x in maps.buffers_of(task) if id(x.memory) in task.reads and not repeated_axes(x)}
    if others or is_real(out) or task.depth > _CHEAP or ORDER in task.reads or task.reads & task.writes:
        return False
    is_arithmetic = all(node.op in _ARITHMETIC for part in task.parts for node in walk(part.formula.results))
    return is_arithmetic and len(large) == 1 and all(x.dtype.itemsize <= out.dtype.itemsize for x in large.values())


def _with_value(task: Map, key: Key, value: Map) -> Map:
    alike = maps.reshaped(value, task.shape)
    if alike is None or len(task.reads | alike.reads) + len(task.writes) > task.backend.most_buffers // 2:
        return task
    write = maps.composed(alike, {key})
    views = {maps.view_of(x) for x in (*maps.buffers_of(task), *write.outputs) if id(x.memory) == key}
    if len(views) > 1 or task.depth + value.depth > maps.DEEPEST or keys_of(write.operands) & task.writes:
        return task
    return _with_operand(task, key, write, value)


def _with_operand(task: Map, key: Key, write: Write, source: Map) -> Map:
    # No other task knows of the private slot, so it is never stored.
    private = new_slot(task.backend, task.shape, write.outputs[0].dtype)
    parts = [write._replace(outputs=[private])]
    for part in task.parts:
        operands = [private if isinstance(x, Buffer) and id(x.memory) == key else x for x in part.operands]
        parts.append(part._replace(operands=operands))
    return replace(task, reads=task.reads - {key} | source.reads, parts=parts, depth=task.depth + source.depth)
