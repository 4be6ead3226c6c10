"""A random state is a seed, and how many keys have been drawn from it. Kernels turn a key into numbers."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from operator import index
from typing import Self

from typedtensor._core.context import Numbers, each_call, will_change

_MASK = 2**64 - 1
_lock = threading.RLock()  # a signal handler that saves may come while its own thread holds it


class _Program:
    def __init__(self) -> None:
        self.is_seeded = False


_program = _Program()


class _Thread(threading.local):
    state: tuple[int, int] | None = None  # inside `apart`


_thread = _Thread()


@contextmanager
def apart(seed: int) -> Iterator[None]:
    """In this block the thread draws from a seed of its own, and the state that a checkpoint saves stands still."""
    outer = _thread.state
    try:
        _thread.state = seed, 0
        yield
    finally:
        _thread.state = outer


def _scramble(bits: int) -> int:
    """SplitMix64's output function."""
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 & _MASK
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB & _MASK
    return bits ^ bits >> 31


def _checked(op: str, seed: int) -> int:
    if not isinstance(seed, Integral):
        raise TypeError(f"{op}: the seed must be an int, not {type(seed).__name__}")
    return index(seed) & _MASK


def _new_seed() -> int:
    return int.from_bytes(os.urandom(8))


class Generator:
    """A stream of random numbers apart from the global one, for the `generator=` of `tt.randn` and its kin.

    It serves every device, and gives what the global one would after `tt.manual_seed(seed)`. Without a seed it takes a
    new one. A copy or a pickle of it goes on from the same place.

    >>> first, second = tt.Generator(7), tt.Generator(7)
    >>> tt.rand((3,), generator=first).tolist() == tt.rand((3,), generator=second).tolist()
    True
    """

    __slots__ = ("_drawn", "_seed")

    def __init__(self, seed: int | None = None) -> None:
        self._seed = self._drawn = 0
        self._restart(None if seed is None else _checked("Generator", seed))

    def manual_seed(self, seed: int) -> Self:
        """Start again from a seed."""
        will_change(self)
        self._restart(_checked("manual_seed", seed))
        return self

    def _restart(self, seed: int | None) -> None:
        def reset() -> Numbers:
            set_state((_new_seed() if seed is None else seed, 0), self)
            return ()

        each_call(reset)


def keys(count: int, generator: Generator | None = None) -> Numbers:
    """New keys for `expr.uniform`. A compiled function draws them again on each call."""
    source = generator or _global

    def draw() -> Numbers:
        if generator is None and (own := _thread.state) is not None:
            seed, first, _thread.state = own[0], own[1] + 1, (own[0], own[1] + count)
        else:
            with _lock:  # with no call, at which a handler could run
                seed, first, source._drawn = source._seed, source._drawn + 1, source._drawn + count
        start = _scramble(seed)
        # 63 bits, so that a key is an int64 on every device.
        return tuple([_scramble(start + n * 0x9E3779B97F4A7C15 & _MASK) >> 1 for n in range(first, first + count)])

    return each_call(draw, (int,) * count, () if generator is None else (generator,))


def get_state() -> tuple[int, int]:
    with _lock:
        return _global._seed, _global._drawn


def set_state(state: tuple[int, int], generator: Generator | None = None) -> None:
    source = generator or _global
    with _lock:
        source._seed, source._drawn = state


_global = Generator()


def manual_seed(seed: int) -> None:
    """Make every later random draw repeatable, on all devices. Without it each run starts from a new seed.

    So does each forked child of a program that has not called it. The children of one that has all go on with their
    parent's numbers, until each is given a seed of its own.

    >>> tt.manual_seed(7)
    >>> first = tt.rand((3,)).tolist()
    >>> tt.manual_seed(7)
    >>> tt.rand((3,)).tolist() == first
    True
    """
    state = (_checked("manual_seed", seed), 0)

    def reset() -> Numbers:
        if _thread.state is not None:
            _thread.state = state
        else:
            _program.is_seeded = True
            set_state(state)
        return ()

    each_call(reset, changes=[_program])


def _start_child() -> None:
    global _lock
    _lock = threading.RLock()  # another thread may have held the old one at the fork
    if not _program.is_seeded:
        set_state((_new_seed(), 0))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_child)
