"""The algebra agrees with arithmetic on the numbers that its symbols stand for."""

import operator
import random

import pytest

from typedtensor._rules import dims
from typedtensor._rules.dims import UNKNOWN, Symbol, Undecided, at_most, differ, divide, symbol

A, B, C = map(symbol, "ABC")


def expression(rng, values, depth):
    """A random dim and its value."""
    if depth == 0:
        name = rng.choice([*values, None])
        number = rng.randint(1, 6)
        return (number, number) if name is None else (symbol(name), values[name])
    (a, a_value), (b, b_value) = expression(rng, values, depth - 1), expression(rng, values, rng.randrange(depth))
    combine = rng.choice([operator.add, operator.sub, operator.mul] + [operator.floordiv] * (b_value > 0))
    return combine(a, b), combine(a_value, b_value)


def test_symbols_compute_what_numbers_do():
    rng = random.Random(0)
    for _ in range(1500):
        values = {name: rng.randint(1, 12) for name in "ABC"}
        size, expected = expression(rng, values, 3)
        assert dims.substitute(size, {Symbol(name): value for name, value in values.items()}) == expected, size


def test_equal_dims_have_one_form():
    assert (A + B) * (A - B) == A * A - B * B
    assert A + 1 - A == 1
    assert (A - 2) // 2 + 1 == A // 2
    assert A // 2 // 2 == A // 4
    assert 4 * A * B // (2 * B) == 2 * A
    assert divide((A + 1) * (B + 2), A + 1) == B + 2


def test_symbols_differ_unless_they_agree_when_they_divide_evenly():
    assert differ(A, B) and differ(A, 3) and differ(A, A + 1) and differ(A // 2, A)
    assert differ((A - 1) // 2, A // 2)
    assert not differ(B * (A // B), A)
    assert not differ((A + 1) // 2, A // 2)
    assert not differ(A, UNKNOWN)


def test_an_exact_quotient_cancels_and_notes_what_it_assumes():
    with dims.noting_assumptions() as assumed:
        assert divide(A, 3) * 3 == A
    assert assumed == [("multiple", A, 3)]
    assert divide(512, 7) is None
    assert divide(3 * A, 2 * A) is None


def test_an_order_is_claimed_only_when_certain():
    assert at_most(1, A) and at_most(A // 2, A) and at_most(A, A * B) and at_most(A // B, A)
    assert not at_most(2, A) and not at_most(A, B) and not at_most(UNKNOWN, A)


@pytest.mark.parametrize("use", [bool, operator.index, lambda size: size < 3, lambda size: size % 2])
def test_a_symbol_never_passes_for_a_number(use):
    for size in (A, UNKNOWN):
        with pytest.raises(Undecided):
            use(size)


def test_dims_print_as_they_would_be_written():
    assert (
        dims.show((3 * A, A * B + 1, (A + 1) // 2, divide(A, B), C - 1, UNKNOWN))
        == "(3*A, A*B+1, (A+1)//2, A/B, C-1, ?)"
    )
