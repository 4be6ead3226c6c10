"""Counts the elements that an update repairs."""

from collections.abc import Iterable

from typedtensor._core.primitives.run import Run
from typedtensor._core.tensor import Data
from typedtensor._devices import Device
from typedtensor._dtypes import bool_, int64
from typedtensor._kernels.expr import isfinite
from typedtensor._kernels.formulas import ADD, SUM
from typedtensor._kernels.records import Pointwise
from typedtensor._ops.creation import zeros
from typedtensor._ops.mutable import buffer
from typedtensor._tensor import AnyTensor

_NOT_FINITE = Pointwise(lambda x: ~isfinite(x))


def new_counter(device: Device) -> AnyTensor:
    return buffer(zeros((), dtype=int64, device=device))


def counted(counter: AnyTensor, buffers: Iterable[Data]) -> Data:
    """The counter plus the number of NaNs and infinities in the buffers, in new memory."""
    run, total = Run.on_buffers(counter._device), counter._data
    for x in buffers:
        bad = run.reduce(SUM, run.map(_NOT_FINITE, x, dtype=bool_), tuple(range(len(x.shape))), int64)
        total = run.map(ADD, total, run.reshape(bad, ()))
    return total
