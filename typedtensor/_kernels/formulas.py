"""Every elementwise op and reduction, written once. Back ends render these; none has its own copy."""

import math
from collections.abc import Callable
from math import inf, pi

from typedtensor._dtypes import DType, bool_, uint8
from typedtensor._kernels.calculus import SLOPES, sign
from typedtensor._kernels.expr import (
    POSITION,
    Expr,
    bit_and,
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
    tanh,
    uniform,
    where,
)
from typedtensor._kernels.records import Binary, Pointwise, Reduction, Unary


def softplus(x: Expr) -> Expr:
    return maximum(x, 0) + log1p(exp(-abs(x)))


def _hard_sigmoid(x: Expr) -> Expr:
    return minimum(maximum(x + 3, 0), 6) / 6


def _normal_cdf(x: Expr) -> Expr:
    return 0.5 * (1 + erf(x * 0.5**0.5))


def _normal_pdf(x: Expr) -> Expr:
    return exp(-0.5 * x * x) / math.sqrt(2 * pi)


def _tanh_cdf(x: Expr) -> Expr:
    """The tanh approximation of the normal CDF, as a sigmoid: (1 + tanh(u)) / 2 = sigmoid(2u)."""
    return sigmoid(math.sqrt(8 / pi) * x * (1 + 0.044715 * x * x))


def _tanh_pdf(x: Expr) -> Expr:
    return _tanh_cdf(x) * (1 - _tanh_cdf(x)) * math.sqrt(8 / pi) * (1 + 3 * 0.044715 * x * x)


def _tanh_softplus(x: Expr) -> Expr:
    """With one exponential. From 20 on it is 1."""
    e = exp(minimum(x, 20))
    return e * (e + 2) / (e * (e + 2) + 2)


def _basic(op: str, value: Callable[..., Expr]) -> Pointwise:
    return Pointwise(value, *SLOPES[op])


IDENTITY = Unary(value=lambda x: x, derivative=lambda x, y: 1)
COPY = IDENTITY.value

# Arithmetic
NEGATE = _basic("neg", lambda x: -x)
ADD = _basic("add", lambda a, b: a + b)
SUBTRACT = _basic("sub", lambda a, b: a - b)
MULTIPLY = _basic("mul", lambda a, b: a * b)
DIVIDE = _basic("div", lambda a, b: a / b)
FLOOR_DIVIDE = Binary(value=lambda a, b: a // b, left=lambda a, b, y: 0, right=lambda a, b, y: 0)
MODULO = _basic("mod", lambda a, b: a % b)
POWER = _basic("pow", lambda a, b: a**b)
MAXIMUM = _basic("max", maximum)
MINIMUM = _basic("min", minimum)
WHERE = Binary(
    value=lambda a, b, mask: where(mask, a, b),
    left=lambda a, b, mask, y: where(mask, 1, 0),
    right=lambda a, b, mask, y: where(mask, 0, 1),
)

# Functions
ABS = _basic("abs", lambda x: abs(x))
SIGN = Unary(value=lambda x: where(isnan(x), x, sign(x)), derivative=lambda x, y: 0)
SQUARE = Unary(value=lambda x: x * x, derivative=lambda x, y: 2 * x)
CUBE = Unary(value=lambda x: x * x * x, derivative=lambda x, y: 3 * x * x)
SQRT = _basic("sqrt", sqrt)
RSQRT = Unary(value=lambda x: 1 / sqrt(x), derivative=lambda x, y: -0.5 * y * y * y)
RECIPROCAL = Unary(value=lambda x: 1 / x, derivative=lambda x, y: -y * y)
EXP = _basic("exp", exp)
EXPM1 = _basic("expm1", expm1)
LOG = _basic("log", log)
LOG1P = _basic("log1p", log1p)
SIN = _basic("sin", sin)
COS = _basic("cos", cos)
TANH = _basic("tanh", tanh)
ERF = _basic("erf", erf)
FLOOR = Unary(value=floor, derivative=lambda x, y: 0)
CEIL = Unary(value=ceil, derivative=lambda x, y: 0)
ROUND = Unary(value=rint, derivative=lambda x, y: 0)
CLIP = Pointwise(
    lambda x, low, high: minimum(maximum(x, low), high),
    lambda x, low, high, y: where((x >= low) & (x <= high), 1, 0),
    lambda x, low, high, y: where((x < low) & (low <= high), 1, 0),
    lambda x, low, high, y: where((x > high) | (low > high), 1, 0),
)
LERP = Pointwise(
    lambda a, b, weight: where(weight < 0.5, a + weight * (b - a), b - (1 - weight) * (b - a)),
    lambda a, b, weight, y: 1 - weight,
    lambda a, b, weight, y: weight,
    lambda a, b, weight, y: b - a,
)
NAN_TO_NUM = Unary(
    value=lambda x, nan, high, low: where(isfinite(x), x, where(x > 0, high, where(x < 0, low, nan))),
    derivative=lambda x, nan, high, low, y: where(isfinite(x), 1, 0),
)

# Activations
RELU = Unary(value=lambda x: where(x <= 0, 0, x), derivative=lambda x, y: where(y <= 0, 0, 1))
LEAKY_RELU = Binary(
    value=lambda x, slope: where(x > 0, x, slope * x),
    left=lambda x, slope, y: where(x > 0, 1, slope),
    right=lambda x, slope, y: where(x > 0, 0, x),
)
ELU = Unary(
    value=lambda x, alpha: where(x > 0, x, alpha * expm1(x)),
    derivative=lambda x, alpha, y: where(x > 0, 1, alpha * exp(x)),
)
SIGMOID = Unary(value=sigmoid, derivative=lambda x, y: y * (1 - y))
SOFTPLUS = Unary(value=softplus, derivative=lambda x, y: sigmoid(x))
SILU = Unary(value=lambda x: x * sigmoid(x), derivative=lambda x, y: sigmoid(x) * (1 + x * (1 - sigmoid(x))))
SHARP_SOFTPLUS = Unary(value=lambda x, beta: softplus(beta * x) / beta, derivative=lambda x, beta, y: sigmoid(beta * x))
_SELU_SCALE, _SELU_FLOOR = 1.0507009873554805, 1.7580993408473766  # these keep a mean of 0 and a variance of 1
SELU = Unary(
    value=lambda x: where(x > 0, _SELU_SCALE * x, _SELU_FLOOR * expm1(x)),
    derivative=lambda x, y: where(x > 0, _SELU_SCALE, _SELU_FLOOR * exp(x)),
)
MISH = Unary(
    value=lambda x: x * _tanh_softplus(x),
    derivative=lambda x, y: _tanh_softplus(x) + x * sigmoid(x) * (1 - _tanh_softplus(x) * _tanh_softplus(x)),
)
GATED = Pointwise(lambda x, gate: x * sigmoid(gate))
RELU6 = Unary(value=lambda x: minimum(maximum(x, 0), 6), derivative=lambda x, y: where((y > 0) & (y < 6), 1, 0))
HARDSIGMOID = Unary(value=_hard_sigmoid, derivative=lambda x, y: where(abs(x) < 3, 1 / 6, 0))
HARDSWISH = Unary(
    value=lambda x: where(x <= -3, 0, x * _hard_sigmoid(x)),
    derivative=lambda x, y: where(x <= -3, 0, where(x < 3, x / 3 + 0.5, 1)),
)
GELU = Unary(value=lambda x: x * _normal_cdf(x), derivative=lambda x, y: _normal_cdf(x) + x * _normal_pdf(x))
GELU_TANH = Unary(value=lambda x: x * _tanh_cdf(x), derivative=lambda x, y: _tanh_cdf(x) + x * _tanh_pdf(x))

# The derivative reads the key and not a mask, so backward draws the mask again.
DROPOUT = Unary(
    value=lambda x, key, p, scale: where(uniform(key) < p, 0, x * scale),
    derivative=lambda x, key, p, scale, y: where(uniform(key) < p, 0, scale),
)

POSITIONS = Pointwise(lambda: POSITION)
COUNT = Pointwise(lambda start, step: start + POSITION * step)

# Keeps the elements for which one of their row and their column is no more than the other.
TRIANGLE = Unary(value=lambda x, a, b: where(a <= b, x, 0), derivative=lambda x, a, b, y: where(a <= b, 1, 0))


def _standard(x: Expr, mean: Expr, variance: Expr, eps: Expr) -> Expr:
    return (x - mean) / sqrt(variance + eps)


# The steps of a norm
SQUARED_DEVIATION = Pointwise(lambda x, mean: (x - mean) * (x - mean))
STANDARD = Pointwise(_standard)
NORMALIZED = Pointwise(lambda x, mean, variance, eps, weight, bias: _standard(x, mean, variance, eps) * weight + bias)
NORM_GRAD = Pointwise(lambda g, z, mean_g, mean_gz, variance, eps: (g - mean_g - z * mean_gz) / sqrt(variance + eps))

# The bits of integers. Sums wrap around, so the other operators follow from one.
BIT_AND = Pointwise(bit_and)
BIT_OR = Pointwise(lambda a, b: a + b - bit_and(a, b))
BIT_XOR = Pointwise(lambda a, b: a + b - 2 * bit_and(a, b))
BIT_NOT = Pointwise(lambda x: -x - 1)
SHIFT_LEFT = Pointwise(lambda x, count: Expr("shift_left", x, count))
SHIFT_RIGHT = Pointwise(lambda x, count: Expr("shift_right", x, count))

# The gradient of a maximum or a minimum y goes in equal shares to the elements that tie for it.
IS_CHOSEN = Pointwise(lambda x, y: equal(x, y) | isnan(x))
SHARE_OF_TIE = Pointwise(lambda factor, chosen, ties: where(chosen, factor / ties, 0))

# Tests, which give bool_ and have no derivative
EQUAL = Pointwise(equal)
NOT_EQUAL = Pointwise(lambda a, b: ~equal(a, b))
LESS = Pointwise(lambda a, b: a < b)
LESS_EQUAL = Pointwise(lambda a, b: a <= b)
AND = Pointwise(lambda a, b: a & b)
OR = Pointwise(lambda a, b: a | b)
NOT = Pointwise(lambda x: ~x)
ISNAN = Pointwise(isnan)
ISINF = Pointwise(lambda x: equal(abs(x), inf))
ISFINITE = Pointwise(isfinite)


def limits(dtype: type[DType]) -> tuple[float, float]:
    """The lowest and the highest value of a dtype."""
    if dtype.kind == "float":
        return -inf, inf
    if dtype is bool_ or dtype is uint8:
        return 0, 1 if dtype is bool_ else 255
    half = 1 << (8 * dtype.itemsize - 1)
    return -half, half - 1


SUM = Reduction("sum", ADD, identity=lambda dtype: 0)
PROD = Reduction("prod", MULTIPLY, identity=lambda dtype: 1)
MAX = Reduction("max", MAXIMUM, identity=lambda dtype: limits(dtype)[0])
MIN = Reduction("min", MINIMUM, identity=lambda dtype: limits(dtype)[1])
LAST = Reduction("last", Pointwise(lambda old, new: new), identity=lambda dtype: 0)  # for `Gather.put` alone
