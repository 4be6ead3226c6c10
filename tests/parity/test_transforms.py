"""Gradients of gradients against PyTorch's."""

import runpy
from pathlib import Path

import typedtensor as tt
from tests.parity.harness import assert_same, to_torch, torch
from typedtensor import nn


def check_penalty(ours, theirs, penalty, points):
    theirs.load_state_dict({name: to_torch(x) for name, x in ours.state_dict().items()})
    x = to_torch(points).requires_grad_()
    (slope,) = torch.autograd.grad(theirs(x).sum(), x, create_graph=True)
    expected = (slope.flatten(1).norm(dim=1) - 1).square().mean()
    found = penalty(points)
    assert_same(found, expected, 1e-5)
    wanted = torch.autograd.grad(expected, list(theirs.parameters()), allow_unused=True, materialize_grads=True)
    for grad, other in zip(tt.grad(found, ours.parameters()), wanted, strict=True):
        assert_same(grad, other, 1e-5)


def test_the_examples_gradient_penalty():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "gradient_penalty.py"))
    t = torch.nn
    theirs = t.Sequential(t.Linear(2, 64), t.SiLU(), t.Linear(64, 64), t.SiLU(), t.Linear(64, 1))
    check_penalty(example["critic"], theirs, example["penalty"], tt.randn((16, 2)))


def test_the_penalty_of_a_convolutional_critic():
    def critic(nn):
        features = nn.Conv2d(2, 4, 3, 2, 1), nn.GroupNorm(2, 4), nn.GELU(), nn.MaxPool2d(2)
        return nn.Sequential(*features, nn.Flatten(), nn.LayerNorm(16), nn.Tanh(), nn.Linear(16, 1))

    ours = critic(nn)

    def penalty(x):
        return (tt.grad(ours(x.trace()).sum(), x).flatten(1).norm(1) - 1).square().mean()

    check_penalty(ours, critic(torch.nn), penalty, tt.randn((3, 2, 8, 8)))
