"""Formulas as ONNX nodes: one row for each op of `Expr`, and the formulas that ONNX has an op of its own for."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import reduce

from typedtensor import _rules
from typedtensor._dtypes import DType, bfloat16, bool_, computed_as, float16, float32, float64, int32, int64, uint8
from typedtensor._kernels import formulas
from typedtensor._kernels.buffer import Dims
from typedtensor._kernels.instructions import lower
from typedtensor._kernels.records import Pointwise
from typedtensor._kernels.sink import LateInt
from typedtensor._onnx import terms
from typedtensor._onnx.graph import Graph, Value, in_file, is_dynamic
from typedtensor._onnx.terms import Call, Term
from typedtensor._rules import dims
from typedtensor.nn import _batch_norm

Row = Callable[..., Value]  # of the graph and the arguments
Operand = Value | float


def _node(op: str, dtype: type[DType] | None = None) -> Row:
    return lambda g, *args: g.op(op, *args, dtype=dtype)


def _by_kind(floats: Row, ints: Row | None = None, bools: Row | None = None) -> Row:
    """Runtimes have few kernels for bytes and bools, so those go by way of int32."""

    def row(g: Graph, *args: Value) -> Value:
        dtype = args[-1].dtype
        if dtype.kind == "float":
            return floats(g, *args)
        if dtype is bool_ and bools:
            return bools(g, *args)
        y = (ints or floats)(g, *[g.cast(x, int32) if dtype in (uint8, bool_) else x for x in args])
        return y if y.dtype is bool_ else g.cast(y, dtype)

    return row


def less(g: Graph, a: Operand, b: Operand) -> Value:
    return g.op("Less", a, b, dtype=bool_)


def equal(g: Graph, a: Operand, b: Operand) -> Value:
    return g.op("Equal", a, b, dtype=bool_)


def isnan(g: Graph, x: Value) -> Value:
    return g.op("IsNaN", x, dtype=bool_)


def _where(g: Graph, condition: Value, a: Value, b: Value) -> Value:
    if a.dtype is not bool_:
        return g.where(condition, a, b)
    return g.op("Or", g.op("And", condition, a), g.op("And", g.op("Not", condition), b))


def _safe_divisor(g: Graph, b: Value) -> Value:
    """A processor traps on a divisor of 0, and on the lowest integer over -1."""
    return g.where(g.op("Or", equal(g, b, 0), equal(g, b, -1)), 1, b)


def _int_mod(g: Graph, a: Value, b: Value) -> Value:
    return g.op("Mod", a, _safe_divisor(g, b))


def _int_floordiv(g: Graph, a: Value, b: Value) -> Value:
    divisor = _safe_divisor(g, b)
    towards_zero = g.op("Div", a, divisor)
    is_exact = equal(g, g.op("Mul", towards_zero, divisor), a)
    is_above = g.op("And", g.op("Not", is_exact), g.op("Xor", less(g, a, 0), less(g, b, 0)))
    return g.where(equal(g, divisor, b), g.op("Sub", towards_zero, g.cast(is_above, a.dtype)), g.op("Mul", a, b))


def _remainder(g: Graph, a: Value, b: Value) -> tuple[Value, Value]:
    """The remainder with the sign of a, and whether that differs from Python's."""
    rest = g.op("Mod", a, b, fmod=1)
    return rest, g.op("And", g.op("Not", equal(g, rest, 0)), g.op("Xor", less(g, rest, 0), less(g, b, 0)))


def _float_mod(g: Graph, a: Value, b: Value) -> Value:
    rest, is_off = _remainder(g, a, b)
    return g.where(is_off, g.op("Add", rest, b), rest)


def _float_floordiv(g: Graph, a: Value, b: Value) -> Value:
    """The floor of the rounded quotient would be 10 for 1 // 0.1, where Python gives 9."""
    rest, is_off = _remainder(g, a, b)
    quotient = g.op("Sub", g.op("Round", g.op("Div", g.op("Sub", a, rest), b)), g.cast(is_off, a.dtype))
    return g.where(equal(g, b, 0), g.op("Div", a, b), quotient)


def _int_pow(g: Graph, base: Value, exponent: Value) -> Value:
    """By squaring. Runtimes compute `Pow` in floats, which lose the low digits and do not wrap."""
    is_fraction = g.op("And", less(g, exponent, 0), g.op("Not", equal(g, g.op("Abs", base), 1)))
    result, bits = g.number(1, base.dtype), 8 * base.dtype.itemsize - 1
    if exponent.load is not None and not exponent.shape:
        bits = abs(int(exponent.load())).bit_length() or 1
    for bit in range(bits):
        is_clear = equal(g, g.op("BitwiseAnd", exponent, 1 << bit), 0)
        result, base = g.op("Mul", result, g.where(is_clear, 1, base)), g.op("Mul", base, base)
    return g.where(is_fraction, 0, result)


def _shift(is_left: bool) -> Row:
    """By a power of 2, since ONNX shifts only unsigned integers."""

    def row(g: Graph, x: Value, count: Value) -> Value:
        width = 8 * x.dtype.itemsize
        powers = g.constant([*[1 << n for n in range(width - 1)], -(1 << width - 1), 0], x.dtype)
        count = g.where(less(g, count, 0), width, g.op("Min", count, width))
        if is_left:
            return g.op("Mul", x, g.op("Gather", powers, count))
        sign = g.op("Neg", g.cast(less(g, x, 0), x.dtype))
        return g.where(less(g, count, width - 1), _int_floordiv(g, x, g.op("Gather", powers, count)), sign)

    return row


def _log1p(g: Graph, x: Value) -> Value:
    """Kahan's way: the rounding error of 1 + x cancels in the ratio."""
    rounded = g.op("Add", x, 1)
    step = g.op("Sub", rounded, 1)
    corrected = g.op("Mul", g.op("Log", rounded), g.op("Div", x, step))
    return g.where(g.op("Or", equal(g, step, 0), equal(g, x, math.inf)), x, corrected)


def _expm1(g: Graph, x: Value) -> Value:
    """Near 0 it is 2t / (1 - t) for t = tanh(x / 2), in which nothing cancels."""
    t = g.op("Tanh", g.op("Mul", x, 0.5))
    small = g.op("Div", g.op("Add", t, t), g.op("Sub", 1, t))
    return g.where(less(g, g.op("Abs", x), 0.5), small, g.op("Sub", g.op("Exp", x), 1))


def _rounded_to(half: type[DType]) -> Row:
    return lambda g, x: g.cast(g.cast(x, half), float32)


def cast(g: Graph, x: Value, dtype: type[DType]) -> Value:
    """ONNX leaves it open what a float becomes if the integer cannot hold it."""
    if x.dtype.kind != "float" or dtype.kind != "int":
        return g.cast(x, dtype)
    x, (low, high) = g.cast(x, computed_as(x.dtype)), formulas.limits(dtype)
    inside = g.cast(g.op("Max", g.where(isnan(g, x), 0, x), float(low)), dtype)
    return g.where(g.op("GreaterOrEqual", x, float(high), dtype=bool_), high, inside)


# By the names in `Instruction`. `formula` has the rest, which need more than their arguments.
ROWS: dict[str, Row] = {
    **{
        op: _node(op.capitalize()) for op in ("div", "sqrt", "exp", "log", "sin", "cos", "tanh", "erf", "floor", "ceil")
    },
    **{op: _node(op.capitalize()) for op in ("and", "or", "not")},
    **{op: _by_kind(_node(op.capitalize())) for op in ("add", "sub", "mul", "neg", "abs")},
    "rint": _node("Round"),
    "log1p": _log1p,
    "expm1": _expm1,
    "floordiv": _by_kind(_float_floordiv, _int_floordiv),
    "mod": _by_kind(_float_mod, _int_mod),
    "pow": _by_kind(_node("Pow"), _int_pow),
    "max": _by_kind(_node("Max"), bools=_node("Or")),
    "min": _by_kind(_node("Min"), bools=_node("And")),
    "lt": _by_kind(less),
    "le": _by_kind(_node("LessOrEqual", bool_)),
    "eq": _by_kind(equal),
    "bit_and": _by_kind(_node("BitwiseAnd")),
    "shift_left": _by_kind(_shift(is_left=True)),
    "shift_right": _by_kind(_shift(is_left=False)),
    "where": _where,
    "to_float16": _rounded_to(float16),
    "to_bfloat16": _rounded_to(bfloat16),
}


def _kind(x: Operand) -> type:
    return x.dtype if isinstance(x, Value) else float if isinstance(x, float) else int


def formula(g: Graph, op: Pointwise, operands: Sequence[Operand], shape: Dims, dtype: type[DType]) -> Value:
    """An elementwise op, with all of `shape`."""
    if op in NAMED and (named := NAMED[op](g, dtype, *operands)) is not None:
        return named
    program = lower(op.value, tuple(map(_kind, operands)), (dtype,))
    values: list[Value] = []
    shapes: list[Dims] = [()]
    for step in program.instructions:
        args = [values[place] for place in step.args]
        if step.op in ("load", "scalar"):
            x = operands[int(step.value)]
            shapes += [x.shape] if isinstance(x, Value) else []
            values.append(g.number(0 if isinstance(x, LateInt) else x, step.dtype))  # that is a random key
        elif step.op == "const":
            values.append(g.number(step.value, step.dtype))
        elif step.op == "position":
            shapes.append(shape)
            values.append(g.reshape(count(g, math.prod(shape)), (math.prod(shape),), shape))
        elif step.op == "uniform":
            key = program.instructions[step.args[0]]
            shapes.append(shape)
            values.append(_scrambled(g, g.draw(operands[int(key.value)], shape)))
        elif step.op == "cast":
            values.append(cast(g, args[0], step.dtype))
        else:
            values.append(ROWS[step.op](g, *args))
    y = g.cast(values[program.results[0]], in_file(dtype))
    return g.expand(y, _rules.broadcast("map", *shapes), shape)


def _scrambled(g: Graph, draws: Value) -> Value:
    """ONNX Runtime seeds its nodes so alike that their draws are correlated. The hash of `uniform` ends that."""
    bits = g.cast(g.op("Mul", draws, 2.0**32), int64)
    for shift, factor in ((16, 0x21F0AAAD), (15, 0x735A2D97)):
        bits = g.op(
            "BitwiseAnd", g.op("Mul", g.op("BitwiseXor", bits, g.op("Div", bits, 1 << shift)), factor), 2**32 - 1
        )
    return g.op("Mul", g.cast(g.op("Div", bits, 2**8), float32), 2.0**-24)


def count(g: Graph, n: int) -> Value:
    """0, 1, 2 and so on, short of n."""
    return g.op("Range", 0, n, 1)


def dynamic_number(g: Graph, term: Term) -> Value:
    if isinstance(term, Call):
        is_whole = not any(isinstance(each, float | Call) for each in term.args) and term.op not in ("div", "pow")
        args = [g.term(each, int64 if is_whole else float64) for each in term.args]
        is_plain = term.op == "floordiv" and is_whole and type(term.args[1]) is int
        if is_plain and all(g.sizes.is_certain("le", 0, each) for each in term.args):
            return g.op("Div", *args)
        return g.op("Not", equal(g, *args)) if term.op == "ne" else ROWS[term.op](g, *args)
    products = []
    for monomial, factor in dims.terms_of(term).items():
        factors = [_atom(g, atom) for atom, power in monomial for _ in range(power)]
        factors += [g.number(int(factor), int64)] if factor != 1 or not factors else []
        products.append(reduce(lambda a, b: g.op("Mul", a, b), factors))
    return reduce(lambda a, b: g.op("Add", a, b), products)


def _atom(g: Graph, atom: dims.Atom) -> Value:
    if (call := terms.call_of(atom)) is not None:
        return g.term(call, int64)
    x, axis = g.sources[repr(atom)]
    return size_of(g, x, axis)


def size_of(g: Graph, x: Value, axis: int) -> Value:
    return g.op("Gather", g.op("Shape", x, dtype=int64), axis)


# Formulas that runtimes know as one op, and fuse with their neighbours. None leaves one to its instructions.
Named = Callable[..., Value | None]  # of the graph, the result's dtype and the operands


def _activation(op: str, *settings: str, **attributes: object) -> Named:
    """Runtimes have these for float32 and float16. Their further operands are attributes, so they must be numbers."""

    def row(g: Graph, dtype: type[DType], x: Value, *numbers: Operand) -> Value | None:
        if computed_as(dtype) is not float32 or any(isinstance(n, Value) or is_dynamic(n) for n in numbers):
            return None
        named = {name: float(number) for name, number in zip(settings, numbers, strict=True)}  # type: ignore[arg-type]
        return g.op(op, x, dtype=None, **named, **attributes)

    return row


def _arithmetic(op: str) -> Named:
    """As its instruction, except that float16 stays as it is where float32 would round to the same."""

    def row(g: Graph, dtype: type[DType], a: Operand, b: Operand) -> Value | None:
        return g.op(op, a, b) if dtype is float16 and _kind(a) is _kind(b) is float16 else None

    return row


def _copy(g: Graph, dtype: type[DType], x: Operand) -> Value | None:
    if not isinstance(x, Value):
        return None
    return _rounded_to(bfloat16)(g, x) if dtype is bfloat16 else cast(g, x, dtype)


def _silu(g: Graph, dtype: type[DType], x: Value) -> Value:
    return g.op("Mul", x, g.op("Sigmoid", x))


def _clip(g: Graph, dtype: type[DType], x: Value, low: Operand = 0, high: Operand = 6) -> Value | None:
    are_numbers = not isinstance(low, Value) and not isinstance(high, Value)
    return g.op("Clip", x, low, high) if computed_as(dtype) is float32 and are_numbers else None


def _batch_norm_row(
    g: Graph, dtype: type[DType], x: Value, weight: Operand, bias: Operand, mean: Value, scale: Value
) -> Value | None:
    """A runtime folds this op into the convolution before it."""
    if computed_as(dtype) is not float32 or scale.origin is None:
        return None
    (variance, eps), channels = scale.origin.inputs, (x.shape[1],)
    statistics = [
        g.reshape(each, each.shape, channels) if isinstance(each, Value) else g.full(channels, each, x.dtype)
        for each in (weight, bias, mean, variance)
    ]
    return g.op("BatchNormalization", x, *statistics, epsilon=eps)


NAMED: dict[Pointwise, Named] = {
    formulas.IDENTITY: _copy,
    formulas.ADD: _arithmetic("Add"),
    formulas.SUBTRACT: _arithmetic("Sub"),
    formulas.MULTIPLY: _arithmetic("Mul"),
    formulas.RELU: _activation("Relu"),
    formulas.LEAKY_RELU: _activation("LeakyRelu", "alpha"),
    formulas.ELU: _activation("Elu", "alpha"),
    formulas.HARDSIGMOID: _activation("HardSigmoid", alpha=1 / 6, beta=0.5),
    formulas.HARDSWISH: _activation("HardSwish"),
    formulas.SIGMOID: _activation("Sigmoid"),
    formulas.SOFTPLUS: _activation("Softplus"),
    formulas.GELU: _activation("Gelu"),
    formulas.GELU_TANH: _activation("Gelu", approximate="tanh"),
    formulas.SILU: _silu,
    formulas.RELU6: _clip,
    formulas.CLIP: _clip,
    _batch_norm._WITH_FIXED_STATISTICS: _batch_norm_row,
}
