"""The `shape-ambiguous` rules, on real sizes.

The rules are written for symbols, and two sizes may be equal by chance. So each function here decides from the sizes'
origins which of them are the same axis, and leaves the verdict to the rule.
"""

from __future__ import annotations

import linecache
import re
from collections.abc import Sequence
from itertools import combinations
from types import FrameType

from typedtensor._core.primitive import Primitive, Value
from typedtensor._core.primitives.elementwise import MAP
from typedtensor._core.primitives.layout import RESHAPE
from typedtensor._core.tensor import is_tensor
from typedtensor._core.variables import all_parameters
from typedtensor._dry_run.lines import Line
from typedtensor._dry_run.sizes import ADDED, Size, powers_of, regrouped, running_products, symbolic
from typedtensor._dry_run.values import Values
from typedtensor._kernels.buffer import Dims
from typedtensor._rules import ambiguity

_IGNORED = re.compile(r"#\s*type:\s*ignore(?!\[(?![^]]*shape-ambiguous))")


def about(
    line: Line, op: FrameType, primitive: Primitive, settings: Value, buffers: Sequence[Value], inputs: Sequence[Value]
) -> str | None:
    """What is doubtful in a primitive, if it works on the op's own arguments."""
    code, variables = op.f_code, op.f_locals
    given = [x._data for name in code.co_varnames[: code.co_argcount] if is_tensor(x := variables.get(name))]
    operands = [(x.shape, values) for x, values in zip(buffers, inputs, strict=True) if x in given]
    try:
        if primitive is MAP:
            for a, b in combinations(operands, 2):
                check_broadcast(code.co_name.removeprefix("reflected_"), a, b)
        elif primitive is RESHAPE and code.co_name == "reshape":
            old, is_numbers = buffers[0].shape, not any(map(powers_of, settings))
            if not (is_numbers and inputs[0].is_exact and len(old) == len(settings) == 2):  # a table, laid out anew
                check_reshape(old, regrouped(old, settings))
    except ambiguity.Ambiguous as doubt:
        return None if _IGNORED.search(linecache.getline(*line)) else str(doubt)
    return None


def check_broadcast(op: str, a: tuple[Dims, Values], b: tuple[Dims, Values]) -> None:
    (short, of_short), (long, of_long) = sorted((a, b), key=lambda each: len(each[0]))
    if not 0 < len(short) < len(long):
        return
    if long[-1] == 1 and short[-1] != 1 and long[-2] == short[-1]:
        is_a_square = len(short) > 1 and short[-2] == short[-1] and not _same(short[-2], long[-3])  # as of transitions
        if not is_a_square and not _is_outer_product(op, long, of_long, short, of_short):
            ambiguity.check_broadcast(op, tuple(map(int, long)), tuple(map(int, short)))
        return
    if 1 in short and _same(short[0], long[0]) and not _same(short[0], long[-len(short)]) and long[-len(short)] != 1:
        raise ambiguity.Ambiguous(
            f"{op}: {long} and {short}: both begin with the same axis, but {short} is lined up from the right, where"
            f" another has that size by chance. Did you mean to .unsqueeze(1) it?"
        )
    if 1 in short or short != long[-len(short) :] or of_short.was_made_a_column:
        return
    for axes in combinations(range(len(long)), len(short)):
        if all(_same(long[axis], size) for axis, size in zip(axes, short, strict=True)):
            if all(map(_same, long[-len(short) :], short)) and not of_short.is_reduced:
                return  # a table that is square, and was never one axis short
            # Whatever else they are, the last axes have these sizes too.
            names = {int(size): symbolic(size, powers_of(size)) for size in short}
            lined_up = {*axes, *range(len(long) - len(short), len(long))}
            shown = [names[int(size)] if axis in lined_up else int(size) for axis, size in enumerate(long)]
            if axes[0] != len(long) - len(short):
                ambiguity.check_broadcast(op, tuple(shown), tuple([names[int(size)] for size in short]))


def _same(a: int, b: int) -> bool:
    return a == b and bool(powers_of(a)) and powers_of(a) == powers_of(b)


def _is_outer_product(op: str, column: Dims, of_column: Values, row: Dims, of_row: Values) -> bool:
    """Whether an (n, 1) and an (n,) are likely to be meant to give (n, n)."""
    is_same_axis, is_asked_for = _same(column[-2], row[-1]), column[-1] is ADDED
    is_table = of_column.is_exact and of_row.is_exact  # such as a mask, which no model has had a part in
    if is_asked_for and (is_table or of_row.was_made_a_column):
        return True
    if is_same_axis:
        return False
    if _is_of_a_parameter(column[-2]) != _is_of_a_parameter(row[-1]):
        return True  # a batch that happens to be as large as a layer is wide
    if of_row.spec.dtype.kind == "float" and op in ("add", "subtract"):
        return op == "add" and of_row.is_reduced and of_column.has_kept_axes  # the norms, in pairwise distances
    return is_table or (is_asked_for and of_row.spec.dtype.kind == "int")


def _is_of_a_parameter(size: int) -> bool:
    return any(_same(size, each) for parameter in list(all_parameters.values()) for each in parameter.shape)


def check_reshape(old: Dims, new: Dims) -> None:
    """`new` has the origins that the program gave it, as in `x.reshape(batch, heads, length, -1)`."""
    if 0 in old:
        return
    counts = running_products(old)
    is_nested = all(a % b == 0 or b % a == 0 for a in counts for b in running_products(new))
    used = {origin for size in new for origin in powers_of(size)}

    def named(size: int) -> int:
        """A number that the program wrote out stands for an old axis, if nothing else could be meant."""
        same = [each for each in old if each == size]
        if type(size) is Size or len(same) != 1 or new.count(size) != 1:
            return size
        return same[0] if not is_nested or used.isdisjoint(powers_of(same[0])) else size

    meant = [named(size) for size in new]
    # Any other size may have been written as a number on the other side.
    shared = {origin for size in old for origin in powers_of(size)} & {x for size in meant for x in powers_of(size)}
    try:
        ambiguity.check_reshape(*[tuple([symbolic(size, shared) for size in shape]) for shape in (old, meant)])
    except ambiguity.Ambiguous:
        raise ambiguity.scrambles(old, new) from None  # in plain numbers
