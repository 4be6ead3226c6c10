"""Launches, and the errors that a device meets."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from tests.backends.gpu.cases import Maker, values_of
from tests.backends.gpu.needs import need
from tests.backends.gpu.targets import runtime_of
from typedtensor._backends.gpu import GpuBackend
from typedtensor._dtypes import bool_, float32, float64, int64
from typedtensor._errors import DeviceError, DTypeError
from typedtensor._kernels.formulas import ADD, LESS, MULTIPLY, SUM

BAD_INDICES = {
    "gather": lambda make, index: make.backend.gather.forward(make.normal(3), index, 0, True),
    "scatter": lambda make, index: make.backend.gather.backward(make.normal(2), index, (3,), 0, True),
    "label": lambda make, index: make.backend.cross_entropy.forward(make.normal(2, 3), index, None),
}


@pytest.mark.parametrize("bad", [3, -4, 2**32, -(2**63)])
@pytest.mark.parametrize("op", BAD_INDICES)
def test_a_bad_index_is_raised_once_when_a_result_is_read(backend, op, bad):
    make = Maker(backend)
    result = BAD_INDICES[op](make, make.of([0, bad], int64))
    with pytest.raises(IndexError, match=f"index {bad} is out of range for an axis of size 3"):
        backend.memory.download(result)
    assert np.isfinite(values_of(backend, BAD_INDICES[op](make, make.of([0, 2], int64)))).all()


def test_a_bad_index_is_raised_by_synchronize(backend):
    make = Maker(backend)
    backend.gather.forward(make.normal(0), make.of([0], int64), 0, True)
    with pytest.raises(IndexError, match="index 0 is out of range for an axis of size 0"):
        backend.memory.synchronize()


def test_the_device_works_after_running_out_of_memory(backend):
    for size in (2**45, 2**70):
        with pytest.raises(MemoryError, match=rf":0 is out of memory: a float32 tensor of shape \({size},\) needs"):
            backend.memory.empty((size,), float32)
    assert values_of(backend, backend.full((2,), 3, float32)).tolist() == [3, 3]


@pytest.mark.parametrize("step", ["allocation", "copy", "launch"])
def test_opencl_gives_up_its_pool_when_the_driver_finds_no_memory(monkeypatch, step):
    """PoCL has the host's memory, so the refusal of a GPU's driver is played here."""
    need("opencl")
    import pyopencl as cl

    runtime = runtime_of("opencl")
    backend, refusal = GpuBackend(runtime), SimpleNamespace(always=False, count=0)

    def refusing(function):
        def call(*arguments, **options):
            if refusal.always or runtime._pool.held_blocks:
                refusal.count += 1
                raise cl.MemoryError("MEM_OBJECT_ALLOCATION_FAILURE")
            return function(*arguments, **options)

        return call

    def refusing_kernel(*arguments, make=cl.Kernel):
        kernel = make(*arguments)
        launch = refusing(kernel)
        launch.num_args, launch.set_scalar_arg_dtypes = kernel.num_args, kernel.set_scalar_arg_dtypes
        return launch

    if step == "allocation":
        runtime._largest = 20  # which makes the result too large for the pool
        runtime._allocator = refusing(runtime._allocator)
    elif step == "copy":
        monkeypatch.setattr(cl, "enqueue_copy", refusing(cl.enqueue_copy))
    else:
        monkeypatch.setattr(cl, "Kernel", refusing_kernel)

    runtime._pool.allocate(1 << 16)  # and dropped, so that the pool holds it
    assert values_of(backend, backend.full((4,), 3, float32)).tolist() == [3] * 4
    assert refusal.count == 1
    refusal.always = True
    with pytest.raises(MemoryError, match="opencl:0 is out of memory"):
        values_of(backend, backend.full((4,), 3, float32))


def test_new_small_shapes_and_layouts_build_no_kernel(backend, monkeypatch):
    make = Maker(backend)
    backend.map(ADD.value, make.normal(2), make.normal(2))
    monkeypatch.setattr(backend.runtime, "build", None)
    x, y = make.normal(3, 4, 5), make.normal(5, 1).transpose()
    np.testing.assert_array_equal(
        values_of(backend, backend.map(ADD.value, x.flip(1), y)), values_of(backend, x)[:, ::-1] + values_of(backend, y)
    )


def test_a_plan_keeps_no_memory_alive(shim_state):
    backend = GpuBackend(runtime_of("cuda-shim"))
    gc.disable()
    try:
        x = Maker(backend).normal(3, 3)
        y = backend.matmul.forward(backend.map(ADD.value, x, x), x)
        references = [weakref.ref(x.memory.mem), weakref.ref(y.memory.mem)]
        del x, y
        assert [reference() for reference in references] == [None, None]
    finally:
        gc.enable()


def test_threads_share_a_kernel(backend):
    def count(step):
        x = backend.full((4,), 0, float32)
        for _ in range(200):
            x = backend.map(ADD.value, x, step)
        return values_of(backend, x).tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(count, range(4))) == [[200 * step] * 4 for step in range(4)]


def test_a_device_without_doubles_says_so_and_does_the_rest():
    need("opencl")
    runtime = runtime_of("opencl")
    runtime.hardware = runtime.hardware._replace(has_float64=False, has_wide_atomics=False)
    make = Maker(GpuBackend(runtime))
    with pytest.raises(DTypeError, match="opencl:0 has no float64"):
        make.normal(2, dtype=float64)
    with pytest.raises(DTypeError, match="computes in float64"):
        make.backend.map(LESS.value, make.of([1], int64), 0.5, dtype=bool_)
    halved = make.backend.map(MULTIPLY.value, make.of([1, 2, 3]), 0.5)
    assert values_of(make.backend, make.backend.scan.forward(SUM, halved, 0)).tolist() == [0.5, 1.5, 3]


def test_a_kernel_that_does_not_build_is_named_with_the_compilers_words(backend):
    with pytest.raises(DeviceError, match=r"(?s)cannot build.*tt_broken.*no_such_type"):
        backend.runtime.build("tt_broken", "no_such_type x;", 32)
