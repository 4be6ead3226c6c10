"""Maps and reductions in one kernel, in which a group of threads shares a row."""

from __future__ import annotations

from collections.abc import Sequence

from typedtensor._backends.c_family import C_TYPE, combination, literal, statements
from typedtensor._backends.gpu.formula import numbers_of
from typedtensor._backends.gpu.kernel import Kernel
from typedtensor._backends.gpu.queue import GpuFamily
from typedtensor._backends.gpu.rows import fits_one_group, per_row
from typedtensor._backends.gpu.runtime import Hardware
from typedtensor._dtypes import computed_as
from typedtensor._kernels.buffer import Buffer, Dims, packed_strides
from typedtensor._kernels.expr import Formula
from typedtensor._kernels.instructions import TypedFormula
from typedtensor._kernels.rows import Rows, RowWrite, Total, loops, repeated_axes


def _leader(buffers: Sequence[Buffer]) -> Buffer:
    """The one whose layout decides how threads share the work."""
    return min(buffers, key=lambda x: len(repeated_axes(x)))


def _row_axes(reduced: Sequence[Buffer], axes: Dims) -> Dims | None:
    """None unless all totals are over the same axes."""
    found = {*map(repeated_axes, reduced), axes} - {()}
    return found.pop() if len(found) == 1 else None


class GpuRows(GpuFamily, Rows):
    def suits(self, buffers: Sequence[Buffer], reduced: Sequence[Buffer], axes: Dims) -> bool:
        row, x = _row_axes(reduced, axes), _leader([*buffers, *reduced])
        return row is not None and fits_one_group(self.hardware, x.shape, x.strides, row)

    def launch(self, write: RowWrite, specialise: bool) -> None:
        slots = {f"in{place}": x for place, x in enumerate(write.operands) if isinstance(x, Buffer)}
        slots |= {f"out{place}": x for place, x in enumerate(write.outputs) if x}
        numbers = {place: x for place, x in enumerate(write.operands) if x is not None and not isinstance(x, Buffer)}
        kinds = tuple([(place, float if isinstance(x, float) else int) for place, x in numbers.items()])
        axes = _row_axes([out for total in write.totals if (out := write.outputs[total.result])], write.axes)
        options = (write.formula, write.typed(), write.totals, tuple(slots), kinds, axes)
        self.run(_plan, list(slots.values()), options, list(numbers.values()))


def _plan(
    hardware: Hardware,
    buffers: Sequence[Buffer],
    formula: Formula,
    program: TypedFormula,
    totals: tuple[Total, ...],
    names: tuple[str, ...],
    numbers: tuple[tuple[int, type], ...],
    axes: Dims,
) -> Kernel:
    slots, leader = dict(zip(names, buffers, strict=True)), _leader(buffers)
    reads, writes = ({name: x for name, x in slots.items() if name.startswith(kind)} for kind in ("in", "out"))
    extra = {"position": packed_strides(leader.shape)} if formula.positional else {}
    kernel = per_row(hardware, "fused_rows.h", reads, writes, axes, extra=extra, leader=leader)
    kernel.numbers = numbers_of(hardware, program, numbers)
    at = {name: "p" if any(x.strides[axis] for axis in axes) else "row" for name, x in slots.items()}

    def operand(place: int) -> str:
        if (name := f"in{place}") in slots:
            return f"READ({name}, {at[name]}.{name})"
        return f"a.number{place}" if f"number{place}" in kernel.numbers else f"given{place}"

    def write(place: int, value: str) -> str:
        return f"WRITE(out{place}, {at[f'out{place}']}.out{place}, {value});"

    lines, reduced = statements(program, operand, "p.position"), {total.result for total in totals}
    outputs = [place for place in range(len(program.results)) if place not in reduced]
    stores = [place for place in outputs if at[f"out{place}"] == "p"]
    passes, after = loops(program, totals, [int(name[2:]) for name in reads if at[name] == "p"], stores)
    body, functions = [], []
    ends = [write(place, f"v{program.results[place]}") for place in outputs if place not in stores]
    for loop in passes:
        body += [lines[place] for place in loop.before]
        each, combined = [lines[place] for place in loop.computed], []
        for op, dtype, result, used in loop.totals:
            kind, total, combine = C_TYPE[dtype], f"total{result}", f"combine{result}"
            functions.append(f"FN {kind} {combine}({kind} left, {kind} right) {{ {' '.join(combination(op, dtype))} }}")
            functions.append(f"GROUP_REDUCTION_OF({kind}, group{result}, {combine})")
            body.append(f"{kind} {total} = {literal(op.identity(dtype), dtype)};")
            each.append(f"{total} = {combine}({total}, v{program.results[result]});")
            combined.append(f"{total} = group{result}({total}, (LOCAL {kind}*)scratch);")
            if used is None:
                ends.append(write(result, total))
            else:
                combined.append(f"const {kind} given{used} = {total};")
        each += [write(place, f"v{program.results[place]}") for place in loop.stores]
        body += ["FOR_MY_SHARE(j) {", "  AT(p, j)", *[f"  {line}" for line in each], "}", *combined]
    real = max([computed_as(total.dtype) for total in totals], key=lambda dtype: dtype.itemsize)
    kernel.defines |= {"REAL": real, "FUNCTIONS": functions, "LOOPS": body + [lines[at] for at in after], "ENDS": ends}
    return kernel
