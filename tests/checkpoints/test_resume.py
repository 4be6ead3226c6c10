"""What a checkpoint holds, and that training goes on from it as if it had never stopped."""

from pathlib import Path

import numpy as np
import pytest

import typedtensor as tt
from tests.checkpoints.models import Holder, everything, snapshot, train_everything
from tests.compare import assert_close
from typedtensor import nn, optim
from typedtensor._devices import Reference
from typedtensor._dtypes import DTYPES


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.safetensors"


def test_adam_resumes(device, path):
    def start():
        model = Holder(w=nn.parameter(tt.tensor(1.0, device=device)))
        return model, optim.Adam(model.parameters(), lr=0.5)

    (model, optimizer), (resumed, its_optimizer) = start(), start()
    for _ in range(2):
        optimizer.backward_step(model.w * model.w)
    assert model.w.item() == pytest.approx(0.033910, abs=1e-6)
    tt.save(path, model, optimizer)
    tt.load(path, resumed, its_optimizer)
    optimizer.backward_step(model.w * model.w)
    its_optimizer.backward_step(resumed.w * resumed.w)
    assert resumed.w.item() == model.w.item() == pytest.approx(-0.335905, abs=1e-6)


@pytest.mark.parametrize("dtype", [tt.float32, tt.float16])
def test_a_resumed_run_is_bit_identical(path, dtype):
    def start(seed):
        tt.manual_seed(seed)
        layers = [nn.Linear(4, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout(0.3), nn.Linear(8, 2)]
        model = nn.Sequential(*layers).astype(dtype)
        scale = optim.DynamicScale(growth_interval=2) if dtype is tt.float16 else None
        return model, optim.AdamW(model.parameters(), lr=0.01, schedule=optim.CosineDecay(10), loss_scale=scale)

    def train(model, optimizer):
        for _ in range(5):
            optimizer.backward_step(model(tt.rand((6, 4)).astype(dtype).trace()).square().mean())

    unbroken = start(2**64 - 1)
    train(*unbroken)
    unbroken[1].lr = 0.02
    tt.save(path, *unbroken)
    train(*unbroken)
    resumed = start(1)
    tt.load(path, *resumed)
    train(*resumed)
    assert snapshot(*resumed) == snapshot(*unbroken)
    assert resumed[1].skipped_steps < 5


def test_a_file_moves_between_devices(device, path):
    def start(place):
        model = nn.Linear(3, 2).to(place)
        return model, optim.Adam(model.parameters())

    first, there, back = start(Reference()), start(device), start(Reference())
    first[1].backward_step(first[0].weight.square().sum())
    for source, target in [(first, there), (there, back)]:
        tt.save(path, *source)
        tt.load(path, *target)
        assert snapshot(*target) == snapshot(*first)


def test_the_random_state_comes_only_with_an_optimizer(path):
    model = nn.Linear(2, 2)
    optimizer = optim.SGD(model.parameters())
    tt.save(path, model, optimizer)
    following = tt.rand((4,)).tolist()
    tt.load(path, model)
    assert tt.rand((4,)).tolist() != following
    tt.load(path, model, optimizer)
    assert tt.rand((4,)).tolist() == following


def test_optimizer_state_goes_by_name_and_not_by_order(path):
    model = Holder(a=nn.parameter(tt.tensor(1.0)), b=nn.parameter(tt.tensor(1.0)))
    forwards, backwards = (optim.SGD(order, momentum=0.5) for order in ([model.a, model.b], [model.b, model.a]))
    forwards.backward_step(model.a * 2 + model.b * 3)
    tt.save(path, model, forwards)
    tt.load(path, model, backwards)
    assert backwards.state_dict()["state.0.momentum_buffer"].item() == 3


def test_views_scalars_and_empty_tensors(device, path):
    tensors = {
        "transposed": tt.arange(6, device=device).reshape(2, 3).T,
        "broadcast": tt.tensor([1, 2], device=device).broadcast_to((4, 2)),
        "flipped": tt.arange(4, device=device)[::-2],
        "empty": tt.zeros((2, 0), device=device),
        "scalar": tt.tensor(3.0, device=device),
    }
    tt.save(path, tensors)
    assert {name: (x.shape, x.tolist()) for name, x in tt.read_tensors(path).items()} == {
        "transposed": ((3, 2), [[0, 3], [1, 4], [2, 5]]),
        "broadcast": ((4, 2), [[1, 2]] * 4),
        "flipped": ((2,), [3, 1]),
        "empty": ((2, 0), [[], []]),
        "scalar": ((), 3.0),
    }


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_survives(path, dtype):
    x = tt.tensor([0.0, -0.0, 1.1, 200.0, np.inf, np.nan], dtype=dtype)
    saved, loaded = Holder(x=nn.buffer(x)), Holder(x=nn.buffer(tt.ones_like(x)))
    tt.save(path, saved)
    tt.load(path, loaded)
    assert snapshot(loaded) == snapshot(saved)
    assert tt.read_tensors(path)["x"].dtype is dtype


def test_several_models_and_a_tied_weight(path):
    def start():
        models = {"encoder": nn.Linear(2, 2), "decoders": [nn.Linear(2, 2, bias=False)]}
        models["decoders"][0].weight = models["encoder"].weight
        return models

    saved, loaded = start(), start()
    tt.save(path, saved)
    tt.load(path, loaded)
    assert list(tt.read_tensors(path)) == ["encoder.bias", "encoder.weight"]
    assert loaded["decoders"][0].weight.tolist() == saved["encoder"].weight.tolist()


def test_version_1_always_opens():
    """The file was saved after `tt.manual_seed(5)` and two steps from `everything(1.0)`. Never write it again."""
    model, optimizers = everything(7.0)
    tt.load(Path(__file__).with_name("version1.safetensors"), model, optimizers)
    drawn = tt.rand((3,)).tolist()
    tt.manual_seed(5)
    assert drawn == tt.rand((3,)).tolist()
    assert model.kinds["bool_"].tolist() == [False, True, True]
    assert all(x.tolist() == [0, 1, 2] for x in model.kinds.values() if x.dtype is not tt.bool_)
    assert (model.plain.item(), optimizers[0].steps, optimizers[0].scheduled_lr) == (0.4375, 2, 0.0625)

    train_everything(model, optimizers)
    unbroken, its_optimizers = everything(1.0)
    for _ in range(3):
        train_everything(unbroken, its_optimizers)
    assert optimizers[0].loss_scale == 128
    for owner, twin in zip([model, *optimizers], [unbroken, *its_optimizers], strict=True):
        for name, x in owner.state_dict().items():
            assert_close(x, twin.state_dict()[name], what=name)
