"""What only a real card can settle. The stand-in runs what it can too, which checks the tests themselves."""

import numpy as np
import pytest

import typedtensor as tt
from tests.backends.gpu.needs import if_present
from tests.devices import open_device

on_cuda = pytest.mark.parametrize("name", [*if_present("cuda"), "cuda-shim"])
on_a_card = pytest.mark.parametrize("name", ["cuda"])


def small_integers(*shape):
    """Their products are exact in every float dtype, in any order of summing."""
    return np.random.default_rng(0).integers(-2, 3, shape).astype(np.float32)


@on_cuda
@pytest.mark.parametrize("dtype", [tt.float32, tt.float16, tt.bfloat16])
def test_a_batch_of_more_products_than_a_grid_has_layers(name, dtype):
    values = small_integers(70_000, 2, 3)
    x = tt.tensor(values, dtype=dtype, device=open_device(name))
    np.testing.assert_array_equal((x @ x.transpose(1, 2)).astype(tt.float32).numpy(), values @ values.mT)


@on_cuda
@pytest.mark.parametrize("dtype", [tt.float32, tt.float16, tt.bfloat16])
def test_products_whose_sizes_suit_tensor_cores_and_whose_addresses_do_not(name, dtype):
    values = small_integers(3, 64, 72)
    x = tt.tensor(values, dtype=dtype, device=open_device(name))
    product = x[:, :, 1:33] @ x[:, :32, 3:67]
    np.testing.assert_array_equal(product.astype(tt.float32).numpy(), values[:, :, 1:33] @ values[:, :32, 3:67])


@on_cuda
def test_float32_products_keep_every_bit_unless_tf32_is_allowed(name, monkeypatch):
    device, fine = open_device(name), 1 + 2**-20
    x, identity = tt.full((512, 512), fine, device=device), tt.eye(512, device=device)
    assert np.unique((x @ identity).numpy()).tolist() == [fine]
    if device._backend.runtime._capability >= 80:
        monkeypatch.setattr(device, "allow_tf32", True)
        assert np.unique((x @ identity).numpy()).tolist() == [1]


@on_cuda
def test_the_card_works_after_the_driver_has_refused_an_allocation(name):
    device = open_device(name)
    everything = device._backend.runtime._total  # of which some is always in use
    with pytest.raises(MemoryError, match="cuda:0 is out of memory"):
        device._backend.memory.empty((everything,), tt.uint8)
    x = tt.ones((2, 2), device=device)
    assert (x @ x).tolist() == [[2, 2], [2, 2]]


@on_a_card
def test_kernels_products_and_copies_all_follow_the_current_stream(name):
    device, cupy = open_device(name), pytest.importorskip("cupy")
    device.synchronize()
    with cupy.cuda.Stream(non_blocking=True):
        x = tt.tensor(np.ones((2048, 2048), np.float32), device=device)
        for _ in range(8):
            x = (x @ x) / 2048
        assert np.unique(x.numpy()).tolist() == [1]


@on_a_card
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_pytorch_on_another_stream_waits_for_a_shared_result_and_is_waited_for(name, dtype):
    device, torch = open_device(name), pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    x = tt.ones((4096, 4096), dtype=getattr(tt, dtype), device=device)
    with torch.cuda.stream(torch.cuda.Stream()):
        theirs = torch.from_dlpack(x @ x)
        ours = tt.from_dlpack(theirs @ theirs)
    assert ours.dtype is x.dtype
    assert np.unique(ours.astype(tt.float32).numpy()).tolist() == [4096**3]
