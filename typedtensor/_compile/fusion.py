"""The passes that make a graph cheaper."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from typedtensor._compile import maps
from typedtensor._compile.graph import ORDER, Call, Key, Map, Node, Product, Write, is_real
from typedtensor._compile.slopes import with_early_slopes
from typedtensor._kernels.buffer import Buffer

_CHEAP = 16  # the depth of a constant's formula, up to which each user computes it for itself


def simplified(nodes: Sequence[Node], results: set[Key]) -> list[Node]:
    """The same results and effects from fewer nodes."""
    nodes = with_early_slopes(without_dead_work(nodes, results))
    nodes = without_dead_work(_with_constants_inlined(nodes), results)
    return _merged(_merged(nodes, _join_maps), _join_epilogue)


def without_dead_work(nodes: Sequence[Node], results: Iterable[Key]) -> list[Node]:
    needed = {ORDER, *results}
    kept = []
    for node in reversed(nodes):
        changes_model = isinstance(node, Map) and any(is_real(x) for part in node.parts for x in part.outputs)
        if changes_model or not needed.isdisjoint(node.writes):
            needed |= node.reads
            kept.append(node)
    return kept[::-1]


def _with_constants_inlined(nodes: Sequence[Node]) -> list[Node]:
    """Where a map reads a buffer that holds one number everywhere, it computes that number in its place."""
    writers = Counter(key for node in nodes for key in node.writes)
    constants: dict[Key, Map] = {}
    changed = []
    for node in nodes:
        if isinstance(node, Map):
            for key in node.reads & constants.keys():
                node = _with_constant(node, key, constants[key])
            formula, _, (out, *others) = node.parts[-1]
            is_uniform = not node.reads and not formula.positional and not others and not is_real(out)
            if is_uniform and writers[id(out.memory)] == 1 and node.depth <= _CHEAP:
                constants[id(out.memory)] = node
        changed.append(node)
    return changed


def _with_constant(node: Map, key: Key, constant: Map) -> Map:
    # No other node knows of the private slot, so it is never stored.
    formula, numbers, (out,) = maps.composed(constant, {key})
    private = node.rehearsal.empty(node.shape, out.dtype)
    parts = [Write(formula, numbers, [private])]
    for part in node.parts:
        operands = [private if isinstance(x, Buffer) and id(x.memory) == key else x for x in part.operands]
        parts.append(part._replace(operands=operands))
    return Map(node.reads - {key}, node.writes, node.rehearsal, node.shape, parts, node.depth + constant.depth)


def _join_maps(first: Node, second: Node) -> Node | None:
    return maps.join(first, second) if isinstance(first, Map) and isinstance(second, Map) else None


def _join_epilogue(first: Node, second: Node) -> Node | None:
    if not (isinstance(first, Call) and first.product and isinstance(second, Map)) or second.writes & first.reads:
        return None
    epilogue, own = maps.reshaped(second, first.product.shape), maps.view_of(first.product)
    if epilogue is None or any(
        view != own for view in map(maps.view_of, maps.buffers_of(epilogue)) if view[0] == own[0]
    ):
        return None
    return Product(first.reads | second.reads, first.writes | second.writes, first, epilogue)


@dataclass(eq=False)
class _Group:
    node: Node
    position: int
    awaited: bool = False  # whether some other group must run after it
    absorbed_by: _Group | None = None

    def current(self) -> _Group:
        group = self
        while group.absorbed_by is not None:
            group = group.absorbed_by
        self.absorbed_by = None if group is self else group
        return group


def _merged(nodes: Sequence[Node], join: Callable[[Node, Node], Node | None]) -> list[Node]:
    """Join each node to those that feed it, where `join` can and the order allows.

    A node can move up to the last one that it waits for, and one that nothing waits for yet can move down to it.
    """
    groups: list[_Group] = []
    writer: dict[Key, _Group] = {}
    readers: defaultdict[Key, list[_Group]] = defaultdict(list)
    for node in nodes:
        earlier = [writer[key] for key in node.reads | node.writes if key in writer]
        earlier += [reader for key in node.writes for reader in readers.pop(key, ())]
        waits_for = sorted({other.current() for other in earlier}, key=lambda other: -other.position)

        group = _Group(node, len(groups))
        groups.append(group)
        for other in waits_for:
            is_last = other is waits_for[0]
            can_meet = (is_last or not other.awaited) and not other.node.writes.isdisjoint(node.reads)
            if can_meet and (joined := join(other.node, group.node)):
                group.node, other.absorbed_by = joined, group
                if is_last:
                    group.position, group.awaited = other.position, other.awaited
            else:
                other.awaited = True
        for key in node.reads - node.writes:
            readers[key].append(group)
        writer.update(dict.fromkeys(node.writes, group))
    left = [group for group in groups if group.absorbed_by is None]
    return [group.node for group in sorted(left, key=lambda group: group.position)]
