"""What the tests use to make inputs and to compare results."""

import numpy as np

import typedtensor as tt

TOLERANCE = {tt.float64: 1e-10, tt.float32: 2e-5, tt.float16: 4e-3, tt.bfloat16: 3e-2}


def assert_close(actual, expected, tolerance=None, what=""):
    """Equal shapes, and equal values: exactly for integers, and for floats to the dtype's precision."""
    if tolerance is None:
        tolerance = TOLERANCE.get(actual.dtype, 0)
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape, what
    if actual.dtype.kind != "f":
        np.testing.assert_array_equal(actual, expected, err_msg=what)
        return
    scale = max(1.0, float(np.abs(expected[np.isfinite(expected)]).max(initial=0)))
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance * scale, err_msg=what)


def as_tuple(result):
    return tuple(result) if isinstance(result, tuple | list) else (result,)


def weights_for(shape, place=0):
    """Fixed, uneven weights for an output, which every float dtype holds exactly."""
    return np.random.default_rng(place).integers(-8, 9, shape) / 8


def with_gradients(function, inputs, parameters=()):
    """The outputs of a traced call, and the gradient of their weighted sum for each float input and parameter."""
    outputs = as_tuple(function(*[x.trace() for x in inputs]))
    terms = [
        (y * tt.tensor(weights_for(y.shape, place), dtype=y.dtype, device=y.device)).sum()
        for place, y in enumerate(outputs)
        if y.dtype.kind == "float"
    ]
    grads = sum(terms[1:], terms[0]).backward() if terms else tt.Gradients()
    return outputs, [grads[x] if x in grads else None for x in (*inputs, *parameters)]  # noqa: SIM401


def strided(x):
    """The same values with the axes in reverse order in memory, every other place skipped and the last flipped."""
    if not x.shape:
        return tt.stack([x, x])[1]
    backwards = list(reversed(range(x.ndim)))
    spread = np.repeat(np.flip(x.numpy(), -1).transpose(backwards), 2, axis=-1)
    return tt.tensor(spread, dtype=x.dtype, device=x.device)[..., 1::2].permute(backwards).flip(-1)
