"""Writing by index, against NumPy's assignment."""

import numpy as np
import pytest

import typedtensor as tt
from typedtensor._dtypes import DTYPES


def random_index(rng, shape):
    items, count = [], int(rng.integers(0, 3))
    for size in shape[: rng.integers(0, len(shape) + 1)]:
        bound = lambda size=size: rng.choice([None, *range(-size - 1, size + 2)])  # noqa: E731
        choices = [slice(None), slice(bound(), bound(), rng.choice([None, 2, -1, -2]))]
        if size:
            picks = rng.integers(-size, size, (2, count))
            choices += [int(picks[0, 0]) if count else 0, picks, picks[0], rng.permutation(size) < max(count, 1)]
        items += [None] * (rng.random() < 0.15) + [choices[rng.integers(len(choices))]]
    return (..., *items) if len(items) == len(shape) and rng.random() < 0.2 else tuple(items)


def test_any_index_writes_what_it_reads():
    rng, tried = np.random.default_rng(0), 0
    for _ in range(1500):
        x = rng.integers(0, 9, rng.choice([0, 1, 2, 3, 3, 4], rng.integers(0, 5)))
        index = random_index(rng, x.shape)
        try:
            places = np.arange(x.size).reshape(x.shape)[index]
        except IndexError:
            continue
        shape = [size if rng.random() < 0.7 else 1 for size in places.shape][rng.integers(0, 2) :]
        value = rng.integers(10, 99, shape)
        replaced, added = x.flatten(), x.flatten()
        for place, each in zip(places.flat, np.broadcast_to(value, places.shape).flat, strict=True):
            replaced[place] = each
            added[place] += each
        ours = tt.tensor(x)
        assert ours.at[index].set(tt.tensor(value)).tolist() == replaced.reshape(x.shape).tolist(), (x.shape, index)
        assert ours.at[index].add(tt.tensor(value)).tolist() == added.reshape(x.shape).tolist(), (x.shape, index)
        assert ours.tolist() == x.tolist()
        tried += 1
    assert tried > 1200


@pytest.mark.parametrize("dtype", DTYPES)
def test_the_last_of_many_writes_stays(dtype, device):
    index = np.random.default_rng(0).integers(0, 50, 400)
    values = np.arange(400) % (2 if dtype is tt.bool_ else 100)
    expected = np.zeros(50, int)
    for place, value in zip(index, values, strict=True):
        expected[place] = value
    x, source = tt.zeros((50,), dtype=dtype, device=device), tt.tensor(values, device=device).astype(dtype)
    assert x.at[index].set(source).astype(tt.int64).tolist() == expected.tolist()


def test_what_is_overwritten_leaves_no_trace(device):
    x = tt.tensor([float("nan"), float("inf"), 1.0], device=device).trace()
    y = x.at[:2].set(-0.0)
    assert str(y.tolist()) == "[-0.0, -0.0, 1.0]"
    assert (y * float("inf")).sum().backward()[x].tolist() == [0, 0, float("inf")]


@pytest.mark.parametrize("index", [[3], (0, [-5]), ([0], slice(None), [4])], ids=str)
def test_an_index_out_of_range_is_refused(index, device):
    with pytest.raises(IndexError, match="out of range"):
        tt.zeros((3, 4, 4), device=device).at[index].set(1).tolist()


def test_bad_values_are_refused():
    x = tt.zeros((3, 4))
    with pytest.raises(tt.ShapeError, match=r"at.set: the value \(3,\) does not broadcast to \(4,\)"):
        x.at[0].set(tt.ones((3,)))
    with pytest.raises(tt.DTypeError, match="int64"):
        x.at[0].add(tt.tensor(1))
    with pytest.raises(tt.DTypeError):
        (x > 0).at[0].add(True)
    with pytest.raises(TypeError, match=r"x = x.at\[index\].set"):
        x[0] = 1
