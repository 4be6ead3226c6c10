import math

import numpy as np
import pytest

from typedtensor._backends.cpu.backend import CpuBackend
from typedtensor._dtypes import DTYPES, bfloat16, bool_, float16, float32, float64, int32, int64, uint8
from typedtensor._kernels import expr, formulas
from typedtensor._kernels.expr import POSITION, Formula
from typedtensor._kernels.formulas import ADD, COPY, DROPOUT

from .buffers import LAYOUTS, NATIVE, Sample, agree, sample, values_of

SHAPES = [
    (),
    (1,),
    (0, 3),
    (7,),
    (3000,),
    (300, 10),
    (70, 130),
    (3, 1100),
    (2, 3, 4, 5),
    (3, 33, 2, 40),
    (300, 700),
    (90, 2, 3),
    (64, 132),
]
SPECIAL = np.array(
    [0.0, -0.0, 1, -1, 0.5, 2.5, -3.5, 1e-40, -1e-45, 1e-20, 88.5, 200, -200, 3e38, np.inf, -np.inf, np.nan]
)
NUMBERED = Formula(lambda x: x + POSITION)


@pytest.mark.parametrize("dtype", DTYPES)
def test_any_layout(dtype):
    rng = np.random.default_rng(0)
    for shape in SHAPES:
        for layout in LAYOUTS:
            a, b = sample(rng, shape, dtype, layout), sample(rng, shape[rng.integers(2) :], dtype)
            agree(lambda backend, a, b: backend.map(ADD.value, a, b), a, b, slack=0)


def test_positions_are_row_major_in_any_layout():
    rng = np.random.default_rng(0)
    for shape in SHAPES:
        for layout in LAYOUTS:
            agree(lambda backend, x: backend.map(NUMBERED, x), sample(rng, shape, int64, layout))
            x = sample(rng, shape, float32, layout)
            agree(lambda backend, x: backend.map(DROPOUT.value, x, -(2**62) + 5, 0.25, 2.0), x, slack=0)


@pytest.mark.parametrize("dtype", [float16, float32, uint8])
def test_writes_in_place_and_only_inside_a_view(dtype):
    swap = Formula(lambda a, b: (b, a + b))

    def update(backend, a, b):
        a, b = backend.copy(a), backend.copy(b)
        views = (a.narrow(1, 1, 70, 2), b.transpose().narrow(1, 3, 70).flip(0))
        backend.elementwise.write(swap, views, views)
        return a, b

    rng = np.random.default_rng(0)
    agree(update, sample(rng, (90, 150), dtype), sample(rng, (80, 90), dtype), slack=0)


@pytest.mark.parametrize("source", DTYPES)
def test_casts(source):
    values = Sample(np.concatenate([SPECIAL, [65519, 65520, 6e-8, 2**31, 255.9]]), source)
    if source.kind != "float":
        values = sample(np.random.default_rng(0), (99,), source, low=-70000, high=70000)

    def cast_to_all(backend, x):
        outputs = [backend.memory.empty(x.shape, dtype) for dtype in DTYPES]
        backend.elementwise.write(Formula(lambda x: (x,) * len(DTYPES)), (x,), outputs)
        return outputs

    agree(cast_to_all, values, slack=0)


@pytest.mark.parametrize("half", [float16, bfloat16])
def test_every_half_and_every_tie_between_two(half):
    every = Sample(np.arange(65536, dtype=np.uint16).view(np.float16 if half is float16 else np.uint16), half)
    agree(lambda backend, x: backend.cast(x, float32), every, slack=0)
    wide = values_of(NATIVE, every.on(NATIVE))
    with np.errstate(invalid="ignore"):
        ties = wide[:-1] / 2 + wide[1:] / 2
        around = np.concatenate([wide, ties, np.nextafter(ties, np.float32(0)), np.nextafter(ties, ties * np.inf)])
    agree(lambda backend, x: backend.cast(x, half), Sample(around, float32), slack=0)


@pytest.mark.parametrize("dtype", [float32, float64, int32, int64, uint8])
def test_arithmetic_at_the_edges(dtype):
    ops = ["SUBTRACT", "MULTIPLY", "FLOOR_DIVIDE", "MODULO", "POWER", "MAXIMUM", "MINIMUM", "LESS", "EQUAL"]
    together = Formula(lambda a, b: tuple(getattr(formulas, op).value(a, b)[0] for op in ops))
    edges = SPECIAL if dtype.kind == "float" else np.array([*formulas.limits(dtype), 0, 1, -1, 2, -7, 100])

    def run(backend, a, b):
        outputs = [backend.memory.empty((len(edges),) * 2, dtype) for _ in ops]
        backend.elementwise.write(together, (a, b), outputs)
        return outputs

    agree(run, Sample(edges[:, None], dtype), Sample(edges, dtype))


@pytest.mark.parametrize("name", expr.FLOAT_FUNCTIONS)
def test_float32_functions_are_within_three_ulp(name):
    rng = np.random.default_rng(0)
    any_bits = rng.integers(0, 2**32, 50_000, dtype=np.uint32).view(np.float32)
    usual = [rng.uniform(-limit, limit, 30_000) for limit in (1.5, 6, 110)]
    # The float that is nearest to a multiple of pi / 2, and those on both sides of each range in `shifted_sine`.
    angles = [16367173 * 2.0**72, *np.outer(2.0 ** np.array([50, 76, 102, 127]), rng.uniform(0.5, 1.99, 2000)).flat]
    x = np.concatenate([any_bits, *usual, np.arange(2000) * np.pi / 2, angles, SPECIAL], dtype=np.float32)
    found = values_of(NATIVE, NATIVE.map(Formula(getattr(expr, name)), Sample(x, float32).on(NATIVE)))
    with np.errstate(all="ignore"):
        exact = (np.vectorize(math.erf) if name == "erf" else getattr(np, name))(x.astype(np.float64))
        rounded = exact.astype(np.float32)
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(found[~finite], rounded[~finite])
    np.testing.assert_array_equal(np.signbit(found[finite]), np.signbit(rounded[finite]))
    ulps = np.abs(found[finite] - exact[finite]) / np.spacing(np.abs(rounded[finite]))
    assert ulps.max() <= 3, x[finite][ulps.argmax()]


@pytest.mark.parametrize("name", ["exp", "expm1", "log", "log1p", "tanh"])
def test_float64_functions_are_within_three_ulp(name):
    rng = np.random.default_rng(0)
    usual = [rng.uniform(-limit, limit, 30_000) for limit in (1.5, 45, 750)]
    x = np.concatenate([np.frombuffer(rng.bytes(400_000)), *usual, SPECIAL, [5e-324, 709.78, 1.79e308]])
    found = values_of(NATIVE, NATIVE.map(Formula(getattr(expr, name)), Sample(x, float64).on(NATIVE)))
    with np.errstate(all="ignore"):
        np.testing.assert_array_max_ulp(found, getattr(np, name)(x), 3)


def test_float32_powers_and_remainders_of_any_two_numbers():
    rng = np.random.default_rng(0)
    any_bits = np.frombuffer(rng.bytes(1200), np.float32)
    values = np.concatenate([any_bits, rng.uniform(-3, 3, 200), np.arange(-20, 20), SPECIAL], dtype=np.float32)
    a, b = np.meshgrid(values, values)
    power, rest, quotient = (
        values_of(NATIVE, NATIVE.map(op.value, Sample(a, float32).on(NATIVE), Sample(b, float32).on(NATIVE)))
        for op in (formulas.POWER, formulas.MODULO, formulas.FLOOR_DIVIDE)
    )
    with np.errstate(all="ignore"):
        exact = np.power(a.astype(np.float64), b.astype(np.float64))
        rounded, is_number = exact.astype(np.float32), ~np.isnan(exact)
        np.testing.assert_array_max_ulp(power, rounded, 1)
        np.testing.assert_array_equal(power[rounded == exact], exact[rounded == exact])
        np.testing.assert_array_equal(np.signbit(power[is_number]), np.signbit(exact[is_number]))
        np.testing.assert_array_equal(rest, a % b)
        np.testing.assert_array_max_ulp(quotient, a // b, 2)


def test_a_result_keeps_its_operands_layout():
    x = NATIVE.full((2, 5, 6, 3), 1, float32).permute((0, 3, 1, 2))
    assert NATIVE.map(ADD.value, x, 1).strides == x.strides


def test_numbers_alone_fill_a_buffer():
    for value, dtype in [(2**62 + 1, int64), (True, bool_), (-0.0, float32), (1e300, float64)]:
        agree(
            lambda backend, value, dtype: backend.elementwise.map(COPY, (value,), (3, 5), dtype), value, dtype, slack=0
        )


def test_repeated_launches_do_what_plain_launches_do():
    plain, rng = CpuBackend(), np.random.default_rng(0)
    for _ in range(3000):  # more layouts than the launch cache keeps recordings of
        shape = tuple(rng.integers(0, 9, rng.integers(0, 5)).tolist())
        x = sample(rng, shape).on(NATIVE)
        other = [2, 2.5, x.flip(0) if shape and shape[0] else x][rng.integers(3)]
        ours, theirs = NATIVE.map(ADD.value, x, other), plain.map(ADD.value, x, other)
        assert (ours.strides, ours.packed) == (theirs.strides, theirs.packed)
        assert values_of(NATIVE, ours).tobytes() == values_of(plain, theirs).tobytes()


def test_a_formula_with_very_many_operands():
    total = Formula(lambda *terms: sum(terms[1:], terms[0]), 90)
    rng = np.random.default_rng(0)
    for _ in range(2):
        agree(lambda backend, *terms: backend.map(total, *terms), *[sample(rng, (2, 3, 2, 5)) for _ in range(90)])
