"""Renders a formula as a row function: one loop over gapless arrays, which c/map.h runs on any layout."""

from string import Template
from typing import NamedTuple

from typedtensor._backends.c_family import C_TYPE, statements
from typedtensor._backends.cpu.family import remembered
from typedtensor._backends.cpu.runtime import Kernel, read_source, runtime
from typedtensor._dtypes import DType, computed_as, float32
from typedtensor._kernels.expr import FLOAT_FUNCTIONS, Formula
from typedtensor._kernels.instructions import Instruction, Kind, TypedFormula, lower


class Row(NamedTuple):
    function: Kernel
    cost: int  # of one element, in sixteenths of a cycle; it decides whether more threads pay


@remembered
def row_function(formula: Formula, kinds: tuple[Kind, ...], outputs: tuple[type[DType], ...]) -> Row:
    # The driver converts halves, so they share the float32 function.
    kinds = tuple([computed_as(kind) if issubclass(kind, DType) else kind for kind in kinds])
    outputs = tuple(map(computed_as, outputs))
    program = lower(formula, kinds, outputs)
    return Row(runtime().build(_render(program, kinds, outputs), "row"), cost_of(program))


def cost_of(program: TypedFormula) -> int:
    return sum(map(_cost, program.instructions)) + 2


def is_costly(step: Instruction) -> bool:
    """Whether it takes longer than storing it in the cache and loading it again."""
    return step.op == "div" or _cost(step) > 2


def _cost(step: Instruction) -> int:
    if step.op in ("pow", "mod", "floordiv"):
        return 300
    if step.op in FLOAT_FUNCTIONS or step.op == "uniform":
        return 24 if step.dtype is float32 else 300
    return 2 if step.op in ("load", "div") else 1


def _render(program: TypedFormula, kinds: tuple[Kind, ...], outputs: tuple[type[DType], ...]) -> str:
    slots = []
    for place, kind in enumerate(kinds):
        if issubclass(kind, DType):
            slots.append(f"const {C_TYPE[kind]} *x{place} = slots[{place}].pointer;")
        elif kind is float:
            slots.append(f"const f64 x{place} = slots[{place}].real;")
        else:
            slots.append(f"const i64 x{place} = slots[{place}].integer;")
    for place, dtype in enumerate(outputs):
        slots.append(f"{C_TYPE[dtype]} *y{place} = slots[{len(kinds) + place}].pointer;")

    body = statements(program, lambda at: f"x{at}[i]" if issubclass(kinds[at], DType) else f"x{at}", "first + i")
    body += [f"y{place}[i] = v{result};" for place, result in enumerate(program.results)]
    return Template(read_source("row.c")).substitute(slots="\n  ".join(slots), body="\n    ".join(body))
