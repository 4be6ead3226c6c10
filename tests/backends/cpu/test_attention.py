import numpy as np
import pytest

from tests.backends.primitives import attention
from typedtensor._dtypes import bool_, float16, float32, float64

from .buffers import agree, sample

# Batch, queries, keys, depth and width, on both sides of a vector, a block and a stretch of keys.
SIZES = [
    ((), 1, 1, 1, 1),
    ((2, 3), 40, 40, 32, 32),
    ((4,), 1, 70, 64, 5),
    ((2,), 3, 2, 17, 33),
    ((2,), 70, 3, 4, 9),
    ((1,), 135, 300, 7, 70),
    ((2, 1, 2), 300, 300, 8, 8),
    ((), 5, 9, 300, 2),
]


@pytest.mark.parametrize("dtype", [float16, float32, float64])
@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("extras", ["", "mask", "bias", "dropout", "mask bias dropout"])
def test_attention(dtype, causal, extras):
    rng = np.random.default_rng(0)
    for batch, queries, keys, depth, width in SIZES:
        sizes = [(queries, depth), (keys, depth), (keys, width), (queries, width)]
        q, k, v, grad = (sample(rng, (*batch, *size), dtype) for size in sizes)
        shapes = [(queries, keys), (*batch, 1, keys), (*batch, queries, keys)]
        mask = sample(rng, shapes[rng.integers(3)], bool_) if "mask" in extras else None
        bias = sample(rng, shapes[rng.integers(3)], dtype) if "bias" in extras else None
        scale = float(rng.choice([0.2, -0.1, 0.3]))
        agree(attention, q, k, v, mask, bias, grad, causal, scale, 0.3 * ("dropout" in extras), slack=10)
