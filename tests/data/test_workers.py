"""Workers that fail, die, stall or outlive their use."""

import json
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from tests.data.sets import Noisy, Stream, indices
from typedtensor.data import Loader

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the data sets are not picklable")
ROOT = Path(__file__).parents[2]


def at(bad, action):
    return lambda index: index == bad and action()


def throw(error):
    raise error


@pytest.fixture(autouse=True)
def _nothing_is_left_running():
    threads = threading.active_count()
    yield
    assert (multiprocessing.active_children(), threading.active_count()) == ([], threads)


def local_error():
    class Local(OSError):
        def __init__(self, a, b):
            super().__init__(f"{a} {b}")

    return Local("no", "good")


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("kind", [Noisy, Stream])
@pytest.mark.parametrize(
    ("error", "caught"),
    [
        (KeyError("no good"), KeyError),
        (FileNotFoundError(2, "no good"), FileNotFoundError),
        (json.JSONDecodeError("no good", "", 0), ValueError),
        (local_error(), OSError),
        (Exception("no good", lambda: 0), RuntimeError),
    ],
)
def test_an_error_reaches_the_caller_with_the_samples_index(workers, kind, error, caught):
    seen = []
    with pytest.raises(caught) as failure:
        seen.extend(Loader(kind(20, at(7, lambda: throw(error))), 3, num_workers=workers))
    assert "sample 7" in str(failure.value) and "no good" in str(failure.value)
    assert indices(seen) == [[0, 1, 2], [3, 4, 5]]
    assert not workers or "in throw" in failure.value.__notes__[0]


@pytest.mark.parametrize("workers", [0, 2])
def test_other_failures_name_their_samples(workers):
    with pytest.raises(RuntimeError, match="sample 2: StopIteration"):
        list(Loader(Noisy(4, at(2, lambda: next(iter(())))), 2, num_workers=workers))
    with pytest.raises(ValueError, match=r"sample 3 is of shape \(2,\), but for sample 2"):
        list(Loader([[1], [1], [1], [1, 2]], 2, num_workers=workers))
    with pytest.raises(ZeroDivisionError, match=r"collate_fn, on the samples \[2, 3\]"):
        list(Loader([1, 1, 0, 1], 2, collate_fn=lambda samples: 1 / samples[0], num_workers=workers))


def test_a_batch_that_cannot_be_pickled():
    with pytest.raises(TypeError, match="cannot pickle"):
        list(Loader([1], 1, collate_fn=lambda samples: threading.Lock(), num_workers=1))


@pytest.mark.parametrize(
    ("ending", "words"),
    [(lambda: os.kill(os.getpid(), signal.SIGKILL), "signal 9.*memory"), (sys.exit, "exited with status 0")],
)
def test_a_dead_worker_is_an_error(ending, words):
    seen = []
    with pytest.raises(RuntimeError, match=rf"{words}.*the samples \[6, 7, 8\]"):
        seen.extend(Loader(Noisy(20, at(7, ending)), 3, num_workers=2))
    assert len(seen) == 2
    with pytest.raises(RuntimeError, match=rf"{words}.*reading the data"):
        list(Loader(Stream(20, at(7, ending)), 3, num_workers=2))


def test_a_worker_that_is_killed_in_the_middle_of_a_message():
    batches = iter(Loader([np.ones(1 << 20, np.float32)] * 50, 1, num_workers=1))
    next(batches)
    time.sleep(0.3)  # until its queue is full, and it waits with part of a batch sent
    multiprocessing.active_children()[0].kill()
    with pytest.raises(RuntimeError, match="signal 9"):
        for batch in batches:
            assert batch.min().item() == 1


def test_a_dead_worker_whose_own_child_keeps_the_socket_open():
    wait, release = os.pipe()

    def leave_a_child():
        if not os.fork():
            os.close(release)
            os.read(wait, 1)
        os._exit(3)

    try:
        with pytest.raises(RuntimeError, match="status 3"):
            list(Loader(Noisy(2, at(1, leave_a_child)), 1, num_workers=1))
    finally:
        os.close(wait)
        os.close(release)


def test_a_stalled_worker_meets_the_timeout():
    with pytest.raises(TimeoutError, match=r"more than 0\.2 s.*\[0\]"):
        list(Loader(Noisy(4, at(0, lambda: time.sleep(600))), 1, num_workers=2, timeout=0.2))


def test_workers_load_ahead_but_not_far_and_end_with_the_loop():
    loaded = multiprocessing.RawArray("b", 100)
    large = np.zeros(1 << 20)  # more than a socket holds
    data = Noisy(100, lambda index: loaded.__setitem__(index, 1))
    for _ in Loader(data, 1, num_workers=2, collate_fn=lambda samples: large):
        deadline = time.monotonic() + 30
        while sum(loaded) < 6 and time.monotonic() < deadline:
            time.sleep(0.01)
        time.sleep(0.3)
        break
    assert 6 <= sum(loaded) <= 12


def run(program):
    return subprocess.Popen(
        [sys.executable, "-c", program], cwd=ROOT, stdout=subprocess.PIPE, text=True, start_new_session=True
    )


def finished(job):
    """Its output, which ends only once its workers have ended too."""
    try:
        return job.communicate(timeout=60)[0]
    finally:
        with suppress(ProcessLookupError):
            os.killpg(job.pid, signal.SIGKILL)


ENDLESS = """
import itertools, os, signal, sys
import typedtensor as tt

stops = []
signal.signal(signal.SIGTERM, lambda *_: (print("handled", flush=True), stops.append(1)))
batches = iter(tt.data.Loader(range(10**12), 1, num_workers=2))
next(batches)
print("ready", flush=True)
while not stops:
    next(batches)
print(len(list(itertools.islice(batches, 500))))
"""


def test_a_signal_to_the_whole_group_is_the_programs_alone_and_it_exits_with_workers_running():
    job = run(ENDLESS)
    assert job.stdout.readline() == "ready\n"
    os.killpg(job.pid, signal.SIGTERM)
    assert (finished(job), job.returncode) == ("handled\n500\n", 0)


def test_workers_end_when_the_program_is_killed():
    job = run(ENDLESS)
    assert job.stdout.readline() == "ready\n"
    job.kill()
    assert finished(job) == ""


SPAWNED = """
import multiprocessing
from tests.data.sets import Noisy, values
from typedtensor.data import Loader

multiprocessing.set_start_method("spawn")
alone, spawned = (values(Loader(Noisy(9), 2, shuffle=True, seed=1, num_workers=count)) for count in (0, 2))
print(alone == spawned)
"""


def test_workers_that_are_spawned_as_on_macos_and_windows():
    assert finished(run(SPAWNED)) == "True\n"
