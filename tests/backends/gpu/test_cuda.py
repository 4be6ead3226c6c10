"""The CUDA runtime's own logic, on the stand-in for CuPy."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import typedtensor as tt
from tests.backends.gpu.cases import Maker, check, values_of
from tests.backends.gpu.shim import CudaShim, cuda_module, stand_in
from typedtensor._backends.gpu import GpuBackend
from typedtensor._dtypes import bfloat16, float16, float32, float64, uint8
from typedtensor._errors import DeviceError
from typedtensor._kernels.formulas import MULTIPLY

pytestmark = pytest.mark.usefixtures("shim_state")
cublas = stand_in.cublas


def open_shim(ordinal=0):
    return GpuBackend(cuda_module().CudaRuntime(ordinal))


def test_a_second_device_is_used_without_becoming_current():
    open_shim(0)
    check(open_shim(1), "linear")  # the stand-in refuses memory, kernels and handles of another device
    assert stand_in.runtime.getDevice() == 0


def test_work_on_a_second_device_alone_starts_no_context_on_the_first(shim_state):
    shim_state.contexts = frozenset()
    with ThreadPoolExecutor(1) as new_thread:
        new_thread.submit(lambda: check(open_shim(1), "linear")).result()
    assert shim_state.contexts == {1}


def test_an_ordinal_that_is_not_there():
    with pytest.raises(DeviceError, match="there is no cuda:2: this machine has cuda:0, cuda:1"):
        open_shim(2)


def test_a_driver_without_a_gpu(shim_state):
    shim_state.devices = 0
    with pytest.raises(DeviceError, match=r"finds no GPU.*CUDA_VISIBLE_DEVICES"):
        open_shim()


def test_a_card_older_than_nvrtc(shim_state):
    shim_state.capability = (7, 0)
    with pytest.raises(DeviceError, match=r"sm_70\) is older than sm_75.*cupy-cuda12x"):
        open_shim()


def test_a_card_newer_than_nvrtc_gets_ptx(shim_state):
    shim_state.capability = (12, 1)
    backend = open_shim()
    assert values_of(backend, backend.full((1,), 2, float32)).tolist() == [2]


def test_missing_libraries_are_named(monkeypatch):
    class WithoutCublas:
        alloc = None

        @property
        def cublas(self):
            raise ImportError("libcublas.so.13")

    def fail():
        raise RuntimeError("libnvrtc.so.13")

    monkeypatch.setattr(stand_in.cupy, "cuda", WithoutCublas())
    with pytest.raises(DeviceError, match=r"no cuBLAS library: `pip install 'cupy-cuda13x\[ctk\]'`"):
        open_shim()
    monkeypatch.setattr(stand_in.nvrtc, "getSupportedArchs", fail)
    with pytest.raises(DeviceError, match="no NVRTC library"):
        open_shim()


def test_a_full_pool_is_a_memory_error_until_something_is_freed(shim_state):
    shim_state.total = 100 << 20
    backend = open_shim()
    held = backend.memory.empty((15 << 20,), float32)
    with pytest.raises(MemoryError, match=r"cuda:0 is out of memory.*62,914,560 bytes"):
        backend.memory.empty(held.shape, float32)
    del held
    assert backend.memory.empty((15 << 20,), float32).size == 15 << 20


@pytest.mark.parametrize("purpose", ["the kernel tt_elementwise", "the workspace of a matrix product"])
def test_what_the_pool_holds_is_given_to_the_driver_and_to_cublas(shim_state, purpose):
    backend = open_shim(1)
    x = Maker(backend).of([[2.0]])

    def square():
        return backend.map(MULTIPLY.value, x, x) if "kernel" in purpose else backend.matmul.forward(x, x)

    shim_state.spare_memory = "nobody"
    with pytest.raises(MemoryError, match=f"cuda:1 is out of memory: there is no room for {purpose}"):
        square()
    shim_state.spare_memory = "pool"
    assert values_of(backend, square()).item() == 4


@pytest.mark.parametrize("flip_a", [False, True])
@pytest.mark.parametrize("flip_b", [False, True])
def test_cublas_reads_transposed_and_sliced_batches_where_they_lie(shim_state, flip_a, flip_b):
    backend = open_shim()
    make = Maker(backend)
    a = make.normal(3, 8, 8).narrow(1, 1, 4).narrow(2, 2, 4)
    b = make.normal(3, 6, 4).transpose() if flip_b else make.normal(3, 4, 6)
    a = a.transpose() if flip_a else a
    y = backend.matmul.forward(a, b)
    assert shim_state.last_gemm.batch == 3
    assert (b.memory.ptr, a.memory.ptr + 4 * a.offset) == (shim_state.last_gemm.A, shim_state.last_gemm.B)
    np.testing.assert_allclose(values_of(backend, y), values_of(backend, a) @ values_of(backend, b), atol=1e-5)


def test_tf32_is_off_until_allowed_and_touches_only_float32(shim_state, monkeypatch):
    device = CudaShim(0)

    def computed_in(dtype):
        x = Maker(device._backend).normal(2, 2, dtype=dtype)
        device._backend.matmul.forward(x, x)
        return shim_state.last_gemm.compute

    assert not device.allow_tf32
    assert computed_in(float32) == cublas.CUBLAS_COMPUTE_32F
    monkeypatch.setattr(device, "allow_tf32", True)
    assert computed_in(float32) == cublas.CUBLAS_COMPUTE_32F_FAST_TF32
    assert computed_in(float64) == cublas.CUBLAS_COMPUTE_64F
    assert computed_in(float16) == computed_in(bfloat16) == cublas.CUBLAS_COMPUTE_32F
    with pytest.raises(TypeError, match="True or False"):
        device.allow_tf32 = "no"


def test_bfloat16_products_before_ampere_use_our_own_kernel(shim_state):
    shim_state.capability, shim_state.last_gemm = (7, 5), None
    check(open_shim(), "products-bfloat16")
    assert shim_state.last_gemm is None


def test_autocast_asks_for_tensor_cores_both_ways(shim_state):
    x = tt.ones((2, 2), device=CudaShim(0))
    for dtype, wanted in [
        (bfloat16, cublas.CUBLAS_COMPUTE_32F_FAST_16BF),
        (float16, cublas.CUBLAS_COMPUTE_32F_FAST_16F),
    ]:
        with tt.autocast(dtype):
            loss = (x.trace() @ x).sum()
        assert shim_state.last_gemm.compute == wanted
        x @ x
        assert shim_state.last_gemm.compute == cublas.CUBLAS_COMPUTE_32F
        loss.backward()
        assert shim_state.last_gemm.compute == wanted


@pytest.mark.parametrize(
    ("built_for", "driver", "capability", "words"),
    [
        (12090, 12040, (9, 0), "built for CUDA 12 but has loaded the NVRTC of CUDA 13, and the driver runs CUDA 12"),
        (12090, 13000, (7, 0), "built for CUDA 12 but has loaded the NVRTC of CUDA 13, and the card is sm_70"),
        (13000, 12040, (9, 0), "built for CUDA 13, but the driver runs CUDA 12"),
    ],
)
def test_an_nvrtc_of_another_cuda_is_named(shim_state, built_for, driver, capability, words):
    shim_state.built_for, shim_state.driver, shim_state.capability = built_for, driver, capability
    with pytest.raises(DeviceError, match=words) as caught:
        open_shim()
    assert ("cupy-cuda12x" in str(caught.value)) == (built_for == 13000)


def test_a_newer_nvrtc_that_suits_the_driver_and_the_card_is_used(shim_state):
    shim_state.built_for = 12090
    check(open_shim(), "linear")


@pytest.mark.parametrize("size", [3, 100_000])
def test_an_upload_does_not_wait_and_the_array_may_change(shim_state, size):
    backend, array = open_shim(1), np.zeros(size, np.float32)
    shim_state.under_way, before, uploaded = [], shim_state.waited_until, []
    for value in range(3):
        array[:] = value
        uploaded.append(backend.memory.upload(array, float32))
    assert shim_state.waited_until == before
    assert len(shim_state.under_way) == (3 if size == 3 else 6)  # a large one passes through the other stream's memory
    assert [set(values_of(backend, x)) for x in uploaded] == [{0}, {1}, {2}]


def test_uploads_hold_a_bounded_amount_of_pinned_memory(shim_state):
    backend, array = open_shim(), np.ones(100 << 20, np.uint8)
    shim_state.under_way = []
    for _ in range(4):
        backend.memory.upload(array, uint8)
        assert sum(len(memory._bytes) for memory in stand_in._pinned.values()) < 256 << 20
