"""DLPack on a GPU: CUDA memory is shared, and OpenCL memory goes through the host."""

import gc
from types import SimpleNamespace

import numpy as np
import pytest

import typedtensor as tt
from tests.backends.gpu.needs import if_present
from tests.backends.gpu.shim import stand_in, take_over_dlpack
from tests.devices import open_device


@pytest.fixture(params=["cuda-shim", *if_present("cuda")])
def gpu(request, monkeypatch):
    device = open_device(request.param)
    if request.param == "cuda":
        return SimpleNamespace(device=device, cupy=pytest.importorskip("cupy"))
    take_over_dlpack(monkeypatch)
    return SimpleNamespace(device=device, cupy=stand_in.cupy)


def address(x):
    return x._data.memory.ptr + x._data.offset * x.dtype.itemsize


def as_foreign(x):
    return SimpleNamespace(__dlpack__=x.__dlpack__, __dlpack_device__=x.__dlpack_device__)


def test_cupy_gets_the_same_memory(gpu):
    x = tt.zeros((4, 3), device=gpu.device)[1:].T
    assert x.__dlpack_device__() == (2, 0)
    array = gpu.cupy.from_dlpack(x)
    assert (array.data.ptr, array.shape, array.strides) == (address(x), (3, 3), (4, 12))


@pytest.mark.parametrize("dtype", [tt.float32, tt.bfloat16, tt.float16, tt.int64, tt.bool_])
def test_a_round_trip_shares_memory_and_keeps_it_alive(gpu, dtype):
    x = tt.tensor([[1, 0, 1], [0, 0, 1]], dtype=dtype, device=gpu.device).T
    y = tt.from_dlpack(as_foreign(x))
    assert (y.dtype, y.device, address(y)) == (dtype, gpu.device, address(x))
    del x
    gc.collect()
    assert y.tolist() == [[1, 0], [0, 0], [1, 1]]


def test_memory_that_starts_off_a_vector_boundary_is_not_loaded_as_vectors(gpu):
    x = tt.tensor(np.arange(20_001, dtype=np.float32), device=gpu.device)
    y = tt.from_dlpack(as_foreign(x[1:]))
    assert (y._data.memory.ptr % 16, y._data.offset % 4) == (0, 1)
    np.testing.assert_array_equal((y + y).numpy(), 2 * np.arange(1, 20_001))


def test_a_true_that_is_not_the_byte_1(gpu):
    memory = tt.tensor([255, 0, 1], dtype=tt.uint8, device=gpu.device)._data.memory
    assert tt.from_dlpack(gpu.cupy.ndarray((3,), np.dtype(bool), memory, (1,))).sum().item() == 2


def test_an_empty_tensor(gpu):
    assert tt.from_dlpack(as_foreign(tt.zeros((2, 0), device=gpu.device))).shape == (2, 0)


def test_a_dtype_that_tensors_lack(gpu):
    memory = tt.zeros((2,), device=gpu.device)._data.memory
    with pytest.raises(tt.DTypeError, match="no dtype for uint16"):
        tt.from_dlpack(gpu.cupy.ndarray((4,), np.uint16, memory, (2,)))


def test_a_parameter_is_copied(gpu):
    weight = tt.nn.parameter(tt.ones((3,), device=gpu.device))
    assert gpu.cupy.from_dlpack(weight).data.ptr != address(weight)
    with pytest.raises(BufferError, match="without a copy"):
        weight.__dlpack__(copy=False)


def test_a_bad_index_is_raised_before_a_result_is_handed_over(gpu):
    y = tt.ones((3,), device=gpu.device).take(tt.tensor([3], device=gpu.device), 0)
    with pytest.raises(IndexError):
        y.__dlpack__()


def test_the_host_gets_a_copy_on_request(gpu):
    x = tt.tensor([1.0, 2.0], device=gpu.device)
    assert np.from_dlpack(x, device="cpu").tolist() == [1, 2]
    with pytest.raises(BufferError, match="cannot be exported to DLPack device"):
        x.__dlpack__(dl_device=(2, 7))


def test_page_locked_memory_is_shared_as_the_hosts():
    array = np.arange(3)
    x = tt.from_dlpack(SimpleNamespace(__dlpack__=array.__dlpack__, __dlpack_device__=lambda: (3, 0)))
    assert x.device == tt.Cpu()
    assert np.shares_memory(x.numpy(), array)


def test_opencl_exports_a_copy_on_the_host():
    x = tt.tensor([1.0, 2.0], device=open_device("opencl"))
    assert np.from_dlpack(x).tolist() == [1, 2]
    with pytest.raises(BufferError, match="without a copy"):
        x.__dlpack__(copy=False)
