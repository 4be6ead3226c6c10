"""Small inputs that tensor libraries have got wrong, each with its right value."""

import numpy as np
import pytest

import typedtensor as tt
from tests.compare import assert_close

INF, NAN = float("inf"), float("nan")


@pytest.fixture
def t(device):
    return lambda data, dtype=None: tt.tensor(data, dtype=dtype, device=device)


def gradients(function, *inputs):
    grads = function(*[x.trace() for x in inputs]).sum().backward()
    return [grads[x].tolist() for x in inputs]


def test_repeated_indices_add_up(t):
    assert gradients(lambda x: x[[0, 0, 2]] * t([2.0, 3, 7]), t([1.0, 2, 3])) == [[5, 0, 7]]


def test_a_broadcast_gradient_is_summed_back(t):
    found = gradients(lambda a, b, s: a * b * s, t([[1.0], [2]]), t([[3.0, 4, 5]]), t(2.0))
    assert found == [[[24], [24]], [[6, 6, 6]], 36]


def test_ties_share_the_gradient(t):
    assert gradients(lambda x: tt.minimum(x, x), t([3.0, 1, -4])) == [[1, 1, 1]]
    assert gradients(tt.maximum, t([1.0, 2, 3]), t([3.0, 2, 1])) == [[0, 0.5, 1], [1, 0.5, 0]]
    assert gradients(lambda x: x.max(), t([2.0, 2, 1])) == [[0.5, 0.5, 0]]
    (shares,) = gradients(lambda x: x.max(), t(np.ones(70_000), tt.float16))
    np.testing.assert_allclose(shares, 1.43e-5, rtol=0.01)


@pytest.mark.parametrize(
    ("x", "p", "slope"), [(0, 0, 0), (0, 1, 1), (0, 1.5, 0), (0, 2, 0), (0, 0.5, INF), (-2, 3, 12)]
)
def test_the_slope_of_a_power(t, x, p, slope):
    assert gradients(lambda x: x**p, t(float(x))) == [slope]
    assert gradients(lambda x: x ** t(float(p)), t(float(x))) == [slope]


def test_a_stride_that_leaves_a_remainder(t):
    x, w = t(np.arange(16.0).reshape(1, 1, 4, 4), tt.float32), t(np.ones((1, 1, 3, 3)), tt.float32)
    assert x.conv2d(w, stride=2).sum().item() == 45
    dx, dw = gradients(lambda x, w: x.conv2d(w, stride=2), x, w)
    assert dw == [[[[0, 1, 2], [4, 5, 6], [8, 9, 10]]]]
    assert dx == [[[[1, 1, 1, 0], [1, 1, 1, 0], [1, 1, 1, 0], [0, 0, 0, 0]]]]


def test_padding_never_wins_a_max_pool(t):
    x = t([[[[-1.0, -2], [-3, -4]]]])
    assert x.max_pool2d(2, 1, 1).tolist() == [[[[-1, -1, -2], [-1, -1, -2], [-3, -3, -4]]]]
    assert gradients(lambda x: x.max_pool2d(2, 1, 1), x) == [[[[[4, 2], [2, 1]]]]]
    assert gradients(lambda x: x.max_pool2d(2, 1, 1), x * INF) == [[[[[4, 2], [2, 1]]]]]


def test_infinite_rows(t):
    rows = t([[-INF, -INF], [INF, 0], [0, -INF]])
    assert rows.logsumexp(1).tolist() == [-INF, INF, 0]
    assert_close(rows.softmax(1), [[NAN, NAN], [NAN, NAN], [1, 0]])


@pytest.mark.parametrize("dtype", [tt.float16, tt.bfloat16])
def test_halves_are_summed_in_float32(device, dtype):
    assert tt.full((300,), 500, dtype=dtype, device=device).mean().item() == 500
    ones = tt.ones((4096, 2), dtype=dtype, device=device)
    assert (ones.sum(axis=0).tolist(), ones.sum(axis=0).dtype) == ([4096, 4096], dtype)
    assert ones.cumsum(0)[-1].tolist() == (ones.T @ ones)[0].tolist() == [4096, 4096]
    bias = ones[0]
    assert (ones + bias.trace()).sum().backward()[bias].tolist() == [4096, 4096]


def test_a_long_sum_keeps_its_accuracy(device):
    tenths = tt.full((1 << 20, 2), 0.1, device=device)
    assert_close(tenths.sum(0), [104857.6] * 2, 1e-5)


def test_empty_products(device):
    a, b = tt.zeros((2, 0), device=device), tt.zeros((0, 3), device=device)
    assert (a @ b).tolist() == [[0, 0, 0], [0, 0, 0]]
    grads = (a.trace() @ b.trace()).sum().backward()
    assert (grads[a].shape, grads[b].shape) == ((2, 0), (0, 3))
    with pytest.raises(tt.ShapeError, match="inner dims 2 and 3"):
        tt.zeros((0, 2), device=device) @ tt.zeros((3, 4), device=device)


def test_axes_out_of_range(device):
    with pytest.raises(tt.ShapeError, match="axis -4 is out of range"):
        tt.zeros((1, 1, 1), device=device).squeeze(-4)
    with pytest.raises(tt.ShapeError, match="axis -3 is out of range"):
        tt.zeros((2, 2), device=device).sum(axis=-3)
    assert tt.zeros((2, 3), device=device).unsqueeze(-1).shape == (2, 3, 1)


BAD_INDICES = {
    "getitem": lambda x, i: x[i],
    "two arrays": lambda x, i: x.broadcast_to((3, 3))[i * 0, i],
    "gather": lambda x, i: x.gather(i, 0),
    "take": lambda x, i: x.take(i, 0),
    "select": lambda x, i: x[None].select(i, 1),
    "scatter_add": lambda x, i: x.scatter_add(i, x[:1], 0),
    "one_hot": lambda x, i: i.one_hot(3),
}


@pytest.mark.parametrize("index", [3, -4, 2**40, -(2**63)])
@pytest.mark.parametrize("op", BAD_INDICES.values(), ids=BAD_INDICES)
def test_an_index_out_of_range(t, op, index):
    x = t([10.0, 20, 30])
    with pytest.raises(IndexError, match=f"index {index} is out of range"):
        op(x, t([index])).tolist()
    assert (x + 1).tolist() == [11, 21, 31]


def test_a_negative_index_counts_from_the_end(t):
    x = t([10.0, 20, 30])
    assert x[[-1, 2]].tolist() == [30, 30]
    assert gradients(lambda x: x[[-1, 2]], x) == [[0, 0, 2]]
    with pytest.raises(IndexError):
        t([-1]).one_hot(3).tolist()


def test_a_branch_that_is_not_taken_passes_no_nan_back(t):
    assert gradients(lambda x: x.relu().sqrt(), t([-1.0, 4])) == [[0, 0.25]]
    assert gradients(lambda x: x.std(), t([2.0, 2])) == [[0, 0]]
    assert np.isfinite(gradients(lambda x: x.normalize(), t([0.0, 0]))).all()
    for p in (1, 2, 3, INF):
        assert not np.any(gradients(lambda x, p=p: x.norm(p=p), t([0.0, 0])))
        assert t([[], []]).norm(1, p=p).tolist() == [0, 0]


def test_nan_is_passed_on(t):
    x = t([1.0, NAN, -2])
    for y in (
        x.relu(),
        x.clip(0, 1),
        x.sign(),
        tt.maximum(x, 0),
        tt.minimum(0, x),
        x.abs(),
        x.sort(0, True).roll(1, 0),
    ):
        assert y.isnan().tolist() == [False, True, False]
    assert [x.max().isnan().item(), x.min().isnan().item(), x.argmax().item(), x.argmin().item()] == [True, True, 1, 1]


def test_integers_wrap_divide_by_zero_and_saturate(t):
    lowest = -(2**31)
    assert (t([2**31 - 1], tt.int32) + 1).tolist() == (t([lowest], tt.int32) // -1).tolist() == [lowest]
    assert ((t([5]) // 0).tolist(), (t([5]) % 0).tolist()) == ([0], [0])
    assert t([NAN, INF, -INF, -1.9]).astype(tt.int32).tolist() == [0, 2**31 - 1, lowest, -1]
    assert t([200, 200], tt.uint8).sum().item() == 400
    assert (t([2**62]) + (2**60 + 1)).tolist() == [2**62 + 2**60 + 1]


def test_a_number_is_compared_as_the_tensor_would_hold_it(t):
    assert (t([0.1], tt.float16) == 0.1).tolist() == (t([0.1]) == 0.1).tolist() == [True]
    bytes_ = t([0, 44], tt.uint8)
    assert [(bytes_ == 300).tolist(), (bytes_ > -1).tolist(), (bytes_ < 0.5).tolist()] == [
        [False] * 2,
        [True] * 2,
        [True, False],
    ]
