"""Averages gradients over the ranks, many at a time: a message costs much the same whether it is short or long."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Sequence
from math import prod

import numpy as np

from typedtensor._devices import Device
from typedtensor._dtypes import DType, computed_as
from typedtensor._kernels.buffer import Buffer
from typedtensor._kernels.formulas import COPY
from typedtensor._kernels.replay import through_host
from typedtensor._tape import Ghost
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


def average(connection: Connection, bucket: Bucket, grads: dict[Ghost, Buffer], weight: float) -> dict[Ghost, Buffer]:
    """The weighted mean of each gradient in the bucket. One that this rank lacks counts as zeros."""
    ghosts = [ghost for _, ghost in bucket]
    device, dtype = ghosts[0].device, computed_as(ghosts[0].dtype)
    backend = device._backend
    flat = backend.memory.empty((sum(prod(ghost.shape) for ghost in ghosts),), dtype)
    for ghost, part in _parts(flat, ghosts).items():
        # The gradient of a mean over no rows may be NaN, which a weight of 0 would not cancel.
        backend.elementwise.write(COPY, (grads.get(ghost, 0.0) if weight else 0.0,), (part,))
    purpose = f"the average of the gradients {fingerprint((place, g.shape, g.dtype) for place, g in bucket)}"

    def exchange(own: Buffer) -> Buffer:
        memory = device._backend.memory  # looked up now, since during a capture the back end was a recorder
        share = weight / total_weight(connection.meet(purpose, weight))
        with np.errstate(all="ignore"):
            values = memory.download(own) * share
        connection.add_up(values)
        return memory.upload(values, dtype)

    return _parts(through_host(exchange, flat, device, device), ghosts)


def total_weight(weights: Sequence[float]) -> float:
    if not any(weights):
        raise ValueError("every rank has a weight of 0, so there is nothing to average")
    return sum(weights)


def _parts(flat: Buffer, ghosts: Sequence[Ghost]) -> dict[Ghost, Buffer]:
    parts, start = {}, 0
    for ghost in ghosts:
        size = prod(ghost.shape)
        parts[ghost] = ghost.device._backend.reshape(flat.narrow(0, start, size), ghost.shape)
        start += size
    return parts
