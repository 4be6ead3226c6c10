"""Averages gradients over the ranks, many at a time: a message costs much the same whether it is short or long."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Sequence
from itertools import accumulate
from math import prod

import numpy as np

from typedtensor._core.primitive import Value
from typedtensor._core.primitives.effects import TRANSFER, Trip
from typedtensor._core.primitives.layout import PLACE
from typedtensor._core.primitives.run import Run
from typedtensor._core.tape import Ghost
from typedtensor._core.tensor import Data, buffer_of
from typedtensor._devices import Device
from typedtensor._dtypes import DType, computed_as
from typedtensor._kernels.buffer import Buffer
from typedtensor._kernels.formulas import MULTIPLY
from typedtensor.distributed._mpi import Connection

BUCKET_BYTES = 16 << 20

# Each parameter's ghost with its place among those that were given.
Bucket = list[tuple[int, Ghost]]


def fingerprint(descriptions: Iterable[object]) -> str:
    """A short word that is the same on ranks which describe the same tensors."""
    return f"{zlib.crc32(repr(list(descriptions)).encode()):08x}"


def in_buckets(members: Bucket) -> list[Bucket]:
    """Runs of parameters on one device with one dtype, each up to BUCKET_BYTES unless one parameter is larger."""
    buckets: list[Bucket] = []
    filling: tuple[Device, type[DType]] | None = None
    used = 0
    for place, ghost in members:
        dtype = computed_as(ghost.dtype)
        size = prod(ghost.shape) * dtype.itemsize
        if filling != (ghost.device, dtype) or used + size > BUCKET_BYTES:
            buckets.append([])
            filling, used = (ghost.device, dtype), 0
        buckets[-1].append((place, ghost))
        used += size
    return buckets


def average(connection: Connection, bucket: Bucket, grads: dict[Ghost, Data], weight: float) -> dict[Ghost, Data]:
    """The weighted mean of each gradient in the bucket. One that this rank lacks counts as zeros."""
    ghosts = [ghost for _, ghost in bucket]
    device = ghosts[0].device
    run, dtype = Run.on_buffers(device), computed_as(ghosts[0].dtype)
    sizes = [prod(ghost.shape) for ghost in ghosts]
    regions = tuple([((end - size, size, 1),) for size, end in zip(sizes, accumulate(sizes), strict=True)])
    purpose = f"the average of the gradients {fingerprint((place, g.shape, g.dtype) for place, g in bucket)}"

    def flattened(ghost: Ghost, size: int) -> Value:
        # The gradient of a mean over no rows may be NaN, which a weight of 0 would not cancel.
        if ghost not in grads or not weight:
            return run.broadcast(run.full((), 0, dtype), (size,))
        return run.reshape(run.cast(buffer_of("average", grads[ghost]), dtype), (size,))

    def exchange(own: Buffer) -> Buffer:
        backend = device._backend
        backend.memory.check()  # a rank with a bad label must not pass its gradients on
        peers = backend.memory.peers()
        weights, cards = zip(*connection.meet(purpose, (weight, peers and peers.address)), strict=True)
        share = weight / total_weight(weights)
        if peers and all(cards) and len(set(cards)) == len(cards):
            total = backend.map(MULTIPLY.value, own, share)
            connection.between_cards(peers, cards)(total)
            return total
        with np.errstate(all="ignore"):
            values = backend.memory.download(own) * share
        connection.add_up(values)
        return backend.memory.upload(values, dtype)

    flat = run(PLACE, ((sum(sizes),), regions, 0), *map(flattened, ghosts, sizes))
    flat = run(TRANSFER, Trip(device, device, on_device=exchange), flat)
    return {g: run.reshape(run.narrow(flat, 0, *region[0]), g.shape) for g, region in zip(ghosts, regions, strict=True)}


def total_weight(weights: Sequence[float]) -> float:
    if not any(weights):
        raise ValueError("every rank has a weight of 0, so there is nothing to average")
    return sum(weights)
