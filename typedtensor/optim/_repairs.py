"""Counts the elements that an update repairs."""

from collections.abc import Iterable

from typedtensor._devices import Device
from typedtensor._dtypes import bool_, int64
from typedtensor._kernels.buffer import Buffer
from typedtensor._kernels.expr import Formula, isfinite
from typedtensor._kernels.formulas import ADD
from typedtensor._ops.creation import zeros
from typedtensor._ops.mutable import buffer
from typedtensor._tensor import AnyTensor

_NOT_FINITE = Formula(lambda x: ~isfinite(x))


def new_counter(device: Device) -> AnyTensor:
    return buffer(zeros((), dtype=int64, device=device))


def counted(counter: AnyTensor, buffers: Iterable[Buffer]) -> Buffer:
    """The counter plus the number of NaNs and infinities in the buffers, in new memory."""
    backend, total = counter._device._backend, counter._data
    for x in buffers:
        bad = backend.reshape(backend.map(_NOT_FINITE, x, dtype=bool_), (x.size,))
        total = backend.map(ADD.value, total, backend.reshape(backend.sum(bad, (0,), int64), ()))
    return total
