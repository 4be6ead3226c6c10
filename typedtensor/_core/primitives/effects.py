"""What does more than compute: a trip through the host, and a change of existing memory."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from typedtensor._core.primitive import Primitive, like_input, linear
from typedtensor._devices import Device
from typedtensor._kernels.buffer import Buffer
from typedtensor._kernels.sink import write_kernel
from typedtensor._kernels.traits import HostArray


class Trip(NamedTuple):
    source: Device
    target: Device
    on_host: Callable[[HostArray], HostArray] = lambda values: values.copy()  # it must not give its argument back
    on_device: Callable[[Buffer], Buffer] | None = None  # does the whole trip, where the host is not always on the way

    def take(self, x: Buffer) -> Buffer:
        if self.on_device is not None:
            return self.on_device(x)
        return self.target._backend.memory.upload(self.on_host(self.source._backend.memory.download(x)), x.dtype)


TRANSFER: Primitive = Primitive(
    "transfer",
    infer=like_input,
    kernel=lambda backend, trip, x: trip.take(x),
    vjp=lambda run, trip, grad, saved, wanted: [run(TRANSFER, Trip(trip.target, trip.source), grad)],
    jvp=linear(lambda: TRANSFER),
    batch=lambda run, trip, x: run(TRANSFER, trip, x),
    cacheable=False,
    target=lambda trip: trip.target,
)

# Settings: a formula. Inputs: its operands, and then the buffers that its results overwrite. No tape records it.
WRITE = Primitive("write", infer=lambda formula, *operands: [], kernel=write_kernel)
