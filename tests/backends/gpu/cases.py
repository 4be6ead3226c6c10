"""Calls that between them reach every kernel and every way of planning one, to be compared with the reference.

A case is a function of a `Maker`, and returns buffers. The sizes are small enough for the race detector, so the
targets lower `Hardware.large` to have both the shared and the specialised kernels built.
"""

from math import inf, nan, prod

import numpy as np

from tests.backends import primitives
from typedtensor._backends.host import decode, encode
from typedtensor._backends.reference import ReferenceBackend
from typedtensor._core.primitives.softmax import CROSS_ENTROPY, SOFTMAX
from typedtensor._dtypes import bfloat16, bool_, float16, float32, float64, int32, int64, uint8
from typedtensor._kernels import expr, formulas
from typedtensor._kernels.expr import POSITION, Formula
from typedtensor._kernels.formulas import ADD, COPY, MAX, MIN, PROD, SUM
from typedtensor._kernels.fused import Window
from typedtensor._kernels.rows import RowWrite, Total

LARGE = 1024
WORKSPACE = 1024
CASES = {}
_TOLERANCE = {float16: 4e-3, bfloat16: 3e-2, float32: 2e-5, float64: 1e-12}


class Maker:
    """Puts the same values on each back end."""

    def __init__(self, backend):
        self.backend = backend
        self.random = np.random.default_rng(0)

    def of(self, values, dtype=float32):
        return self.backend.memory.upload(encode(np.asarray(values), dtype), dtype)

    def normal(self, *shape, dtype=float32):
        return self.of(self.random.standard_normal(shape), dtype)

    def integers(self, low, high, *shape, dtype=int64):
        return self.of(self.random.integers(low, high, shape), dtype)


def values_of(backend, x):
    return decode(backend.memory.download(x), x.dtype)


def check(backend, name):
    reference = ReferenceBackend()
    for got, wanted in zip(CASES[name](Maker(backend)), CASES[name](Maker(reference)), strict=True):
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        tolerance = _TOLERANCE.get(got.dtype)
        got, wanted = values_of(backend, got), values_of(reference, wanted)
        if tolerance is None:
            np.testing.assert_array_equal(got, wanted)
        else:
            typical = np.median(np.abs(wanted[np.isfinite(wanted)])) if np.isfinite(wanted).any() else 0
            np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance * typical)


def case(function=None, /, **variants):
    """Registers a case, once for each named tuple of further arguments."""
    if function is None:
        return lambda function: case(function, **variants)
    for name, arguments in (variants or {"": ()}).items():
        CASES[f"{function.__name__}-{name}".rstrip("-")] = lambda make, rest=arguments: list(function(make, *rest))
    return function


# Elementwise

SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, 2.5, -3.5, 7.0, 1e-40, 88.0, 65520.0, 3e9, -1e19, inf, -inf, nan]


def _every_function(a, b):
    functions = [getattr(expr, name)(a) for name in expr.FLOAT_FUNCTIONS]
    return (*functions, a / b, a**b, a % b, abs(a), expr.maximum(a, b), expr.minimum(a, b), a * b - a)


_FLOAT_OPS = Formula(_every_function)
_INTEGER_OPS = Formula(lambda a, b: (a + b, a * b, -a, a // b, a % b, a**b, abs(a), expr.maximum(a, b)))
_EIGHT_COPIES = Formula(lambda x: (x,) * 8)
_UPDATE = Formula(lambda w, m, g, rate: (w - rate * (0.9 * m + g), 0.9 * m + g))
_DRAW = Formula(lambda x, key: expr.uniform(key) + expr.cast(POSITION, float32) + x)


def _write(make, formula, operands, shape, dtypes):
    outputs = [make.backend.memory.empty(shape, dtype) for dtype in dtypes]
    make.backend.elementwise.write(formula, operands, outputs)
    return outputs


@case(float32=(float32,), float64=(float64,))
def float_functions(make, dtype):
    a = make.of(SPECIAL, dtype)
    return _write(make, _FLOAT_OPS, (a.unsqueeze(1), a), (16, 16), [dtype] * len(_FLOAT_OPS.results))


@case(int32=(int32,), int64=(int64,), uint8=(uint8,))
def integer_functions(make, dtype):
    low, high = formulas.limits(dtype)
    a = make.of([low, high, 0, 1, 2, 7, max(low, -1), max(low, -7)], dtype)
    return _write(make, _INTEGER_OPS, (a.unsqueeze(1), a), (8, 8), [dtype] * 8)


@case(float32=(float32,), float16=(float16,), bfloat16=(bfloat16,))
def casts(make, dtype):
    targets = (float16, bfloat16, float32, float64, int32, int64, uint8, bool_)
    return _write(make, _EIGHT_COPIES, (make.of(SPECIAL, dtype),), (16,), targets)


@case(float32=(float32,), float16=(float16,), float64=(float64,))
def layouts(make, dtype):
    add, x = make.backend.map, make.normal(24, 48, dtype=dtype)
    yield add(ADD.value, x, x)
    yield add(ADD.value, x, make.normal(24, 1, dtype=dtype))
    if dtype is float32:
        yield add(ADD.value, x, make.normal(48))
        yield add(ADD.value, x, make.normal(48, 24).transpose())
        yield add(ADD.value, x.narrow(1, 1, 44), x.narrow(1, 4, 44))  # one starts off the alignment
        yield add(ADD.value, x.narrow(1, 0, 47), x.flip(1).narrow(1, 0, 47))
        yield add(ADD.value, make.normal(2051), make.normal())
        yield add(ADD.value, make.normal(), make.normal())
        yield add(ADD.value, make.normal(0, 3), make.normal(3))
        yield make.backend.copy(make.normal(2, 3, 2, 3, 2, 3).permute((5, 3, 1, 4, 0, 2)))


@case(small=(5,), large=(2052,))
def update_in_place(make, size):
    weight, momentum = make.normal(size), make.normal(size)
    make.backend.elementwise.write(_UPDATE, (weight, momentum, make.normal(size), 0.1), (weight, momentum))
    return weight, momentum


@case(few=([5, 300, 1],), many=([*range(1, 60), 2048, 1028, 4096],))
def updates_together(make, sizes):
    """The first two are updated twice, which must not happen in one launch."""
    states = [(make.normal(size), make.normal(size)) for size in sizes]
    grads = [make.normal(size + 4).narrow(0, 4, size) for size in sizes]
    with make.backend.elementwise.together(only_prepares=False):
        for place in [*range(len(sizes)), 0, 1]:
            make.backend.elementwise.write(_UPDATE, (*states[place], grads[place], 0.1 * place), states[place])
    return [x for state in states for x in state]


_RMS_NORM = Formula(lambda x, squares: (x * x, x / expr.sqrt(squares + 1)))


@case(short=(5, 3), warp=(9, 70), block=(2, 600))
def fused_rows(make, *shape):
    x = make.normal(*shape)
    y = make.backend.memory.empty(shape, float32)
    make.backend.rows.launch(
        RowWrite(_RMS_NORM, (x, None), (None, y), (Total(SUM, float32, 0, 1),), shape, (1,)), False
    )
    return [y]


@case
def other_kernels_together(make):
    """As a compiled function has them, with barriers in a bundle."""
    backend, pairs = make.backend, [(make.normal(rows, 70), make.normal(70, 16)) for rows in (16, 66, 20)]
    with backend.elementwise.together(only_prepares=False):
        products = [backend.matmul.forward(a, b) for a, b in pairs]
        return [*products, *[backend.sum(a, (1,)) for a, _ in pairs], *[backend.sum(y, (0,)) for y in products]]


@case
def positions_and_draws(make):
    for rows in (4, 32):
        out = make.backend.memory.empty((rows, 36), float32).transpose()
        make.backend.elementwise.write(_DRAW, (make.normal(rows), 2**62 + 12345), (out,))
        yield out


@case
def numbers_that_overflow(make):
    yield make.backend.map(ADD.value, make.normal(3), 1e300)
    yield make.backend.map(ADD.value, make.normal(3), 10**30)
    yield make.backend.full((2,), -(2**63), int64)


# Reductions, scans and sorts

_ROWS = {
    "short": ((70, 3), (1,)),
    "ten": ((70, 10), (1,)),
    "warp": ((9, 100), (1,)),
    "block": ((2, 700), (1,)),
    "columns": ((37, 21), (0,)),
    "middle": ((3, 20, 9), (1,)),
}
_SPLIT_ROWS = {"long": ((70_001,), (0,)), "tall": ((4200, 9), (0,))}


@case(**_ROWS, **_SPLIT_ROWS, outer=((5, 3, 7, 6), (0, 2, 3)), none=((4,), ()), empty=((3, 0), (1,)))
def sums(make, shape, axes):
    x = make.of(make.random.random(shape))
    yield make.backend.sum(x, axes)
    if shape[0]:
        yield make.backend.sum(x.flip(0), axes)


@case
def other_reductions(make):
    reduce = make.backend.reduce.forward
    yield reduce(SUM, make.normal(3, 50, dtype=float16), (1,), float16)
    yield reduce(SUM, make.integers(0, 2, 3, 50, dtype=bool_), (1,), int64)
    yield reduce(PROD, make.normal(3, 20, dtype=float64), (1,), float64)
    yield reduce(MIN, make.integers(9, 256, 3, 50, dtype=uint8), (1,), uint8)
    yield reduce(MAX, make.of([[1, nan, *range(30)], [-inf] * 32]), (1,), float32)


@case
def locate(make):
    x = make.random.integers(0, 9, (4, 300)).astype(float)
    x[1, [40, 200]], x[2] = nan, -inf
    yield make.backend.reduce.locate(MAX, make.of(x), 1)
    yield make.backend.reduce.locate(MAX, make.of(x).flip(1), 1)


@case(**{name: _ROWS[name] for name in ("short", "warp", "block", "columns")}, tall=_SPLIT_ROWS["tall"])
def scans(make, shape, axes):
    yield make.backend.scan.forward(SUM, make.of(make.random.random(shape)), axes[0])
    yield make.backend.scan.forward(PROD, make.of(np.exp(make.random.standard_normal(shape) / 20)), axes[0])


@case
def integer_scan(make):
    yield make.backend.scan.forward(SUM, make.integers(-(2**40), 2**40, 2, 9).flip(1), 1)


@case(ascending=(False,), descending=(True,))
def sorts(make, descending):
    x = make.random.integers(-5, 5, (150, 2)).astype(float)
    x[::17], x[5], x[6] = nan, inf, -0.0
    yield make.backend.sort.forward(make.of(x), 0, descending)
    yield make.backend.sort.forward(make.of(x), 1, descending)


# Indexing


@case
def gathers(make):
    gather = make.backend.gather.forward
    yield gather(make.normal(7, 5).transpose(), make.integers(-7, 7, 5, 9), 1, True)
    yield gather(make.normal(7, 40), make.integers(0, 7, 30, 1, dtype=uint8).broadcast_to((30, 40)), 0, False)


@case(lines=(6, float32), float32=(40, float32), float64=(40, float64), float16=(40, float16))
def scatters(make, count, dtype):
    index = make.integers(-3, 3, count, 9)
    x, source = (make.integers(-8, 8, size, 9, dtype=dtype) for size in (3, count))
    yield make.backend.gather.scatter_add(x, index, source, 0, True)


@case(lines=(6, float32), float32=(300, float32), float16=(40, float16), int64=(40, int64))
def puts(make, count, dtype):
    index = make.integers(-3, 4, count, 2)
    x, source = (make.integers(-99, 99, size, 2, dtype=dtype) for size in (6, count))
    for op in (formulas.LAST, MAX, MIN):
        yield make.backend.gather.put(op, x, index, source, 0, True)


@case
def puts_of_nans_and_zeros(make):
    source = np.resize([0.0, -0.0, -1, nan, 2, -nan], (40, 1)) * [1, 1]
    source[:, 0] = np.resize([0.0, -0.0], 40)
    yield make.backend.gather.put(MAX, make.of(np.zeros((3, 2))), make.integers(0, 3, 40, 2), make.of(source), 0, True)


@case(int32=(int32,), int64=(int64,), uint8=(uint8,))
def integer_scatters(make, dtype):
    source = make.integers(0, 200, 2, 40, dtype=dtype)
    yield make.backend.gather.backward(source, make.integers(0, 3, 2, 40, dtype=int32), (2, 3), 1, False)


# Products


@case(float32=(float32,), float64=(float64,), float16=(float16,), bfloat16=(bfloat16,))
def products(make, dtype):
    product = make.backend.matmul.forward
    yield product(make.normal(66, 19, dtype=dtype), make.normal(19, 70, dtype=dtype))
    yield product(make.normal(19, 5, dtype=dtype).transpose(), make.normal(32, 19, dtype=dtype).transpose())


@case
def product_layouts(make):
    product, normal = make.backend.matmul.forward, make.normal
    yield product(normal(3, 300), normal(300, 16))
    yield product(normal(2, 5, 3, 4).transpose(1, 2), normal(3, 4, 6).broadcast_to((2, 3, 4, 6)))
    yield product(normal(3, 5, 4), normal(4, 6).broadcast_to((3, 4, 6)))
    yield product(normal(5, 4).broadcast_to((2, 5, 4)), normal(2, 4, 6).flip(0))
    yield product(normal(5, 9).narrow(1, 1, 4, 2), normal(4, 20).narrow(1, 3, 16).flip(0))
    yield product(normal(1, 4).broadcast_to((5, 4)), normal(4, 1))
    yield product(normal(5, 1), normal(6, 1).transpose())
    yield product(normal(2, 0), normal(0, 3))
    yield product(normal(0, 2), normal(2, 3))


@case
def linear(make):
    x, weight, bias = make.normal(9, 20), make.normal(7, 20), make.normal(7).flip(0)
    yield from primitives.linear(make.backend, x, weight, bias, make.normal(9, 7))
    yield make.backend.matmul.forward(make.normal(2, 0), make.normal(0, 7), bias)


# Fused families


@case(**_ROWS)
def softmax(make, shape, axes):
    return primitives.softmax(make.backend, make.normal(*shape), make.normal(*shape), axes[0], shape[-1] % 2 == 1)


@case
def softmax_extremes(make):
    x = make.of([[-inf, -inf], [inf, 0], [0, -inf], [nan, 1], [1000, 999]])
    return [SOFTMAX.kernel(make.backend, (1, log), x) for log in (False, True)]


@case(ten=(10,), many=(300,))
def cross_entropy(make, classes):
    labels = make.integers(0, classes, 5).flip(0)
    return primitives.cross_entropy(make.backend, make.normal(5, classes), labels, make.normal(5))


@case(
    layer=((5, 40), (1,), (40,), True, float32),
    rms=((2, 300), (1,), None, False, float32),
    half=((5, 40), (1,), (40,), True, float16),
    batch=((4, 3, 5, 6), (0, 2, 3), (3, 1, 1), True, float32),
    features=((30, 12), (0,), (12,), True, float32),
    split=((3200, 8), (0,), (8,), True, float64),
)
def norms(make, shape, axes, weighted, center, dtype):
    x, grad = make.of(make.random.standard_normal(shape) + 3, dtype), make.normal(*shape, dtype=dtype)
    weight, bias = (make.normal(*weighted, dtype=dtype) if weighted else None for _ in range(2))
    return primitives.norm(make.backend, x, weight, bias, grad, axes, center, eps=1e-5)


@case(causal=(5, 7, False), blind=(7, 5, True))
def attention(make, queries, keys, masked):
    q, k, v = make.normal(2, queries, 4), make.normal(2, keys, 4), make.normal(2, keys, 3)
    mask = make.integers(0, 3, queries, keys, dtype=bool_) if masked else None
    bias, grad = make.normal(2, 1, keys) if masked else None, make.normal(2, queries, 3)
    return primitives.attention(make.backend, q, k, v, mask, bias, grad, True, 0.5, 0.25 if masked else 0.0)


_WINDOWS = {
    "plain": (Window((12, 14), (10, 12), (3, 3), (1, 1), (0, 0)), 3),
    "odd": (Window((7, 8), (4, 3), (3, 2), (2, 3), (1, 1), (1, 2)), 1),
}


@case(**_WINDOWS)
def convolution(make, window, batch):
    x = make.normal(batch, *window.image, 4).permute((0, 3, 1, 2))
    weight = make.normal(6, 2, *window.size)
    y = make.backend.conv.forward(x, weight, make.normal(6), window, 2)
    return [y, *make.backend.conv.backward(make.normal(*y.shape), x, weight, True, window, 2)]


@case(
    images=(Window((5, 6), (5, 6), (3, 3), (1, 1), (1, 1)), 5, 1, float32),
    bands=(Window((9, 30), (8, 29), (3, 2), (2, 1), (5, 0), (2, 1)), 2, 2, float32),
    half=(Window((6, 30), (6, 30), (3, 3), (1, 1), (1, 1)), 2, 2, float16),
)
def convolution_in_pieces(make, window, batch, channels, dtype):
    """Of whole numbers, whose sums a half holds exactly."""
    x, weight = (
        make.integers(-2, 3, *shape, dtype=dtype)
        for shape in [(batch, channels, *window.image), (3, channels, *window.size)]
    )
    y = make.backend.conv.forward(x, weight, None, window, 1)
    return [y, *make.backend.conv.backward(make.integers(-2, 3, *y.shape, dtype=dtype), x, weight, True, window, 1)]


@case(**_WINDOWS)
def depthwise(make, window, batch):
    x, weight = make.normal(batch, *window.image, 4).permute((0, 3, 1, 2)), make.normal(4, 1, *window.size).flip(3)
    y = make.backend.conv.forward(x, weight, make.normal(4) if batch > 1 else None, window, 4)
    return [y, *make.backend.conv.backward(make.normal(*y.shape), x, weight, True, window, 4)]


@case(**_WINDOWS)
def pooling(make, window, batch):
    shape = (batch, 3, *window.image)
    x = make.of(make.random.choice([-inf, -2, -1, nan], prod(shape), p=[0.5, 0.25, 0.23, 0.02]).reshape(shape))
    grad = make.normal(batch, 3, *window.output)
    y, winners = make.backend.max_pool.forward(x, window)
    yield y
    yield make.backend.max_pool.backward(grad, winners, window)
    yield make.backend.avg_pool.forward(make.normal(*shape).flip(3), window)
    yield make.backend.avg_pool.backward(grad, window)


@case
def empty_batches(make):
    backend, window = make.backend, _WINDOWS["odd"][0]
    x, weight = make.normal(0, 2, *window.image), make.normal(3, 2, *window.size)
    y = backend.conv.forward(x, weight, None, window, 1)
    yield from (y, *backend.conv.backward(y, x, weight, True, window, 1))
    yield backend.max_pool.forward(x, window)[0]
    yield SOFTMAX.kernel(backend, (1, False), make.normal(0, 3))
    yield CROSS_ENTROPY.kernel(backend, None, make.normal(0, 3), make.integers(0, 3, 0))
    yield backend.scan.forward(SUM, make.normal(2, 0), 1)
    yield backend.sort.forward(make.normal(2, 0), 1, False)
    yield backend.elementwise.map(COPY, (1.0,), (0,), float32)
