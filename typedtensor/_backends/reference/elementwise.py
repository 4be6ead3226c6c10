"""Runs a formula with one NumPy call per instruction."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from typedtensor._backends.host import STORED_AS, convert, decode, encode
from typedtensor._backends.reference.memory import array_of, read
from typedtensor._dtypes import bfloat16, float16
from typedtensor._kernels.buffer import Buffer, Dims, Operand
from typedtensor._kernels.expr import FLOAT_FUNCTIONS, Formula
from typedtensor._kernels.instructions import Instruction, kinds_of, lower
from typedtensor._kernels.traits import Elementwise, HostArray


def _mix(bits: HostArray) -> HostArray:
    bits = (bits ^ (bits >> np.uint32(16))) * np.uint32(0x21F0AAAD)
    bits = (bits ^ (bits >> np.uint32(15))) * np.uint32(0x735A2D97)
    return np.asarray(bits ^ (bits >> np.uint32(15)))


def _uniform(key: HostArray, position: HostArray) -> HostArray:
    """Bit for bit `uniform` in scalar.h."""
    low = _mix(position.astype(np.uint32) + key.astype(np.uint32))
    high = (position >> 32).astype(np.uint32) * np.uint32(0x9E3779B9) + (key >> 32).astype(np.uint32)
    return np.asarray((_mix(low ^ high) >> np.uint32(8)).astype(np.float32) * np.float32(2**-24))


def _power(base: HostArray, exponent: HostArray) -> HostArray:
    if base.dtype.kind == "f":
        # A full exponent keeps NumPy from swapping in sqrt for 0.5, which differs at -inf and -0.0.
        return np.asarray(np.power(base, np.broadcast_arrays(base, exponent)[1].copy()))
    # An integer to a negative power is 0, except for the bases 1 and -1.
    negative = exponent < 0
    power = np.power(base, np.where(negative, exponent & 1, exponent))
    return np.where(negative & (np.abs(base) != 1), 0, power)


_CALLS: dict[str, Callable[..., HostArray]] = {
    **{name: getattr(np, name) for name in FLOAT_FUNCTIONS if name != "erf"},
    "erf": np.vectorize(math.erf, otypes=[np.float64]),
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.mod,
    "pow": _power,
    "neg": np.negative,
    "abs": np.abs,
    "max": np.maximum,
    "min": np.minimum,
    "lt": np.less,
    "le": np.less_equal,
    "eq": np.equal,
    "and": np.logical_and,
    "or": np.logical_or,
    "not": np.logical_not,
    "bit_and": np.bitwise_and,
    "shift_left": np.left_shift,
    "shift_right": np.right_shift,
    "where": np.where,
    "uniform": _uniform,
    "to_float16": lambda x: decode(encode(x, float16), float16),
    "to_bfloat16": lambda x: decode(encode(x, bfloat16), bfloat16),
}


def _run(step: Instruction, args: list[HostArray], operands: Sequence[Operand], shape: Dims) -> HostArray:
    stored = STORED_AS[step.dtype]
    if step.op in ("load", "scalar"):
        operand = operands[int(step.value)]
        return read(operand) if isinstance(operand, Buffer) else np.array(operand).astype(stored)
    if step.op == "const":
        return np.array(step.value).astype(stored)
    if step.op == "position":
        return np.arange(math.prod(shape), dtype=np.int64).reshape(shape)
    if step.op == "cast":
        return convert(args[0], step.dtype)
    return np.asarray(_CALLS[step.op](*args), stored)


def _write(formula: Formula, operands: Sequence[Operand], outputs: Sequence[Buffer]) -> None:
    program = lower(formula, kinds_of(operands), tuple(out.dtype for out in outputs))
    values: list[HostArray] = []
    with np.errstate(all="ignore"):
        for step in program.instructions:
            values.append(_run(step, [values[place] for place in step.args], operands, outputs[0].shape))
    results = [encode(values[place], out.dtype) for place, out in zip(program.results, outputs, strict=True)]
    if len(outputs) > 1:
        # A result may still be a view of an operand that an earlier output is about to overwrite.
        results = [result if result.base is None else result.copy() for result in results]
    for result, out in zip(results, outputs, strict=True):
        array_of(out)[...] = result


class ReferenceElementwise(Elementwise):
    def launch(self, formula: Formula, operands: Sequence[Operand], outputs: Sequence[Buffer]) -> None:
        are_buffers = [isinstance(x, Buffer) for x in operands]

        def kernel(buffers: Sequence[Buffer], numbers: Sequence[float]) -> None:
            next_buffer, next_number = iter(buffers).__next__, iter(numbers).__next__
            merged = [next_buffer() if is_buffer else next_number() for is_buffer in are_buffers]
            _write(formula, merged, buffers[sum(are_buffers) :])

        buffers = [x for x in (*operands, *outputs) if isinstance(x, Buffer)]
        self.backend.sink.launch(kernel, buffers, [x for x in operands if not isinstance(x, Buffer)])
