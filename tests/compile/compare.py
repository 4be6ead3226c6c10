"""Runs the same code in eager mode and compiled, and compares all that it gives."""

import numpy as np

import typedtensor as tt

TOLERANCE = {tt.float16: 2e-3, tt.bfloat16: 2e-2, tt.float32: 2e-5, tt.float64: 1e-11}


def assert_same(got, expected):
    assert type(got) is type(expected)
    if isinstance(expected, tt.Tensor):
        assert (got.shape, got.dtype, got.device, got.tape) == (
            expected.shape,
            expected.dtype,
            expected.device,
            expected.tape,
        )
        tolerance = TOLERANCE.get(got.dtype, 0)
        np.testing.assert_allclose(got.numpy(), expected.numpy(), rtol=tolerance, atol=tolerance)
    elif isinstance(expected, dict):
        assert list(got) == list(expected)
        assert_same(list(got.values()), list(expected.values()))
    elif isinstance(expected, list | tuple):
        for a, b in zip(got, expected, strict=True):
            assert_same(a, b)
    else:
        assert got == expected


class Counted:
    """`tt.compile`, and a count of how often the Python code ran."""

    def __init__(self):
        self.runs = 0

    def __call__(self, function):
        def counted(*args, **kwargs):
            self.runs += 1
            return function(*args, **kwargs)

        return tt.compile(counted)


def both_ways(scenario, captures=1):
    """Compare `scenario(compile)` with the same under a `compile` that does nothing. Results are read only at the end,
    so one that a later call overwrote would differ."""
    tt.manual_seed(0)
    expected = scenario(lambda function: function)
    tt.manual_seed(0)
    counted = Counted()
    got = scenario(counted)
    assert_same(got, expected)
    assert counted.runs == captures
    return got


def normal(*shape, device=None, dtype=tt.float32):
    return tt.randn(shape).astype(dtype).to(device or tt.Cpu())


def labels(count, classes, device=None):
    return tt.randint(0, classes, (count,)).to(device or tt.Cpu())


def programs(compiled):
    return [replay.program for signature in compiled._cache.signatures.values() for replay in signature.replays]
