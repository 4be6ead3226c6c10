"""The tape: ghosts of tensors, each with the primitive that made it.

There is no tape object. Each traced tensor points to its ghost, and each ghost to the ghosts that it was computed
from, so tapes merge by meeting, and dropping the last tensor frees its history with no help from the cyclic collector.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from itertools import count
from operator import attrgetter
from typing import TYPE_CHECKING, Any, TypeAlias

from typedtensor._core.primitive import Primitive, Value
from typedtensor._devices import Device
from typedtensor._dtypes import DType
from typedtensor._kernels.buffer import Dims

if TYPE_CHECKING:
    from typedtensor._core.variables import Variable
    from typedtensor._tensor import AnyTensor

# The values that a step's gradient reads, or a function that computes them again.
Kept: TypeAlias = "list[Value] | Callable[[], Kept]"

clock = count()


class Ghost:
    """A tensor without its data, and the step that made it. A leaf has no inputs."""

    __slots__ = (
        *("__weakref__", "device", "inputs", "order", "places", "primitive"),
        *("reads", "saved", "settings", "spec", "watchers"),
    )

    def __init__(
        self,
        spec: tuple[Dims, type[DType]],
        device: Device,
        inputs: Sequence[Ghost | None] = (),
        primitive: Primitive | None = None,
        settings: object = None,
        places: tuple[int, ...] = (),
        saved: Kept | None = None,
        reads: Sequence[tuple[int, Variable, float]] = (),
    ) -> None:
        self.spec = spec
        self.device = device
        self.inputs = inputs  # None for one that wants no gradient
        self.primitive = primitive
        self.settings = settings
        self.places = places  # of what is saved, among the inputs and the results
        self.saved = saved  # the only data on the tape; None once freed
        self.reads = reads  # the place of each parameter or buffer among the inputs, with its version then
        # The tensors by which the caller may ask for its gradient, or None if it is not kept.
        self.watchers: tuple[weakref.ref[AnyTensor], ...] | None = () if primitive is None else None
        self.order: float = next(clock)

    def copy_saved(self, variable: Variable, copied: Callable[[Value, Device], Value]) -> None:
        """Hold a copy of what it has saved of a buffer, and so depend on that no more."""
        places = [place for place, read, _ in self.reads if read is variable]
        if isinstance(self.saved, list):
            pairs = zip(self.places, self.saved, strict=True)
            self.saved = [copied(x, self.device) if place in places else x for place, x in pairs]
        self.reads = [each for each in self.reads if each[1] is not variable]

    @property
    def shape(self) -> Dims:
        return self.spec[0]

    @property
    def dtype(self) -> type[DType]:
        return self.spec[1]


class Before:
    """The ghosts up to a moment, as the `ends` of a search for later ones."""

    def __init__(self, order: float) -> None:
        self._order = order

    def __contains__(self, ghost: object) -> bool:
        return isinstance(ghost, Ghost) and ghost.order <= self._order


def history(roots: Iterable[Ghost], ends: Container[Ghost] = ()) -> list[Ghost]:
    """The roots and all that they come from, but not what lies behind `ends`, in order of recording."""
    seen = set(roots)
    found = list(seen)
    for ghost in found:
        if not ends or ghost not in ends:
            for source in ghost.inputs:
                if source is not None and source not in seen:
                    seen.add(source)
                    found.append(source)
    found.sort(key=attrgetter("order"))
    return found


class _Survivors(Sequence[Ghost]):
    """Those of some ghosts that something else has kept alive."""

    def __init__(self, ghosts: Iterable[Ghost]) -> None:
        self._references = list(map(weakref.ref, ghosts))

    def __iter__(self) -> Iterator[Ghost]:
        return filter(None, [reference() for reference in self._references])

    def __len__(self) -> int:
        return len(list(iter(self)))

    def __getitem__(self, index: Any) -> Any:  # Any: an int or a slice, as for a list
        return list(iter(self))[index]


def let_go(freed: Ghost, place: int) -> None:
    """Keep a freed step from holding the activations behind an input, such as those of a frozen body.

    No gradient can pass the step any more. A later pass must only learn whether it would have had to.
    """
    source = freed.inputs[place]
    if source is None or not isinstance(freed.inputs, list):
        return
    behind = Ghost(source.spec, source.device, _Survivors(history([source])), source.primitive)
    behind.order = source.order + 0.5
    freed.inputs[place] = behind
