"""Searches, statistics and the everyday ops, at the edges: NaN, infinities, ties, nothing at all, and other dtypes."""

import numpy as np
import pytest

import typedtensor as tt
from tests.compare import assert_close
from tests.ops.test_edge_cases import gradients

INF, NAN = float("inf"), float("nan")
ODD = [-INF, -1.0, -0.0, 0.0, 2.0, 2.0, INF, NAN, NAN]


@pytest.fixture
def t(device):
    return lambda data, dtype=None: tt.tensor(data, dtype=dtype, device=device)


@pytest.mark.parametrize("side", ["left", "right"])
def test_searchsorted_at_every_length(t, side):
    values = [*ODD, -5, 1]
    for length in range(len(ODD) + 1):
        found = t(ODD[:length]).searchsorted(t(values), side)
        assert (found.tolist(), found.tape) == (np.searchsorted(ODD[:length], values, side).tolist(), tt.NoTape)
    assert t([1, 3]).searchsorted(3, side).item() == (1 if side == "left" else 2)


@pytest.mark.parametrize("count", [0, 3, 9, 10])
def test_isin(t, count):
    choices, x = [*ODD, 7][::-1][:count], [*ODD, 7, 1]
    assert t(x).isin(t(choices)).tolist() == np.isin(x, choices).tolist()
    assert t([True, False]).isin(t([True] * count, tt.bool_)).tolist() == [count > 0, False]


def test_unique(t):
    values, inverse, counts = t(ODD[::-1]).unique(return_inverse=True, return_counts=True)
    assert_close(values, [-INF, -1, 0, 2, INF, NAN, NAN])
    assert (inverse.tolist(), counts.tolist()) == ([5, 6, 4, 3, 3, 2, 2, 1, 0], [1, 1, 2, 2, 1, 1, 1])
    assert [each.shape for each in t([[]]).unique(return_inverse=True, return_counts=True)] == [(0,), (1, 0), (0,)]
    assert (t([[], []]).unique(axis=0).shape, t(3).unique().tolist()) == ((1, 0), [3])
    assert t([True, False, True]).unique().tolist() == [False, True]
    assert gradients(lambda x: x.unique(), t([2.0, 1, 2])) == [[1, 1, 0]]


def test_nonzero_and_bincount(t):
    assert t(ODD).nonzero().flatten().tolist() == [0, 1, 4, 5, 6, 7, 8]
    assert [t(x).nonzero().shape for x in (0, 5, [[], []])] == [(0, 0), (1, 0), (0, 2)]
    assert t([], tt.int32).bincount(minlength=2).tolist() == [0, 0]
    assert t([255] * 300, tt.uint8).bincount()[255].item() == 300
    with pytest.raises(IndexError, match="index -1 is out of range"):
        t([3, -1]).bincount().tolist()


@pytest.mark.parametrize("method", ["linear", "lower", "higher", "nearest", "midpoint"])
def test_quantile_agrees_with_numpy(method):
    x, shares = np.random.default_rng(0).integers(0, 9, (3, 5, 2)).astype(float), [0, 0.125, 0.3, 0.375, 0.5, 1]
    for axis in (None, 1, (0, 2)):
        expected = np.quantile(x, shares, axis, method=method, keepdims=True)
        assert_close(tt.tensor(x).quantile(tt.tensor(shares, dtype=tt.float64), axis, True, method=method), expected)
        assert_close(tt.stack([tt.tensor(x).quantile(q, axis, True, method=method) for q in shares]), expected)


def test_order_statistics_of_infinities_and_nan(t):
    x = t([[1.0, NAN, 3], [INF, 1, 2], [-INF, -INF, 0], [-3e38, 3e38, 3e38]])
    assert_close(x.median(1), [NAN, 2, -INF, 3e38])
    assert_close(x.quantile(0.5, 1), [NAN, 2, -INF, 3e38])
    assert_close(x.quantile(0.25, 1), [NAN, 1.5, -INF, 0])
    assert_close(x.quantile(t([0.75]), 1), [[NAN, INF, -INF, 3e38]])
    assert t(5.0).median().item() == t(5.0).quantile(0.7).item() == 5
    with pytest.raises(tt.ShapeError, match="no elements"):
        t([]).median()
    for q in (1.5, NAN, t([0.5, -0.1]), t(NAN)):
        with pytest.raises(ValueError, match="from 0 to 1"):
            x.quantile(q).tolist()


def test_skipping_nan(t):
    x = t([[NAN, NAN], [NAN, 4], [INF, 1]])
    assert (x.nansum(1).tolist(), gradients(lambda x: x.nansum(), x)) == ([0, 4, INF], [[[0, 0], [0, 1], [1, 1]]])
    assert_close(x.nanmean(1), [NAN, 4, INF])
    assert gradients(lambda x: x.nanmean(1), x) == [[[0, 0], [0, 1], [0.5, 0.5]]]
    assert t([500] * 3000, tt.float16).nanmean().item() == 500


def test_running_choices(t):
    x = t([1.0, 3, 3, 2, NAN, 9])
    for each in (x, x.trace()):
        assert_close(each.cummax(0), [1, 3, 3, 3, NAN, NAN])
        assert_close(each.cummin(0), [1, 1, 1, 1, NAN, NAN])
    assert gradients(lambda x: x.cummax(0), x) == [[1, 1, 2, 0, 2, 0]]
    assert t([False, True, False]).cummax(0).tolist() == [False, True, True]
    assert t([[], []]).trace().cummax(1).shape == t([[], []]).logcumsumexp(1).shape == (2, 0)
    assert t([-INF, -INF, -200, 300, INF, INF]).logcumsumexp(0).tolist() == [-INF, -INF, -200, 300, INF, INF]
    assert gradients(lambda x: x.logcumsumexp(0)[2:], t([-INF, -INF, 0, -INF])) == [[0, 0, 2, 0]]


@pytest.mark.parametrize("dtype", [tt.float32, tt.float16, tt.int32, tt.uint8])
def test_scatter_reduce_over_many_repeats(t, dtype):
    rng = np.random.default_rng(0)
    index, source = rng.integers(0, 7, (300, 2)), rng.integers(0, 200, (300, 2))
    for how in ("max", "min"):
        found = t(np.full((8, 2), 50), dtype).scatter_reduce(t(index), t(source, dtype), 0, how, include_self=False)
        expected = [[getattr(source[index[:, j] == i, j], how)() for j in range(2)] for i in range(7)]
        assert found.tolist() == [*expected, [50, 50]]


def test_scatter_reduce_of_ties_and_nan(t):
    def largest(x, source):
        return x.scatter_reduce(t([0, 0, 1, 1]), source, 0, "max")

    assert gradients(largest, t([2.0, 0, 5]), t([2.0, 1, 3, 3])) == [[0.5, 0, 1], [0.5, 0, 0.5, 0.5]]
    assert_close(largest(t([NAN, 0, 5]), t([2.0, 1, NAN, 3])), [NAN, NAN, 5])
    halves = t([500] * 300, tt.float16)
    assert halves[:1].scatter_reduce(t([0] * 300), halves, 0, "mean").tolist() == [500]


@pytest.mark.parametrize("p", [0.5, 1, 2, INF])
def test_distances_in_blocks_and_by_a_product(p):
    a = np.random.default_rng(0).standard_normal((2, 150, 40)) + 1000
    points = tt.tensor(a, dtype=tt.float32).trace()
    exact = np.linalg.norm(points.numpy()[:, :, None].astype(float) - points.numpy()[0], p, -1)
    found = tt.cdist(points, points[0], p)
    assert_close(found, exact)
    assert not found[0].diagonal().numpy().any()
    assert found.sum().backward()[points].isfinite().all()
    assert tt.cdist(tt.zeros((2, 0)), tt.zeros((1, 0)), p).tolist() == [[0], [0]]
    assert tt.cdist(points[:, :0], points, p).shape == (2, 0, 150)


def test_the_gradient_of_distances_by_a_product():
    a, b = (tt.tensor(np.random.default_rng(seed).standard_normal((110, 100))) for seed in (0, 1))
    expected = gradients(lambda a, b: (a[:, None] - b).norm(-1), a, b)
    np.testing.assert_allclose(gradients(tt.cdist, a, b), expected, atol=1e-10)


def test_grids_and_matrices(device):
    for n, m in [(2, 5), (5, 2), (3, 0), (0, 3), (4, 1)]:
        assert tt.eye(n, m, device=device).tolist() == np.eye(n, m).tolist()
    for n in (0, 1, 2, 7, 1000):
        line = tt.linspace(-0.3, 2.7, n, device=device)
        assert_close(line, np.linspace(-0.3, 2.7, n), 2e-7)
        assert line[:: max(n - 1, 1)].tolist() == np.float32([-0.3, 2.7][:n]).tolist()
    assert tt.linspace(0, 10, 4, dtype=tt.int64).tolist() == [0, 3, 6, 10]
    assert tt.logspace(-2, 40, 2, device=device).tolist() == [np.float32(0.01), INF]
    assert tt.zeros((0,)).diag(1).tolist() == [[0]]
    assert [part.shape for part in tt.zeros((0, 2)).split(3)] == [(0, 2)]


@pytest.mark.parametrize("dtype", [tt.float32, tt.float16])
@pytest.mark.parametrize("axis", [None, 0, 1, (0, 2), -1])
def test_totals_that_are_large_enough_for_one_kernel(axis, dtype):
    x = tt.tensor(np.random.default_rng(0).standard_normal((20, 3, 1100)), dtype=dtype)
    for each in (x, x / 2, -x / 4, x.permute(2, 1, 0), x[:, :1], x[:1].broadcast_to(x.shape)):
        values, gaps = each.numpy().astype(float), each.masked_fill(each > 1, NAN)
        assert_close(each.norm(axis), np.sqrt((values**2).sum(axis)))
        assert_close(gaps.nansum(axis), np.where(values > 1, 0, values).sum(axis))
        assert gaps.norm(axis).isnan().tolist() == (values > 1).any(axis).tolist()
    assert_close((x.astype(tt.float32) * 1e30).norm(axis) / 1e30, x.astype(tt.float32).norm(axis))
    assert_close(x.trace().norm(axis).sum().backward()[x], x / x.norm(axis, True))
