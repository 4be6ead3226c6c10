"""The public way into `_core.deferred`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from typedtensor._core.context import context
from typedtensor._core.deferred import Deferral


@contextmanager
def deferred_init() -> Iterator[None]:
    """A block in which to build a model and load it, without first making the weights that the load replaces.

    New tensors take no time and no memory, and nor do `astype` and `to`. Whatever has not been replaced by the end of
    the block gets the values that it would have had without it.

    >>> with nn.deferred_init():
    ...     model = nn.Linear(2, 1).astype(tt.bfloat16)
    ...     report = model.load_state_dict({"weight": tt.ones((1, 2))}, strict=False)
    >>> model.weight.tolist(), report.missing_keys, abs(model.bias.item()) < 1
    ([[1.0, 1.0]], ['bias'], True)
    """
    if context.deferral is not None:  # the outer block may yet replace what this one leaves
        yield
        return
    with Deferral() as deferral:
        try:
            context.deferral = deferral
            yield
        finally:
            context.deferral = None
