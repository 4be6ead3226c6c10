"""Activation functions."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, Literal

from typedtensor import _rules
from typedtensor._kernels import formulas
from typedtensor._ops import _checks
from typedtensor._ops._pointwise import unary
from typedtensor._ops._typing import DT, Dev, S, Tp
from typedtensor._rules import functional

if TYPE_CHECKING:
    from typedtensor._tensor import Tensor


def relu(x: Tensor[S, DT, Dev, Tp]) -> Tensor[S, DT, Dev, Tp]:
    """max(x, 0). Its gradient at 0 is 0.

    >>> tt.tensor([-1.0, 2.0]).relu().tolist()
    [0.0, 2.0]
    """
    return unary("relu", formulas.RELU, x)


def leaky_relu(x: Tensor[S, DT, Dev, Tp], slope: float = 0.01) -> Tensor[S, DT, Dev, Tp]:
    """x above 0, and slope * x below.

    >>> tt.tensor([-1.0, 2.0]).leaky_relu(0.25).tolist()
    [-0.25, 2.0]
    """
    return unary("leaky_relu", formulas.LEAKY_RELU, x, float(_checks.number("leaky_relu", slope)))


def prelu(x: Tensor[Any, DT, Dev, Any], slope: Tensor[Any, DT, Dev, Any]) -> Tensor[Any, DT, Dev, Any]:
    """A leaky ReLU whose slope is a tensor, which broadcasts to x and gets a gradient.

    >>> tt.tensor([-1.0, -1.0]).prelu(tt.tensor([0.5, 0.25])).tolist()
    [-0.5, -0.25]
    """
    _checks.operands("prelu", x, _checks.tensor("prelu", slope))
    _rules.prelu(x.shape, slope.shape)
    return unary("prelu", formulas.LEAKY_RELU, x, slope)


def elu(x: Tensor[S, DT, Dev, Tp], alpha: float = 1.0) -> Tensor[S, DT, Dev, Tp]:
    """x above 0, and alpha * (exp(x) - 1) below.

    >>> round(tt.tensor(-1.0).elu().item(), 4)
    -0.6321
    """
    return unary("elu", formulas.ELU, x, float(_checks.number("elu", alpha)))


def sigmoid(x: Tensor[S, DT, Dev, Tp]) -> Tensor[S, DT, Dev, Tp]:
    """1 / (1 + exp(-x)).

    >>> tt.tensor([-200.0, 0.0, 200.0]).sigmoid().tolist()
    [0.0, 0.5, 1.0]
    """
    return unary("sigmoid", formulas.SIGMOID, x)


def softplus(x: Tensor[S, DT, Dev, Tp], beta: float = 1.0) -> Tensor[S, DT, Dev, Tp]:
    """log(1 + exp(beta * x)) / beta, without overflow.

    >>> tt.tensor([-200.0, 200.0]).softplus().tolist()
    [0.0, 200.0]
    """
    if (beta := sharpness("softplus", beta)) == 1:
        return unary("softplus", formulas.SOFTPLUS, x)
    return unary("softplus", formulas.SHARP_SOFTPLUS, x, beta)


def sharpness(op: str, beta: float) -> float:
    if not 0 < abs(_checks.number(op, beta)) < math.inf:
        raise ValueError(f"{op}: beta must be finite and not 0, and {beta} is not")
    return float(beta)


def silu(x: Tensor[S, DT, Dev, Tp]) -> Tensor[S, DT, Dev, Tp]:
    """x * sigmoid(x), also known as swish.

    >>> round(tt.tensor(1.0).silu().item(), 4)
    0.7311
    """
    return unary("silu", formulas.SILU, x)


def gelu(x: Tensor[S, DT, Dev, Tp], approximate: Literal["none", "tanh"] = "none") -> Tensor[S, DT, Dev, Tp]:
    """x times the normal CDF of x, either exactly or by the tanh approximation that GPT-2 uses.

    >>> x = tt.tensor(1.0)
    >>> round(x.gelu().item(), 4), round(x.gelu("tanh").item(), 4)
    (0.8413, 0.8412)
    """
    _checks.choice("gelu", "approximate", approximate, "none", "tanh")
    return unary("gelu", formulas.GELU if approximate == "none" else formulas.GELU_TANH, x)


def selu(x: Tensor[S, DT, Dev, Tp]) -> Tensor[S, DT, Dev, Tp]:
    """The ELU of self-normalising networks: 1.0507 * elu(x, 1.6733).

    >>> [round(y, 4) for y in tt.tensor([-100.0, 1.0]).selu().tolist()]
    [-1.7581, 1.0507]
    """
    return unary("selu", formulas.SELU, x)


def mish(x: Tensor[S, DT, Dev, Tp]) -> Tensor[S, DT, Dev, Tp]:
    """x * tanh(softplus(x)).

    >>> round(tt.tensor(1.0).mish().item(), 4)
    0.8651
    """
    return unary("mish", formulas.MISH, x)


def glu(x: Tensor[Any, DT, Dev, Tp], axis: int = -1) -> Tensor[Any, DT, Dev, Tp]:
    """The first half of an axis, times the sigmoid of the second.

    >>> tt.tensor([4.0, 6.0, 0.0, 100.0]).glu().tolist()
    [2.0, 6.0]
    """
    functional.glu(x.shape, axis)
    return unary("glu", formulas.GATED, *x.chunk(2, axis))
