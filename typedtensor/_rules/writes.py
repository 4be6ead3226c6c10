"""Rules for the ops that write by index."""

from typedtensor._errors import ShapeError
from typedtensor._rules.arguments import Dims
from typedtensor._rules.arithmetic import stretches_to
from typedtensor._rules.dims import show


def write(op: str, x: Dims, picked: Dims, value: Dims) -> Dims:
    """`x.at[index].set(value)`, where `x[index]` has the shape `picked`. As in NumPy, spare leading 1s are dropped."""
    if not stretches_to(value, (1,) * (len(value) - len(picked)) + picked):
        raise ShapeError(
            f"{op}: the value {show(value)} does not broadcast to {show(picked)}, which the index picks from {show(x)}"
        )
    return x
