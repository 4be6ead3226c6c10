"""Runs one function here and in PyTorch, and compares value, shape, dtype and gradient."""

import os

import numpy as np
import pytest

from tests.compare import as_tuple, assert_close, weights_for, with_gradients

# CI names torch in TYPEDTENSOR_REQUIRE, so that the comparison cannot be skipped there.
if "torch" in os.environ.get("TYPEDTENSOR_REQUIRE", "").split(","):
    import torch
else:
    torch = pytest.importorskip("torch", reason="the comparison with PyTorch needs `make test-slow`, which installs it")


def torch_dtype(dtype):
    return getattr(torch, dtype.__name__.rstrip("_"))


def to_torch(x):
    return torch.tensor(np.array(x.numpy())).to(torch_dtype(x.dtype))


def assert_same(actual, expected, tolerance=None, what=""):
    """A tensor of ours against one of PyTorch's."""
    assert torch_dtype(actual.dtype) == expected.dtype, what
    expected = expected.detach()
    assert_close(actual, (expected.double() if expected.is_floating_point() else expected).numpy(), tolerance, what)


def compare(ours, theirs, inputs, parameters=(), tolerance=None):
    """`parameters` are pairs of ours and theirs, which hold the same values and whose gradients are compared too."""
    outputs, grads = with_gradients(ours, inputs, [mine for mine, _ in parameters])
    twins = [to_torch(x).requires_grad_(x.dtype.kind == "float") for x in inputs]
    expected = as_tuple(theirs(*twins))
    for place, (y, wanted) in enumerate(zip(outputs, expected, strict=True)):
        assert_same(y, wanted, tolerance, f"output {place}")

    terms = [
        (y * torch.tensor(weights_for(y.shape, place), dtype=y.dtype)).sum()
        for place, y in enumerate(expected)
        if y.requires_grad
    ]
    if terms:
        sum(terms).backward()
    for place, (grad, twin) in enumerate(zip(grads, [*twins, *(other for _, other in parameters)], strict=True)):
        assert (grad is None) == (twin.grad is None), f"only one side has gradient {place}"
        if grad is not None:
            assert_same(grad, twin.grad, tolerance, f"gradient {place}")
