"""The rarer elementwise functions, over the whole range of each dtype and at its edges."""

import math
import operator

import numpy as np
import pytest

import typedtensor as tt
from typedtensor._backends.host import STORED_AS
from typedtensor._devices import Reference
from typedtensor._kernels.formulas import limits

INF, NAN = float("inf"), float("nan")
EDGES = [0.0, -0.0, 1, -1, 0.5, -0.5, 2, -2, 1.5, 89.2, -89.2, 710.2, 1e-40, -1e-40, 3e38, -3e38, INF, -INF, NAN]
FLOATS = pytest.mark.parametrize("dtype", [tt.float32, tt.float64])


def _lgamma(x):
    try:
        return math.lgamma(x)
    except (OverflowError, ValueError):
        return INF


EXACT = {name: getattr(np, name) for name in ["log2", "log10", "exp2", "tan", "sinh", "cosh", "trunc"]}
EXACT |= {f"a{name}": getattr(np, f"arc{name}") for name in ["sin", "cos", "tan", "sinh", "cosh", "tanh"]}
EXACT |= {"erfc": np.vectorize(math.erfc), "log_sigmoid": lambda x: -np.logaddexp(0, -x)}
PAIRS = {"atan2": np.arctan2, "hypot": np.hypot, "fmod": np.fmod}


def values(dtype, count=4000):
    rng, stored = np.random.default_rng(0), STORED_AS[dtype]
    any_bits = np.frombuffer(rng.bytes(count * stored.itemsize), stored)
    usual = [rng.uniform(-limit, limit, count) for limit in (1.1, 6, 30)]
    near_one = 1 + rng.uniform(-1, 1, count) ** 15
    return np.concatenate([any_bits[np.isfinite(any_bits)], *usual, near_one, EDGES], dtype=stored)


def assert_within(ulps, found, exact, *inputs, floor=0):
    """`floor` is for a function that crosses zero by cancelling terms of that size."""
    found, rounded = found.numpy(), exact.astype(found.numpy().dtype)
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(found[~finite], rounded[~finite])
    zero = (exact == 0) & (floor == 0)
    np.testing.assert_array_equal(np.signbit(found[zero]), np.signbit(exact[zero]))
    errors = np.where(
        finite, np.abs(found - exact) / np.spacing(np.maximum(np.abs(rounded), floor, dtype=found.dtype)), 0
    )
    assert errors.max() <= ulps, [x.flat[errors.argmax()] for x in inputs]


@pytest.fixture(autouse=True)
def _quiet():
    with np.errstate(all="ignore"):
        yield


@FLOATS
@pytest.mark.parametrize("name", EXACT)
def test_within_eight_ulp(name, dtype, device):
    x = values(dtype)
    x = x[x < 80] if name == "log_sigmoid" else x  # beyond, it underflows to a zero of either sign
    assert_within(8, getattr(tt.tensor(x, device=device), name)(), EXACT[name](x.astype(np.float64)), x)


@FLOATS
@pytest.mark.parametrize("name", PAIRS)
def test_pairs_within_four_ulp(name, dtype, device):
    a, b = np.meshgrid(*[np.concatenate([values(dtype, 20), EDGES], dtype=STORED_AS[dtype])] * 2)
    found = getattr(tt, name)(tt.tensor(a, device=device), tt.tensor(b, device=device))
    assert_within(0 if name == "fmod" else 4, found, PAIRS[name](a.astype(np.float64), b.astype(np.float64)), a, b)


@FLOATS
def test_lgamma(dtype, device):
    x = values(dtype)
    exact = np.vectorize(_lgamma)(x.astype(np.float64))
    # Python's own is no better than this near its zeros, where the test after this one takes over.
    assert_within(8, tt.tensor(x, device=device).lgamma(), exact, x, floor=4)
    tiny = 2.0**-20
    found = tt.tensor([1, 2, 1 + tiny, 2 + tiny], dtype=dtype, device=device).lgamma().tolist()
    np.testing.assert_allclose(found, [0, 0, -np.euler_gamma * tiny, (1 - np.euler_gamma) * tiny], rtol=3e-6)


@FLOATS
def test_digamma(dtype, device):
    half, harmonic = -np.euler_gamma - 2 * math.log(2), math.fsum(1 / n for n in range(1, 1000))
    known = {1: -np.euler_gamma, 0.5: half, -0.5: half + 2, -1.5: half + 8 / 3, 1000: harmonic - np.euler_gamma}
    known |= {-0.75: -np.euler_gamma - math.pi / 2 - 3 * math.log(2) + 4 / 3, 0: -INF, -2: NAN, INF: INF, -INF: NAN}
    found = tt.tensor(list(known), dtype=dtype, device=device).digamma()
    assert_within(8, found, np.array(list(known.values())), np.array(list(known)), floor=1)


@FLOATS
def test_erfinv_undoes_erf(dtype, device):
    x = values(dtype)
    y = tt.tensor(x, device=device).erfinv()
    wide, guess = x.astype(np.float64), y.numpy().astype(np.float64)
    size, erf, erfc = np.abs(guess), np.vectorize(math.erf), np.vectorize(math.erfc)
    miss = np.where(abs(wide) < 0.5, erf(size) - abs(wide), 1 - abs(wide) - erfc(size))
    exact = np.copysign(size - miss * math.sqrt(math.pi) / 2 * np.exp(size**2), wide)
    assert not np.isnan(guess[abs(x) <= 1]).any()
    assert_within(8, y, np.where(abs(x) < 1, exact, np.where(abs(x) == 1, x * INF, NAN)), x)


@FLOATS
def test_whole_powers_are_exact(dtype, device):
    powers = np.arange(-126.0, 128)
    assert tt.tensor(2**powers, dtype=dtype, device=device).log2().tolist() == powers.tolist()
    assert tt.tensor(powers, dtype=dtype, device=device).exp2().tolist() == (2**powers).tolist()
    assert tt.tensor([float(f"1e{n}") for n in range(-37, 39)], dtype=dtype, device=device).log10().tolist() == [
        *range(-37, 39)
    ]


def slopes(function, *points):
    inputs = [tt.tensor(each, dtype=tt.float64, device=Reference()).trace() for each in points]
    return [each.tolist() for each in tt.grad(function(*inputs).sum(), inputs)]


def test_values_and_slopes_at_the_edges():
    assert slopes(tt.hypot, 0, 0) == slopes(tt.atan2, 0, 0) == slopes(tt.xlogy, 0, 0) == [0, 0]
    assert slopes(tt.logaddexp, [-INF, -INF, INF], [-INF, 1, 1]) == [[0.5, 0, 1], [0.5, 1, 0]]
    assert tt.logaddexp(tt.tensor([-INF, INF, INF]), tt.tensor([-INF, INF, -INF])).tolist() == [-INF, INF, INF]
    assert str(tt.xlogy(tt.tensor(0.0), tt.tensor([0, -1, INF, NAN])).tolist()) == "[0.0, 0.0, 0.0, nan]"
    assert slopes(lambda x: x.asinh(), 1e200) == slopes(lambda x: x.acosh(), 1e200) == [1e-200]
    assert slopes(tt.atan2, 0, 1e-200) == [1e200, 0]
    assert tt.tensor([0.0, 1.0], dtype=tt.float16).logit(1e-6).isfinite().all()
    assert tt.tensor([3e38, 1.25, -INF]).round(30).tolist() == tt.tensor([3e38, 1.25, -INF]).tolist()


@pytest.mark.parametrize(
    ("name", "derivatives"), [("sinh", [1, 0, 1, 0]), ("cosh", [0, 1, 0, 1]), ("asinh", [1, 0, -1, 0])]
)
def test_high_derivatives_at_zero(name, derivatives):
    x = tt.tensor(0.0, dtype=tt.float64, device=Reference()).trace()
    y = getattr(x, name)()
    for expected in derivatives:
        y = tt.grad(y, x)
        assert y.item() == pytest.approx(expected)


@pytest.mark.parametrize("dtype", [tt.int32, tt.int64, tt.uint8])
def test_integers_agree_with_numpy(dtype, device):
    edges = np.array([*limits(dtype), 0, 1, -1, 2, -7, 7, 8, 31, 32, 63, 64, 100]).astype(STORED_AS[dtype])
    a, b = tt.tensor(edges[:, None], device=device), tt.tensor(edges, device=device)
    for op in (operator.and_, operator.or_, operator.xor, operator.lshift, operator.rshift, lambda a, b: ~a):
        assert op(a, b).tolist() == op(edges[:, None], edges).tolist()
        assert op(b, 3).tolist() == op(edges, 3).tolist()
    assert tt.fmod(a, b).tolist() == np.fmod(edges[:, None], edges).tolist()


@pytest.mark.parametrize("equal_nan", [False, True])
def test_isclose_agrees_with_numpy(equal_nan):
    a, b = np.meshgrid(*[np.array([*EDGES, 1 + 9e-6, 1 + 2e-5])] * 2)
    assert (
        tt.isclose(tt.tensor(a), tt.tensor(b), equal_nan=equal_nan).tolist()
        == np.isclose(a, b, equal_nan=equal_nan).tolist()
    )
    assert tt.allclose(tt.tensor(a), tt.tensor(a), equal_nan=equal_nan) is equal_nan
