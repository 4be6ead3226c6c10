"""Reductions in one kernel with the maps around them."""

import random

import numpy as np
import pytest

import typedtensor as tt
from tests.compile.compare import assert_same, both_ways, normal, programs
from tests.compile.test_fusion import compiled_once
from typedtensor import nn
from typedtensor._backends.cpu import fused_rows, shaped
from typedtensor._devices import Reference
from typedtensor._kernels.rows import Rows


@pytest.fixture(autouse=True)
def small_tensors_too(monkeypatch):
    monkeypatch.setattr(fused_rows, "WORTH_A_BUILD", 1)
    monkeypatch.setattr(Rows, "suits", lambda *_: True)


def rms_norm(x, w):
    return x * ((x * x).mean(-1, keepdims=True) + 1e-5) ** -0.5 * w


def layer_norm(x, w):
    return (x - x.mean(-1, keepdims=True)) / (x.var(-1, keepdims=True) + 1e-5).sqrt() * w


def softmax(x, w):
    e = (x * w - (x * w).max(-1, keepdims=True)).exp()
    return e / e.sum(-1, keepdims=True)


def with_residual_and_activation(x, w):
    return (layer_norm(x + x.dropout(0.5), w) + x).gelu()


NORMS = [rms_norm, layer_norm, softmax, with_residual_and_activation]


def training(norm, w, out):
    def step(x):
        y = norm(x.trace(), w)
        grads = (y @ out).square().sum().backward()
        return y.detach(), grads[x], grads[w]

    return step


@pytest.mark.parametrize("norm", NORMS)
def test_a_norm_that_is_written_by_hand_is_one_kernel(device, norm):
    x, w = normal(3, 20, 37, device=device), normal(37, device=device)
    both_ways(lambda compile: [f(x, w) for f in [compile(norm)] * 2])
    program = compiled_once(norm, x, w)
    assert isinstance(device, Reference) or (program.launches, program.temporary_bytes) == (1, 0)


@pytest.mark.parametrize("norm", NORMS)
def test_its_backward_pass(device, norm):
    x, w, out = normal(3, 20, 37, device=device), nn.parameter(normal(37, device=device)), normal(37, 2, device=device)
    both_ways(lambda compile: [f(x) for f in [compile(training(norm, w, out / 30))] * 2])


@pytest.mark.parametrize("norm", [rms_norm, layer_norm])
def test_it_takes_the_launches_and_the_memory_of_a_built_in_one(norm):
    x, layer, out = normal(4, 64, 48), nn.LayerNorm(48), normal(48, 2)
    by_hand = compiled_once(training(norm, layer.weight, out), x)
    built_in = compiled_once(training(lambda x, w: layer(x), layer.weight, out), x)
    assert by_hand.launches <= built_in.launches
    assert by_hand.temporary_bytes <= 1.1 * built_in.temporary_bytes


@pytest.mark.parametrize("kind", [nn.LayerNorm, nn.RMSNorm])
def test_a_built_in_norm_takes_in_its_residual_and_its_activation(device, kind):
    layer, out = kind(37).to(device), normal(37, 2, device=device) / 30
    x = tt.concat([normal(19, 37), tt.full((1, 37), 1234.567)]).to(device)  # a constant row has no deviations at all

    def block(x, w):
        return layer(x + x * w).silu() + x

    assert isinstance(device, Reference) or compiled_once(block, x, layer.weight).launches == 1
    both_ways(lambda compile: [f(x) for f in [compile(lambda x: layer(x * 1))] * 2])
    both_ways(lambda compile: [f(x[:19]) for f in [compile(training(block, layer.weight, out))] * 2])


@pytest.mark.parametrize("make", [lambda: nn.BatchNorm2d(32), lambda: nn.GroupNorm(8, 32)], ids=["batch", "groups"])
def test_a_norm_of_channels_stores_only_what_its_backward_pass_needs(make):
    def scenario(compile):
        first, norm, last = nn.Conv2d(32, 32, 1), make(), nn.Conv2d(32, 1, 1)

        @compile
        def step(x):
            hidden = first(x.trace())
            grads = last((norm(hidden) + hidden).relu()).square().mean().backward()
            return [grads[each] for each in (first.weight, norm.weight, norm.bias)]

        steps.append(step)
        return [step(normal(4, 32, 16, 16)) for _ in range(2)], norm.state_dict()

    steps = []
    both_ways(scenario)
    # The norm's input, the activation, and the gradient, which is updated in place.
    assert programs(steps[-1])[0].temporary_bytes < 3.5 * 4 * 32 * 16 * 16 * 4


REDUCTIONS = {
    "everything": lambda x: (x - 1).square().sum(),
    "columns": lambda x: ((x * x).sum((0, 1)), x.tanh().max((0, 1))),
    "the middle": lambda x: (x * x[:, :1]).sum(1),
    "both sides": lambda x: x.abs().sum((0, 2)),
    "counts": lambda x: ((x > 0).sum(-1), (x > 2).any(-1), (x * 100).astype(tt.int32).min(-1)),
    "halves": lambda x: (y := x.astype(tt.bfloat16) * 2) - y.max(-1, keepdims=True),
    "positions": lambda x: (y := x.tril()) - y.mean(-1, keepdims=True),
    "a total that is returned": lambda x: (total := x.exp().sum(-1), x - total.log()[..., None]),
}


@pytest.mark.parametrize("function", REDUCTIONS.values(), ids=REDUCTIONS)
def test_maps_are_fused_into_reductions(device, function):
    x = normal(3, 70, 1100 if isinstance(device, tt.Cpu) else 50, device=device)
    compiled = tt.compile(function)
    assert_same(compiled(x), function(x))
    assert not isinstance(device, tt.Cpu) or programs(compiled)[0].temporary_bytes < x.numpy().nbytes / 8


def test_dividing_by_a_total_rounds_as_in_eager_mode():
    special = [0.0, -0.0, np.inf, -np.inf, np.nan, 1e-42, -1e-39, 3e38, -2e38, 1e-20, 1.0, 3.0]
    values = np.concatenate([special, np.random.default_rng(0).normal(size=244)]).astype(np.float32)
    x, by = tt.tensor(np.tile(values, (256, 1))), tt.tensor(np.tile(values, (256, 1)).T.copy())

    def function(x, by):
        return x / by.max(-1, keepdims=True)

    got, expected = tt.compile(function)(x, by).numpy(), function(x, by).numpy()
    assert compiled_once(function, x, by).launches == 1
    is_tiny = np.minimum(abs(expected), abs(x.numpy())) < 2.0**-100
    np.testing.assert_array_equal(got[~is_tiny], expected[~is_tiny])
    np.testing.assert_allclose(got, expected, rtol=2e-7, atol=2e-45)
    np.testing.assert_array_equal(np.signbit(got[expected == 0]), np.signbit(expected[expected == 0]))


def test_a_long_row_is_summed_accurately():
    x = tt.full((2, 60000), 0.1) + normal(2, 60000) * 1e-3
    ratio = tt.compile(lambda x: x / (x * 1).sum(-1, keepdims=True))(x)
    np.testing.assert_allclose(ratio.astype(tt.float64).sum(-1).numpy(), 1, rtol=3e-7)


def test_results_do_not_depend_on_the_number_of_threads():
    x, w, out, before = normal(4, 300, 200), nn.parameter(normal(200)), normal(200, 2), tt.get_num_threads()
    f, results = tt.compile(lambda x: (*training(layer_norm, w, out)(x), x.exp().sum(), x.sin().sum((0, 1)))), []
    try:
        for threads in (1, 2, 5):
            tt.set_num_threads(threads)
            results.append([each.tolist() for each in f(x)])
    finally:
        tt.set_num_threads(before)
    assert results[0] == results[1] == results[2]


def test_a_kernel_serves_all_sizes_once_those_for_fixed_ones_run_out(monkeypatch):
    monkeypatch.setattr(shaped, "MOST_KERNELS", 0)
    monkeypatch.setattr(shaped, "_built", {})
    for width in (16, 47, 1024, 2100):
        x, w = normal(2, 17, width), nn.parameter(normal(width))
        step = training(layer_norm, w, normal(width, 2) / width)
        assert_same(tt.compile(step)(x), step(x))


AXES = [-1, -1, -1, 0, 1, (0, 1), (1, 2), (0, 2), None]
STEPS = [
    lambda a, b, axis: a + b,
    lambda a, b, axis: (a * b).tanh(),
    lambda a, b, axis: a - b.mean(axis, keepdims=True),
    lambda a, b, axis: a / (a.square().mean(axis, keepdims=True) + 1).sqrt(),
    lambda a, b, axis: (a - a.max(axis, keepdims=True)).exp(),
    lambda a, b, axis: b * (a.sum(-1).sin() + b.min(-1))[..., None],
    lambda a, b, axis: a * b.mean(1)[:, :, None],  # the two axes have one size, so this only looks like a row
    lambda a, b, axis: a.mean(axis, keepdims=True).broadcast_to(a.shape),
    lambda a, b, axis: a.transpose(1, 2),
    lambda a, b, axis: a.flip(1) * b[0, 0],
    lambda a, b, axis: (a.reshape(4, 8, 16) - a.reshape(4, 8, 16).mean(axis, keepdims=True)).reshape(*a.shape),
    lambda a, b, axis: a @ b / 8,
    lambda a, b, axis: a.dropout(0.25),
    lambda a, b, axis: tt.concat([a[..., :8] * 2, -b[..., 8:]], -1),
]


def check_random_programs(seeds, device):
    for seed in seeds:

        def scenario(compile, seed=seed):
            state = nn.buffer(normal(16, device=device, dtype=tt.float64))

            @compile
            def f(x, y):
                choice = random.Random(seed).choice
                values = [x.trace(), y.trace() - y.mean(-1, keepdims=True) * state]
                for _ in range(8):
                    values.append(choice(STEPS)(choice(values[-2:]), choice(values), choice(AXES)))
                grads = (values[-1] * values[0]).sum().backward()
                state.assign(choice(values).detach().mean((0, 1)))
                return grads[x], choice(values).detach(), (choice(values).detach() + state).sum(choice(AXES))

            return [f(*normal(2, 2, 16, 16, device=device, dtype=tt.float64)) for _ in range(2)], state

        both_ways(scenario)


def test_random_programs():
    check_random_programs(range(30), Reference())


@pytest.mark.slow
def test_random_programs_in_native_kernels(device):
    check_random_programs(range(3), device)
