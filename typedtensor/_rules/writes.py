"""Rules for the ops that write by index."""

from typedtensor._errors import ShapeError
from typedtensor._rules.arguments import Dims, axis_index, replaced
from typedtensor._rules.arithmetic import stretches_to
from typedtensor._rules.dims import shapes_differ, show
from typedtensor._rules.indexing import check_index


def write(op: str, x: Dims, picked: Dims, value: Dims) -> Dims:
    """`x.at[index].set(value)`, where `x[index]` has the shape `picked`. As in NumPy, spare leading 1s are dropped."""
    if not stretches_to(value, (1,) * (len(value) - len(picked)) + picked):
        raise ShapeError(
            f"{op}: the value {show(value)} does not broadcast to {show(picked)}, which the index picks from {show(x)}"
        )
    return x


def scatter(op: str, x: Dims, index: Dims, source: Dims, axis: int) -> Dims:
    """A source with no dims goes to every place."""
    check_index(op, x, index, axis)
    if source and shapes_differ(index, source):
        raise ShapeError(
            f"{op}: the index {show(index)} and the source {show(source)} must have one shape. "
            "Stretch the index with .broadcast_to(source.shape)."
        )
    return x


def index_add(x: Dims, index: Dims, source: Dims, axis: int = 0) -> Dims:
    slices = replaced(x, axis_index("index_add", x, axis), *index)
    if shapes_differ(slices, source):
        raise ShapeError(
            f"index_add: the source must be {show(slices)}, which is a slice of {show(x)} for each of the indices "
            f"{show(index)}, not {show(source)}"
        )
    return x
