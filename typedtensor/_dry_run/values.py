"""What a dry run gives a program that reads a tensor.

Sizes and branches depend on values, as in `labels.max() + 1` or `x[mask]`, and made-up numbers would contradict each
other. So a tensor keeps the step that would compute it, and a read runs those steps on NumPy. The steps go back to the
program's own data, or to a stand-in: random numbers in the place of a product, or of anything too large or too long.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import count
from math import prod
from typing import Literal, NamedTuple

import numpy as np

from typedtensor._backends.host import encode
from typedtensor._core.context import context
from typedtensor._core.primitive import Primitive, Spec, Value
from typedtensor._core.primitives.attention import ATTENTION
from typedtensor._core.primitives.products import LINEAR, MATMUL
from typedtensor._core.primitives.quantized import INT8_LINEAR
from typedtensor._core.primitives.reduce import REDUCE
from typedtensor._core.primitives.windows import CONV, CONV_INPUT, CONV_WEIGHT
from typedtensor._devices import Device, Reference
from typedtensor._dry_run.lines import Line
from typedtensor._dry_run.sizes import plain
from typedtensor._kernels.buffer import Buffer, packed_strides
from typedtensor._kernels.traits import HostArray

PRODUCTS = frozenset({MATMUL, LINEAR, INT8_LINEAR, ATTENTION, CONV, CONV_INPUT, CONV_WEIGHT})
# The most elements, and the most steps in a row. Integers get more of both, since it is they that become sizes.
_LIMITS = {"float": (2**18, 48), "int": (2**19, 160), "bool": (2**19, 160)}
_seeds = count()  # so that a check says the same each time


class Hollow:
    """What a dry run's buffer has in place of memory."""

    __slots__ = ("line", "owner", "values")

    def __init__(self, values: Values, line: Line, owner: object) -> None:
        self.values = values  # which a write replaces
        self.line = line  # that made it, or its first input: so a layer's survives `to` and `astype`
        self.owner = owner  # the run that is using it

    def buffer(self) -> Buffer:
        shape, dtype = self.values.spec
        return Buffer(self, dtype, shape, packed_strides(tuple(map(int, shape))))


def hollow_of(data: object) -> Hollow | None:
    return data.memory if type(data) is Buffer and type(data.memory) is Hollow else None


class _Step(NamedTuple):
    primitive: Primitive
    settings: object
    inputs: list[Value]  # `Values`, numbers and None
    place: int | None  # among the results, if there are several


class Values:
    """The values of one tensor, not yet computed. They never change."""

    def __init__(self, spec: Spec, fetch: Callable[[], HostArray] | None = None) -> None:
        """Those that `fetch` gives, or else a stand-in."""
        self.spec = spec
        self.is_exact = fetch is not None  # whether a real run would have the same
        # Too large to compute with. Such a stand-in is one number throughout.
        self.is_large = fetch is None and prod(map(int, spec.shape)) > _LIMITS[spec.dtype.kind][0]
        self.is_reduced = False  # whether they come straight from a reduction that dropped a later axis
        self.has_kept_axes = False  # or from one that kept its axes
        self.was_made_a_column = False  # by the program, as in `x[:, None]`
        self._fetch = fetch
        self._step: _Step | None = None
        self._array: HostArray | None = None
        self._depth = 0
        self._draw: bool | Literal["normal", "positive"] = "positive"

    @classmethod
    def of_step(cls, spec: Spec, primitive: Primitive, settings: Value, inputs: list[Value], at: int | None) -> Values:
        values, sources = cls(spec), [x for x in inputs if type(x) is Values]
        depth, is_known = 1 + max([x._depth for x in sources], default=0), not any(x.is_large for x in sources)
        if values.is_large and is_known and primitive.is_view:
            values.is_large = prod(spec.shape) > prod(sources[0].spec.shape)
        if primitive is REDUCE:
            values.is_reduced = len(spec.shape) < len(sources[0].spec.shape) and max(settings[1]) >= len(settings[1])
            values.has_kept_axes = settings[2]
        elif not primitive.is_view:
            values.is_reduced = any(x.is_reduced and x.spec.shape == spec.shape for x in sources)
        if primitive in PRODUCTS:
            values._draw = "normal"
        elif depth <= _LIMITS[spec.dtype.kind][1] and primitive.target is None:
            values._step, values._depth = _Step(primitive, settings, inputs, at), depth
            values.is_exact = all(x.is_exact for x in sources)
        if primitive is REDUCE and spec.dtype.kind == "bool":  # so that `x.isnan().any()` finds nothing wrong
            values._draw = bool(settings[0].identity(spec.dtype))
        return values

    @classmethod
    def unread(cls, spec: Spec) -> Values:
        """For weights in a file. All are alike, since those that are tied must be."""
        values = cls(spec)
        values._draw = True
        return values

    def outdated(self) -> Values:
        """What stands in for these values once a formula has overwritten them."""
        if not self.is_exact:
            return self
        values = Values(self.spec, self.array)
        values.is_exact, values.is_large = False, self.is_large
        return values

    def _sources(self) -> list[Values]:
        return [x for x in self._step.inputs if type(x) is Values] if self._step else []

    def array(self, at_any_cost: bool = False) -> HostArray:
        """The values as they are stored."""
        pending = [self]  # a loop, since the program may be deep in the stack already
        while pending:
            values = pending[-1]
            sources = values._sources()
            is_cheap = at_any_cost or not any(x.is_large for x in (values, *sources))
            if is_cheap and (missing := [x for x in sources if x._array is None]):
                pending += missing
            elif pending.pop()._array is None:
                values._settle(is_cheap)
        assert self._array is not None
        return self._array

    def _settle(self, is_cheap: bool) -> None:
        array = None
        if is_cheap:
            array = self._fetch() if self._fetch else _computed(self._step) if self._step else None
        self.is_exact = self.is_exact and array is not None and all(x.is_exact for x in self._sources())
        self._array, self._step, self._fetch, self._depth = self._stand_in() if array is None else array, None, None, 0

    def _stand_in(self) -> HostArray:
        shape, dtype = plain(self.spec.shape), self.spec.dtype
        if isinstance(self._draw, bool) or dtype.kind != "float" or self.is_large:
            # 1 serves as an index, as a count and as a divisor.
            return np.broadcast_to(encode(np.array(self._draw is not False), dtype), shape)
        generator = np.random.default_rng(next(_seeds))
        return encode((generator.standard_normal if self._draw == "normal" else generator.random)(shape), dtype)

    def on(self, device: Device, at_any_cost: bool = False) -> Buffer:
        array, memory = self.array(at_any_cost), device._backend.memory
        if array.size > 1 and not any(array.strides):  # one number throughout, which takes no room
            return memory.upload(array.flat[:1], self.spec.dtype).view(array.shape, array.strides)
        return memory.upload(array, self.spec.dtype)


def _computed(step: _Step) -> HostArray | None:
    device, state = Reference(), dict(vars(context))
    inputs = [x.on(device) if type(x) is Values else plain(x) for x in step.inputs]
    try:
        context.capture = context.dry_run = None
        with np.errstate(all="ignore"):
            result = step.primitive.kernel(device._backend, plain(step.settings), *inputs)
    except (ArithmeticError, LookupError, ValueError):  # a stand-in may be no valid index, or a singular matrix
        return None
    finally:
        vars(context).clear()
        vars(context).update(state)
    array: HostArray = device._backend.memory.download(result if step.place is None else result[step.place])
    return array
