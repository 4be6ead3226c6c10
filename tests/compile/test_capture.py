"""Code that a capture cannot follow, and captures among threads, forks and interrupts."""

import os
import signal
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import typedtensor as tt
from tests.compile.compare import Counted, assert_same, both_ways, labels, normal
from typedtensor import nn, optim

READS = {
    "item": lambda x: x.sum().item(),
    "if": lambda x: 1 if x.sum() > 0 else 2,
    "float": lambda x: float(x[0]),
    "tolist": lambda x: x.tolist(),
    "numpy": lambda x: np.asarray(x),
    "print": lambda x: print(x),
    "mask": lambda x: x[x > 0],
}


@pytest.mark.parametrize("read", READS.values(), ids=READS)
def test_reading_a_value_is_an_error(device, read):
    x = tt.ones((3,), device=device)
    with pytest.raises(tt.CompileError, match="cannot be read inside a compiled function"):
        tt.compile(read)(x)
    assert (x + 1).tolist() == [2, 2, 2]


def test_the_errors_of_eager_mode_come_through():
    with pytest.raises(tt.ShapeError, match="inner dims"):
        tt.compile(lambda x: x @ x)(tt.ones((2, 3)))


def test_a_bad_index_is_an_error_even_if_nothing_uses_the_result(device):
    f, x = tt.compile(lambda x, index: (x.take(index, 0), x + 1)[1]), normal(4, device=device)
    f(x, labels(2, 4, device))
    with pytest.raises(IndexError, match="index 4 is out of range for an axis of size 4"):
        f(x, tt.tensor([0, 4], device=device)).tolist()
    assert_same(f(x, labels(2, 4, device)), x + 1)


def test_a_table_that_is_built_on_first_use_gets_its_values(device):
    def scenario(compile):
        tables = []

        @compile
        def f(x):
            if not tables:
                tables.append((x * 2)[1:])
            return x[1:] + tables[0]

        return [f(normal(4, device=device)) for _ in range(4)], tables

    both_ways(scenario, captures=2)


def test_a_function_that_stores_a_tensor_on_every_call_runs_in_eager_mode(device):
    def scenario(compile):
        stored, xs = [], [normal(9, device=device) for _ in range(4)]
        f = compile(lambda x: stored.append((x, x.trace().exp().dropout(0.5).sum())))
        for x in xs:
            f(x)
        return [(kept, loss.backward()[x]) for x, (kept, loss) in zip(xs, stored, strict=True)]

    with pytest.warns(RuntimeWarning, match="stores a tensor outside itself") as warned:
        both_ways(scenario, captures=4)
    assert len(warned) == 1


def test_garbage_is_not_taken_for_a_stored_tensor():
    def function(x):
        cycle = [x + 1]
        cycle.append(cycle)
        return cycle[0] * 2

    both_ways(lambda compile: [f(normal(2)) for f in [compile(function)] * 3])


def test_a_tensor_from_a_failed_capture_says_so(device):
    stored = []
    with pytest.raises(ZeroDivisionError):
        tt.compile(lambda x: stored.append(x + 1) or 1 / 0)(normal(2, device=device))
    for use in (lambda x: x + 1, lambda x: x.sum(), tt.Tensor.tolist, tt.compile(lambda x: x)):
        with pytest.raises(tt.CompileError, match="has no values"):
            use(stored[0])


def test_other_threads_compute_while_one_captures(device):
    x = tt.ones((3,), device=device)

    def elsewhere():
        return (x + 1).tolist(), tt.compile(lambda x: x * 3)(x).tolist()

    @tt.compile
    def f(x):
        with ThreadPoolExecutor() as pool:
            return x - 1, pool.submit(elsewhere).result(), x - 2

    before, seen, after = f(x)
    assert (before.tolist(), seen, after.tolist()) == ([0] * 3, ([2] * 3, [3] * 3), [-1] * 3)


def test_threads_share_a_compiled_function(device):
    w = normal(64, 64, device=device) / 8

    def function(x):
        return ((x @ w).tanh() @ w).sum(0)

    xs = [normal(128, 64, device=device) for _ in range(16)]
    with ThreadPoolExecutor(4) as pool:
        assert_same(list(pool.map(tt.compile(function), xs)), list(map(function, xs)))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
def test_a_child_that_was_forked_during_a_capture_can_replay_and_capture():
    x, known = tt.ones((3,)), tt.compile(lambda x: x + 1)
    known(x)
    started, finish = threading.Event(), threading.Event()
    with ThreadPoolExecutor() as pool, warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # of forking with threads, which is the point
        pool.submit(tt.compile(lambda: (started.set(), finish.wait())))
        started.wait()
        if (child := os.fork()) == 0:
            try:
                os._exit(0 if (known(x) + tt.compile(lambda x: x + 2)(x)).tolist() == [5] * 3 else 1)
            finally:
                os._exit(2)
        finish.set()
    assert os.waitpid(child, 0)[1] == 0


def test_ctrl_c_waits_for_the_end_of_a_replay(device):
    def scenario(compile):
        def schedule(step):
            if step == 1 and armed:
                signal.raise_signal(signal.SIGINT)
            return 1.0

        armed = False
        model = nn.Linear(3, 2).to(device)
        optimizer = optim.Adam(model.parameters(), lr=0.1, schedule=schedule)
        step = compile(lambda x: optimizer.backward_step(model(x.trace()).sum()))
        step(normal(3, device=device))
        armed = True
        with pytest.raises(KeyboardInterrupt):
            step(normal(3, device=device))
        return model.state_dict(), optimizer.state_dict()

    both_ways(scenario)


def test_ctrl_c_during_a_capture_changes_nothing():
    w, counted = nn.parameter(tt.ones((2,))), Counted()

    @counted
    def f():
        w.assign(w + 1)
        if counted.runs == 1:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        f()
    assert w.tolist() == [1, 1]
    f()
    assert w.tolist() == [2, 2]
