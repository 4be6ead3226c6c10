"""What a thread is in the middle of, and what the library tells `tt.compile` about the host code that it runs.

A capture runs no kernel and changes nothing, so that one which fails leaves nothing half done. Outside a capture each
function here just does its work.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from typedtensor._errors import CompileError

if TYPE_CHECKING:
    from typedtensor._compile.capture import Capture
    from typedtensor._core.deferred import Deferral
    from typedtensor._core.tensor import Level
    from typedtensor._dry_run.listener import DryRun
    from typedtensor._dtypes import DType
    from typedtensor._transforms.recompute import Recomputation

Numbers = tuple[float, ...]
HostStep = Callable[[], Numbers]
Choice = TypeVar("Choice")
P = ParamSpec("P")


class _Context(threading.local):
    capture: Capture | DryRun | None = None  # takes each primitive in place of the back end
    dry_run: DryRun | None = None  # which is then the capture too
    is_dry_capture = False  # whether that is inside a compiled function
    levels: tuple[Level, ...] = ()  # of the transforms that are running, from the outermost
    recomputation: Recomputation | None = None
    deferral: Deferral | None = None  # inside `nn.deferred_init`
    substitutes: Mapping[object, Callable[..., Any]] | None = None  # during an export. Any: as each op gives
    autocast: type[DType] | None = None
    cuts = 0  # how often values have left a tape or a transform, by being read or detached


context = _Context()


def each_call(step: HostStep, kinds: Sequence[type] = (), changes: Sequence[object] = ()) -> Numbers:
    """Run `step`: now or, under `tt.compile`, on every call. It returns one number of each of `kinds`, int or float.

    This is how a random key, a learning rate or a step count goes on changing. A capture gets stand-ins, so the numbers
    must go to a formula as they are, as operands. `step` itself must not compute with tensors. `changes` are the
    objects that it `will_change`.
    """
    if (capture := context.capture) is None:
        return step()
    will_change(*changes)
    return capture.each_call(step, kinds)


def will_change(*owners: object) -> None:
    """Say that attributes of these objects are about to be set, so that a dry run can put them back."""
    if context.dry_run is not None:
        context.dry_run.restore_later(owners)


def once(choose: Callable[[], Choice]) -> Choice:
    """`choose()`, or under `tt.recompute` what that gave in the forward pass: a random key, or a layer's mode."""
    return choose() if context.recomputation is None else context.recomputation.once(choose)


def substitutable(op: Callable[P, Choice]) -> Callable[P, Choice]:
    """Let an export run something else for an op that loops over a dim, or works out a table from one.

    The substitute is given the op, to fall back on, and then the arguments. A transform always sees the op itself.
    """

    @wraps(op)
    def call(*args: P.args, **kwargs: P.kwargs) -> Choice:
        if context.substitutes is None or context.levels:
            return op(*args, **kwargs)
        result: Choice = context.substitutes[call](op, *args, **kwargs)
        return result

    return call


def watch(owner: object, name: str) -> None:
    """Say that what is computed next depends on an attribute, which is only ever set by `change`."""
    if context.capture is not None:
        context.capture.watch(owner, name)


def change(owner: object, name: str, value: object) -> None:
    """Set an attribute, even of a frozen dataclass. A compiled function that watched it captures again."""
    watch(owner, name)
    object.__setattr__(owner, name, value)


def refuse(what: str, remedy: str) -> None:
    """Raise in a capture, for something that a replay would get wrong."""
    if context.capture is not None and (context.dry_run is None or context.is_dry_capture):
        raise CompileError(f"tt.compile: {what} inside a compiled function. {remedy}")
