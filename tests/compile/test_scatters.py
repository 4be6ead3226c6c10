"""A scatter in one kernel with the gathers and maps that feed it."""

import pytest

import typedtensor as tt
from tests.compile.compare import both_ways, labels, normal
from tests.compile.test_fusion import compiled_once
from typedtensor import nn

NODES, EDGES = 7, 300

MESSAGES = {
    "plain": lambda x, a, b, w: x.take(a, 0),
    "weighted": lambda x, a, b, w: x.take(a, 0) * w[:, :1] * 0.5,
    "both ends": lambda x, a, b, w: (x.take(a, 0) - x[b - NODES] + w).tanh(),
    "gaps in a row": lambda x, a, b, w: x.T.reshape(NODES, -1).flip(1).take(a, 0),
    "a mask": lambda x, a, b, w: tt.where(w > 0, x.take(a, 0), 0),
    "used twice": lambda x, a, b, w: (m := x.take(a, 0)) * m.sum(1, keepdims=True),
}


def passing(message):
    def step(x, a, b, w):
        y = x.trace().at[b].add(message(x.trace(), a, b, w))
        return y.detach(), y.square().mean().backward()[x]

    return step


def graph(device=None, width=12, dtype=tt.float64):
    edges = [labels(EDGES, NODES, device) for _ in range(2)]
    return normal(NODES, width, device=device, dtype=dtype), *edges, normal(EDGES, width, device=device, dtype=dtype)


@pytest.mark.parametrize("message", MESSAGES.values(), ids=MESSAGES)
def test_messages(device, message):
    both_ways(lambda compile: [f(*graph(device)) for f in [compile(passing(message))] * 2])


@pytest.mark.parametrize("name", ["plain", "weighted"])
def test_nothing_is_stored_for_each_edge_and_sums_keep_their_order(name):
    step, arguments = passing(MESSAGES[name]), graph(dtype=tt.float32)
    assert compiled_once(step, *arguments).temporary_bytes < EDGES * 12
    assert [x.tolist() for x in tt.compile(step)(*arguments)] == [x.tolist() for x in step(*arguments)]


def test_a_batch_of_graphs_with_heads():
    def step(x, a, b, w):
        return tt.zeros_like(x).at[:, b].add(x.take(a.astype(tt.int32), 1) * w)

    arguments = normal(3, NODES, 2, 9), *graph()[1:3], normal(3, EDGES, 2, 1)
    both_ways(lambda compile: [f(*arguments) for f in [compile(step)] * 2])


@pytest.mark.parametrize("bad", [0, 1], ids=["gathered", "scattered"])
def test_a_bad_index_leaves_the_changes_that_eager_mode_makes(bad):
    def scenario(compile):
        before, between, after = (nn.buffer(tt.zeros(())) for _ in range(3))

        @compile
        def f(x, a, b):
            before.assign(before + 1)
            first = x.take(a, 0)
            between.assign(between + 1)
            y = x.at[b].add(first).at[b].add(x.take(a, 0))
            after.assign(after + 1)
            return y

        x, *edges, _ = graph()
        y = f(x, *edges)
        edges[bad] = edges[bad] + NODES
        with pytest.raises(IndexError, match=f"size {NODES}"):
            f(x, *edges)
        return y, before, between, after

    both_ways(scenario)


@pytest.mark.parametrize("shifts", [(NODES, 0), (0, -2 * NODES)])
def test_the_one_kernel_checks_both_indices(shifts):
    f, (x, a, b, _) = tt.compile(lambda x, a, b: x.at[b].add(x.take(a, 0))), graph()
    with pytest.raises(IndexError, match=f"size {NODES}"):
        f(x, a + shifts[0], b + shifts[1])
