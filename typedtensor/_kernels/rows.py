"""Maps and reductions in one kernel, as `tt.compile` asks for them.

A row is the elements that differ only along some axes. A kernel loops over a row once for each total that the next
one needs, and keeps everything in between in registers or in the cache.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from typing import NamedTuple

from typedtensor._dtypes import DType
from typedtensor._kernels.buffer import Buffer, Dims, Operand, reduced_shape
from typedtensor._kernels.expr import Formula
from typedtensor._kernels.instructions import Instruction, TypedFormula, kinds_of, lower
from typedtensor._kernels.records import Reduction
from typedtensor._kernels.traits import Family


class Total(NamedTuple):
    """A reduction of one of a formula's results."""

    op: Reduction
    dtype: type[DType]
    result: int
    operand: int | None  # the one that stands for each row's total. If there is none, the total is only stored


class RowWrite(NamedTuple):
    """A write in which some results are reduced. Every buffer is broadcast to one shape, which is not empty.

    An output has the stride 0 along the axes that it is reduced over, or is the same along: a row's total, and what is
    computed from totals alone, is stored once. An output may be the very buffer that an operand is.
    """

    formula: Formula
    operands: Sequence[Operand | None]  # None stands for a total
    outputs: Sequence[Buffer | None]  # None for a result that becomes an operand
    totals: tuple[Total, ...]  # each needs only those before it
    shape: Dims
    axes: Dims  # of a row. There are none unless a total is an operand

    def typed(self) -> TypedFormula:
        by_operand = {total.operand: total.dtype for total in self.totals}
        by_result = {total.result: total.dtype for total in self.totals}
        kinds = [by_operand[place] if x is None else kinds_of([x])[0] for place, x in enumerate(self.operands)]
        dtypes = [x.dtype if x and place not in by_result else by_result[place] for place, x in enumerate(self.outputs)]
        return lower(self.formula, tuple(kinds), tuple(dtypes))


def repeated_axes(x: Buffer) -> Dims:
    return tuple([axis for axis, size in enumerate(x.shape) if size > 1 and not x.strides[axis]])


def unrepeated(x: Buffer) -> Buffer:
    """x with the size 1 along the axes that it is broadcast over."""
    return x.view(reduced_shape(x.shape, repeated_axes(x)), x.strides)


class Rows(Family):
    """The default does the work in simpler kernels, which defines the right answer."""

    def suits(self, buffers: Sequence[Buffer], reduced: Sequence[Buffer], axes: Dims) -> bool:
        """Whether one kernel pays for a `RowWrite` with these operands and outputs, and these stored totals."""
        return False

    def launch(self, write: RowWrite, specialise: bool) -> None:
        """`specialise` allows a kernel for these sizes alone."""
        backend, formula = self.backend, write.formula
        operands = [0 if x is None else x for x in write.operands]

        def results(*places: int) -> Formula:
            return Formula(lambda *values: tuple([formula(*values)[place] for place in places]), formula.arity)

        for op, dtype, result, operand in write.totals:
            terms = backend.elementwise.map(results(result), operands, write.shape, dtype)
            if operand is not None:
                operands[operand] = backend.reduce.forward(op, terms, write.axes, dtype).broadcast_to(write.shape)
            elif out := write.outputs[result]:
                backend.reduce.launch(op, terms, repeated_axes(out), unrepeated(out))
        reduced = {total.result for total in write.totals}
        stored = {place: out for place, out in enumerate(write.outputs) if out and place not in reduced}
        whole = {place: out for place, out in stored.items() if not repeated_axes(out)}
        for place in stored.keys() - whole.keys():
            out = unrepeated(stored[place])
            firsts = [x.view(out.shape, x.strides) if isinstance(x, Buffer) else x for x in operands]
            backend.elementwise.launch(results(place), firsts, [out])
        if whole:  # last and at once, since they may overwrite operands
            backend.elementwise.launch(results(*whole), operands, list(whole.values()))


class Loop(NamedTuple):
    """One pass over a row. The lists hold places of instructions, in an order that they can run in."""

    before: list[int]  # the same all along the row, and known by now
    fetched: list[int]  # for each element: kept by an earlier loop
    computed: list[int]
    kept: list[int]  # among those, for a later loop
    totals: list[Total]  # that it adds to
    stores: list[int]  # places of results


def loops(
    program: TypedFormula,
    totals: Sequence[Total],
    varying: Container[int],
    stores: Sequence[int],
    is_costly: Callable[[Instruction], bool] = lambda instruction: False,
) -> tuple[list[Loop], list[int]]:
    """The passes over a row, and the instructions that follow the last.

    `varying` are the operands that change along a row, and `stores` the results that are stored for each element. That
    happens in the last pass, so that they may overwrite operands. A value that several passes need is computed in each,
    unless it is costly.
    """
    steps, results = program
    terms = {total.operand: results[total.result] for total in totals if total.operand is not None}
    varies: list[bool] = []
    ready: list[int] = []  # how many passes come before it can be computed
    for step in steps:
        operand = int(step.value) if step.op == "load" else -1
        varies.append(step.op == "position" or operand in varying or any(varies[arg] for arg in step.args))
        ready.append(ready[terms[operand]] + 1 if operand in terms else max([ready[a] for a in step.args], default=0))
    last = max(ready[results[place]] for place in (*stores, *[total.result for total in totals]))

    found: list[Loop] = []
    keepers: dict[int, Loop] = {}
    for turn in range(last + 1):
        before = [place for place in range(len(steps)) if not varies[place] and ready[place] == turn]
        due = [t for t in totals if turn == (last if t.operand is None else ready[results[t.result]])]
        found.append(loop := Loop(before, [], [], [], due, list(stores) if turn == last else []))
        needed = {results[place] for place in (*loop.stores, *[total.result for total in due])}
        for place in reversed(range(len(steps))):
            if place not in needed or not varies[place]:
                continue
            if place in keepers:
                loop.fetched.append(place)
                keepers[place].kept.extend({place} - {*keepers[place].kept})
            else:
                loop.computed.insert(0, place)
                needed.update(steps[place].args)
        keepers |= {place: loop for place in loop.computed if is_costly(steps[place])}
    return found, [place for place in range(len(steps)) if not varies[place] and ready[place] > last]
