"""Seeded random shapes, broadcasts, strided views, scalars and empty tensors, against NumPy."""

import numpy as np
import pytest

import typedtensor as tt
from tests.compare import assert_close, strided

SEEDS = range(4)
CASES = 25


def random_shape(rng, least=0):
    return tuple(
        int(n) for n in rng.choice([0, 1, 2, 3, 5, 17], rng.integers(least, 5), p=[0.07, 0.2, 0.3, 0.2, 0.15, 0.08])
    )


def shrunk(rng, shape):
    """A shape that broadcasts to `shape`."""
    return tuple(1 if rng.random() < 0.3 else n for n in shape[rng.integers(len(shape) + 1) :])


def random_pair(rng, shape, device):
    """The same values as an array and as a tensor, which is as often as not a strided view."""
    array = np.asarray(rng.standard_normal(shape), np.float32)
    x = tt.tensor(array, device=device)
    return array.astype(np.float64), strided(x) if rng.random() < 0.5 else x


def assert_adjoint(rng, y, x):
    """For y linear in x, sum(w * y) = sum(gradient * x): a check of the gradient at any size."""
    w = tt.tensor(rng.standard_normal(y.shape), dtype=tt.float32, device=y.device)
    loss = (y * w).sum()
    grad = loss.backward(retain=True)[x]
    assert grad.shape == x.shape
    assert (grad * x.detach()).sum().item() == pytest.approx(loss.item(), rel=1e-3, abs=1e-2)


@pytest.mark.parametrize("seed", SEEDS)
def test_broadcasts(device, seed):
    rng = np.random.default_rng(seed)
    for _ in range(CASES):
        shape = random_shape(rng)
        (a, x), (b, y) = (random_pair(rng, shrunk(rng, shape), device) for _ in range(2))
        assert_close(x - y, a - b)
        assert_close(tt.where(x > y, x, y), np.maximum(a, b))
        product = x.trace() * y.trace()
        assert_adjoint(rng, product, x)
        assert_adjoint(rng, product, y)


@pytest.mark.parametrize("seed", SEEDS)
def test_reductions(device, seed):
    rng = np.random.default_rng(seed)
    for _ in range(CASES):
        a, x = random_pair(rng, random_shape(rng), device)
        axes = tuple(axis for axis in range(a.ndim) if rng.random() < 0.5)
        keepdims = bool(rng.integers(2))
        assert_close(x.sum(axes, keepdims), a.sum(axes, keepdims=keepdims))
        assert_adjoint(rng, x.trace().sum(axes, keepdims), x)
        if all(a.shape[axis] for axis in axes):
            assert_close(x.max(axes, keepdims), a.max(axes, keepdims=keepdims))
            assert_close(x.var(axes, keepdims), a.var(axes, keepdims=keepdims))
        for axis in axes[:1]:
            assert_close(x.cumsum(axis), a.cumsum(axis))
            assert_close(x.argsort(axis), a.argsort(axis, kind="stable"))
            assert_close(x.softmax(axis), np.exp(a) / np.exp(a).sum(axis, keepdims=True))


@pytest.mark.parametrize("seed", SEEDS)
def test_products(device, seed):
    rng = np.random.default_rng(seed)
    for _ in range(CASES):
        batch = random_shape(rng)[:2]
        m, k, n = (int(size) for size in rng.choice([0, 1, 2, 7, 19, 40], 3))
        left = (k,) if rng.random() < 0.15 else (*shrunk(rng, batch), m, k)
        right = (k,) if rng.random() < 0.15 else (*shrunk(rng, batch), k, n)
        (a, x), (b, y) = random_pair(rng, left, device), random_pair(rng, right, device)
        product = x.trace() @ y.trace()
        assert_close(product, a @ b)
        assert_adjoint(rng, product, x)
        assert_adjoint(rng, product, y)


def random_index(rng, shape):
    items = []
    for size in shape:
        kind = rng.integers(5) if size else 0
        if kind < 2:
            start, stop = (None if rng.random() < 0.4 else int(rng.integers(-size - 2, size + 3)) for _ in range(2))
            items.append(slice(start, stop, int(rng.choice([1, 1, 2, -1, -3]))))
        elif kind == 2:
            items.append(int(rng.integers(-size, size)))
        elif kind == 3:
            items.append(rng.integers(-size, size, shrunk(rng, (2, 1))))
        else:
            items.append(np.arange(size) == rng.integers(size))
    if rng.random() < 0.5:
        start = rng.integers(len(items) + 1)
        items[start : start + rng.integers(2)] = [...]
    if rng.random() < 0.4:
        items.insert(rng.integers(len(items) + 1), None)
    return tuple(items)


@pytest.mark.parametrize("seed", SEEDS)
def test_indexing(device, seed):
    rng = np.random.default_rng(seed)
    for _ in range(2 * CASES):
        a, x = random_pair(rng, random_shape(rng), device)
        index = random_index(rng, a.shape)
        assert_close(x[index], a[index], what=f"{a.shape}[{index}]")
        assert_adjoint(rng, x.trace()[index], x)


@pytest.mark.parametrize("seed", SEEDS)
def test_rearranging(device, seed):
    rng = np.random.default_rng(seed)
    for _ in range(CASES):
        a, x = random_pair(rng, random_shape(rng, least=1), device)
        order, axis = rng.permutation(a.ndim).tolist(), int(rng.integers(a.ndim))
        shape, reps = rng.permutation([*a.shape, 1]).tolist(), rng.integers(0, 3, 2).tolist()
        traced = x.trace()
        for y, expected in [
            (traced.permute(order).reshape(shape), a.transpose(order).reshape(shape)),
            (tt.concat([traced, traced.flip(axis)], axis), np.concatenate([a, np.flip(a, axis)], axis)),
            (traced.roll(4, axis).pad((1, 0)), np.pad(np.roll(a, 4, axis), (1, 0))),
            (traced.tile(reps), np.tile(a, reps)),
        ]:
            assert_close(y, expected)
            assert_adjoint(rng, y, x)


@pytest.mark.parametrize("shape", [(0, 2, 4, 4), (2, 0, 4, 4)])
def test_windows_over_nothing(device, shape):
    x, w = tt.zeros(shape, device=device), tt.ones((3, shape[1], 2, 2), device=device)
    y = x.trace().conv2d(w.trace(), padding=1)
    assert_close(y, np.zeros((shape[0], 3, 5, 5)))
    grads = (y.sum() + x.trace().max_pool2d(2).sum() + x.trace().avg_pool2d(3, 1, 1).sum()).backward()
    assert grads[x].shape == shape
    assert_close(grads[w], np.zeros(w.shape))
