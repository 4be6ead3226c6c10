"""Makes the same buffer for the native back end and for the reference, and compares what they compute from it."""

import numpy as np

from typedtensor._backends.host import STORED_AS, decode, encode
from typedtensor._backends.reference import ReferenceBackend
from typedtensor._devices import Cpu
from typedtensor._dtypes import bfloat16, float16, float32, float64
from typedtensor._kernels.buffer import Buffer

NATIVE, REFERENCE = Cpu()._backend, ReferenceBackend()
FLOATS = (float16, bfloat16, float32, float64)
LAYOUTS = ("packed", "permuted", "gaps", "flipped", "broadcast")
TOLERANCE = {float16: 2e-3, bfloat16: 1.6e-2, float32: 2e-6, float64: 1e-13}


class Sample:
    """An array that `agree` gives to each back end as a buffer."""

    def __init__(self, values, dtype):
        self.array = values if values.dtype == STORED_AS[dtype] else encode(values, dtype)
        self.dtype = dtype

    def on(self, backend):
        return backend.memory.upload(self.array, self.dtype)


def sample(rng, shape, dtype=float32, layout=None, low=-9, high=9):
    """Random values in the given layout, or else in a random one. Integers lie in [low, high)."""
    layout = layout or rng.choice(LAYOUTS)
    steps = [int(rng.integers(1, 3)) if layout == "gaps" else 1 for _ in shape]
    order = rng.permutation(len(shape)) if layout == "permuted" else np.arange(len(shape))
    sizes = [
        min(size, 1) if layout == "broadcast" and rng.random() < 0.5 else size * step
        for size, step in zip(shape, steps, strict=True)
    ]
    stored = [sizes[axis] for axis in order]
    if dtype.kind == "float":
        values = rng.standard_normal(stored)
    else:
        values = rng.integers(0, 2, stored) if dtype.kind == "bool" else rng.integers(low, high, stored)
    array = encode(np.asarray(values), dtype).transpose(np.argsort(order))
    if layout == "flipped":
        steps = [int(rng.choice([1, -1])) for _ in shape]
    return Sample(np.broadcast_to(array[(*[slice(None, None, step) for step in steps], ...)], shape), dtype)


def values_of(backend, x):
    return decode(backend.memory.download(x), x.dtype)


def results(backend, function, arguments):
    found = function(backend, *[x.on(backend) if isinstance(x, Sample) else x for x in arguments])
    return [found] if isinstance(found, Buffer) else list(found)


def agree(function, *arguments, slack=1):
    """Assert that function(backend, *arguments) is the same on both, up to rounding at the results' scale."""
    pairs = zip(results(NATIVE, function, arguments), results(REFERENCE, function, arguments), strict=True)
    for place, (ours, theirs) in enumerate(pairs):
        if theirs is None:
            assert ours is None
            continue
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        found, wanted = values_of(NATIVE, ours), values_of(REFERENCE, theirs)
        if ours.dtype.kind != "float" or not slack:
            np.testing.assert_array_equal(found, wanted, err_msg=f"result {place}")
            continue
        tolerance = TOLERANCE[ours.dtype] * slack
        scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
        np.testing.assert_allclose(found, wanted, rtol=tolerance, atol=tolerance * scale, err_msg=f"result {place}")
