"""The keys that formulas draw random numbers from."""

from collections.abc import Sequence

from typedtensor import _random
from typedtensor._core.context import context, once
from typedtensor._core.primitive import Value
from typedtensor._devices import Device


def keys(count: int, device: Device, generator: _random.Generator | None = None) -> Sequence[Value]:
    """New keys, which are numbers. Under `vmap` they are tensors, since each row has its own."""
    drawn: Sequence[Value] = once(lambda: _random.keys(count, generator))
    for level in context.levels:
        drawn = [level.own_key(key, device) for key in drawn]
    return drawn
