"""Renders a program as statements that are valid C, CUDA C and OpenCL C alike. scalar.h has what they call."""

import math
from collections.abc import Callable
from pathlib import Path

from typedtensor._dtypes import DType, bfloat16, bool_, float16, float32, float64, int32, int64, uint8
from typedtensor._kernels.instructions import Instruction, TypedFormula, lower
from typedtensor._kernels.records import Reduction

SCALAR_HEADER = Path(__file__).with_name("scalar.h")

# The type that holds a dtype in memory. Values are computed in the type of `computed_as(dtype)`.
C_TYPE: dict[type[DType], str] = {
    float16: "f16",
    bfloat16: "bf16",
    float32: "f32",
    float64: "f64",
    int32: "i32",
    int64: "i64",
    uint8: "u8",
    bool_: "b8",
}

_OPERATORS = {
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": "{0} * {1}",
    "div": "{0} / {1}",
    "neg": "-{0}",
    "lt": "{0} < {1}",
    "le": "{0} <= {1}",
    "eq": "{0} == {1}",
    "and": "{0} & {1}",
    "bit_and": "{0} & {1}",
    "or": "{0} | {1}",
    "not": "!{0}",
    "where": "{0} ? {1} : {2}",
    "to_float16": "load_f16(store_f16({0}))",
    "to_bfloat16": "load_bf16(store_bf16({0}))",
}
_WRAPPING = ("add", "sub", "mul", "neg")
_UNSIGNED: dict[type[DType], str] = {int32: "u32", int64: "u64"}


def literal(value: float, dtype: type[DType]) -> str:
    """A number as a constant of `dtype`, which is not a half."""
    name = C_TYPE[dtype]
    if dtype.kind != "float":
        # The lowest int64 has no literal: its digits alone would overflow.
        return f"({name})({int(value) + 1} - 1)" if value == -(2**63) else f"({name}){int(value)}"
    if math.isnan(value):
        return f"({name})NOT_A_NUMBER"
    if math.isinf(value) or (dtype is float32 and abs(value) >= 2.0**128 - 2.0**103):
        return f"({name})({'-' if value < 0 else ''}INFINITE)"
    return f"{float(value)!r}{'f' if dtype is float32 else ''}"


def statements(program: TypedFormula, operand: Callable[[int], str], position: str = "position") -> list[str]:
    """One declaration per instruction, named v0, v1 and so on.

    `operand(place)` is the expression for an operand: a number, or a buffer's element after its `load_` function.
    """
    lines = []
    for place, step in enumerate(program.instructions):
        if step.op in ("load", "scalar"):
            value = f"({C_TYPE[step.dtype]})({operand(int(step.value))})"
        else:
            value = position if step.op == "position" else _expression(step, program)
        lines.append(f"const {C_TYPE[step.dtype]} v{place} = {value};")
    return lines


def combination(op: Reduction, dtype: type[DType]) -> list[str]:
    """The body of a function that combines its arguments `left` and `right`."""
    program = lower(op.combine.value, (dtype, dtype), (dtype,))
    return [*statements(program, ("left", "right").__getitem__), f"return v{program.results[0]};"]


def _expression(step: Instruction, program: TypedFormula) -> str:
    name = C_TYPE[step.dtype]
    args = [f"v{place}" for place in step.args]
    if step.op == "const":
        return literal(step.value, step.dtype)
    if step.op == "cast":
        source = program.instructions[step.args[0]].dtype
        if step.dtype is bool_:
            return f"{args[0]} != 0"
        if source.kind == "float" and step.dtype.kind == "int":
            return f"{C_TYPE[source]}_to_{name}({args[0]})"
        return f"({name}){args[0]}"
    if step.op in _WRAPPING and step.dtype in _UNSIGNED:
        # Signed overflow is undefined in C, and tensors wrap around.
        return f"({name})({_OPERATORS[step.op].format(*(f'({_UNSIGNED[step.dtype]}){arg}' for arg in args))})"
    if step.op in _OPERATORS:
        return _OPERATORS[step.op].format(*args)
    return f"{step.op}_{name}({', '.join(args)})"
