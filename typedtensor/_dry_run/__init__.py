"""Runs tensor code with no memory and no kernels.

| module | its job |
| --- | --- |
| `listener` | takes each primitive in place of the back end, and gives what its `infer` says |
| `lines` | which line of the program is running |
| `sizes` | ints that remember where they came from |
| `doubts` | the `shape-ambiguous` rules, on those sizes |
| `values` | what the program gets when it reads a tensor |
| `files` | where checkpoints go, in place of the user's folders |
| `leftovers` | what becomes of the tensors that outlive a run |
"""

import warnings
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from typedtensor._errors import ShapeError

P = ParamSpec("P")
R = TypeVar("R")


def dry_run(function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
    """Call a function or a module with no memory and no kernels, so that only its mistakes take time.

    It raises what a real call would for a shape, a dtype, a device or a tape, and a `ShapeError` for a broadcast or a
    reshape that is nearly always a mistake. The tensors that it returns have no values, and serve for another dry run.
    Parameters, buffers, optimizers and the random state stay as they were. See docs/commands.md.

    >>> model = tt.dry_run(nn.Linear, 100_000, 100_000)
    >>> tt.dry_run(lambda: model(tt.randn((64, 100_000))))
    tensor(no values, shape=(64, 100000), dtype=float32, device=Cpu(), tape=NoTape)
    """
    from typedtensor._dry_run.listener import call_dry

    if not callable(function):
        raise TypeError(f"dry_run takes a function or a module and then its inputs, not {type(function).__name__}")
    result, doubts, stand_ins = call_dry(lambda: function(*args, **kwargs))
    if doubts:
        raise ShapeError("\n".join(f"{line}: {doubt}" for line, doubt in doubts.items()))
    for line in stand_ins:
        warnings.warn_explicit("dry_run: the values that are read here are stand-ins", RuntimeWarning, *line)
    return result
