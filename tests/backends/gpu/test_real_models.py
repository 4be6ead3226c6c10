"""The eight models of benchmarks/models, with their smallest batches."""

from functools import cache

import pytest

import typedtensor as tt
from benchmarks.models.definitions import MODELS, Size
from benchmarks.models.steps import prepare
from tests.backends.gpu.needs import if_present
from tests.devices import open_device


def losses(model, contender, device):
    step = prepare(model, contender, Size(0.002, dropout=0), device, tt.get_num_threads(), lr=1e-4)
    return [step().item() for _ in range(2)]


@cache
def on_the_cpu(model):
    return losses(model, "eager", "cpu")


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("name", ["opencl", "cuda-shim", *if_present("cuda")])
def test_losses_agree_with_the_cpu(name, model, monkeypatch):
    devices = {"cpu": tt.Cpu(), name: open_device(name)}
    monkeypatch.setattr(tt, "device", devices.get)
    (first, second), wanted = losses(model, "compiled", name), on_the_cpu(model)
    assert first == pytest.approx(wanted[0], rel=1e-4)
    assert first - second == pytest.approx(wanted[0] - wanted[1], rel=0.02)  # which only right gradients give
