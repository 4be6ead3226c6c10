"""What an epoch's batches are. That depends on the seed and the place, and never on who makes them."""

from __future__ import annotations

import hashlib
import random
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import count, islice
from typing import Any, NamedTuple

import numpy as np

from typedtensor import _random

Collate = Callable[[list[Any], Sequence[int]], object]  # takes samples and their indices


class Made(NamedTuple):
    batch: object
    end: int  # how many of the epoch's samples the ranks have had, with this batch


@dataclass(frozen=True)
class Epoch:
    """The rest of one epoch, for one rank. The ranks cut the same order into steps, and share each step."""

    data: Any  # Any: indexed if there is a length, and else iterated
    length: int | None
    collate: Collate
    step: int  # samples, for all the ranks together
    drop_last: bool
    shuffle: int  # 0 for none. For a stream, how many samples are held
    rank: int
    ranks: int
    seed: tuple[int, int]
    start: int

    def batches(self, worker: int = 0, workers: int = 1) -> Iterator[Made]:
        """One worker's batches. Several take turns, which they cannot do on a stream."""
        return self._from_stream() if self.length is None else self._by_index(worker, workers)

    def starts(self, length: int) -> range:
        """Where each step begins. Samples that are too few to give each rank one go with the step before."""
        return range(self.start, length - (self.step if self.drop_last else self.ranks) + 1, self.step)

    def _order(self) -> Sequence[int]:
        assert self.length is not None
        if not self.shuffle:
            return range(self.length)
        # NumPy promises never to change this generator, so a run resumes under another version.
        order: Any = np.random.RandomState(self._seed_for("order") >> 32).permutation(self.length)
        return order  # type: ignore[no-any-return]  # an array, which takes a tenth of a list's memory

    def _steps(self) -> Iterator[tuple[int, int, Sequence[int]]]:
        """The start and the end of each step, and this rank's indices."""
        assert self.length is not None
        order, starts = self._order(), self.starts(self.length)
        for start in starts:
            end = self.length if start == starts[-1] and not self.drop_last else start + self.step
            yield start, end, order[start:end][self.rank :: self.ranks]

    def describe(self, number: int) -> str:
        """What a worker is busy with when a batch is due."""
        step = None if self.length is None else next(islice(self._steps(), number, None), None)
        return "reading the data" if step is None else f"loading the samples {list(map(int, step[2]))}"

    def _by_index(self, worker: int, workers: int) -> Iterator[Made]:
        for start, end, places in islice(self._steps(), worker, None, workers):
            indices = list(map(int, places))
            with _seeded(self._seed_for("batch", start, self.rank)):
                batch = self.collate(_fetch(self.data, indices), indices)
            yield Made(batch, end)

    def _from_stream(self) -> Iterator[Made]:
        """Every rank reads all of it, with the same random numbers, and so they agree on where it ends."""
        samples = _numbered(self.data)
        if self.shuffle:
            samples = _shuffled(samples, self.shuffle, random.Random(self._seed_for("order")))
        waiting: list[tuple[int, object]] = []
        start = 0
        while True:
            with _seeded(self._seed_for("stream", start)):
                # A few more than a step, to see whether enough are left for another.
                waiting += islice(samples, self.step + (self.ranks if self.ranks > 1 else 0) - len(waiting))
            if len(waiting) < (self.step if self.drop_last else self.ranks):
                if not start and waiting and not self.drop_last:
                    raise ValueError(too_few(len(waiting), self.ranks))
                return
            size = self.step if self.drop_last or len(waiting) >= self.step + self.ranks else len(waiting)
            if start < self.start:  # a stream can only be resumed by reading it again
                size = min(size, self.start - start)
            else:
                indices, own = zip(*waiting[:size][self.rank :: self.ranks], strict=True)
                with _seeded(self._seed_for("batch", start, self.rank)):
                    batch = self.collate(list(own), indices)
                yield Made(batch, start + size)
            del waiting[:size]
            start += size

    def _seed_for(self, *use: str | int) -> int:
        return int.from_bytes(hashlib.blake2b(repr((self.seed, use)).encode(), digest_size=8).digest())


def too_few(length: int, ranks: int) -> str:
    return f"Loader: {ranks} ranks cannot each have one of {length} samples"


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Seed each global generator that a data set may draw from. The program's own numbers go on as before."""
    with ExitStack() as undo:
        undo.enter_context(_random.apart(seed))
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state(legacy=False))
        # Python, NumPy and PyTorch all have the Mersenne Twister, so each is given other bits.
        random.seed(seed)
        np.random.seed(seed >> 32)
        if generator := getattr(sys.modules.get("torch"), "default_generator", None):
            undo.callback(generator.set_state, generator.get_state())
            generator.manual_seed(seed)
        yield


def _fetch(data: Any, indices: list[int]) -> list[object]:  # Any: a data set
    """`__getitems__` is PyTorch's way to ask for several samples at once, and much the faster one for Arrow tables."""
    failure = None
    methods = next((vars(base) for base in type(data).__mro__ if {"__getitem__", "__getitems__"} & {*vars(base)}), ())
    if "__getitems__" in methods:  # and not where a subclass has changed only `__getitem__`
        try:
            return list(data.__getitems__(indices))
        except Exception as error:  # which sample it was shows below
            failure = error
    samples = []
    for index in indices:
        try:
            samples.append(data[index])
        except Exception as error:
            raise located(error, f"sample {index}") from error
    if failure is not None:
        raise located(failure, f"the samples {indices}") from failure
    return samples


def _numbered(data: Iterable[object]) -> Iterator[tuple[int, object]]:
    numbers = count()
    try:
        for sample in data:
            yield next(numbers), sample
    except Exception as error:
        raise located(error, f"sample {next(numbers)}") from error


def _shuffled(samples: Iterator[Any], size: int, generator: random.Random) -> Iterator[Any]:  # Any: the same items
    held = list(islice(samples, size))
    for sample in samples:
        place = generator.randrange(size)
        held[place], sample = sample, held[place]
        yield sample
    generator.shuffle(held)
    yield from held


def located(error: BaseException, where: str) -> Exception:
    """An error that the same `except` catches, and that says which samples it was raised for."""
    return like(type(error).__mro__, f"Loader: {where}: {type(error).__name__}: {error}")


def like(kinds: Sequence[type], message: str) -> Exception:
    """An error of the first class that will carry the message."""
    for kind in kinds:
        if issubclass(kind, Exception) and kind not in (Exception, StopIteration):
            try:
                error = kind(message)
                if error.args == (message,) and str(error) in (message, repr(message)):
                    return error
            except Exception:  # it takes other arguments
                continue
    return RuntimeError(message)
