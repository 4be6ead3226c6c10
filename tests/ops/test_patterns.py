"""`rearrange` against the einops package on NumPy's arrays, and that package on tensors."""

import einops
import numpy as np
import pytest

import typedtensor as tt
from typedtensor._rules.patterns import transformed

ARRAY = np.arange(2 * 4 * 6, dtype=np.float32).reshape(2, 4, 6)


@pytest.mark.parametrize(
    ("pattern", "sizes"),
    [
        ("b t (h d) -> b h t d", {"h": 3}),
        ("b (t u) (n h d) -> n (b h) d (u t)", {"n": 3, "h": 2, "u": 2}),
        ("b ... -> (...) b", {}),
        ("... d -> d () ... 1", {"d": 6}),
        ("a b c ... -> (c b a) ...", {}),
        ("a (b 1) c->a(c b)", {}),
    ],
)
def test_rearrange_gives_what_einops_does(pattern, sizes, device):
    wanted = einops.rearrange(ARRAY, pattern, **sizes)
    x = tt.tensor(ARRAY, device=device)
    np.testing.assert_array_equal(x.rearrange(pattern, **sizes).numpy(), wanted)
    np.testing.assert_array_equal(einops.rearrange(x, pattern, **sizes).numpy(), wanted)


@pytest.mark.parametrize(
    ("name", "arguments", "sizes"),
    [
        *[("reduce", ("b (t 2) d -> d 1 t", how), {}) for how in ("sum", "mean", "max", "min", "prod")],
        ("reduce", ("b ... -> b", "sum"), {}),
        ("repeat", ("b t d -> (r b) 2 t (d 3)",), {"r": 2}),
    ],
)
def test_einops_works_on_tensors_and_the_rule_knows_the_shape(name, arguments, sizes):
    wanted = getattr(einops, name)(ARRAY, *arguments, **sizes)
    np.testing.assert_allclose(getattr(einops, name)(tt.tensor(ARRAY), *arguments, **sizes).numpy(), wanted, rtol=1e-6)
    assert transformed(name, ARRAY.shape, arguments[0], **sizes) == wanted.shape


def test_gradients_pass_through_einops():
    def mixed(x):
        packed, shapes = einops.pack([x, einops.rearrange([x[:, 0], x[:, 1]], "n b d -> b n d")], "b * d")
        first, second = einops.unpack(packed, shapes, "b * d")
        return einops.einsum(first, second, "batch i d, batch j d -> i j").rearrange("i j -> (j i)")

    tt.testing.check_gradients(mixed, tt.tensor(ARRAY / 48, dtype=tt.float64))


@pytest.mark.parametrize(
    ("pattern", "sizes", "words"),
    [
        ("a b c", {}, "it needs one ->"),
        ("a b -> b a", {}, "its left side has 2 axes, but (2, 4, 6) has 3"),
        ("a a c -> a c", {}, "a stands twice"),
        ("a b c -> a b", {}, "c is only on the left"),
        ("a b c -> a b c 2", {}, "2 is only on the right"),
        ("a b (c d) -> a b c d", {}, "c and d share an axis"),
        ("a b (c d) -> a b c d", {"c": 4}, "(c d) must be a multiple of 4"),
        ("a b c -> a b c", {"c": 5}, "(c) must be 5"),
        ("a b c -> a b c", {"e": 5}, "it has no axis e"),
        ("a (b (c)) -> a b c", {}, "cannot be nested"),
        ("a (...) -> a ...", {}, "cannot be in brackets"),
        ("a b c- -> a b c-", {}, "c- is neither a name nor a size"),
        ("a b (c d) -> a b c d", {"c": 1.5}, "c must be an int"),
        (None, {}, "must be a string"),
    ],
)
def test_a_bad_pattern_is_refused(pattern, sizes, words):
    with pytest.raises(tt.ShapeError) as caught:
        tt.tensor(ARRAY).rearrange(pattern, **sizes)
    assert words in str(caught.value)
