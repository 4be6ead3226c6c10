"""For inference, what depends on weights alone is computed once. It must follow every change of a weight."""

import gc
import threading

import numpy as np
import pytest

import typedtensor as tt
from tests.compile.compare import assert_same, both_ways, normal, programs
from tests.compile.test_fusion import compiled_once
from typedtensor import nn, optim
from typedtensor._compile import weights
from typedtensor._core.variables import writable, write
from typedtensor._kernels.formulas import COPY
from typedtensor.custom import Binary


def trained_norm(channels, **settings):
    norm = nn.BatchNorm2d(channels, **settings)
    norm.load_state_dict({name: tt.rand(x.shape) + 0.5 if x.ndim else x for name, x in norm.state_dict().items()})
    return norm


def network():
    return nn.Sequential(
        *(nn.Conv2d(16, 16, 3, padding=1, bias=False), trained_norm(16), nn.ReLU()),
        *(nn.Conv2d(16, 16, 3, groups=16), trained_norm(16, affine=False)),
        *(nn.Conv2d(16, 150, 3, stride=2), trained_norm(150), lambda x: x.permute(0, 2, 3, 1), nn.Linear(150, 200)),
    )


def images(device=None):
    return normal(2, 16, 12, 12, device=device)


def train_once(compile, model, tmp_path):
    optimizer = optim.SGD(model.parameters(), lr=0.1)
    step = compile(lambda x: optimizer.backward_step(model(x.trace()).square().mean()))
    return lambda: step(images())


def load_others(compile, model, tmp_path):
    return lambda: (tt.save(tmp_path / "other.safetensors", network()), tt.load(tmp_path / "other.safetensors", model))


CHANGES = {
    "assign": lambda compile, model, _: lambda: model[0].weight.assign(model[0].weight * 0.5),
    "a statistic": lambda compile, model, _: lambda: model[4].running_var.assign(model[4].running_var + 1),
    "a compiled assign": lambda compile, model, _: compile(lambda: model[8].weight.assign(-model[8].weight)),
    "an eager step": lambda compile, *rest: train_once(lambda function: function, *rest),
    "a compiled step": train_once,
    "load": load_others,
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_change_of_weights_takes_effect(change, tmp_path):
    model, x = network(), images()
    f, change, before = tt.compile(lambda x: model(x)), change(tt.compile, model, tmp_path), None
    for _ in range(3):
        assert_same([f(x), f(x)], [expected := model(x)] * 2)
        assert expected.tolist() != before
        before = expected.tolist()
        change()
    assert len(programs(f)) == 1


def test_a_norm_costs_no_launch(device):
    convolution, x = nn.Conv2d(16, 16, 3, groups=16).to(device), images(device)
    norm = trained_norm(16).to(device)
    both_ways(lambda compile: [f(x) for f in [compile(lambda x: norm(convolution(x)))] * 2])
    assert (
        compiled_once(lambda x: norm(convolution(x)), x).launches == compiled_once(lambda x: convolution(x), x).launches
    )


PRODUCTS = {
    "panels": lambda: (nn.Linear(500, 192), normal(3, 11, 500)),
    "one panel": lambda: (nn.Linear(200, 64), normal(200, 40).T),
    "no whole panels": lambda: (nn.Linear(100, 100), normal(40, 100)),
    "images": lambda: (nn.Conv2d(50, 128, (3, 2), stride=(2, 1), dilation=(1, 2), padding=1), normal(2, 50, 7, 8)),
    "pixels": lambda: (nn.Conv2d(100, 128, 1), normal(1, 5, 5, 100).permute(0, 3, 1, 2)),
}


@pytest.mark.parametrize("make", PRODUCTS.values(), ids=PRODUCTS)
def test_packed_weights(make):
    layer, x = make()
    f = tt.compile(lambda x: layer(x).relu())
    for _ in range(2):
        assert_same(f(x), layer(x).relu())
        layer.weight.assign(layer.weight * -0.5)
    assert programs(f)[0]._derived is not None


REVERSED = Binary(value=lambda a, b: a * b, left=lambda a, b, y: -b, right=lambda a, b, y: a)
AFTER = {
    "by hand": lambda y, c: (y - c) * (c + 1e-5) ** -0.5 + c,
    "subtracted from": lambda y, c: c - y,
    "with a false derivative": REVERSED,
    "not linear": lambda y, c: (c / (y.abs() + 1), tt.maximum(y, c))[1],
    "squared": lambda y, c: y * y,
    "used twice": lambda y, c: (y * c, y),
    "by column": lambda y, c: y * c.reshape(-1)[:10],
    "by an argument": lambda y, c: y * y.mean((0, 2, 3), keepdims=True),
}


@pytest.mark.parametrize("after", AFTER.values(), ids=AFTER)
def test_only_what_scales_and_shifts_channels_is_folded(after):
    def scenario(compile):
        convolution, c = nn.Conv2d(16, 10, 3), nn.buffer(tt.rand((10, 1, 1)) + 0.5)
        f = compile(lambda x: after(convolution(x), c))
        return [(f(images()), c.assign(c * 2)) for _ in range(2)]

    both_ways(scenario)


def test_a_tensor_that_numpy_shares_is_read_in_every_call():
    array = np.ones(3, np.float32)
    shared = tt.from_numpy(array)
    f = tt.compile(lambda x: x + shared.cumsum(0))
    for array[0] in (1, 5):
        assert_same(f(tt.zeros((3,))), shared.cumsum(0))


def test_a_result_is_new_memory_in_every_call():
    w = nn.buffer(normal(4))
    f = tt.compile(lambda: w.cumsum(0)[1:])
    assert f()._data.memory is not f()._data.memory


def test_signatures_share_what_is_derived_and_it_goes_with_them():
    gc.collect()
    before, model = len(weights._all_derived), network()
    f = tt.compile(model)
    f(images())
    count = len(weights._all_derived)
    for _ in range(40):
        f(normal(3, 16, 12, 12))
    assert len(weights._all_derived) == count > before
    del f, model
    gc.collect()
    assert len(weights._all_derived) == before


def test_training_keeps_nothing():
    model = network()
    before = set(weights._all_derived)
    forward, step = tt.compile(lambda x: model(x.trace())), train_once(tt.compile, model, None)
    forward(images()), step()
    assert set(weights._all_derived) <= before


def test_a_call_in_the_middle_of_another_threads_write_is_not_remembered():
    w, x = nn.buffer(tt.ones((3,))), tt.zeros((3,))
    f = tt.compile(lambda x: x + w.cumsum(0))
    memory = writable(w)
    (thread := threading.Thread(target=f, args=(x,))).start()
    thread.join()
    write(w.device, COPY, (2.0,), (memory,))
    assert f(x).tolist() == [2, 4, 6]
