"""Launches and memory, counted on OpenCL. The kernels are planned as usual, and neither built nor run."""

import weakref
from collections import Counter

import pytest

import typedtensor as tt
from benchmarks.contenders.with_typedtensor import prepare
from benchmarks.workloads import WORKLOADS, Problem
from tests.backends.gpu.needs import need
from typedtensor import nn, optim
from typedtensor._backends.gpu import GpuBackend
from typedtensor._backends.gpu.runtime import Hardware


class Meter:
    """Takes the place of a runtime's kernels and memory."""

    class Memory:
        pass

    def __init__(self, runtime):
        self.launches, self.held, self.peak = Counter(), 0, 0
        runtime.build = lambda name, source, threads: lambda *launch: self.launches.update([name])
        runtime.allocate, runtime.write = self.allocate, lambda memory, array: None
        runtime.peek, runtime.read = lambda memory: int, lambda memory, start, array: array.fill(0)

    def allocate(self, size):
        self.held += size
        self.peak = max(self.peak, self.held)
        weakref.finalize(memory := self.Memory(), lambda: setattr(self, "held", self.held - size))
        return memory


@pytest.fixture(params=[Hardware(2, block=64, serial=True), Hardware(16)], ids=["processor", "gpu"])
def metered(request):
    need("opencl")
    from typedtensor._backends.gpu.opencl import OpenCLRuntime

    class Metered(tt.OpenCL):
        def _open(self):
            runtime = OpenCLRuntime(0)
            runtime.hardware, self.meter = request.param, Meter(runtime)
            return GpuBackend(runtime)

    return Metered()


def launches_of(step, device):
    step()
    device.meter.launches.clear()
    step()
    return device.meter.launches


def test_a_compiled_step_of_the_gpt_takes_few_launches(metered, monkeypatch):
    """With a launch for each op, it takes 309 as planned for a processor and 247 for a GPU."""
    monkeypatch.setattr(tt, "device", lambda name: metered)
    step = prepare(WORKLOADS["W5"], Problem(WORKLOADS["W5"]), "", tt.get_num_threads(), compiled=True)
    assert launches_of(step, metered).total() <= (309 if metered._backend.runtime.hardware.serial else 247) // 2


@pytest.mark.parametrize("compiled", [False, True])
def test_sixty_parameters_update_in_a_few_launches(metered, compiled):
    weights = [nn.parameter(tt.zeros((size,), device=metered)) for size in (8, 100, 1 << 16) * 20]
    optimizer = optim.AdamW(weights, lr=0.1)
    grads = tt.concat(weights, 0).square().sum().backward()

    def step():
        optimizer.step(grads)

    assert launches_of(tt.compile(step) if compiled else step, metered).total() <= 6  # of 12, in 1 KiB of arguments


def peak_of(function, device, *shapes):
    """Of a forward and a backward pass, with the inputs."""
    before = device.meter.peak = device.meter.held
    function(*[tt.ones(shape, device=device).trace() for shape in shapes]).sum().backward()
    return device.meter.peak - before


@pytest.mark.parametrize("options", [{}, {"causal": True, "dropout_p": 0.1}])
def test_the_memory_of_attention_is_linear_in_the_length(metered, options):
    def attend(q, k, v):
        return nn.scaled_dot_product_attention(q, k, v, **options)

    short, long = (peak_of(attend, metered, *[(1, 8, length, 64)] * 3) for length in (2048, 4096))
    assert long < 2.5 * short


@pytest.mark.parametrize("images", [(256, 32, 64, 64), (1, 32, 1024, 1024)])
@pytest.mark.parametrize("groups", [1, 32])
def test_a_convolution_does_not_unfold_its_whole_input(metered, images, groups):
    """The windows of these 128 MiB would be 25 times that."""

    def convolve(x, weight):
        return x.conv2d(weight, padding=2, groups=groups)

    assert peak_of(convolve, metered, images, (32, 32 // groups, 5, 5)) < 4.5 * (128 << 20)
    assert any("matmul" in name for name in metered.meter.launches) == (groups == 1)
