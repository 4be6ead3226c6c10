"""Renders a map for one shape and layout, as `tt.compile` can. c/shaped.c is the template."""

from collections.abc import Sequence
from contextlib import suppress
from math import prod
from string import Template

from typedtensor._backends.c_family import C_TYPE, literal, statements
from typedtensor._backends.cpu.layout import Axis, broadcast_strides, memory_order, merged
from typedtensor._backends.cpu.rows import cost_of
from typedtensor._backends.cpu.runtime import Kernel, read_source, runtime
from typedtensor._dtypes import int64
from typedtensor._errors import MissingKernel
from typedtensor._kernels.buffer import Buffer, Operand, packed_strides
from typedtensor._kernels.expr import Formula
from typedtensor._kernels.instructions import kinds_of, lower

_WORTH_A_BUILD = 1 << 14  # elements
_SHORTEST_ROW = 16  # the general kernel fills its vectors from several short rows
_FEWEST_ROWS = 16  # to share among threads
# In one process. A library stays mapped for good, and these are the only ones whose number grows with that of shapes.
MOST_KERNELS = 256

_built: dict[str, Kernel] = {}


def shaped_kernel(formula: Formula, operands: Sequence[Operand], outputs: Sequence[Buffer]) -> Kernel | None:
    """A kernel of the operands and then the outputs, or None where the general one would be as fast."""
    shape = outputs[0].shape
    slots = (*operands, *outputs)
    # The general kernel converts halves faster, in loops of their own.
    if prod(shape) < _WORTH_A_BUILD or any(isinstance(x, Buffer) and x.dtype.itemsize == 2 for x in slots):
        return None
    strides = [
        broadcast_strides(x.shape, x.strides, len(shape)) if isinstance(x, Buffer) else (0,) * len(shape) for x in slots
    ]
    if formula.positional:
        strides.append(packed_strides(shape))
    axes = list(zip(shape, *strides, strict=True))
    axes = [axes[axis] for axis in memory_order(outputs[0].strides) if shape[axis] > 1]
    # A formula such as tril's works out a row and a column from the position, which is cheap along a true row.
    counts_rows = formula.positional and any(type(x) is int for x in operands)
    *outer, inner = [*merged(axes[:-1]), axes[-1]] if counts_rows else merged(axes)
    if inner[0] < _SHORTEST_ROW or prod(shape) // inner[0] < _FEWEST_ROWS:  # gapless arrays are a single row
        return None
    if any(step not in (0, 1) for step in inner[1 : len(slots) + 1]):  # a transposition is faster in tiles
        return None
    return fixed_kernel(_render(formula, operands, outputs, outer, inner), "shaped")


def fixed_kernel(source: str, name: str) -> Kernel | None:
    """A kernel that has sizes in its source, unless there are too many already."""
    if source not in _built and len(_built) < MOST_KERNELS:
        with suppress(MissingKernel):
            _built[source] = runtime().build(source, name)
    return _built.get(source)


def _start(outer: Sequence[Axis], slot: int) -> str:
    """The offset of a row's first element."""
    terms, rows_per_step = [], 1
    for size, *strides in reversed(outer):
        if strides[slot]:
            terms.append(f"(i64)(row / {rows_per_step} % {size}) * {strides[slot]}")
        rows_per_step *= size
    return " + ".join(terms) or "0"


def _render(
    formula: Formula, operands: Sequence[Operand], outputs: Sequence[Buffer], outer: Sequence[Axis], inner: Axis
) -> str:
    program = lower(formula, kinds_of(operands), tuple([out.dtype for out in outputs]))
    columns, *steps = inner
    starts, values = [], []
    for place, x in enumerate((*operands, *outputs)):
        if isinstance(x, Buffer):
            stored = C_TYPE[x.dtype]
            starts.append(f"{stored} *x{place} = ({stored} *)slots[{place}].pointer + {_start(outer, place)};")
            value = f"load_{stored}(x{place}[i])"
            if steps[place] == 0:
                starts.append(f"const __auto_type same{place} = load_{stored}(*x{place});")
                value = f"same{place}"
        elif type(x) is int and formula.positional:  # such as a size, by which a constant divides far faster
            value = literal(x, int64)
        else:
            starts.append(
                f"const __auto_type x{place} = slots[{place}].{'real' if isinstance(x, float) else 'integer'};"
            )
            value = f"x{place}"
        values.append(value)
    if formula.positional:
        starts.append(f"const i64 first = {_start(outer, -1)};")

    body = statements(program, values.__getitem__, f"first + i * {steps[-1]}")
    for place, (out, result) in enumerate(zip(outputs, program.results, strict=True), len(operands)):
        body.append(f"x{place}[i] = store_{C_TYPE[out.dtype]}(v{result});")
    rows = prod(size for size, *_ in outer)
    return Template(read_source("shaped.c")).substitute(
        starts="\n    ".join(starts),
        body="\n      ".join(body),
        rows=rows,
        columns=columns,
        cost=rows * columns * cost_of(program) // 16,
    )
