"""What a data-parallel program asks of its ranks."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np

from typedtensor import _checkpoints, _random, _rules
from typedtensor._checkpoints.contents import Contents, Model, Optimizers
from typedtensor._checkpoints.files import FilePath
from typedtensor._core.context import context
from typedtensor._core.tape import Ghost
from typedtensor._core.tensor import Data
from typedtensor._devices import Cpu
from typedtensor._gradients import Gradients, gradients_from
from typedtensor._ops import _checks
from typedtensor._ops.interop import from_stored, stored_values
from typedtensor._tensor import AnyTensor, Tensor
from typedtensor._types import DT, Bs, Dev, Shape, Tp
from typedtensor.distributed import _buckets
from typedtensor.distributed._mpi import Connection, connect
from typedtensor.optim._settings import non_negative

N = TypeVar("N", bound=int)


class World:
    """The processes that train one model together, as `init` gives them. Each is a rank, numbered from 0.

    Every rank must call `broadcast`, `average`, `mean` and `save` in the same order.
    """

    def __init__(self, connection: Connection | None) -> None:
        self._connection = connection

    @property
    def rank(self) -> int:
        """This process's number."""
        return self._connection.rank if self._connection else 0

    @property
    def size(self) -> int:
        """The number of processes."""
        return self._connection.size if self._connection else 1

    def broadcast(self, model: Model, optimizer: Optimizers = None) -> None:
        """Give every rank the parameters, buffers, optimizer state and random state of rank 0.

        From then on the ranks draw the same random numbers, and so shuffle their data alike.
        """
        contents = Contents("broadcast", model, optimizer)
        contents.check_writable()
        if self._connection is None:
            return
        tensors = contents.tensors()
        layout = _buckets.fingerprint((name, x.shape, x.dtype) for name, x in tensors.items())
        random_states = self._connection.meet(f"the broadcast of the model {layout}", _random.get_state())
        received = {}
        for name, x in tensors.items():
            array = np.asarray(stored_values(x), order="C")  # a copy, since x can change
            self._connection.copy_from_first(array)
            received[name] = from_stored(array, x.dtype, Cpu())
        contents.prepare(received)()
        _random.set_state(random_states[0])

    def shard(self, x: Tensor[Shape[N, *Bs], DT, Dev, Tp]) -> Tensor[Shape[Any, *Bs], DT, Dev, Tp]:
        """This rank's rows of a batch that all ranks hold. The shares differ by at most one row, and may be empty."""
        batch: AnyTensor = _checks.tensor("shard", x)
        _rules.leading("shard", batch.shape)
        if self._connection is None:
            return batch
        each, spare = divmod(len(batch), self.size)
        start = self.rank * each + min(self.rank, spare)
        rows: AnyTensor = batch[start : start + each + (self.rank < spare)]
        return rows

    def average(
        self, grads: Gradients, parameters: Iterable[Tensor[Any, Any, Any, Any]], weight: float = 1.0
    ) -> Gradients:
        """These parameters' gradients, averaged over the ranks.

        For a loss that is a mean, give the size of this rank's shard as `weight`. The result is then the gradient of
        the whole batch, however it was split.
        """
        if not isinstance(grads, Gradients):
            raise TypeError(f"average: expected Gradients, got {type(grads).__name__}")
        weight = non_negative("average: weight", weight)
        ghosts = list(dict.fromkeys(_checks.tensor("average", x)._ghost for x in parameters))
        own = grads._buffers
        if self._connection is None:
            return gradients_from({ghost: own[ghost] for ghost in ghosts if ghost in own})
        places = {place for place, ghost in enumerate(ghosts) if ghost in own}
        # A capture may happen on one rank alone, so it cannot ask the others. Its buckets are checked on each call.
        if context.capture is None:
            places = places.union(*self._connection.meet(f"the average for {len(ghosts)} parameters", places))
        members = [(place, ghost) for place, ghost in enumerate(ghosts) if place in places and ghost]
        averaged: dict[Ghost, Data] = {}
        for bucket in _buckets.in_buckets(members):
            averaged |= _buckets.average(self._connection, bucket, own, weight)
        return gradients_from(averaged)

    def mean(self, value: float, weight: float = 1.0) -> float:
        """The weighted mean of a number over the ranks, such as a loss to report. A weight of 0 leaves a rank out."""
        own = float(_checks.number("mean", value)), non_negative("mean: weight", weight)
        if self._connection is None:
            return own[0]
        pairs = self._connection.meet("a mean", own)
        total = _buckets.total_weight([weight for _, weight in pairs])
        return sum(value * weight for value, weight in pairs if weight) / total

    def save(self, path: FilePath, model: Model, optimizer: Optimizers = None) -> None:
        """`tt.save` on rank 0. Every rank returns once the file is whole, or raises if it could not be written."""
        failure = None
        try:
            if self.rank == 0:
                _checkpoints.save(path, model, optimizer)
        except Exception as error:
            failure = str(error)
            raise
        finally:
            failures = self._connection.meet("a save", failure) if self._connection else [None]
        if failures[0] is not None:
            raise OSError(f"rank 0 could not save: {failures[0]}")

    def _from_first(self, occasion: str, number: int) -> int:
        """Rank 0's number. Every rank must describe the occasion alike."""
        return self._connection.meet(occasion, number)[0] if self._connection else number

    def __repr__(self) -> str:
        return f"<World: rank {self.rank} of {self.size}>"


def init() -> World:
    """Join the ranks that `mpiexec` started, or be a world of one.

    >>> from typedtensor import distributed
    >>> world, model = distributed.init(), nn.Linear(3, 1)
    >>> optimizer = optim.SGD(model.parameters(), lr=0.1)
    >>> world.broadcast(model, optimizer)
    >>> x = world.shard(tt.ones((8, 3)))
    >>> grads = optimizer.backward(model(x.trace()).mean())
    >>> optimizer.step(world.average(grads, model.parameters(), weight=len(x)))
    >>> world
    <World: rank 0 of 1>
    """
    return World(connect())
