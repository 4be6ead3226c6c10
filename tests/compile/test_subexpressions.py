"""Equal work is done once, and work that only looks equal is not."""

import pytest

import typedtensor as tt
from tests.compile.compare import both_ways, normal
from tests.compile.test_fusion import compiled_once
from typedtensor import nn


def test_equal_nodes_run_once(device):
    w = nn.parameter(normal(4, 4, device=device))

    def branch(x):
        return ((x * 2) @ w.T).cumsum(0)

    x = normal(4, 4, device=device)
    twice = compiled_once(lambda x: branch(x) * branch(x), x)
    assert twice.launches == compiled_once(lambda x: branch(x).square(), x).launches
    both_ways(lambda compile: [f(x) for f in [compile(lambda x: branch(x) * branch(x))] * 2])


def around_a_write(x, w):
    before = x @ w.T
    w.assign(w + 1)
    return (x @ w.T - before) * 1


ALIKE = {
    "random draws": lambda x, w: (tt.rand((4, 4)) - tt.rand((4, 4)), x.dropout(0.5) - x.dropout(0.5)),
    "zeros of two signs": lambda x, w: 1 / (x.abs() * 0.0) > 1 / (x.abs() * -0.0),
    "axes": lambda x, w: x.cumsum(0) - x.cumsum(1),
    "dtypes": lambda x, w: (x * 100).astype(tt.int32).astype(tt.float32) - (x * 100).astype(tt.float16).astype(x.dtype),
    "slices": lambda x, w: w[0].exp() - w[1].exp(),
    "around a write": around_a_write,
}


@pytest.mark.parametrize("function", ALIKE.values(), ids=ALIKE)
def test_work_that_only_looks_equal(function):
    def scenario(compile):
        f, w = compile(function), nn.buffer(normal(4, 4))
        return [f(normal(4, 4), w) for _ in range(3)]

    both_ways(scenario)


def test_buffers_that_are_made_alike_get_memory_of_their_own():
    made = []
    tt.compile(lambda x: made.extend([nn.buffer(x * 2), nn.buffer(x * 2)]))(tt.ones((2,)))
    made[0].assign(tt.zeros((2,)))
    assert [each.tolist() for each in made] == [[0, 0], [2, 2]]


def test_what_recompute_repeats_is_neither_shared_nor_moved_into_the_forward_pass():
    w, x = nn.parameter(normal(16, 16) / 4), normal(512, 16)

    def block(x):
        return (((x.tanh() @ w).tanh() @ w).tanh() @ w) * 0.5

    def memory(wrap, depth):
        def step(x):
            y = x.trace()
            for _ in range(depth):
                y = wrap(block)(y)
            return y.sum().backward()[w]

        both_ways(lambda compile: [f(x) for f in [compile(step)] * 2])
        return compiled_once(step, x).temporary_bytes / (512 * 16 * 4)

    assert memory(lambda block: block, 8) - memory(lambda block: block, 4) >= 4 * 3
    assert memory(tt.recompute, 8) - memory(tt.recompute, 4) <= 4 * 1.1
