import math

import pytest

import typedtensor as tt
from tests.compare import assert_close
from typedtensor import nn

FAN_IN, FAN_OUT = 30 * 6, 100 * 6


@pytest.mark.parametrize(
    ("name", "args", "mean", "std"),
    [
        ("constant_", (0.5,), 0.5, 0),
        ("uniform_", (1, 3), 2, 3**-0.5),
        ("normal_", (-1, 0.5), -1, 0.5),
        ("trunc_normal_", (0, 1, 0, math.inf), math.sqrt(2 / math.pi), math.sqrt(1 - 2 / math.pi)),
        ("xavier_uniform_", (2,), 0, 2 * math.sqrt(2 / (FAN_IN + FAN_OUT))),
        ("xavier_normal_", (), 0, math.sqrt(2 / (FAN_IN + FAN_OUT))),
        ("kaiming_uniform_", (), 0, math.sqrt(2 / FAN_IN)),
        ("kaiming_normal_", (1, "fan_out"), 0, math.sqrt(1 / FAN_OUT)),
        ("orthogonal_", (), 0, math.sqrt(1 / FAN_IN)),
    ],
)
def test_moments(name, args, mean, std, device):
    weight = nn.parameter(tt.zeros((100, 30, 2, 3), dtype=tt.float16, device=device))
    assert getattr(nn.init, name)(weight, *args) is weight
    values = weight.numpy().astype(float)
    assert values.mean() == pytest.approx(mean, abs=0.04 * std)
    assert values.std() == pytest.approx(std, rel=0.03)


def test_a_truncated_normal_far_out_in_the_tail():
    values = nn.init.trunc_normal_(nn.parameter(tt.zeros((1000,))), a=5, b=6)
    assert 5 <= values.min().item() < values.max().item() <= 6
    assert values.mean().item() == pytest.approx(5.183, abs=0.03)


@pytest.mark.parametrize("shape", [(3, 5), (5, 3), (4, 2, 2)])
def test_orthogonal(shape):
    w = nn.init.orthogonal_(nn.parameter(tt.zeros(shape)), gain=2).detach().flatten(1)
    assert_close(w @ w.T if w.shape[0] < w.shape[1] else w.T @ w, 4 * tt.eye(min(w.shape)))


@pytest.mark.parametrize("name", [name for name in nn.init.__all__ if name.endswith("_")])
def test_only_a_parameter_or_a_buffer_can_be_filled(name):
    args = (1,) if name == "constant_" else ()
    with pytest.raises(tt.TapeError, match=f"{name}: only a parameter or a buffer"):
        getattr(nn.init, name)(tt.zeros((2, 2)), *args)
    with pytest.raises(TypeError, match=f"{name}: expected a tensor, got NoneType"):
        getattr(nn.init, name)(nn.Linear(2, 2, bias=False).bias, *args)
    assert getattr(nn.init, name)(nn.parameter(tt.zeros((0, 2))), *args).shape == (0, 2)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda w: nn.init.xavier_uniform_(w), r"needs a weight of two dims or more, not \(3,\)"),
        (lambda w: nn.init.uniform_(w, 1, 0), "b must be at least 1.0, not 0"),
        (lambda w: nn.init.normal_(w, std=-1), "std must be at least 0"),
        (lambda w: nn.init.trunc_normal_(w, a=2, b=1), "no draw with mean 0.0 and std 1.0 lies from 2 to 1"),
        (lambda w: nn.init.calculate_gain("gelu"), 'nonlinearity is "linear", "sigmoid"'),
    ],
)
def test_mistakes_change_nothing(call, words):
    weight = nn.parameter(tt.ones((3,)))
    with pytest.raises((ValueError, tt.ShapeError), match=words):
        call(weight)
    assert weight.tolist() == [1, 1, 1]
