"""The optimizers and helpers that are more than a formula of one element."""

import math

import pytest

import typedtensor as tt
from tests.compare import assert_close
from typedtensor import nn, optim
from typedtensor._devices import Reference

KINDS = pytest.mark.parametrize("kind", [optim.Adagrad, optim.Adafactor, optim.Muon])


def made(kind, device, dtype=tt.float32, **options):
    tt.manual_seed(0)
    model = nn.Sequential(nn.Conv1d(2, 3, 2, bias=False), nn.Linear(3, 5, bias=False)).astype(dtype).to(device)
    optimizer, x = kind(model.parameters(), lr=0.05, **options), tt.randn((4, 2, 4), device=device).astype(dtype)
    return model, optimizer, lambda factor=1.0: optimizer.backward_step((model(x.trace()) - 1).square().mean() * factor)


@KINDS
def test_every_device_and_mode_agree_and_resume(kind, device, tmp_path):
    (expected, _, step), (model, optimizer, first) = made(kind, Reference()), made(kind, device)
    for _ in range(4):
        step()
    first(), first()
    tt.save(tmp_path / "run", model, optimizer)
    model, optimizer, second = made(kind, device)
    tt.load(tmp_path / "run", model, optimizer)
    second = tt.compile(second)
    second(), second()
    for found, wanted in zip(model.parameters(), expected.parameters(), strict=True):
        assert_close(found, wanted, 1e-4)


@KINDS
def test_a_skipped_step_leaves_the_state(kind):
    model, optimizer, step = made(kind, tt.Cpu(), tt.float16, loss_scale=8.0)
    step()
    before = {name: x.tolist() for name, x in optimizer.state_dict().items() if name.startswith("state")}
    step(math.inf)
    assert {name: optimizer.state_dict()[name].tolist() for name in before} == before
    step()
    assert optimizer.skipped_steps == 1 and all(x.isfinite().all() for x in model.parameters())


def test_adafactor_remembers_rows_and_columns_and_muon_refuses_a_vector():
    layer = nn.Linear(100, 50)
    assert sum(x.size for x in optim.Adafactor([layer.weight]).state_dict().values()) < 160
    with pytest.raises(ValueError, match="Give the rest to an AdamW"):
        optim.Muon(layer.parameters())


@pytest.mark.parametrize("start", [[-1.2, 1.0], [5.0, -3.0, 0.5, 8.0]])
def test_lbfgs_finds_the_bottom_of_a_curved_valley(start, device):
    w, calls = nn.parameter(tt.tensor(start, dtype=tt.float64, device=device)), []

    def valley():
        calls.append(1)
        return (100 * (w[1:] - w[:-1].square()).square() + (1 - w[:-1]).square()).sum()

    optim.LBFGS([w], max_iter=200, tolerance_change=1e-14, line_search_fn="strong_wolfe").step(valley)
    assert w.tolist() == pytest.approx([1] * len(start), abs=1e-4) and len(calls) < 150


def test_lbfgs_backs_away_from_nan_and_undoes_a_step_that_raises():
    w = nn.parameter(tt.tensor([0.5]))
    optim.LBFGS([w], lr=50, max_eval=60, line_search_fn="strong_wolfe").step(lambda: (10 * w - w.log()).sum())
    assert w.item() == pytest.approx(0.1, abs=1e-3)
    before, losses = w.tolist(), [lambda: (w - 3).square().sum()] * 2
    with pytest.raises(IndexError):
        optim.LBFGS([w], lr=0.1).step(lambda: losses.pop()())
    assert w.tolist() == before


@pytest.mark.parametrize("mode", [lambda f: f, tt.compile], ids=["eager", "compiled"])
@pytest.mark.parametrize("dtype", [tt.float32, tt.bfloat16])
def test_a_moving_average_moves_by_shares_that_a_half_cannot_hold(mode, dtype, device, tmp_path):
    model = nn.BatchNorm1d(1).astype(dtype).to(device)
    average = optim.MovingAverage(model, 0.999)
    model.weight.assign(model.weight * 2)
    model.running_mean.assign(model.running_mean + 7)
    for _ in range(2):
        update = mode(average.update)
        for _ in range(50):
            update(model)
        tt.save(tmp_path / "average", average)
        average = optim.MovingAverage(model, 0.999)
        tt.load(tmp_path / "average", average)
    assert average.model.weight.item() == pytest.approx(2 - 0.999**100, abs=4e-3)
    assert average.model.running_mean.item() == 7
    with pytest.raises(tt.ShapeError, match=r"differs .* in bias"):
        average.update(nn.BatchNorm1d(2))


def test_a_plateau_resumes_and_reaches_a_compiled_step(tmp_path):
    def made():
        layer, plateau = nn.Linear(1, 1, bias=False), optim.ReduceOnPlateau(factor=0.5, patience=1)
        optimizer = optim.SGD(layer.parameters(), lr=1, schedule=optim.Warmup(1, then=plateau))
        return layer, optimizer, plateau, tt.compile(lambda: optimizer.backward_step(layer.weight.sum()))

    layer, optimizer, plateau, step = made()
    step()
    for value in (1.0, tt.tensor(1.0)):
        plateau.report(value)
    tt.save(tmp_path / "run", layer, optimizer)
    layer, optimizer, plateau, step = made()
    tt.load(tmp_path / "run", layer, optimizer)
    step()
    plateau.report(math.nan)
    before = layer.weight.item()
    step()
    assert before - layer.weight.item() == pytest.approx(0.5)
