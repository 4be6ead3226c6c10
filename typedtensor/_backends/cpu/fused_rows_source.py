"""Fills in the template c/fused_rows.c. Slots are numbered by operands and then results, and the position is last."""

from __future__ import annotations

from collections.abc import Sequence
from string import Template

from typedtensor._backends.c_family import C_TYPE, combination, literal, statements
from typedtensor._backends.cpu.family import remembered
from typedtensor._backends.cpu.reduce import total_type
from typedtensor._backends.cpu.rows import is_costly
from typedtensor._backends.cpu.runtime import read_source
from typedtensor._dtypes import DType, float32
from typedtensor._kernels.buffer import Dims
from typedtensor._kernels.expr import Formula
from typedtensor._kernels.instructions import Kind, TypedFormula
from typedtensor._kernels.rows import Loop, Total, loops


def lane_type(total: Total, totals: Sequence[Total]) -> type[DType]:
    """What a stretch is summed in. A kernel that uses its totals is a norm or the like, and sums as the built-in do."""
    return total.dtype if any(each.operand is not None for each in totals) else total_type(total.op, total.dtype)


@remembered
def render(
    formula: Formula,
    totals: tuple[Total, ...],
    program: TypedFormula,
    kinds: tuple[Kind | None, ...],
    across: Dims,
    width: int,
) -> str:
    """`kinds` and `across` have each slot's type and its step along a row. A `width` of 0 is left open."""
    source = _Source(formula.arity, totals, program, kinds, across)
    return Template(read_source("fused_rows.c")).substitute(
        slots=len(across),
        lanes=32 if width >= 128 and not width % 32 else 16,
        kept=len(source.kept),
        functions="\n".join(source.functions),
        columns=width or "least(job->columns, job->width - place[job->rank - 1] * job->columns)",
        starts="\n    ".join(source.starts),
        row="\n      ".join(source.row),
    )


class _Source:
    def __init__(
        self, arity: int, totals: Sequence[Total], program: TypedFormula, kinds: Sequence[Kind | None], across: Dims
    ) -> None:
        self._arity, self._totals, self._program, self._kinds, self._across = arity, totals, program, kinds, across
        self.functions: list[str] = []
        self.starts: list[str] = []  # for each rectangle
        self.row = ["const i64 position = at[SLOTS - 1] + row * job->down[SLOTS - 1];"]
        values = [self._declare(slot, kind) for slot, kind in enumerate(kinds)]
        self._lines = statements(program, values.__getitem__, f"position + i * {across[-1]}")

        outputs = sorted({*range(len(program.results))} - {total.result for total in totals})
        stores = [result for result in outputs if across[arity + result]]
        passes, after = loops(program, totals, [slot for slot in range(arity) if across[slot]], stores, is_costly)
        self.kept = {place: C_TYPE[program.instructions[place].dtype] for loop in passes for place in loop.kept}
        for number, (place, name) in enumerate(self.kept.items()):
            self.starts.append(f"{name} *restrict const kept{place} = ({name} *)(scratch + {number} * room);")
        for loop in passes:
            self._add_loop(loop)
        self.row += [self._lines[place] for place in after]
        self.row += [self._store(result, "0") for result in outputs if result not in stores]

    def _declare(self, slot: int, kind: Kind | None) -> str:
        """Gives the expression for its value."""
        if kind is None:
            return f"x{slot}"
        if not issubclass(kind, DType):
            self.starts.append(
                f"const __auto_type x{slot} = job->slots[{slot}].{'integer' if kind is int else 'real'};"
            )
            return f"x{slot}"
        self.starts.append(f"START_SLOT({C_TYPE[kind]}, {slot})")
        self.row.append(f"{C_TYPE[kind]} *const x{slot} = start{slot} + row * down{slot};")
        return f"load_{C_TYPE[kind]}(x{slot}[{'i' if self._across[slot] else 0}])"

    def _store(self, result: int, index: str) -> str:
        kind = self._kinds[self._arity + result]
        assert kind is not None
        return f"x{self._arity + result}[{index}] = store_{C_TYPE[kind]}(v{self._program.results[result]});"

    def _combiner(self, total: Total, dtype: type[DType]) -> str:
        name, kind = f"{total.op.name}_of_{C_TYPE[dtype]}", C_TYPE[dtype]
        function = f"FN {kind} {name}({kind} left, {kind} right) {{ {' '.join(combination(total.op, dtype))} }}"
        self.functions += [function] * (function not in self.functions)
        return name

    def _line(self, place: int, loop: Loop) -> str:
        step = self._program.instructions[place]
        if (step.op, step.dtype) != ("div", float32) or step.args[1] in (*loop.computed, *loop.fetched):
            return self._lines[place]
        self.row.append(f"const Divisor {(name := f'by{len(self.row)}')} = divisor(v{step.args[1]});")
        return f"const f32 v{place} = divided(v{step.args[0]}, {name});"

    def _add_loop(self, loop: Loop) -> None:
        self.row += [self._lines[place] for place in loop.before]
        body = [f"const {self.kept[place]} v{place} = kept{place}[i];" for place in loop.fetched]
        body += [self._line(place, loop) for place in loop.computed]
        body += [f"kept{place}[i] = v{place};" for place in loop.kept]
        first, last, after = [], [], []
        for total in loop.totals:
            op, dtype, result, operand = total
            narrow, wide, slot = lane_type(total, self._totals), total_type(op, dtype), self._arity + result
            identity, combine = literal(op.identity(narrow), narrow), self._combiner(total, narrow)
            if self._across[slot]:
                target = f"x{slot}[i]"
                self.starts.append(f"IN_ORDER(start{slot}[i] = {identity};)")
            else:
                target, whole = f"lanes{result}[lane]", f"total{result}"
                self.row.append(f"{C_TYPE[wide]} {whole} = {identity};")
                first.append(f"START_LANES({C_TYPE[narrow]}, lanes{result}, {identity})")
                last.append(f"END_LANES(lanes{result}, {combine})")
                last.append(f"{whole} = {self._combiner(total, wide)}({whole}, lanes{result}[0]);")
                after.append(f"x{slot}[0] = {whole};" if operand is None else f"{C_TYPE[dtype]} x{operand} = {whole};")
            body.append(f"{target} = {combine}({target}, v{self._program.results[result]});")
        body = [f"  {line}" for line in (*body, *[self._store(result, "i") for result in loop.stores])]
        if first:
            self.row += ["EACH_STRETCH {", *[f"  {x}" for x in (*first, "IN_LANES(", *body, ")", *last)], "}", *after]
        else:
            self.row += ["IN_ORDER(", *body, ")"]
