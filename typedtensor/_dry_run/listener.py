"""Takes each primitive in place of the back end, and gives tensors that have a shape and no memory."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from typedtensor import _random
from typedtensor._core.context import HostStep, Numbers, context
from typedtensor._core.primitive import Primitive, Spec, Value
from typedtensor._core.primitives.effects import TRANSFER, WRITE, Trip
from typedtensor._core.primitives.indexing import GATHER, PUT, SCATTER
from typedtensor._core.primitives.layout import RESHAPE
from typedtensor._core.primitives.softmax import CROSS_ENTROPY
from typedtensor._core.variables import Variable
from typedtensor._devices import Cpu, Cuda, Device, OpenCL, pretence
from typedtensor._dry_run import doubts, leftovers, sizes
from typedtensor._dry_run.files import Files
from typedtensor._dry_run.lines import Line, running
from typedtensor._dry_run.values import PRODUCTS, Hollow, Values, hollow_of
from typedtensor._dtypes import DType
from typedtensor._kernels.buffer import Buffer, Dims
from typedtensor._kernels.formulas import COPY
from typedtensor._kernels.traits import HostArray

R = TypeVar("R")

_INDEX_CHECKS = 3  # for each line and shape, since each one computes the indices
_MOVE = Trip._field_defaults["on_host"]


class DryRun:
    def __init__(self, folder: str | None = None) -> None:
        self.files = Files(folder)
        self.seen: Counter[tuple[Line, Primitive, tuple[Dims, ...]]] = Counter()  # by the shapes of the inputs
        self.lines: set[Line] = set()  # that have made a tensor
        self.doubts: dict[Line, str] = {}
        self.stand_ins: dict[Line, None] = {}  # where the program has read values that a real run would not have
        self.primitives = self.products = self.backward_passes = self.updates = 0
        self.lenders: dict[Variable, None] = {}  # as a capture has, though no tape here outlives a replay
        self._overwritten: dict[Buffer, Values] = {}  # what has memory keeps its real values
        self.undo: dict[int, Callable[[], None]] = {}  # by the id of what has been changed

    def take_over(self) -> None:
        """Listen to every thread, for good. Even the CPU is pretended, so that no C compiler is needed."""
        type(context).capture = type(context).dry_run = self
        type(pretence).kinds = (Cpu, Cuda, OpenCL)

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Listen to this thread in the block. Parameters, optimizers and the random state are then as they were."""
        state = _random.get_state()
        try:
            context.capture = context.dry_run = self
            pretence.kinds = (Cuda, OpenCL)
            yield
        finally:
            context.capture = context.dry_run = None
            pretence.kinds = ()
            _random.set_state(state)
            self.files.close()
            for undo in self.undo.values():
                undo()

    def add(
        self, device: Device, primitive: Primitive, settings: Value, values: Sequence[Value], may_raise: bool = True
    ) -> Value:
        specs = primitive.infer(settings, *values)
        line, op = running()
        shapes = tuple([x.shape for x in values if isinstance(x, Buffer)])
        inputs = [self._values_of(x, device) if isinstance(x, Buffer) else x for x in values]
        self.lines.add(line)
        self.primitives += 1
        self.products += primitive in PRODUCTS
        self.seen[line, primitive, shapes] = times = self.seen[line, primitive, shapes] + 1
        if primitive is WRITE:
            self._write(settings, values, inputs)
        elif may_raise and primitive.checks_indices and times <= _INDEX_CHECKS:
            _check_indices(primitive, settings, inputs)
        if times == 1 and op is not None and (doubt := doubts.about(line, op, primitive, settings, values, inputs)):
            self.doubts.setdefault(line, doubt)

        first = hollow_of(values[0]) if values else None
        source = line if first is None else first.line

        def result(spec: Spec, place: int | None) -> Buffer:
            shape = sizes.regrouped(shapes[0], spec.shape) if primitive is RESHAPE else spec.shape
            if op is not None and primitive.is_view and len(shape) > len(shapes[0]):
                shape = sizes.with_added_axes(shapes[0], shape)
                inputs[0].was_made_a_column |= shape[-1] is sizes.ADDED
            spec = Spec(sizes.inherited(shape, () if primitive is RESHAPE else shapes), spec.dtype)
            if primitive is TRANSFER and settings.on_host is _MOVE:
                return Hollow(inputs[0], source, self).buffer()
            return Hollow(Values.of_step(spec, primitive, settings, inputs, place), source, self).buffer()

        if isinstance(specs, list):
            return tuple([spec and result(spec, place) for place, spec in enumerate(specs)])
        return result(specs, None)

    def constant(self, stored: HostArray, dtype: type[DType]) -> Buffer:
        """For data that comes from the host. It stays there."""
        spec = Spec(sizes.inherited(stored.shape, ()), dtype)
        return Hollow(Values(spec, lambda: stored), running()[0], self).buffer()

    def unread(self, spec: Spec) -> Buffer:
        """For weights in a file."""
        return Hollow(Values.unread(Spec(sizes.inherited(spec.shape, ()), spec.dtype)), running()[0], self).buffer()

    def _values_of(self, x: Buffer, device: Device) -> Values:
        if hollow := hollow_of(x):
            return hollow.values
        return self._overwritten.get(x) or Values(Spec(x.shape, x.dtype), partial(device._backend.memory.download, x))

    def _write(self, formula: Value, values: Sequence[Value], inputs: list[Value]) -> None:
        count = len(formula.results)
        for target, old in zip(values[-count:], inputs[-count:], strict=True):
            is_copy = formula is COPY and isinstance(inputs[0], Values) and inputs[0].spec == old.spec
            new = inputs[0] if is_copy else old.outdated()
            if hollow := hollow_of(target):
                hollow.values = new
            else:
                self._overwritten[target] = new

    def read(self, device: Device, x: Buffer) -> Buffer:
        values = self._values_of(x, device)
        data = values.on(device)
        if not values.is_exact:
            self.note_stand_in()
        return data

    def note_stand_in(self) -> None:
        self.stand_ins[running()[0]] = None

    def each_call(self, step: HostStep, kinds: Sequence[type]) -> Numbers:
        with _as_in_a_capture(False):
            return step()

    def restore_later(self, owners: Sequence[object]) -> None:
        for owner in owners:
            if id(owner) not in self.undo:
                self.undo[id(owner)] = partial(_restore, owner, _attributes(owner))

    def watch(self, owner: object, name: str) -> None:
        """Nothing is replayed, so nothing needs a guard."""

    def before_write(self, variable: Variable) -> None:
        self.updates += variable.ghost is not None
        owner = variable.owner()
        if owner is not None and hollow_of(owner._data):
            variable.prepare_for_write()
        else:  # its memory stays as it is, so its views need no copies
            self.undo.setdefault(id(variable), partial(setattr, variable, "version", variable.version))
            variable.version += 1

    def call_compiled(self, function: Callable[..., R], args: Sequence[object], kwargs: dict[str, object]) -> R:
        """It runs as any function does, but what a capture would refuse is refused."""
        with _as_in_a_capture(context.is_dry_capture or (not context.levels and context.recomputation is None)):
            return function(*args, **kwargs)


@contextmanager
def _as_in_a_capture(is_inside: bool) -> Iterator[None]:
    before = context.is_dry_capture
    try:
        context.is_dry_capture = is_inside
        yield
    finally:
        context.is_dry_capture = before


def _attributes(owner: object) -> dict[str, object]:
    state: Any = object.__getstate__(owner)  # Any: a dict, or where there are slots a pair of them
    return {name: x for part in (state if isinstance(state, tuple) else [state]) for name, x in (part or {}).items()}


def _restore(owner: object, attributes: dict[str, object]) -> None:
    for name, value in attributes.items():
        object.__setattr__(owner, name, value)


def call_dry(function: Callable[[], R]) -> tuple[R, dict[Line, str], list[Line]]:
    """Its result, what is doubtful, and where it read stand-ins. Within a dry run, it is left to that to say so."""
    if context.dry_run is not None:
        return function(), {}, []
    if context.capture is not None or context.levels:
        raise RuntimeError("a dry run cannot start inside tt.compile or a transform. Start it around them.")
    run, results = DryRun(), []
    try:
        leftovers.bring_back(run)
        with run.listening():
            results.append(function())
    finally:
        leftovers.put_away(run, results)
    return results[0], run.doubts, list(run.stand_ins)


def _check_indices(primitive: Primitive, settings: Value, inputs: list[Value]) -> None:
    """Find a table that is too small for the program's own indices, as with too few classes or positions."""
    if primitive not in (GATHER, SCATTER, PUT, CROSS_ENTROPY) or not inputs[1].is_exact:
        return
    axis, may_wrap = (-1, False) if primitive is CROSS_ENTROPY else settings[:2]
    size = settings[2] if primitive is SCATTER else inputs[2 if primitive is PUT else 0].spec.shape[axis]
    indices = inputs[1].array()
    if primitive is CROSS_ENTROPY and settings is not None:  # the label to ignore
        indices = indices[indices != settings]
    if indices.size and inputs[1].is_exact:
        for index in (int(indices.max()), int(indices.min())):
            if not -size * may_wrap <= index < size:
                raise IndexError(f"index {index} is out of range for an axis of size {size}")
