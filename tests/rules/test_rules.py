"""The rules agree with NumPy on random arguments, right and wrong, and with themselves on symbols."""

import itertools
import math
import random

import numpy as np
import pytest

from typedtensor import ShapeError, _rules
from typedtensor._rules import Indices, Mask, ambiguity, dims


def shape(rng, most=4):
    return tuple(rng.choice([0, 1, 1, 2, 2, 3, 3, 4]) for _ in range(rng.randint(0, most)))


def axis(rng):
    return rng.randint(-4, 3)


def index(rng):
    """Some items for the rule, and the same for NumPy."""

    def bound():
        return rng.choice([None, rng.randint(-5, 5)])

    def item():
        size = shape(rng, 2)
        plain = rng.choice([rng.randint(-3, 2), slice(bound(), bound(), rng.choice([None, 2, -1, -3])), None, ...])
        mask = (Mask((2,), 2), np.ones(2, bool))
        return rng.choice([(plain, plain)] * 4 + [(Indices(size), np.zeros(size, int)), mask])

    items = [item() for _ in range(rng.randint(1, 4))]
    return tuple(ours for ours, _ in items), tuple(theirs for _, theirs in items)


def cases(rng):
    """For each rule, a call of it and the same on arrays."""
    a, b, at, reps = shape(rng), shape(rng), axis(rng), shape(rng, 3)
    x, y = np.zeros(a), np.zeros(b)
    sizes = tuple(rng.choice([-1, 1, 2, 3, 4, 6]) for _ in range(rng.randint(0, 3)))
    full = tuple(size or 2 for size in a)
    ours, theirs = index(rng)
    spec = rng.choice(["ij,jk->ik", "...ij,...jk", "ii,i->i", "b...,...c->...cb", "ij,kj"])
    start, stop, step = rng.randint(-5, 5), rng.randint(-5, 5), rng.choice([1, 2, -1, -3])
    return {
        "broadcast": (lambda: _rules.broadcast("+", a, b), lambda: x + y),
        "broadcast_to": (lambda: _rules.broadcast_to(a, b), lambda: np.broadcast_to(x, b)),
        "matmul": (lambda: _rules.matmul(a, b), lambda: x @ y),
        "reshape": (lambda: _rules.reshape(a, sizes), lambda: x.reshape(sizes)),
        "max": (lambda: _rules.reduce("max", a, (at,), True), lambda: x.max((at,), keepdims=True)),
        "unsqueeze": (lambda: _rules.unsqueeze(a, at), lambda: np.expand_dims(x, at)),
        "concat": (lambda: _rules.concat([a, b], at), lambda: np.concatenate([x, y], at)),
        "stack": (lambda: _rules.stack([a, b], at), lambda: np.stack([x, y], at)),
        "tile": (lambda: _rules.tile(a, reps), lambda: np.tile(x, reps)),
        "getitem": (lambda: _rules.getitem(full, ours), lambda: np.zeros(full)[theirs]),
        "einsum": (lambda: _rules.einsum(spec, full, b), lambda: np.einsum(spec, np.zeros(full), y)),
        "arange": (lambda: _rules.arange(start, stop, step), lambda: np.arange(start, stop, step)),
    }


def outcome(compute, errors):
    try:
        result = compute()
    except errors:
        return "refused"
    return result if isinstance(result, tuple) else result.shape


@pytest.mark.parametrize("rule", cases(random.Random(0)))
def test_a_rule_agrees_with_numpy(rule):
    rng, accepted = random.Random(1), 0
    for turn in range(600):
        ours, theirs = cases(rng)[rule]
        expected = outcome(theirs, (ValueError, IndexError))
        assert outcome(ours, (ShapeError, IndexError)) == expected, turn
        accepted += expected != "refused"
    assert accepted >= 10


def test_window_arithmetic_on_symbols_matches_that_on_numbers():
    rng = random.Random(2)
    for _ in range(300):
        kernel, stride, padding, dilation = rng.randint(2, 5), rng.randint(1, 3), rng.randint(0, 1), rng.randint(1, 2)

        def network(side, kernel=kernel, stride=stride, padding=padding, dilation=dilation):
            x = _rules.windows.conv("conv2d", 2, (1, 2, side, 40), (4, 2, kernel, kernel), stride, padding, dilation)
            x = _rules.pools.pool("max_pool2d", 2, x, kernel, stride, padding)
            return _rules.windows.conv_transpose(
                "conv_transpose2d", 2, x, (4, 3, kernel, kernel), stride, dilation=dilation
            )

        side = rng.randint(30, 60)
        solved = [dims.substitute(size, {dims.Symbol("H"): side}) for size in network(dims.symbol("H"))]
        assert tuple(solved) == network(side)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ((2, -1), "a size must be at least 0, not -1"),
        ((2, 1.5), "a size must be an int, not 1.5"),
        (True, "a size must be an int, not True"),
        ((1,) * 17, "a tensor has at most 16"),
        ((2**31, 2**31), "too large"),
        ((0, 2**62), "too large"),
    ],
)
def test_a_shape_that_no_tensor_can_have_is_refused(given, words):
    with pytest.raises(ShapeError, match=words):
        _rules.new_shape("zeros", given)


def test_numpy_integers_become_plain_ones():
    assert [type(size) for size in _rules.new_shape("zeros", [np.int64(2), 3])] == [int, int]


def test_splitting_and_merging_neighbours_is_never_called_a_scramble():
    rng = random.Random(3)
    for _ in range(200):
        factors = [rng.choice([2, 3, *map(dims.symbol, "ABCD")]) for _ in range(5)]

        def grouped(factors=factors):
            cuts = [0, *sorted(rng.sample(range(1, 5), rng.randint(0, 4))), 5]
            return tuple(math.prod(factors[a:b]) for a, b in itertools.pairwise(cuts))

        assert ambiguity.check_reshape(grouped(), grouped()) is None
