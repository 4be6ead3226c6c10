"""Which calls are captured when shapes, numbers or attributes vary."""

import gc
import sys
import weakref

import pytest

import typedtensor as tt
from tests.compile.compare import Counted, assert_same, normal, programs
from typedtensor import nn
from typedtensor._backends.cpu import shaped
from typedtensor._compile import cache
from typedtensor._compile.tracer import Tracer

pytestmark = pytest.mark.filterwarnings("ignore:tt.compile")


class Captures:
    """`tt.compile` of a function that is too large to be captured for free, and how often it is captured."""

    def __init__(self, function):
        self.count = self.runs = 0

        def counted(x, *rest):
            self.runs += 1
            self.count += isinstance(sys.gettrace(), Tracer)
            for _ in range(100):
                x = -x
            return function(x, *rest)

        self.call = tt.compile(counted)


def test_shapes_that_never_come_back_run_in_eager_mode():
    f = Captures(lambda x: x + 1)
    with pytest.warns(RuntimeWarning, match="again and again") as warned:
        for size in range(1, 202):
            assert f.call(tt.zeros((size,))).tolist() == [1] * size
    assert (f.count, len(warned)) == (1, 1)


def test_a_growing_cache_is_not_captured_for_every_token():
    f, past = Captures(lambda x, past: tt.concat([past, x])), tt.zeros((1,))
    for token in range(1, 100):
        past = f.call(tt.tensor([float(token)]), past)
    assert (past.tolist(), f.count) == (list(range(100)), 1)


def test_a_global_that_changes_on_every_call_is_not_captured_for_each():
    f = Captures(lambda x: x * step)
    with pytest.warns(RuntimeWarning, match="again and again"):
        for step in range(100):
            assert f.call(tt.tensor(1.0)).item() == step
    assert f.count == 1


def test_a_global_that_changes_now_and_then_is_captured_at_once():
    f = Captures(lambda x: x * epoch)
    for epoch in range(6):
        assert [f.call(tt.tensor(1.0)).item() for _ in range(50)] == [epoch] * 50
    assert f.runs == 6


@pytest.mark.parametrize(("earlier", "sizes", "rounds"), [(0, 5, 3), (0, 8, 40), (100, 4, 10)])
def test_a_few_recurring_shapes_end_up_compiled(earlier, sizes, rounds):
    f = Captures(lambda x: x + 1)
    for size in [*range(10, 10 + earlier), *[*range(sizes)] * rounds]:
        f.call(tt.zeros((size,)))
    runs = f.runs
    assert [f.call(tt.zeros((size,))).tolist() for size in range(sizes)] == [[1] * size for size in range(sizes)]
    assert f.runs == runs


def test_a_function_that_stops_changing_its_state_ends_up_compiled():
    def warm_up(x):
        if len(steps) < 5:
            steps.append(None)
        return x * len(steps)

    steps, counted, x = [], Counted(), tt.tensor(1.0)
    f = counted(warm_up)
    with pytest.warns(RuntimeWarning, match="changes Python state that its result depends on"):
        assert [f(x).item() for _ in range(600)] == [1, 2, 3, 4] + [5] * 596
    assert counted.runs < 550


def test_the_cache_is_bounded_and_keeps_what_is_in_use():
    counted = Counted()
    f = counted(lambda x: x + 1)
    for size in range(2, 2 * cache.SIGNATURES):
        for _ in range(50):
            f(tt.zeros((size,))), f(tt.zeros((1,)))
    runs = counted.runs
    f(tt.zeros((1,)))
    assert (len(programs(f)), counted.runs) == (cache.SIGNATURES, runs)


def test_the_replay_for_a_model_that_is_gone_is_dropped():
    f, model = tt.compile(lambda x: model(x)), nn.Linear(2, 2)
    f(normal(2))
    memory = weakref.ref(model.weight._data.memory)
    model = nn.Linear(2, 2)
    f(normal(2))
    gc.collect()
    assert memory() is None


def test_only_shapes_that_are_used_much_get_kernels_of_their_own(monkeypatch):
    monkeypatch.setattr(shaped, "_built", {})
    monkeypatch.setattr(shaped, "MOST_KERNELS", 2)
    monkeypatch.setattr(cache, "HOT", 11)
    f, row, counts = tt.compile(lambda x, row: x - row), normal(128), []
    for rows, calls in [(128, 1), (129, 5), (129, 11), (130, 60)]:
        x = normal(rows, 128)
        for _ in range(calls):
            assert_same(f(x, row), x - row)
        counts.append(len(shaped._built))
    assert counts == [1, 1, 2, 2]
