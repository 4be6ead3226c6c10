"""The random state: a seed, and how many keys have been drawn from it. Kernels turn a key into numbers."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from operator import index

from typedtensor._core.context import Numbers, each_call

_MASK = 2**64 - 1
_lock = threading.RLock()  # a signal handler that saves may come while its own thread holds it
_seed = int.from_bytes(os.urandom(8))
_drawn = 0
_is_seeded = False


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


def keys(count: int) -> Numbers:
    """New keys for `expr.uniform`. A compiled function draws them again on each call."""

    def draw() -> Numbers:
        global _drawn
        if (own := _thread.state) is not None:
            seed, first, _thread.state = own[0], own[1] + 1, (own[0], own[1] + count)
        else:
            with _lock:
                seed, first, _drawn = _seed, _drawn + 1, _drawn + count  # with no call, at which a handler could run
        start = _scramble(seed)
        # 63 bits, so that a key is an int64 on every device.
        return tuple([_scramble(start + n * 0x9E3779B97F4A7C15 & _MASK) >> 1 for n in range(first, first + count)])

    return each_call(draw, (int,) * count)


def get_state() -> tuple[int, int]:
    with _lock:
        return _seed, _drawn


def set_state(state: tuple[int, int]) -> None:
    global _seed, _drawn
    with _lock:
        _seed, _drawn = state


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
    if not isinstance(seed, Integral):
        raise TypeError(f"manual_seed: the seed must be an int, not {type(seed).__name__}")
    state = (index(seed) & _MASK, 0)

    def reset() -> Numbers:
        global _is_seeded
        if _thread.state is not None:
            _thread.state = state
        else:
            _is_seeded = True
            set_state(state)
        return ()

    each_call(reset)


def _start_child() -> None:
    global _lock
    _lock = threading.RLock()  # another thread may have held the old one at the fork
    if not _is_seeded:
        set_state((int.from_bytes(os.urandom(8)), 0))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_child)
