"""PyTorch's initialisers. Each overwrites a parameter or a buffer in place, and returns it.

The fans of a weight (out, in, ...) are `in` and `out`, each times the size of the kernel.
"""

from __future__ import annotations

import math
from typing import Literal, TypeAlias, TypeVar

import numpy as np

from typedtensor import _rules
from typedtensor._core.variables import is_mutable
from typedtensor._dtypes import computed_as, float64
from typedtensor._errors import ShapeError, TapeError
from typedtensor._ops import _checks
from typedtensor._ops._checks import choice
from typedtensor._ops.creation import full_like
from typedtensor._ops.interop import tensor as from_values
from typedtensor._ops.random import rand, randn
from typedtensor._tensor import AnyTensor
from typedtensor.nn._arguments import real

__all__ = [
    "calculate_gain",
    "constant_",
    "kaiming_normal_",
    "kaiming_uniform_",
    "normal_",
    "ones_",
    "orthogonal_",
    "trunc_normal_",
    "uniform_",
    "xavier_normal_",
    "xavier_uniform_",
    "zeros_",
]

_Target = TypeVar("_Target", bound=AnyTensor)
_Nonlinearity: TypeAlias = Literal["linear", "sigmoid", "tanh", "relu", "leaky_relu"]
_Mode: TypeAlias = Literal["fan_in", "fan_out"]


def _check(name: str, tensor: AnyTensor | None) -> None:
    if not is_mutable(_checks.tensor(name, tensor)):
        raise TapeError(f"{name}: only a parameter or a buffer can change. Make one with nn.parameter or nn.buffer.")


def _set(tensor: _Target, values: AnyTensor) -> _Target:
    tensor.assign(values.astype(tensor.dtype).to(tensor.device))
    return tensor


def _uniform(name: str, tensor: _Target, low: float, high: float) -> _Target:
    _checks.operands(name, tensor)
    draws: AnyTensor = rand(tensor.shape, dtype=computed_as(tensor.dtype), device=tensor.device)
    return _set(tensor, draws * (high - low) + low)


def _normal(name: str, tensor: _Target, mean: float, std: float) -> _Target:
    _checks.operands(name, tensor)
    draws: AnyTensor = randn(tensor.shape, dtype=computed_as(tensor.dtype), device=tensor.device)
    return _set(tensor, draws * std + mean)


def _fans(name: str, tensor: AnyTensor) -> tuple[int, int]:
    _check(name, tensor)
    if tensor.ndim < 2:
        raise ShapeError(f"{name}: needs a weight of two dims or more, not {_rules.show(tensor.shape)}")
    outputs, inputs, *kernel = tensor.shape
    return max(inputs * math.prod(kernel), 1), max(outputs * math.prod(kernel), 1)


def constant_(tensor: _Target, value: float) -> _Target:
    """Fill with one value.

    >>> nn.init.constant_(nn.Linear(2, 1).weight, 0.5).tolist()
    [[0.5, 0.5]]
    """
    _check("constant_", tensor)
    return _set(tensor, full_like(tensor, _checks.number("constant_", value)))


def zeros_(tensor: _Target) -> _Target:
    """Fill with 0.

    >>> nn.init.zeros_(nn.Linear(2, 1).weight).tolist()
    [[0.0, 0.0]]
    """
    _check("zeros_", tensor)
    return constant_(tensor, 0)


def ones_(tensor: _Target) -> _Target:
    """Fill with 1.

    >>> nn.init.ones_(nn.Linear(2, 1).weight).tolist()
    [[1.0, 1.0]]
    """
    _check("ones_", tensor)
    return constant_(tensor, 1)


def uniform_(tensor: _Target, a: float = 0.0, b: float = 1.0) -> _Target:
    """Uniform draws from a to b.

    >>> nn.init.uniform_(nn.Linear(50, 50).weight, 2, 3).min().item() >= 2
    True
    """
    _check("uniform_", tensor)
    low = real("uniform_", "a", a)
    return _uniform("uniform_", tensor, low, real("uniform_", "b", b, low))


def normal_(tensor: _Target, mean: float = 0.0, std: float = 1.0) -> _Target:
    """Normal draws.

    >>> round(nn.init.normal_(nn.Linear(100, 100).weight, std=0.02).std().item(), 2)
    0.02
    """
    _check("normal_", tensor)
    return _normal("normal_", tensor, real("normal_", "mean", mean), real("normal_", "std", std, 0))


def trunc_normal_(tensor: _Target, mean: float = 0.0, std: float = 1.0, a: float = -2.0, b: float = 2.0) -> _Target:
    """Normal draws that lie from a to b. As in PyTorch, the limits are values and not multiples of `std`.

    >>> nn.init.trunc_normal_(nn.Linear(50, 50).weight).abs().max().item() <= 2
    True
    """
    from statistics import NormalDist  # slow to import, and rarely needed

    name = "trunc_normal_"
    _check(name, tensor)
    _checks.operands(name, tensor)
    mean, std = real(name, "mean", mean), real(name, "std", std, 0)
    a, b = _checks.number(f"{name}: a", a), _checks.number(f"{name}: b", b)
    normal = NormalDist(mean, std)
    if not (std > 0 and normal.cdf(a) < normal.cdf(b)):
        raise ValueError(f"{name}: no draw with mean {mean} and std {std} lies from {a} to {b}")
    values = np.array(randn(tensor.shape, dtype=float64).numpy() * std + mean)
    # Only the draws that miss go through the inverse CDF, which is exact but slow.
    missed = (values < a) | (values > b)
    shares = normal.cdf(a) + rand((int(missed.sum()),), dtype=float64).numpy() * (normal.cdf(b) - normal.cdf(a))
    values[missed] = np.clip([normal.inv_cdf(share) for share in np.clip(shares, 1e-300, 1 - 2**-53)], a, b)
    return _set(tensor, from_values(values))


def calculate_gain(nonlinearity: _Nonlinearity, param: float = 0.01) -> float:
    """The factor that makes up for what an activation takes from the deviation. `param` is a leaky ReLU's slope.

    >>> round(nn.init.calculate_gain("relu"), 4)
    1.4142
    """
    leaky = math.sqrt(2 / (1 + real("calculate_gain", "param", param) ** 2))
    gains = {"linear": 1.0, "sigmoid": 1.0, "tanh": 5 / 3, "relu": math.sqrt(2), "leaky_relu": leaky}
    return gains[choice("calculate_gain", "nonlinearity", nonlinearity, *gains)]


def _xavier_deviation(name: str, tensor: AnyTensor, gain: float) -> float:
    return real(name, "gain", gain, 0) * math.sqrt(2 / sum(_fans(name, tensor)))


def xavier_uniform_(tensor: _Target, gain: float = 1.0) -> _Target:
    """Uniform draws with the deviation gain * sqrt(2 / (fan_in + fan_out)), after Glorot and Bengio.

    >>> round(nn.init.xavier_uniform_(nn.Linear(100, 100).weight).std().item(), 2)
    0.1
    """
    bound = math.sqrt(3) * _xavier_deviation("xavier_uniform_", tensor, gain)
    return _uniform("xavier_uniform_", tensor, -bound, bound)


def xavier_normal_(tensor: _Target, gain: float = 1.0) -> _Target:
    """Normal draws with the deviation of `xavier_uniform_`.

    >>> round(nn.init.xavier_normal_(nn.Linear(100, 100).weight).std().item(), 2)
    0.1
    """
    return _normal("xavier_normal_", tensor, 0.0, _xavier_deviation("xavier_normal_", tensor, gain))


def _kaiming_deviation(name: str, tensor: AnyTensor, a: float, mode: _Mode, nonlinearity: _Nonlinearity) -> float:
    fan_in, fan_out = _fans(name, tensor)
    fan = fan_in if choice(name, "mode", mode, "fan_in", "fan_out") == "fan_in" else fan_out
    return calculate_gain(nonlinearity, real(name, "a", a)) / math.sqrt(fan)


def kaiming_uniform_(
    tensor: _Target, a: float = 0.0, mode: _Mode = "fan_in", nonlinearity: _Nonlinearity = "leaky_relu"
) -> _Target:
    """Uniform draws with the deviation gain / sqrt(fan), after He and others. `a` is a leaky ReLU's slope.

    >>> round(nn.init.kaiming_uniform_(nn.Linear(200, 100).weight).std().item(), 2)
    0.1
    """
    bound = math.sqrt(3) * _kaiming_deviation("kaiming_uniform_", tensor, a, mode, nonlinearity)
    return _uniform("kaiming_uniform_", tensor, -bound, bound)


def kaiming_normal_(
    tensor: _Target, a: float = 0.0, mode: _Mode = "fan_in", nonlinearity: _Nonlinearity = "leaky_relu"
) -> _Target:
    """Normal draws with the deviation of `kaiming_uniform_`.

    >>> round(nn.init.kaiming_normal_(nn.Linear(200, 100).weight).std().item(), 2)
    0.1
    """
    return _normal("kaiming_normal_", tensor, 0.0, _kaiming_deviation("kaiming_normal_", tensor, a, mode, nonlinearity))


def orthogonal_(tensor: _Target, gain: float = 1.0) -> _Target:
    """A random matrix whose rows or columns, whichever are fewer, are orthonormal, times `gain`.

    >>> w = nn.init.orthogonal_(nn.Linear(5, 3).weight).detach()
    >>> (w @ w.T - tt.eye(3)).abs().max().item() < 1e-6
    True
    """
    _fans("orthogonal_", tensor)
    _checks.operands("orthogonal_", tensor)
    rows, columns = tensor.shape[0], math.prod(tensor.shape[1:])
    q, r = np.linalg.qr(randn((max(rows, columns), min(rows, columns)), dtype=float64).numpy())
    q = q * np.sign(np.diag(r)) * real("orthogonal_", "gain", gain)  # the signs make every matrix equally likely
    return _set(tensor, from_values((q if rows >= columns else q.T).reshape(tensor.shape)))
