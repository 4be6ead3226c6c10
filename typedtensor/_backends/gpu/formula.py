"""A formula as the body of a kernel."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from typedtensor._backends.c_family import statements
from typedtensor._backends.gpu.runtime import Hardware
from typedtensor._dtypes import DType, float32, float64, int64
from typedtensor._errors import DTypeError
from typedtensor._kernels.buffer import Buffer, Operand
from typedtensor._kernels.expr import Formula
from typedtensor._kernels.instructions import TypedFormula, kinds_of, lower

# For each operand, `int` or `float` if it is a number, and None if it is the next buffer.
Pattern = tuple[type[int] | type[float] | None, ...]


def split(operands: Sequence[Operand]) -> tuple[list[Buffer], list[float], Pattern]:
    """The buffers, the numbers, and how to interleave them again."""
    buffers, numbers = [], []
    pattern: list[type[int] | type[float] | None] = []
    for x in operands:
        if isinstance(x, Buffer):
            buffers.append(x)
            pattern.append(None)
        else:
            numbers.append(x)
            pattern.append(float if isinstance(x, float) else int)
    return buffers, numbers, tuple(pattern)


class Body(NamedTuple):
    lines: list[str]  # they read a buffer x as ELEMENT(x)
    results: list[str]
    reads: dict[str, Buffer]
    numbers: dict[str, type[DType]]


def render(
    hardware: Hardware,
    formula: Formula,
    pattern: Pattern,
    inputs: Sequence[Buffer],
    outputs: tuple[type[DType], ...],
    position: str,
) -> Body:
    remaining = iter(inputs)
    reads = {f"in{place}": next(remaining) for place, kind in enumerate(pattern) if kind is None}
    samples = [kind() if kind else reads[f"in{place}"] for place, kind in enumerate(pattern)]
    program = lower(formula, kinds_of(samples), outputs)

    def operand(place: int) -> str:
        return f"a.number{place}" if pattern[place] else f"LOAD_in{place}(ELEMENT(in{place}))"

    numbers = numbers_of(hardware, program, [(place, kind) for place, kind in enumerate(pattern) if kind])
    return Body(statements(program, operand, position), [f"v{place}" for place in program.results], reads, numbers)


def numbers_of(hardware: Hardware, program: TypedFormula, kinds: Iterable[tuple[int, type]]) -> dict[str, type[DType]]:
    """The arguments for the operands that are numbers, given the place and the type of each."""
    if not hardware.has_float64 and any(step.dtype is float64 for step in program.instructions):
        raise DTypeError("this op computes in float64, which the device lacks: use astype(tt.float32) first")
    return {f"number{place}": _passed_as(program, place, kind) for place, kind in kinds}


def _passed_as(program: TypedFormula, place: int, kind: type) -> type[DType]:
    """A number is converted on the host where it can be. Then x + 1 and x + 1.0 are one kernel, with no doubles."""
    uses = {step.dtype for step in program.instructions if step.op == "scalar" and step.value == place}
    if uses <= {float32}:
        return float32
    return float64 if kind is float or uses <= {float32, float64} else int64
