"""Memory shared with PyTorch and JAX."""

import numpy as np
import pytest

import typedtensor as tt
from tests.parity.harness import torch, torch_dtype
from typedtensor._dtypes import DTYPES


@pytest.mark.parametrize("dtype", DTYPES)
def test_pytorch_both_ways_without_a_copy(dtype):
    theirs = torch.tensor([[0, 1, 1], [1, 0, 1]]).to(torch_dtype(dtype)).T
    ours = tt.from_dlpack(theirs)
    assert (ours.dtype, ours.tolist()) == (dtype, theirs.tolist())
    back = torch.from_dlpack(ours)
    assert (back.dtype, back.tolist(), back.data_ptr()) == (theirs.dtype, theirs.tolist(), theirs.data_ptr())


def test_views_that_pytorch_cannot_hold_are_copied():
    x = tt.arange(6).reshape(2, 3)
    for view in (x.flip(1), x[:, ::2], x[0].broadcast_to((2, 3)), x[0, 0], x[:0]):
        assert torch.from_dlpack(view).tolist() == view.tolist()


def test_an_exported_parameter_is_a_snapshot():
    w = tt.nn.parameter(tt.ones((2,)))
    exported = torch.from_dlpack(w)
    w.assign(w * 2)
    assert exported.tolist() == [1, 1]


@pytest.mark.parametrize("dtype", [tt.float32, tt.bfloat16, tt.int32])
def test_jax_both_ways(dtype):
    jnp = pytest.importorskip("jax.numpy")
    ours = tt.arange(6, dtype=dtype).reshape(2, 3)
    theirs = jnp.from_dlpack(ours)
    assert (theirs.dtype.name, theirs.tolist()) == (dtype.__name__, ours.tolist())
    for back in (tt.from_dlpack(theirs), tt.tensor(theirs), tt.from_numpy(np.asarray(theirs))):
        assert (back.dtype, back.tolist()) == (dtype, ours.tolist())


@pytest.mark.parametrize("dtype", [tt.float32, tt.float16, tt.bfloat16, tt.int32, tt.bool_])
def test_jax_converts_a_tensor_when_asked_and_only_then(dtype):
    jnp = pytest.importorskip("jax.numpy")
    x = tt.tensor([[1, 0, 1]], dtype=dtype)
    for theirs in (jnp.asarray(x), jnp.array(x), jnp.asarray([x])[0]):
        assert (theirs.dtype, theirs.tolist()) == (x.numpy().dtype, x.tolist())
    with pytest.raises(TypeError):
        jnp.ones(3) + x.trace()
