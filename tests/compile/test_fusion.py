"""Fewer launches and less memory, with the results of eager mode."""

import random
from collections import Counter
from unittest import mock

import numpy as np
import pytest

import typedtensor as tt
from tests.compile.compare import both_ways, labels, normal, programs
from typedtensor import nn, optim
from typedtensor._backends.cpu import elementwise
from typedtensor._backends.cpu.shaped import shaped_kernel
from typedtensor._devices import Reference
from typedtensor._kernels.expr import walk


def compiled_once(function, *args):
    compiled = tt.compile(function)
    compiled(*args)
    return programs(compiled)[0]


def test_a_chain_with_two_results_is_one_launch_and_needs_no_memory(device):
    def chain(x, bias):
        hidden = (x * 2 + bias).tanh()
        return hidden, (hidden.reshape(-1).exp() - tt.ones_like(x).reshape(-1)).relu()

    program = compiled_once(chain, normal(3, 4, device=device), normal(4, device=device))
    assert (program.launches, program.temporary_bytes) == (1, 0)


def test_dead_work_is_dropped(device):
    assert compiled_once(lambda x: ((x @ x).softmax(1), x + 1)[1], normal(3, 3, device=device)).launches == 1


def test_a_map_after_a_product_is_its_epilogue():
    layer = nn.Linear(32, 32)
    assert compiled_once(lambda x: layer(x).gelu() + x, normal(2, 16, 32)).launches == 1


@pytest.mark.parametrize("activation", [tt.Tensor.gelu, tt.Tensor.silu])
def test_an_activation_s_slope_is_computed_with_its_value(activation):
    def function(x):
        return activation(x.trace().cumsum(0)).cumsum(0).square().sum().backward()[x]

    both_ways(lambda compile: [f(normal(50)) for f in [compile(function)] * 2])
    calls = Counter()
    family = elementwise.CpuElementwise
    with mock.patch.object(family, "launch_fixed", autospec=True, side_effect=family.launch_fixed) as launch:
        compiled_once(function, normal(50))
    for _, formula, _, _ in (call.args for call in launch.mock_calls):
        calls.update({node.op for node in walk(formula.results)})
    assert calls["exp"] == 1  # in one kernel, and not in the backward pass as well
    assert calls["erf"] <= 1


def test_memory_does_not_grow_with_the_length_of_a_chain(device):
    def chain(x, steps):
        for _ in range(steps):
            x = (x @ x).cumsum(0)
        return x

    x = normal(16, 16, device=device)
    assert compiled_once(chain, x, 40).temporary_bytes == compiled_once(chain, x, 4).temporary_bytes


def test_a_step_takes_two_native_calls_if_labels_may_be_bad_and_else_one():
    model = nn.Sequential(nn.Linear(4, 4), nn.Dropout(), nn.Linear(4, 3))
    optimizer, x = optim.Adam(model.parameters()), normal(2, 4).trace()
    plain = compiled_once(lambda: optimizer.backward_step(model(x).sum()))
    checked = compiled_once(lambda y: optimizer.backward_step(nn.cross_entropy(model(x), y)), labels(2, 3))
    assert (len(plain._stages), len(checked._stages)) == (2, 4)  # with Python before each


@pytest.mark.slow
def test_a_long_chain_and_its_backward_pass():
    def scenario(compile):
        w = nn.parameter(normal(16))

        @compile
        def f(c):
            v = w.trace()
            for _ in range(150):
                v = (v * c + c).tanh() - c
            return v.sum().backward()[w], v.detach()

        return [f(normal(16)) for _ in range(2)]

    both_ways(scenario)


def test_many_operands_are_split_over_several_kernels(device):
    def scenario(compile):
        f = compile(lambda xs: sum(xs[1:], xs[0]))
        return [f([normal(3, device=device) for _ in range(70)]) for _ in range(2)]

    both_ways(scenario)


@pytest.mark.parametrize("dtype", [tt.float16, pytest.param(tt.bfloat16, marks=pytest.mark.slow), tt.float32])
def test_fusion_rounds_where_eager_mode_does(device, dtype):
    def function(x):
        y = (x * 1.001 + 0.3) * x - x
        whole = (y * 100).astype(tt.uint8) * 3 + 200
        return y, whole, tt.where(whole > 99, y, 0.1).astype(tt.float32) * 0.1, y.reshape(8, 8).tril() + 1

    x = normal(64, device=device, dtype=dtype)
    for got, expected in zip(tt.compile(function)(x), function(x), strict=True):
        if isinstance(device, tt.OpenCL | tt.Cuda) and dtype is tt.float32:  # their compilers may contract a * b + c
            np.testing.assert_allclose(got.numpy(), expected.numpy(), atol=1e-5)
        else:
            np.testing.assert_array_equal(got.numpy(), expected.numpy())


LAYOUTS = {
    "broadcasts": lambda x: (x[0, 0] - x) * x[:, :, :1] + 1.5,
    "permuted": lambda x: x.transpose(0, 1).reshape(-1),
    "flipped": lambda x: (x.flip(0) > x[:, :1], (x.flip(1).astype(tt.int32) * 3).astype(tt.float64)),
    "positions": lambda x: ((x * 2).tril(1), (x + x[0]).dropout(0.5), x.transpose(0, 1).dropout(0.5)),
    "in place": lambda x: tt.concat([x.softmax(2)[:, :, :17] * 2, x], 2),
}


@pytest.mark.parametrize("function", LAYOUTS.values(), ids=LAYOUTS)
def test_kernels_that_are_built_for_one_shape(function, monkeypatch):
    built = []
    monkeypatch.setattr(elementwise, "shaped_kernel", lambda *write: built.append(shaped_kernel(*write)) or built[-1])
    both_ways(lambda compile: [f(normal(20, 30, 37)) for f in [compile(function)] * 2])
    assert any(built)


def rotated(x):
    return tt.concat([-x[..., 4:], x[..., :4]], -1)


def test_a_rotary_embedding_is_one_kernel_forward_and_one_backward(device):
    x, cos, sin = normal(2, 3, 8, device=device), *normal(2, 3, 8, device=device)

    def embed(x):
        return x * cos + rotated(x) * sin

    def gradient(x):
        return embed(x.trace()).cumsum(0).square().sum().backward()[x]

    def unturned(x):
        return (x.trace() * cos).cumsum(0).square().sum().backward()[x]

    both_ways(lambda compile: [f(x) for f in [compile(lambda x: (embed(x), gradient(x)))] * 2])
    assert compiled_once(embed, x).launches == 1
    assert compiled_once(gradient, x).launches == compiled_once(unturned, x).launches


def test_a_product_does_not_overwrite_what_it_reads():
    def scenario(compile):
        w, other = nn.parameter(normal(200, 200) / 14), normal(200, 200) / 14
        f = compile(lambda x: (w.assign((w @ other).tanh()), (h := x.exp()) @ other * 0.01 + h)[1])
        return [f(normal(200, 200)) for _ in range(2)], w

    both_ways(scenario)


STEPS = [
    lambda a, b, state: a + b,
    lambda a, b, state: (a * b).tanh(),
    lambda a, b, state: a.T - b,
    lambda a, b, state: a.T,
    lambda a, b, state: (a - b).silu(),
    lambda a, b, state: a.flip(0) * 0.5,
    lambda a, b, state: a @ b / 4,
    lambda a, b, state: a - b.mean(0),
    lambda a, b, state: b[0].broadcast_to((4, 4)),
    lambda a, b, state: a.reshape(2, 8).sin().reshape(4, 4),
    lambda a, b, state: tt.concat([a[:2] + 1, b[2:]], 0),
    lambda a, b, state: tt.concat([-a[:, 2:], a[:, :2] * state[:, :2]], 1) * b,
    lambda a, b, state: a.dropout(0.25),
    lambda a, b, state: a.softmax(1) + tt.full_like(b, 0.5),
    lambda a, b, state: a * state,
    lambda a, b, state: a + state.T,
    lambda a, b, state: state.assign(a.tanh()) or b,
    lambda a, b, state: state.assign(state * 0.5 + a) or b,
]


def random_program(seed, device):
    """A function of random steps, each on two earlier values, with a buffer that some read and some overwrite."""
    state = nn.buffer(normal(4, 4, device=device, dtype=tt.float64))

    def function(x, y):
        choice = random.Random(seed).choice
        values = [x.trace(), y.trace()]
        for _ in range(14):
            values.append(choice(STEPS[:-2])(choice(values[-3:]), choice(values), state))
        grads = (values[-1] * values[0]).sum().backward()
        values = [grads[x], *[value.detach() for value in values[-4:]]]
        for _ in range(14):
            values.append(choice(STEPS)(choice(values[-3:]), choice(values), state))
        return values[-1], choice(values), choice(values)

    return function, state


def check_random_programs(seeds, device):
    for seed in seeds:

        def scenario(compile, seed=seed):
            function, state = random_program(seed, device)
            f = compile(function)
            return [f(*normal(2, 4, 4, device=device, dtype=tt.float64)) for _ in range(2)], state

        both_ways(scenario)


def test_random_programs():
    check_random_programs(range(60), Reference())


@pytest.mark.slow
def test_random_programs_on_the_cpu():
    check_random_programs(range(5), tt.Cpu())
