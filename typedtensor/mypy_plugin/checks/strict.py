"""The opt-in `shape-unknown` code: no shape is lost, or taken on trust, in silence."""

from collections.abc import Sequence

from typedtensor._rules import show
from typedtensor._rules.dims import UNKNOWN
from typedtensor._rules.solver import ANY_DIMS, Shape, align
from typedtensor.mypy_plugin.checks.calls import Call
from typedtensor.mypy_plugin.reading.site import UNKNOWN_SHAPE

_REMEDY = "Say what it is with .expect_shape(...)."


def check_kept(call: Call, inputs: Sequence[Shape], results: Sequence[Shape], vague_dims: bool = False) -> None:
    """Known shapes went in. A dim that comes out unknown is accepted only with `vague_dims`."""
    if not call.site.is_strict or call.problems or not inputs or any(ANY_DIMS in shape for shape in inputs):
        return
    vague_dims = vague_dims or any(UNKNOWN in shape for shape in inputs)
    for result in results:
        if (ANY_DIMS in result or (UNKNOWN in result and not vague_dims)) and not call.site.is_restated:
            given = " and ".join(map(show, inputs))
            call.complain(UNKNOWN_SHAPE, f"{call.label}: {given} gives {show(result)}, which is not known. {_REMEDY}")


def check_trusted(call: Call, label: str, declared: Shape, actual: Shape) -> None:
    """One unknown dim may stand for a symbol, as a slice's length does. It may not stand for a number."""
    if not call.site.is_strict or call.problems or declared == (ANY_DIMS,):
        return
    aligned = align(declared, actual) or [UNKNOWN] * len(declared)
    guessed = any(type(wanted) is int and found is UNKNOWN for wanted, found in zip(declared, aligned, strict=True))
    if guessed or (ANY_DIMS in actual and ANY_DIMS not in declared):
        call.complain(
            UNKNOWN_SHAPE, f"{label}: the shape {show(actual)} is taken on trust for {show(declared)}. {_REMEDY}"
        )
