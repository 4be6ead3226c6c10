"""A whole model on a GPU device."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import typedtensor as tt
from tests.backends.gpu.needs import if_present, need
from tests.data.whole_mnist import whole_mnist
from tests.devices import open_device
from typedtensor import nn, optim


@pytest.fixture(params=["opencl", *if_present("cuda"), pytest.param("cuda-shim", marks=pytest.mark.slow)])
def gpu(request):
    return open_device(request.param)


def trainer(device):
    """A model with convolution, running statistics and dropout, and a function that trains it one step."""
    tt.manual_seed(1)
    layers = [nn.Conv2d(1, 4, 3, bias=False), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()]
    model = nn.Sequential(*layers, nn.Dropout(0.25), nn.Linear(36, 3)).to(device)
    optimizer = optim.Adam(model.parameters(), lr=0.01)
    images, labels = tt.rand((8, 1, 8, 8), device=device), tt.tensor([0, 1, 2, 0, 1, 2, 0, 1], device=device)

    def step():
        loss = nn.cross_entropy(model(images.trace()), labels)
        optimizer.backward_step(loss)
        return loss.detach()

    return model, optimizer, step


def test_training_gives_the_references_weights_and_statistics(gpu):
    states = []
    for device in (gpu, open_device("reference")):
        model, _, step = trainer(device)
        losses = [step().item() for _ in range(5)]
        assert {value.device for value in model.state_dict().values()} == {device}
        states.append([losses, *(value.numpy() for value in model.state_dict().values())])
    for got, wanted in zip(*states, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-3, atol=1e-5)


def test_a_training_step_copies_no_tensor_and_never_empties_the_queue(gpu, monkeypatch):
    _, _, step = trainer(gpu)
    first = step()

    def refuse(*arguments):
        raise AssertionError("the step went to the host")

    with monkeypatch.context() as patch:
        for method in ("read", "write", "synchronize"):
            patch.setattr(gpu._backend.runtime, method, refuse)
        losses = [step() for _ in range(20)]
        with pytest.raises(AssertionError, match="went to the host"):
            first.item()
    assert losses[-1].item() < first.item()


def embedder(device):
    tt.manual_seed(1)
    model = nn.Sequential(nn.Embedding(5, 4), nn.Linear(4, 3)).to(device)
    optimizer = optim.Adam(model.parameters(), lr=0.01)

    def step(tokens, labels, classes):
        targets = classes.one_hot(3)
        logits = model(tokens.trace())
        optimizer.backward_step(nn.cross_entropy(logits, labels) + (logits * targets).sum())

    def state():
        return [x.tolist() for x in (*model.state_dict().values(), *optimizer.state_dict().values())]

    return step, state, [tt.tensor([0, 2], device=device) for _ in range(3)]


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("wrong", [0, 1, 2])
def test_a_bad_index_is_raised_by_the_step_which_changes_nothing(gpu, compiled, wrong):
    step, state, batch = embedder(gpu)
    step = tt.compile(step) if compiled else step
    step(*batch)
    before = state()
    with pytest.raises(IndexError, match="index 7 is out of range"):
        step(*batch[:wrong], tt.tensor([0, 7], device=gpu), *batch[wrong + 1 :])
    assert state() == before
    step(*batch)
    assert state() != before


def test_a_step_waits_once_and_only_for_its_forward_pass(gpu, monkeypatch):
    step, _, batch = embedder(gpu)
    step(*batch)
    runtime, waits, peeks = gpu._backend.runtime, [], []

    def peek(memory):
        peeks.append(number := len(peeks))
        return lambda: waits.append(number)

    monkeypatch.setattr(runtime, "peek", peek)
    monkeypatch.setattr(runtime, "read", None)
    step(*batch)
    assert (peeks, waits) == ([0, 1, 2], [2])  # one_hot, the embedding and the loss, but not the embedding's gradient


def test_optimizer_state_goes_to_the_host_and_back(gpu):
    losses = []
    for moves in (False, True):
        _, optimizer, step = trainer(gpu)
        step()
        if moves:
            optimizer.move_state(tt.Cpu())
            assert {value.device for value in optimizer.state_dict().values()} == {tt.Cpu()}
            optimizer.move_state(gpu)
        losses.append([step().item() for _ in range(3)])
    assert losses[0] == losses[1]


def test_a_gradient_comes_back_across_devices(gpu):
    x = tt.tensor([1.0, 2.0, 3.0])
    there = x.trace().to(gpu)
    grads = ((there * there).to(tt.Cpu()) * x).sum().backward()
    assert (grads[x].device, grads[x].tolist()) == (tt.Cpu(), [2, 8, 18])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["opencl", *if_present("cuda")])
def test_the_example_learns_the_whole_of_mnist(name):
    need(name)
    pytest.importorskip("tqdm")
    command = [sys.executable, "examples/mnist.py", "--device", name, "--data", whole_mnist(), "--epochs", "3"]
    root = Path(__file__).parents[3]
    done = subprocess.run(command, cwd=root, env=os.environ | {"PYTHONPATH": str(root)}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    assert float(re.findall(r"test accuracy ([0-9.]+)%", done.stdout)[-1]) >= 97
