"""The words for a value that does not fit its annotation, for `tt.checked` and for the plugin."""

from typedtensor._rules.dims import show
from typedtensor._rules.solver import Shape

_TAPE_REMEDIES = {"Traced": " Call .trace() on the input.", "NoTape": " Did you mean .detach()?"}


def wrong_size(label: str, wanted: object, found: object) -> str:
    return f"{label}: expected the size {wanted}, got {found}"


def wrong_shape(label: str, wanted: Shape, found: Shape, reason: str) -> str:
    return f"{label}: expected shape {show(wanted)}, got {show(found)}: {reason}"


def omitted_dtype(label: str, dtype: object) -> str:
    return (
        f"{label}: an omitted dtype is a float, not {dtype}. "
        f"Spell it, as in Tensor[Shape[B], tt.{dtype}], or use .astype(tt.float32)."
    )


def wrong_tape(label: str, wanted: str, found: str) -> str:
    return f"{label}: expected the tape {wanted}, got {found}.{_TAPE_REMEDIES.get(wanted, '')}"


def omitted_tape(label: str) -> str:
    return (
        f"{label}: the result is Traced, but an omitted tape is the caller's. "
        "Say Traced in the annotation, or return it detached."
    )
