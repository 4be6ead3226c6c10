"""Optimizers, schedules and clipping against PyTorch, step for step."""

import numpy as np
import pytest

import typedtensor as tt
from tests.parity.harness import assert_same, to_torch, torch
from typedtensor import nn, optim

CASES = [
    ("SGD", {}),
    ("SGD", {"lr": 0.1, "momentum": 0.9, "weight_decay": 0.1}),
    ("SGD", {"lr": 0.1, "momentum": 0.9, "dampening": 0.3}),
    ("SGD", {"lr": 0.1, "momentum": 0.8, "nesterov": True, "weight_decay": 0.01}),
    ("Adam", {}),
    ("Adam", {"lr": 0.1, "betas": (0.5, 0.9), "eps": 1e-2, "weight_decay": 0.1}),
    ("Adam", {"lr": 0.1, "betas": (0.0, 0.5), "amsgrad": True}),
    ("Adam", {"lr": 0.1, "weight_decay": 0.1, "decoupled_weight_decay": True}),
    ("AdamW", {}),
    ("AdamW", {"lr": 0.1, "weight_decay": 0.3}),
    ("RMSprop", {}),
    ("RMSprop", {"alpha": 0.9, "eps": 1e-2, "weight_decay": 0.1, "momentum": 0.5}),
    ("RMSprop", {"alpha": 0.8, "centered": True}),
    ("Adagrad", {}),
    ("Adagrad", {"lr": 0.1, "lr_decay": 0.2, "weight_decay": 0.1, "initial_accumulator_value": 0.5}),
    ("Adafactor", {}),
    ("Adafactor", {"lr": 0.5, "beta2_decay": -0.5, "eps": (1e-3, 0.1), "d": 1.5, "weight_decay": 0.1}),
]


def pairs(dtype):
    ours = [nn.parameter(tt.randn(shape, dtype=dtype)) for shape in [(5, 7), (7,), ()]]
    return ours, [to_torch(w).requires_grad_() for w in ours]


def run(ours, theirs, step_ours, step_theirs, tolerance=None):
    rng = np.random.default_rng(0)
    for step in range(12):
        # The last parameter misses some steps, so that its count falls behind.
        used = range(len(ours) - (step % 3 == 0))
        targets = [tt.tensor(rng.normal(size=w.shape), dtype=w.dtype) for w in ours]
        step_ours(sum((ours[n] - targets[n].trace()).square().sum() for n in used))
        for w in theirs:
            w.grad = None
        sum((theirs[n] - to_torch(targets[n])).square().sum() for n in used).backward()
        step_theirs()
        for w, twin in zip(ours, theirs, strict=True):
            assert_same(w, twin, tolerance, f"step {step}")


@pytest.mark.parametrize(("dtype", "tolerance"), [(tt.float32, 2e-6), (tt.float64, 1e-12)])
@pytest.mark.parametrize(("name", "settings"), CASES)
def test_steps(name, settings, dtype, tolerance):
    ours, theirs = pairs(dtype)
    optimizer, twin = getattr(optim, name)(ours, **settings), getattr(torch.optim, name)(theirs, **settings)
    run(ours, theirs, optimizer.backward_step, twin.step, tolerance)


@pytest.mark.parametrize(
    ("schedule", "make"),
    [
        (optim.StepDecay(3, 0.5), lambda twin: torch.optim.lr_scheduler.StepLR(twin, 3, 0.5)),
        (optim.CosineDecay(12), lambda twin: torch.optim.lr_scheduler.CosineAnnealingLR(twin, 12)),
        (optim.Warmup(5), lambda twin: torch.optim.lr_scheduler.LinearLR(twin, 1 / 5, total_iters=4)),
    ],
)
def test_schedules_and_groups(schedule, make):
    ours, theirs = pairs(tt.float64)
    groups = [ours[0], optim.Group(ours[1:], lr_scale=0.5, weight_decay=0.0)]
    optimizer = optim.AdamW(groups, lr=0.1, weight_decay=0.3, schedule=schedule)
    twin_groups = [{"params": theirs[:1]}, {"params": theirs[1:], "lr": 0.05, "weight_decay": 0.0}]
    twin = torch.optim.AdamW(twin_groups, lr=0.1, weight_decay=0.3)
    scheduler = make(twin)
    run(ours, theirs, optimizer.backward_step, lambda: (twin.step(), scheduler.step()))


@pytest.mark.parametrize(("kind", "limit"), [("norm", 14.0), ("value", 1.0)])
def test_clipping(kind, limit):
    ours, theirs = pairs(tt.float32)
    optimizer, twin = optim.SGD(ours, lr=0.1), torch.optim.SGD(theirs, lr=0.1)
    clip, clip_twin = getattr(tt.Gradients, f"clip_{kind}"), getattr(torch.nn.utils, f"clip_grad_{kind}_")
    run(
        ours,
        theirs,
        lambda loss: optimizer.step(clip(loss.backward(), limit, ours)),
        lambda: (clip_twin(theirs, limit), twin.step()),
    )


def test_the_dynamic_scale():
    (w, *_), (twin_w, *_) = pairs(tt.float32)
    optimizer = optim.Adam([w], lr=0.1, loss_scale=optim.DynamicScale(64.0, growth_interval=3))
    twin, scaler = torch.optim.Adam([twin_w], lr=0.1), torch.amp.GradScaler("cpu", 64.0, growth_interval=3)
    for step in range(16):
        factor = float("inf") if step in (0, 5, 6, 14) else 1.0
        optimizer.backward_step((w * w).sum() * factor)
        twin.zero_grad()
        scaler.scale((twin_w * twin_w).sum() * factor).backward()
        scaler.step(twin)
        scaler.update()
        assert_same(w, twin_w, 2e-6, f"step {step}")
        assert optimizer.loss_scale == scaler.get_scale()


@pytest.mark.parametrize("shape", [(5, 7), (9, 4)])
@pytest.mark.parametrize("settings", [{}, {"nesterov": False, "momentum": 0.5, "adjust_lr_fn": "match_rms_adamw"}])
def test_muon(shape, settings):
    ours = nn.parameter(tt.randn(shape))
    theirs, start, grad = to_torch(ours).requires_grad_(), ours.detach(), tt.randn((6, *shape))
    mine, other = optim.Muon([ours], lr=0.1, **settings), torch.optim.Muon([theirs], lr=0.1, **settings)
    for each in grad:
        mine.step(tt.Gradients({ours: each}))
        theirs.grad = to_torch(each)
        other.step()
    assert (ours - tt.tensor(theirs.detach().numpy())).norm() < 0.03 * (ours - start).norm()  # theirs is in bfloat16


def test_lbfgs():
    def loss(w):
        return (w * w).sum() + (w[1:] * w[:-1]).exp().sum()

    ours = nn.parameter(tt.randn((6,), dtype=tt.float64))
    theirs = to_torch(ours).requires_grad_()
    settings = {"lr": 0.5, "max_iter": 4, "history_size": 3}
    mine, other = optim.LBFGS([ours], **settings), torch.optim.LBFGS([theirs], **settings)

    def closure():
        other.zero_grad()
        loss(theirs).backward()
        return loss(theirs).detach()

    for _ in range(3):
        assert_same(mine.step(lambda: loss(ours)), other.step(closure), 1e-9)
        assert_same(ours, theirs, 1e-9)


def test_one_cycle_and_plateau():
    def made():
        return torch.optim.SGD([torch.ones(1, requires_grad=True)], lr=1.0)

    other = made()
    schedule = torch.optim.lr_scheduler.OneCycleLR(other, 1.0, total_steps=25, cycle_momentum=False)
    for step in range(25):
        assert optim.OneCycle(25)(step) == pytest.approx(other.param_groups[0]["lr"])
        other.step()
        schedule.step()
    for mode in ("min", "max"):
        other, ours = made(), optim.ReduceOnPlateau(mode, 0.5, 2, threshold=0.1, cooldown=1, floor=0.01)
        schedule = torch.optim.lr_scheduler.ReduceLROnPlateau(other, mode, 0.5, 2, 0.1, cooldown=1, min_lr=0.01)
        for value in np.random.default_rng(0).random(40):
            ours.report(value)
            schedule.step(value)
            assert ours(0) == other.param_groups[0]["lr"]
