"""Gives a formula its types: a straight list of instructions that a back end renders one by one."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from typedtensor._dtypes import DType, bfloat16, bool_, computed_as, float16, float32, float64, int32, int64, uint8
from typedtensor._kernels.buffer import Buffer, Operand
from typedtensor._kernels.expr import FLOAT_FUNCTIONS, Expr, Formula, walk

# A buffer's dtype, or `int` or `float` for a Python number, which takes the type of whatever it meets.
Kind = type

_NARROW_TO_WIDE: tuple[Kind, ...] = (bool_, int, uint8, int32, int64, float, float32, float64)
_COMPARISONS = ("lt", "le", "eq")
_LOGIC = ("and", "or", "not")


class Instruction(NamedTuple):
    """One value, computed from earlier ones. `dtype` is never a half: those are computed as float32.

    | op | meaning |
    | --- | --- |
    | load, scalar | operand number `value`, a buffer's element or a Python number, as `dtype` |
    | const, position | the number `value`; the element's row-major index |
    | cast | to `dtype`. A float goes to an integer towards zero, saturating, and NaN gives 0 |
    | to_float16, to_bfloat16 | a float32 rounded to the nearest half, and kept as float32 |
    | floordiv, mod | as in Python; for integers, 0 where the divisor is 0 |
    | shift_left, shift_right | as in Python, wrapping around. A negative count is as one past the width |
    | lt, le, eq, where, uniform and the rest | as in `expr`; arguments that must agree in dtype do |
    """

    op: str
    dtype: type[DType]
    args: tuple[int, ...] = ()
    value: float = 0


class TypedFormula(NamedTuple):
    instructions: tuple[Instruction, ...]
    results: tuple[int, ...]  # the instruction to store in each output; it has `computed_as` that output's dtype


def kinds_of(operands: Sequence[Operand]) -> tuple[Kind, ...]:
    return tuple([x.dtype if isinstance(x, Buffer) else float if isinstance(x, float) else int for x in operands])


@lru_cache(maxsize=4096)
def lower(formula: Formula, kinds: tuple[Kind, ...], outputs: tuple[type[DType], ...]) -> TypedFormula:
    """The program that computes `formula` from operands of these kinds into outputs of these dtypes."""
    builder = _Builder(formula, kinds)
    results = [builder.emit(node, computed_as(dtype)) for node, dtype in zip(formula.results, outputs, strict=True)]
    return TypedFormula(tuple(builder.instructions), tuple(results))


def _widest(*kinds: Kind) -> Kind:
    return max(kinds, key=_NARROW_TO_WIDE.index)


def _settled(kind: Kind, wanted: type[DType]) -> type[DType]:
    """The dtype to compute in. Python numbers use the dtype that is wanted of them, if it can hold them."""
    if issubclass(kind, DType):
        return kind
    if kind is float:
        return wanted if wanted.kind == "float" else float64
    return int64 if wanted is bool_ else wanted


class _Builder:
    def __init__(self, formula: Formula, operands: tuple[Kind, ...]) -> None:
        self.operands = operands
        self.instructions: list[Instruction] = []
        self.places: dict[tuple[Instruction, str], int] = {}
        self.emitted: dict[tuple[Expr, type[DType]], int] = {}
        self.kinds: dict[Expr, Kind] = {}
        for node in walk(formula.results):
            self.kinds[node] = self.infer(node)

    def infer(self, node: Expr) -> Kind:
        args = [self.kinds[arg] for arg in node.args]
        if isinstance(node.value, type):
            return computed_as(node.value)
        if node.op == "operand":
            kind = self.operands[int(node.value)]
            return computed_as(kind) if issubclass(kind, DType) else kind
        if node.op == "const":
            return float if isinstance(node.value, float) else int
        if node.op in ("position", "uniform"):
            return int64 if node.op == "position" else float32
        if node.op in _COMPARISONS or node.op in _LOGIC:
            return bool_
        if node.op in ("where", "sigmoid"):
            return _widest(*args[1:])
        if node.op == "div" or node.op in FLOAT_FUNCTIONS:
            return _widest(float, *args)
        return _widest(*args) if node.op in ("max", "min") else _widest(int, *args)

    def add(self, instruction: Instruction) -> int:
        key = (instruction, repr(instruction.value))  # repr tells 0.0 from -0.0
        if key not in self.places:
            self.places[key] = len(self.instructions)
            self.instructions.append(instruction)
        return self.places[key]

    def emit(self, node: Expr, wanted: type[DType]) -> int:
        """The place of an instruction that holds `node` as `wanted`."""
        dtype = _settled(self.kinds[node], wanted)
        if (node, dtype) not in self.emitted:
            self.emitted[node, dtype] = self.compute(node, dtype)
        place = self.emitted[node, dtype]
        return place if dtype is wanted else self.add(Instruction("cast", wanted, (place,)))

    def compute(self, node: Expr, dtype: type[DType]) -> int:
        if isinstance(node.value, type):
            place = self.emit(node.args[0], dtype)
            if node.value is float16 or node.value is bfloat16:
                return self.add(Instruction(f"to_{node.value.__name__}", dtype, (place,)))
            return place
        if node.op == "sigmoid":
            return self.emit(node.args[1], dtype)
        if node.op == "operand":
            op = "load" if issubclass(self.operands[int(node.value)], DType) else "scalar"
            return self.add(Instruction(op, dtype, value=node.value))
        wanted: list[type[DType]] = [dtype] * len(node.args)
        if node.op in _COMPARISONS:
            wanted = [_settled(_widest(*(self.kinds[arg] for arg in node.args)), int64)] * 2
        elif node.op == "where":
            wanted[0] = bool_
        elif node.op == "uniform":
            wanted = [int64, int64]
        args = tuple(self.emit(arg, kind) for arg, kind in zip(node.args, wanted, strict=True))
        return self.add(Instruction(node.op, dtype, args, node.value))
