"""What happens when tapes meet."""

from collections.abc import Collection
from typing import Final

from typedtensor._errors import TapeError
from typedtensor._rules.wording import gradient_meets_tape, lost_gradient

# A tensor's state. The first three are all `NoTape` in annotations.
PLAIN: Final = 0
INFERRED: Final = 1  # computed from a parameter with no tape, so a tape that it met would miss that parameter
GRADIENT: Final = 2  # computed from what `backward()` gave, which has no derivative of its own
WEIGHT: Final = 3
TRACED: Final = 4


def merge(op: str, states: Collection[int], trainable: bool) -> int:
    """The state of a float that is computed from tensors in `states`, of which one is a parameter if `trainable`."""
    untraced = max([state for state in states if state < WEIGHT], default=None)
    if TRACED in states:
        check_may_join(op, untraced or PLAIN)
        return TRACED
    if untraced is None:
        return WEIGHT
    return INFERRED if untraced == PLAIN and trainable else untraced


def check_may_join(op: str, state: int) -> None:
    """Refuse to put a tensor on a tape if a gradient would be lost by that."""
    if state in (INFERRED, GRADIENT):
        raise TapeError(lost_gradient(op) if state == INFERRED else gradient_meets_tape(op))
