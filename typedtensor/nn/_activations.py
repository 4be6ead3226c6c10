"""Activation functions as layers, for a `Sequential`. Elsewhere the tensor's method is shorter: `x.relu()`."""

from __future__ import annotations

from typing import Any, Generic, Literal

from typedtensor import _rules
from typedtensor._kernels import formulas
from typedtensor._ops import _checks
from typedtensor._ops._checks import choice
from typedtensor._ops._pointwise import unary
from typedtensor._ops._typing import FloatDT, NewDev
from typedtensor._ops.activations import sharpness
from typedtensor._ops.creation import full
from typedtensor._ops.mutable import parameter
from typedtensor._tensor import AnyTensor, Tensor
from typedtensor._types import DT, Args, Bs, Dev, Shape, Tp, Weight
from typedtensor.nn._arguments import real, settings
from typedtensor.nn._module import Module


class ReLU(Module):
    """max(x, 0).

    >>> nn.ReLU()(tt.tensor([-1.0, 2.0])).tolist()
    [0.0, 2.0]
    """

    def __call__(self, x: Tensor[Shape[*Bs], DT, Dev, Tp]) -> Tensor[Shape[*Bs], DT, Dev, Tp]:
        return _checks.tensor("ReLU", x).relu()


class ReLU6(Module):
    """min(max(x, 0), 6).

    >>> nn.ReLU6()(tt.tensor([-1.0, 2.0, 9.0])).tolist()
    [0.0, 2.0, 6.0]
    """

    def __call__(self, x: Tensor[Shape[*Bs], DT, Dev, Tp]) -> Tensor[Shape[*Bs], DT, Dev, Tp]:
        return unary("ReLU6", formulas.RELU6, _checks.tensor("ReLU6", x))


class LeakyReLU(Module):
    """x above 0, and negative_slope * x below.

    >>> nn.LeakyReLU(0.25)(tt.tensor([-1.0, 2.0])).tolist()
    [-0.25, 2.0]
    """

    def __init__(self, negative_slope: float = 0.01) -> None:
        self.negative_slope = real("LeakyReLU", "negative_slope", negative_slope)

    def __call__(self, x: Tensor[Shape[*Bs], DT, Dev, Tp]) -> Tensor[Shape[*Bs], DT, Dev, Tp]:
        return _checks.tensor("LeakyReLU", x).leaky_relu(self.negative_slope)

    def _settings(self) -> str:
        return settings(self.negative_slope)


class PReLU(Module[FloatDT, NewDev], Generic[Args, FloatDT, NewDev]):
    """A leaky ReLU that learns its slope: one for all, or one for each channel on axis 1.

    >>> nn.PReLU(2, init=0.5)(tt.tensor([[-1.0, 2.0]])).tolist()
    [[-0.5, 2.0]]
    """

    weight: Tensor[Any, FloatDT, NewDev, Weight]

    def __init__(self, num_parameters: int = 1, init: float = 0.25) -> None:
        count = _rules.integer("PReLU", "num_parameters", num_parameters, 1)
        slopes: AnyTensor = full((count,), real("PReLU", "init", init))
        self.weight = parameter(slopes)

    def __call__(self, x: Tensor[Shape[*Bs], FloatDT, NewDev, Tp]) -> Tensor[Shape[*Bs], FloatDT, NewDev, Tp]:
        _checks.operands("PReLU", x, self.weight)
        if self.weight.size == 1:
            return x.prelu(self.weight.reshape(()))
        _rules.layer_input("PReLU", x.shape, "N", self.weight.size, "...")
        return x.prelu(self.weight.reshape(-1, *[1] * (x.ndim - 2)))

    def _settings(self) -> str:
        return settings(self.weight.size)


class ELU(Module):
    """x above 0, and alpha * (exp(x) - 1) below.

    >>> nn.ELU(2.0)(tt.tensor([-100.0, 3.0])).tolist()
    [-2.0, 3.0]
    """

    def __init__(self, alpha: float = 1.0) -> None:
        self.alpha = real("ELU", "alpha", alpha)

    def __call__(self, x: Tensor[Shape[*Bs], DT, Dev, Tp]) -> Tensor[Shape[*Bs], DT, Dev, Tp]:
        return _checks.tensor("ELU", x).elu(self.alpha)

    def _settings(self) -> str:
        return settings(alpha=(self.alpha, 1.0))


class GELU(Module):
    """x times the normal CDF of x, either exactly or by the "tanh" approximation that GPT-2 uses.

    >>> round(nn.GELU()(tt.tensor(1.0)).item(), 4)
    0.8413
    """

    def __init__(self, approximate: Literal["none", "tanh"] = "none") -> None:
        self.approximate: Literal["none", "tanh"] = choice("GELU", "approximate", approximate, "none", "tanh")

    def __call__(self, x: Tensor[Shape[*Bs], DT, Dev, Tp]) -> Tensor[Shape[*Bs], DT, Dev, Tp]:
        return _checks.tensor("GELU", x).gelu(self.approximate)

    def _settings(self) -> str:
        return settings(approximate=(self.approximate, "none"))


class SiLU(Module):
    """x * sigmoid(x), also known as swish.

    >>> round(nn.SiLU()(tt.tensor(1.0)).item(), 4)
    0.7311
    """

    def __call__(self, x: Tensor[Shape[*Bs], DT, Dev, Tp]) -> Tensor[Shape[*Bs], DT, Dev, Tp]:
        return _checks.tensor("SiLU", x).silu()


class Sigmoid(Module):
    """1 / (1 + exp(-x)).

    >>> nn.Sigmoid()(tt.tensor([0.0])).tolist()
    [0.5]
    """

    def __call__(self, x: Tensor[Shape[*Bs], DT, Dev, Tp]) -> Tensor[Shape[*Bs], DT, Dev, Tp]:
        return _checks.tensor("Sigmoid", x).sigmoid()


class Hardsigmoid(Module):
    """x / 6 + 1 / 2, limited to [0, 1].

    >>> nn.Hardsigmoid()(tt.tensor([-4.0, 0.0, 4.0])).tolist()
    [0.0, 0.5, 1.0]
    """

    def __call__(self, x: Tensor[Shape[*Bs], DT, Dev, Tp]) -> Tensor[Shape[*Bs], DT, Dev, Tp]:
        return unary("Hardsigmoid", formulas.HARDSIGMOID, _checks.tensor("Hardsigmoid", x))


class Hardswish(Module):
    """x times its hard sigmoid.

    >>> nn.Hardswish()(tt.tensor([-4.0, 1.5, 4.0])).tolist()
    [0.0, 1.125, 4.0]
    """

    def __call__(self, x: Tensor[Shape[*Bs], DT, Dev, Tp]) -> Tensor[Shape[*Bs], DT, Dev, Tp]:
        return unary("Hardswish", formulas.HARDSWISH, _checks.tensor("Hardswish", x))


class Tanh(Module):
    """The hyperbolic tangent.

    >>> nn.Tanh()(tt.tensor([0.0, 50.0])).tolist()
    [0.0, 1.0]
    """

    def __call__(self, x: Tensor[Shape[*Bs], DT, Dev, Tp]) -> Tensor[Shape[*Bs], DT, Dev, Tp]:
        return _checks.tensor("Tanh", x).tanh()


class Softplus(Module):
    """log(1 + exp(beta * x)) / beta. It never overflows, and so needs no threshold.

    >>> round(nn.Softplus()(tt.tensor(0.0)).item(), 4)
    0.6931
    """

    _beta = 1.0  # for a subclass that does not call this constructor

    def __init__(self, beta: float = 1.0) -> None:
        self._beta = sharpness("Softplus", beta)

    def __call__(self, x: Tensor[Shape[*Bs], DT, Dev, Tp]) -> Tensor[Shape[*Bs], DT, Dev, Tp]:
        return _checks.tensor("Softplus", x).softplus(self._beta)

    def _settings(self) -> str:
        return settings(beta=(self._beta, 1.0))


class SELU(Module):
    """The ELU of self-normalising networks: 1.0507 * elu(x, 1.6733).

    >>> round(nn.SELU()(tt.tensor(1.0)).item(), 4)
    1.0507
    """

    def __call__(self, x: Tensor[Shape[*Bs], DT, Dev, Tp]) -> Tensor[Shape[*Bs], DT, Dev, Tp]:
        return _checks.tensor("SELU", x).selu()


class Mish(Module):
    """x * tanh(softplus(x)).

    >>> nn.Mish()(tt.tensor([0.0, 50.0])).tolist()
    [0.0, 50.0]
    """

    def __call__(self, x: Tensor[Shape[*Bs], DT, Dev, Tp]) -> Tensor[Shape[*Bs], DT, Dev, Tp]:
        return _checks.tensor("Mish", x).mish()


class GLU(Module, Generic[Args]):
    """The first half of an axis, times the sigmoid of the second.

    >>> nn.GLU(1)(tt.zeros((2, 6, 5))).shape
    (2, 3, 5)
    """

    def __init__(self, axis: int = -1) -> None:
        self.axis = _rules.integer("GLU", "axis", axis)

    def __call__(self, x: Tensor[Any, DT, Dev, Tp]) -> Tensor[Any, DT, Dev, Tp]:
        return _checks.tensor("GLU", x).glu(self.axis)

    def _settings(self) -> str:
        return settings(axis=(self.axis, -1))


class Softmax(Module, Generic[Args]):
    """Probabilities along an axis. `cross_entropy` takes logits, so a model that it trains does not end in this.

    >>> nn.Softmax()(tt.zeros((1, 2))).tolist()
    [[0.5, 0.5]]
    """

    def __init__(self, axis: int = -1) -> None:
        self.axis = _rules.integer("Softmax", "axis", axis)

    def __call__(self, x: Tensor[Shape[*Bs], DT, Dev, Tp]) -> Tensor[Shape[*Bs], DT, Dev, Tp]:
        return _checks.tensor("Softmax", x).softmax(self.axis)

    def _settings(self) -> str:
        return settings(axis=(self.axis, -1))


class LogSoftmax(Module, Generic[Args]):
    """Log-probabilities along an axis, as `nll_loss` and `kl_div` take them.

    >>> nn.LogSoftmax()(tt.tensor([0.0, -1000.0])).tolist()
    [0.0, -1000.0]
    """

    def __init__(self, axis: int = -1) -> None:
        self.axis = _rules.integer("LogSoftmax", "axis", axis)

    def __call__(self, x: Tensor[Shape[*Bs], DT, Dev, Tp]) -> Tensor[Shape[*Bs], DT, Dev, Tp]:
        return _checks.tensor("LogSoftmax", x).log_softmax(self.axis)

    def _settings(self) -> str:
        return settings(axis=(self.axis, -1))
