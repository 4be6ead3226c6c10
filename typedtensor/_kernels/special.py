"""The rarer functions of mathematics, as formulas of the common ones. So they vectorise and fuse on every device.

A branch that is not taken may be NaN, since `where` drops it.
"""

import math
from collections.abc import Callable
from functools import partial
from math import inf, nan, pi

from typedtensor._dtypes import DType, float64
from typedtensor._kernels.calculus import sign
from typedtensor._kernels.expr import (
    Expr,
    Term,
    ceil,
    cos,
    equal,
    erf,
    exp,
    expm1,
    floor,
    isfinite,
    isnan,
    log,
    log1p,
    maximum,
    minimum,
    rint,
    sigmoid,
    sin,
    sqrt,
    where,
)
from typedtensor._kernels.polynomials import DOUBLE, ERFINV_CENTER, SINGLE, Precision, polynomial
from typedtensor._kernels.records import Binary, Pointwise, Reduction, Unary

_LOG_2 = math.log(2)
_HUGE = 2.0**28  # x * x + 1 is x * x from here on
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)  # the even ones, from B2
_ASYMPTOTIC = 10  # where the series in those are exact


def _by_dtype(value: Callable[..., Term], *derivatives: Callable[..., Term]) -> Callable[[type[DType]], Pointwise]:
    """For a value whose first argument is a `Precision`."""
    single, double = (Pointwise(partial(value, each), *derivatives) for each in (SINGLE, DOUBLE))
    return lambda dtype: double if dtype is float64 else single


def _odd(x: Expr, size: Expr) -> Expr:
    """An odd function, from its value at |x|."""
    return where(x < 0, -size, where(x > 0, size, x))


def _is_negative(x: Expr) -> Expr:
    """As -0.0 is too."""
    return (x < 0) | (1 / x < 0)


def _logarithm(base: int, precision: Precision, x: Expr) -> Expr:
    """What is within rounding of a whole number becomes it, so that the powers of the base are exact."""
    y, slack = log(x) * (1 / math.log(base)), (2 if base == 2 else 3) * 2.0**-precision.bits
    return where(abs(y - rint(y)) <= abs(rint(y)) * slack, rint(y), y)


LOG2 = _by_dtype(partial(_logarithm, 2), lambda x, y: 1 / _LOG_2 / x)
LOG10 = _by_dtype(partial(_logarithm, 10), lambda x, y: 1 / math.log(10) / x)
EXP2 = Unary(value=lambda x: 2.0**x, derivative=lambda x, y: y * _LOG_2)
TAN = Unary(value=lambda x: sin(x) / cos(x), derivative=lambda x, y: 1 + y * y)


def _odd_series(t: Expr, square: Expr, coefficients: tuple[float, ...]) -> Expr:
    return t * polynomial(square, (1.0, *coefficients))


def _atan(precision: Precision, x: Expr) -> Expr:
    t = where(abs(x) > 1, -1 / x, x)
    return _odd_series(t, t * t, precision.atan) + where(x > 1, pi / 2, where(x < -1, -pi / 2, -0.0))


def _atan2(precision: Precision, a: Expr, b: Expr) -> Expr:
    low, high = minimum(abs(a), abs(b)), maximum(abs(a), abs(b))
    t = where(equal(low, 0), 0, where(equal(low, high), 1, low / high))
    angle = _odd_series(t, t * t, precision.atan)
    angle = where(abs(a) > abs(b), pi / 2 - angle, angle)
    angle = where(_is_negative(b), pi - angle, angle)
    return where(_is_negative(a), -angle, angle)


def _over_squares(top: Expr, other: Expr) -> Expr:
    """top / (top^2 + other^2), without overflow, and 0 at the origin and at infinity."""
    scale = maximum(abs(top), abs(other))
    u, v = top / scale, other / scale
    return where(equal(scale, 0) | equal(scale, inf), 0, u / (u * u + v * v) / scale)


def _small_asin(precision: Precision, x: Expr) -> Expr:
    """asin(x) near 0, and elsewhere half of acos(|x|)."""
    square = where(abs(x) > 0.5, (1 - abs(x)) * 0.5, x * x)
    return _odd_series(where(abs(x) > 0.5, sqrt(square), x), square, precision.asin)


def _asin(precision: Precision, x: Expr) -> Expr:
    small = _small_asin(precision, x)
    return where(x > 0.5, pi / 2 - 2 * small, where(x < -0.5, 2 * small - pi / 2, small))


def _acos(precision: Precision, x: Expr) -> Expr:
    small = _small_asin(precision, x)
    return where(x > 0.5, 2 * small, where(x < -0.5, pi - 2 * small, pi / 2 - small))


ATAN = _by_dtype(_atan, lambda x, y: 1 / (1 + x * x))
ATAN2 = _by_dtype(_atan2, lambda a, b, y: _over_squares(b, a), lambda a, b, y: -_over_squares(a, b))
ASIN = _by_dtype(_asin, lambda x, y: 1 / sqrt((1 - x) * (1 + x)))
ACOS = _by_dtype(_acos, lambda x, y: -1 / sqrt((1 - x) * (1 + x)))


def _sinh(x: Expr) -> Expr:
    """By the half angle, since exp(x) overflows before sinh(x) does."""
    grown = expm1(abs(x) * 0.5)
    shrunk = 1 / (grown + 1)
    return where(abs(x) < 1 / _HUGE, x, _odd(x, grown * (1 + shrunk) * (0.5 * (grown + 1 + shrunk))))


def _cosh(x: Expr) -> Expr:
    root = exp(x * 0.5)
    return 0.5 * root * root + 0.5 * (1 / root) * (1 / root)


def _asinh(x: Expr) -> Expr:
    a = abs(x)
    return _odd(x, log1p(where(a > _HUGE, a - 1, a + a * a / (1 + sqrt(1 + a * a)))) + where(a > _HUGE, _LOG_2, 0))


def _acosh(x: Expr) -> Expr:
    t = x - 1
    return log1p(where(x > _HUGE, t, t + sqrt(t * (x + 1)))) + where(x > _HUGE, _LOG_2, where(x < 1, nan, 0))


SINH = Unary(value=_sinh, derivative=lambda x, y: _cosh(x))
# The slopes of `_sinh` at 0 are those of x, which is right only to the second order.
COSH = Unary(value=_cosh, derivative=lambda x, y: where(abs(x) < 1, 0.5 * (expm1(x) - expm1(-x)), _sinh(x)))
ASINH = Unary(value=_asinh, derivative=lambda x, y: 1 / where(abs(x) > _HUGE, abs(x), sqrt(1 + x * x)))
ACOSH = Unary(value=_acosh, derivative=lambda x, y: 1 / where(x > _HUGE, x, sqrt((x - 1) * (x + 1))))
ATANH = Unary(
    value=lambda x: _odd(x, 0.5 * log1p(2 * abs(x) / (1 - abs(x)))), derivative=lambda x, y: 1 / ((1 - x) * (1 + x))
)


def _hypot(precision: Precision, a: Expr, b: Expr) -> Expr:
    """Scaling by a power of two keeps the squares in range, and rounds nothing."""
    high, edge, step = (
        maximum(abs(a), abs(b)),
        2.0 ** (precision.exponents * 3 // 8),
        2.0 ** (precision.exponents * 3 // 4),
    )
    scale, back = (where(high > edge, 1 / each, where(high < 1 / edge, each, 1)) for each in (step, 1 / step))
    length = sqrt(a * scale * (a * scale) + b * scale * (b * scale)) * back
    return where(equal(abs(a), inf) | equal(abs(b), inf), inf, length)


def _gap(a: Expr, b: Expr) -> Expr:
    """a - b, which is 0 for equal infinities."""
    return where(equal(a, b) & ~isfinite(a), 0, a - b)


HYPOT = _by_dtype(_hypot, lambda a, b, y: where(equal(y, 0), 0, a / y), lambda a, b, y: where(equal(y, 0), 0, b / y))
LOGADDEXP = Binary(
    value=lambda a, b: maximum(a, b) + log1p(exp(-abs(_gap(a, b)))),
    left=lambda a, b, y: sigmoid(_gap(a, b)),
    right=lambda a, b, y: sigmoid(_gap(b, a)),
)
LOGSUMEXP = Reduction("logsumexp", LOGADDEXP, identity=lambda dtype: -inf)
LOG_SIGMOID = Unary(value=lambda x: minimum(x, 0) - log1p(exp(-abs(x))), derivative=lambda x, y: sigmoid(-x))
LOGIT = Unary(
    value=lambda x: log(x / (1 - x)), derivative=lambda x, y: where((x < 0) | (x > 1), nan, 1 / (x * (1 - x)))
)
XLOGY = Binary(
    value=lambda a, b: where(equal(a, 0) & ~isnan(b), 0, a * log(b)),
    left=lambda a, b, y: where(equal(a, 0) & (b <= 0), 0, log(b)),
    right=lambda a, b, y: where(equal(a, 0) & equal(b, 0), 0, a / b),
)


def _half_turns(x: Expr) -> Expr:
    """pi * x, less its whole half turns, which go exactly."""
    return pi * (x - rint(x))


def _lgamma(precision: Precision, x: Expr) -> Expr:
    """Below 10, gamma(x + 1) = x gamma(x) leads to the polynomial around 2. From there on, Stirling's series."""
    a = where(x < -0.5, -x, x)
    product = where(a < 0.5, abs(a * (a + 1)), where(a < 1.5, a, 1))
    for step in range(1, _ASYMPTOTIC - 1):
        product = product * where(a >= step + 1.5, a - step, 1)
    t, logarithm = a - floor(a + 0.5), log(where(a < _ASYMPTOTIC, product, a))
    near = t * polynomial(t, precision.lgamma) + where(a < 1.5, -logarithm, logarithm)
    series = tuple(b / (2 * k * (2 * k - 1)) for k, b in enumerate(_BERNOULLI[: precision.bits // 7], 1))
    far = (a - 0.5) * (logarithm - 1) + (math.log(2 * pi) / 2 - 0.5 + polynomial(1 / a / a, series) / a)
    positive = where(a < _ASYMPTOTIC, near, far)
    reflected = math.log(pi) - log(abs(a * sin(_half_turns(a)))) - positive
    return where((x < -0.5) & equal(x, rint(x)), inf, where(x < -0.5, reflected, positive))


def _recurrence(x: Expr, term: Callable[[Expr], Expr]) -> tuple[Expr, Expr]:
    """x, or 1 - x where it is negative, moved up to the asymptotic range, and the sum of the terms on the way."""
    a = where(x < -0.5, 1 - x, x)
    terms = [term(a + step if step else a) for step in reversed(range(_ASYMPTOTIC))]
    return a + _ASYMPTOTIC, sum(terms[1:], terms[0])


def _digamma(x: Expr) -> Expr:
    z, passed = _recurrence(x, lambda each: 1 / each)
    r, turn = 1 / z, _half_turns(x)
    series = tuple(b / (2 * k) for k, b in enumerate(_BERNOULLI, 1))
    positive = log(z) - r * (0.5 + r * polynomial(r * r, series)) - passed
    return where(x < -0.5, where(equal(turn, 0), nan, positive - pi * cos(turn) / sin(turn)), positive)


def _trigamma(x: Expr) -> Expr:
    z, passed = _recurrence(x, lambda each: 1 / (each * each))
    r, ratio = 1 / z, pi / sin(_half_turns(x))
    positive = r * (1 + r * (0.5 + r * polynomial(r * r, _BERNOULLI))) + passed
    return where(x < -0.5, ratio * ratio - positive, positive)


LGAMMA = _by_dtype(_lgamma, lambda x, y: _digamma(x))
DIGAMMA = Unary(value=_digamma, derivative=lambda x, y: _trigamma(x))


def _erfc(precision: Precision, x: Expr) -> Expr:
    a, middle, unit = minimum(abs(x), precision.erfc_end), precision.erfc_middle, 2.0 ** (precision.bits // 2 - 5)
    # exp magnifies what rounding takes from a * a. The square of a's first bits is exact, which shows how much that is.
    first = rint(a * unit) * (1 / unit)
    lost = (first * first - a * a) + (a - first) * (a + first)
    r = 1 / ((a + middle) * (1 + 2 * a))
    tail = polynomial((a - middle) * (1 + 2 * a) * r, precision.erfc) * ((a + middle) * r) * (1 - lost) * exp(-(a * a))
    return where(x < 0, 2 - tail, where(equal(x, 0), 1, tail))


def _erfinv(precision: Precision, x: Expr) -> Expr:
    a = abs(x)
    w = -log((1 - a) * (1 + a))
    y = a * where(
        w < 5, polynomial(w - 2.5, ERFINV_CENTER), polynomial(sqrt(w) - precision.erfinv_middle, precision.erfinv_tail)
    )
    if precision is DOUBLE:  # one step of Halley's method triples the digits
        step = where(a < 0.5, erf(y) - a, 1 - a - _erfc(precision, y)) * _erfinv_slope(y)
        y = y - step / (1 + y * step)
    return _odd(x, where(equal(a, 1), inf, y))


def _erfinv_slope(y: Expr) -> Expr:
    return math.sqrt(pi) / 2 * exp(y * y)


ERFC = _by_dtype(_erfc, lambda x, y: -2 / pi**0.5 * exp(-x * x))
ERFINV = _by_dtype(_erfinv, lambda x, y: _erfinv_slope(y))


def _fmod(a: Expr, b: Expr) -> Expr:
    rest = abs(a) % abs(b)
    return where(_is_negative(a), -rest, rest)


def _rounded(x: Expr, up: Expr, down: Expr) -> Expr:
    """One of the two scales is 1. A value whose scaling overflows has no such digit to lose."""
    return where(isfinite(x * up), rint(x * up / down) / up * down, x)


TRUNC = Unary(value=lambda x: where(x < 0, ceil(x), floor(x)), derivative=lambda x, y: 0)
ROUND_TO = Unary(value=_rounded, derivative=lambda x, up, down, y: 0)
FMOD = Binary(value=_fmod, left=lambda a, b, y: 1, right=lambda a, b, y: -(abs(a) // abs(b)) * sign(a) * sign(b))
WHOLE_FMOD = Pointwise(lambda a, b: where(equal(a % b, 0) | equal(a < 0, b < 0), a % b, a % b - b))
