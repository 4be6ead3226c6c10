"""How many threads the CPU's kernels use. It stands apart so that setting it builds nothing."""

import operator
import os
from collections.abc import Callable
from numbers import Integral

_MOST = 1024
_QUOTA = "/sys/fs/cgroup/cpu.max"
_chosen: int | None = None
_followers: list[Callable[[int], None]] = []


def _cores_in_quota() -> int:
    """A container may see all of its host's cores, yet get the time of only a few."""
    try:
        with open(_QUOTA) as file:
            quota, period = map(int, file.read().split())
    except (OSError, ValueError):  # there is no such file, or it says "max"
        return _MOST
    return max(1, -(-quota // period))


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, _cores_in_quota())


def get_num_threads() -> int:
    """How many threads a kernel on the CPU may use.

    Until `set_num_threads` is called, that is the number of cores that this process may run on and has the time of,
    or OMP_NUM_THREADS if that is lower.

    >>> tt.get_num_threads() >= 1
    True
    """
    if _chosen is not None:
        return _chosen
    cores, limit = usable_cores(), os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(cores, int(limit)) if limit.isdecimal() and int(limit) > 0 else cores


def set_num_threads(count: int) -> None:
    """Let a kernel on the CPU use up to `count` threads. Results do not depend on it.

    >>> before = tt.get_num_threads()
    >>> tt.set_num_threads(1)
    >>> tt.get_num_threads()
    1
    >>> tt.set_num_threads(before)
    """
    global _chosen
    if isinstance(count, bool) or not isinstance(count, Integral):
        raise TypeError(f"set_num_threads: the count must be an int, not {count!r}")
    if not 1 <= count <= _MOST:
        raise ValueError(f"set_num_threads: the count must be from 1 to {_MOST}, not {count}")
    _chosen = operator.index(count)
    for follower in _followers:
        follower(_chosen)


def follow_thread_count(follower: Callable[[int], None]) -> None:
    """Call `follower` with the count now, and whenever it is set."""
    _followers.append(follower)
    follower(get_num_threads())
