"""Batches from a data set that need not fit in memory."""

from __future__ import annotations

import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence, Sized
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, Protocol

from typing_extensions import TypeVar

from typedtensor import _random, _rules
from typedtensor._ops._checks import flag
from typedtensor.data._collate import Collator, Pad
from typedtensor.data._epochs import Epoch, located, too_few
from typedtensor.nn._arguments import real
from typedtensor.nn._state import Resumable

if TYPE_CHECKING:
    from typedtensor.distributed import World

Item = TypeVar("Item", covariant=True, default=Any)


class Indexed(Protocol):
    """It needs a `__len__` too, which PyTorch's base class does not declare."""

    def __getitem__(self, index: int, /) -> object: ...


class _Place(NamedTuple):
    """Replaced as a whole, so that a signal handler never sees half of a change."""

    seed: int
    loops: int  # those before this one, even if they were left early. Each has an order of its own
    epoch: int  # the loops that ran to their end
    samples: int  # that this loop has given, on all ranks together


class Loader(Resumable, Generic[Item]):
    """Batches of anything with `__len__` and `__getitem__`, or of any iterable. Each loop over it is one epoch.

    The seed decides the order and the data set's random numbers, whatever the number of workers. `tt.save` and
    `tt.load` take a loader beside a model, and the next loop then goes on from where the saved one stood.

    >>> pairs = [([1, 2, 3], 0), ([4], 1), ([5, 6], 0)]
    >>> for (tokens, mask), labels in tt.data.Loader(pairs, 2, pad=0):
    ...     print(tokens.tolist(), mask.sum(1).tolist(), labels.tolist())
    [[1, 2, 3], [4, 0, 0]] [3, 1] [0, 1]
    [[5, 6]] [2] [0]

    | Option | Meaning |
    | --- | --- |
    | `shuffle`, `shuffle_buffer` | a new order for each loop; an iterable is shuffled within that many samples |
    | `pad`, `pad_to_multiple_of` | what to fill sequences with, or a dict of that by field; they come as `Padded` |
    | `collate_fn` | makes a batch of a list of samples, in place of `collate` |
    | `num_workers`, `timeout` | processes that load ahead, and the most seconds to wait for a batch of theirs |
    | `seed` | by default, drawn from the library's random state |
    | `world` | the ranks to split the data between. Each gets `batch_size` samples at a time |
    """

    def __init__(
        self,
        data: Indexed | Iterable[object],
        batch_size: int,
        *,
        shuffle: bool = False,
        drop_last: bool = False,
        pad: Pad = None,
        pad_to_multiple_of: int = 1,
        collate_fn: Callable[[list[Any]], Item] | None = None,
        num_workers: int = 0,
        timeout: float | None = None,
        seed: int | None = None,
        shuffle_buffer: int = 1000,
        world: World | None = None,
    ) -> None:
        name = "Loader"
        self._is_indexed = _is_indexed(data)
        collator = Collator(name, pad, pad_to_multiple_of)
        if collate_fn is not None and not callable(collate_fn):
            raise TypeError(f"{name}: collate_fn must be a function, not {type(collate_fn).__name__}")
        if collate_fn is not None and pad is not None:
            raise ValueError(f"{name}: collate_fn does its own padding. It may call tt.data.collate(samples, pad=...).")
        if world is not None and not hasattr(world, "_from_first"):
            raise TypeError(f"{name}: world is what distributed.init() gives, not {type(world).__name__}")
        self._workers = _rules.integer(name, "num_workers", num_workers, 0)
        self._timeout = None if timeout is None else real(name, "timeout", timeout, 0) or None  # 0 is none, in PyTorch
        held = _rules.integer(name, "shuffle_buffer", shuffle_buffer, 1)
        rank, ranks = (world.rank, world.size) if world else (0, 1)
        self._plan = Epoch(
            data=data,
            length=None,
            collate=collator if collate_fn is None else partial(_users_collate, collate_fn),
            step=_rules.integer(name, "batch_size", batch_size, 1) * ranks,
            drop_last=flag(name, "drop_last", drop_last),
            shuffle=(1 if self._is_indexed else held) if flag(name, "shuffle", shuffle) else 0,
            rank=rank,
            ranks=ranks,
            seed=(0, 0),
            start=0,
        )
        seed = int(_random.keys(1)[0]) if seed is None else _rules.integer(name, "seed", seed) % 2**63
        if world:
            seed = world._from_first(f"a Loader of (length, shuffle, step) {(*self._order(), self._plan.step)}", seed)
        self._place = _Place(seed, 0, 0, 0)
        self._has_begun = False  # whether a loop has been at this place, so that the next must be a new one
        self._is_spent = False

    @property
    def epoch(self) -> int:
        """How many loops have run to their end. `range(loader.epoch, epochs)` is what a resumed run has left."""
        return self._place.epoch

    @property
    def position(self) -> int:
        """How many batches of this epoch have been given, such as for a progress bar's start."""
        full, rest = divmod(self._place.samples, self._plan.step)
        return full + (rest >= self._plan.ranks)

    def __len__(self) -> int:
        """The number of batches in a whole epoch."""
        if not isinstance(self._plan.data, Sized):
            raise TypeError("Loader: an iterable with no len() has no number of batches")
        return len(self._plan.starts(len(self._plan.data)))

    def __bool__(self) -> bool:
        return not isinstance(self._plan.data, Sized) or len(self) > 0

    def __iter__(self) -> Iterator[Item]:
        plan, place = self._plan, self._place
        if self._is_spent:
            raise RuntimeError(
                "Loader: an iterator or a generator can be read only once. For several epochs, give an object whose"
                " __iter__ starts again."
            )
        self._is_spent = not self._is_indexed and isinstance(plan.data, Iterator)
        if self._has_begun:
            place = place._replace(loops=place.loops + 1, samples=0)
        self._place, self._has_begun = place, True
        if hasattr(plan.data, "set_epoch"):  # as Hugging Face's streams have, to shuffle their files anew
            plan.data.set_epoch(place.loops)
        length = len(plan.data) if self._is_indexed else None
        if length and length < plan.ranks and not plan.drop_last:
            raise ValueError(too_few(length, plan.ranks))

        with closing(self._batches(replace(plan, length=length, seed=place[:2], start=place.samples))) as batches:
            for batch, end in batches:
                self._place, self._has_begun = place._replace(samples=end), True
                yield batch
        self._place, self._has_begun = _Place(place.seed, place.loops + 1, place.epoch + 1, 0), False

    def _batches(self, epoch: Epoch) -> Generator[tuple[Any, int], None, None]:  # Any: an Item, by `collate`
        if self._workers:
            from typedtensor.data._workers import prefetched  # multiprocessing is slow to import

            yield from prefetched(epoch, self._workers, self._timeout)
        else:
            yield from epoch.batches()

    def _order(self) -> tuple[int, int]:
        """What an epoch's order depends on, beside the seed."""
        return len(self._plan.data) if self._is_indexed else -1, self._plan.shuffle

    def _numbers(self) -> list[int]:
        return [*self._place, *self._order()]

    def _check_numbers(self, name: str, numbers: list[int]) -> None:
        place, (length, shuffle) = _Place(*numbers[:4]), numbers[4:]
        if min(place) < 0 or place.samples > length >= 0:
            raise ValueError(f"{name} is no place that a Loader can have been at: {numbers}")
        if place.samples and (length, shuffle) != self._order():
            raise ValueError(
                f"{name} stopped within an epoch of {_described(length, shuffle)}, so it cannot go on with"
                f" {_described(*self._order())}"
            )

    def _adopt_numbers(self, numbers: list[int]) -> None:
        self._place, self._has_begun = _Place(*numbers[:4]), False


def _described(length: int, shuffle: int) -> str:
    if length < 0:
        return "an iterable" + (f" with a shuffle_buffer of {shuffle}" if shuffle else " in order")
    return f"{length} samples " + ("shuffled" if shuffle else "in order")


def _is_indexed(data: object) -> bool:
    if isinstance(data, str | bytes | os.PathLike):
        raise TypeError("Loader: expected a data set, and not a path or a text. See tt.data.ImageFolder.")
    # PyTorch's and Hugging Face's streams have a `__getitem__` that gives no samples.
    is_stream = any(base.__name__ == "IterableDataset" for base in type(data).__mro__)
    if isinstance(data, Sized) and hasattr(type(data), "__getitem__") and not is_stream:
        return True
    if not isinstance(data, Iterable):
        raise TypeError(f"Loader: the data needs __len__ and __getitem__, or __iter__, and is a {type(data).__name__}")
    return False


def _users_collate(function: Callable[[list[Any]], object], samples: list[Any], indices: Sequence[int]) -> object:
    try:
        return function(samples)
    except Exception as error:
        raise located(error, f"collate_fn, on the samples {list(indices)}") from error
