"""Every device against the reference, and darknet's update. tests/parity compares the rules with PyTorch."""

from math import inf, nan

import numpy as np
import pytest

import typedtensor as tt
from tests.compare import assert_close
from typedtensor import nn, optim
from typedtensor._devices import Reference

RULES = {
    "sgd": lambda ps: optim.SGD(ps, lr=0.1, momentum=0.9, weight_decay=0.1, nesterov=True),
    "adamw": lambda ps: optim.AdamW(ps, lr=0.1, amsgrad=True),
    "rmsprop": lambda ps: optim.RMSprop(ps, momentum=0.5, centered=True),
}


def step_with(optimizer, w, grad):
    optimizer.backward_step((w * tt.tensor(grad, dtype=w.dtype, device=w.device).trace()).sum())


@pytest.mark.parametrize("rule", RULES)
def test_devices_agree(device, rule):
    start, *grads = np.random.default_rng(0).normal(size=(6, 37))
    results = []
    for place in (device, Reference()):
        w = nn.parameter(tt.tensor(start, dtype=tt.float32, device=place))
        optimizer = RULES[rule]([w])
        for grad in grads:
            step_with(optimizer, w, grad)
        results.append(w)
    assert_close(*results)


def test_sgd_follows_darknets_recurrence(device):
    lr, momentum, decay, batch, scale, limit = 0.1, 0.9, 0.05, 4, 128.0, 1.0
    rng = np.random.default_rng(0)
    expected, u = rng.normal(size=37), np.zeros(37)
    w = nn.parameter(tt.tensor(expected, dtype=tt.float32, device=device))
    optimizer = optim.SGD([w], lr, momentum, weight_decay=decay, loss_scale=scale, weight_limit=limit)
    for _ in range(10):
        rows = rng.normal(size=(batch, 37))
        u -= scale * rows.sum(0)
        u -= decay * batch * scale * expected
        expected = np.clip(expected + lr / (batch * scale) * u, -limit, limit)
        u *= momentum
        step_with(optimizer, w, rows.mean(0))
        assert_close(w, expected)
    assert 0 < np.sum(np.abs(expected) == limit) < 37


def test_repairs_are_made_and_counted(device):
    w = nn.parameter(tt.tensor([[nan, 5.0, inf], [-inf, 5.0, 5.0]], device=device))
    optimizer = optim.SGD([w], lr=1.0, repair_gradients=True, repair_weights=True)
    step_with(optimizer, w, [[0, nan, 0], [1, -inf, 1]])
    assert_close(w, [[1, 5, 1 / 3], [1 / 4 - 1, 5, 4]])
    step_with(optimizer, w, [[inf, 0, 0], [0, 0, 0]])
    assert (optimizer.repaired_gradients, optimizer.repaired_weights) == (3, 3)


@pytest.mark.parametrize("make", [optim.SGD, optim.Adam, optim.AdamW, optim.RMSprop])
def test_darknets_options_work_on_every_optimizer_and_are_off_by_default(make):
    def after(**options):
        w = nn.parameter(tt.tensor([3.0, nan, 0.25], device=Reference()))
        step_with(make([w], lr=1e-9, **options), w, [1, 1, nan])
        return w

    assert_close(after(), [3, nan, nan])
    assert_close(after(weight_limit=2, repair_gradients=True, repair_weights=True), [2, 0.5, 0.25])


def test_a_weight_is_repaired_in_a_step_that_it_makes_overflow():
    w = nn.parameter(tt.tensor([1.0, nan], dtype=tt.float16, device=Reference()))
    optimizer = optim.SGD([w], lr=0.25, loss_scale=8, repair_weights=True)
    optimizer.backward_step((w * w).sum())
    assert (w.tolist(), optimizer.skipped_steps) == ([1, 0.5], 1)
    optimizer.backward_step((w * w).sum())
    assert w.tolist() == [0.5, 0.25]


def test_a_fixed_scale_with_repairs_skips_nothing():
    w = nn.parameter(tt.ones((2,), device=Reference()))
    optimizer = optim.SGD([w], lr=0.5, loss_scale=8, repair_gradients=True)
    step_with(optimizer, w, [1, inf])
    assert (w.tolist(), optimizer.skipped_steps, optimizer.repaired_gradients) == ([0.5, 1], 0, 1)


def test_centered_rmsprop_survives_a_steady_gradient():
    w = nn.parameter(tt.zeros((50,), device=Reference()))
    optimizer = optim.RMSprop([w], alpha=0.3, centered=True)
    for _ in range(40):
        step_with(optimizer, w, np.linspace(0.1, 3, 50))
    assert w.isfinite().all()


def test_momentum_dies_out_and_does_not_stick_at_a_subnormal():
    w = nn.parameter(tt.zeros((1,), device=Reference()))
    optimizer = optim.SGD([w], momentum=0.9)
    for grad in [1e-36] + [0.0] * 200:
        step_with(optimizer, w, [grad])
    assert optimizer.state_dict()["state.0.momentum_buffer"].item() == 0
