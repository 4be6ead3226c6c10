"""Random shapes and layouts, since planning has more branches than a list of cases can cover."""

import numpy as np
import pytest

from tests.backends.gpu.cases import Maker, values_of
from typedtensor._backends.reference import ReferenceBackend
from typedtensor._core.primitives.norm import NORM
from typedtensor._core.primitives.softmax import SOFTMAX
from typedtensor._dtypes import int64
from typedtensor._kernels.formulas import ADD, MAX, SUM
from typedtensor._kernels.fused import Normalization

SIZES = (1, 1, 2, 3, 4, 8, 17, 32, 70)


def scrambled(make, shape, high=8, dtype=None):
    """Small whole numbers, which sum exactly, as a view with permuted, sliced, flipped and repeated axes."""
    random = make.random
    order = random.permutation(len(shape)) if random.random() < 0.5 else np.arange(len(shape))
    ways = random.choice(["plain", "cut", "step", "flip", "repeat"], len(shape), p=[0.6, 0.1, 0.1, 0.1, 0.1])
    room = [
        {"cut": size + 1, "step": 2 * size, "repeat": 1}.get(way, size) for size, way in zip(shape, ways, strict=True)
    ]
    values = random.integers(0, high, [room[axis] for axis in order])
    x = (make.of(values, dtype) if dtype else make.of(values)).permute(np.argsort(order).tolist())
    for axis, (size, way) in enumerate(zip(shape, ways, strict=True)):
        if way in ("cut", "step"):
            x = x.narrow(axis, 1, size, 2 if way == "step" else 1)
        elif way == "flip":
            x = x.flip(axis)
    return x.broadcast_to(shape)


def results(make, seed):
    make.random = random = np.random.default_rng(seed)
    shape = tuple(random.choice(SIZES, random.integers(1, 5)).tolist())
    while np.prod(shape) > 6000:
        shape = shape[1:]
    axis = int(random.integers(len(shape)))
    axes = tuple(other for other in range(len(shape)) if other == axis or random.random() < 0.3)
    backend, x = make.backend, scrambled(make, shape)
    index = scrambled(make, shape, shape[axis], int64)
    yield backend.map(ADD.value, x, scrambled(make, shape))
    yield backend.sum(x, axes)
    yield backend.reduce.locate(MAX, x, axis)
    yield backend.scan.forward(SUM, x, axis)
    yield backend.sort.forward(x, axis, False)
    yield backend.gather.forward(x, index, axis, False)
    yield backend.gather.scatter_add(x, index, scrambled(make, shape), axis, False)
    yield SOFTMAX.kernel(backend, (axis, False), x)
    yield NORM.kernel(backend, Normalization(axes, 0.1, True), x, None, None)[0]
    if len(shape) > 1:
        yield backend.matmul.forward(x, scrambled(make, (*shape[:-2], shape[-1], int(random.choice(SIZES)))))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(40))
def test_a_random_layout(backend, seed):
    reference = ReferenceBackend()
    for got, wanted in zip(results(Maker(backend), seed), results(Maker(reference), seed), strict=True):
        np.testing.assert_allclose(values_of(backend, got), values_of(reference, wanted), rtol=1e-5, atol=1e-5)
