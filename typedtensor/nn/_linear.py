"""The linear layer, and the initialisation that other layers share with it."""

from __future__ import annotations

from typing import Any, Generic, TypeVar

from typedtensor import _rules
from typedtensor._core.context import watch
from typedtensor._ops import _checks, fused
from typedtensor._ops._checks import flag
from typedtensor._ops._typing import FloatDT, NewDev
from typedtensor._ops.mutable import parameter
from typedtensor._ops.random import rand
from typedtensor._tensor import AnyTensor, Tensor
from typedtensor._types import Bs, Dim, Shape, Tp, Weight
from typedtensor.nn._arguments import optional
from typedtensor.nn._module import Module

In = TypeVar("In", bound=int)
Out = TypeVar("Out", bound=int)


def uniform_parameter(shape: tuple[int, ...], fan_in: int) -> AnyTensor:
    """PyTorch's default: uniform within 1 / sqrt(fan_in) of 0."""
    bound = float(fan_in) ** -0.5 if fan_in else 0.0
    return parameter(rand(shape) * float(2 * bound) - float(bound))


class Linear(Module[FloatDT, NewDev], Generic[In, Out, FloatDT, NewDev]):
    """x @ weight.T + bias, on the last axis.

    >>> nn.Linear(784, 10)(tt.zeros((64, 784))).shape
    (64, 10)
    """

    weight: Tensor[Shape[Out, In], FloatDT, NewDev, Weight]
    bias: Tensor[Shape[Out], FloatDT, NewDev, Weight]
    in_features: Dim[In]
    out_features: Dim[Out]
    # From `add_lora`. It is kept in the layer, so that everything that refers to the layer gets it.
    _adapter: Module[Any, Any] | None = None

    def __init__(self, in_features: Dim[In], out_features: Dim[Out], bias: bool = True) -> None:
        inputs = _rules.integer("Linear", "in_features", in_features, 0)
        outputs = _rules.integer("Linear", "out_features", out_features, 0)
        for name, size in (("in_features", inputs), ("out_features", outputs)):
            if not hasattr(type(self), name):  # a subclass may have its own
                vars(self).setdefault(name, size)
        self.weight = uniform_parameter(_rules.fits("Linear", (outputs, inputs)), inputs)
        self.bias = optional(uniform_parameter((outputs,), inputs) if flag("Linear", "bias", bias) else None)

    def __call__(self, x: Tensor[Shape[*Bs, In], FloatDT, NewDev, Tp]) -> Tensor[Shape[*Bs, Out], FloatDT, NewDev, Tp]:
        y = self._product(x)
        watch(self, "_adapter")
        if self._adapter is not None:
            y = y + self._adapter(x)
        return y

    def _product(self, x: AnyTensor) -> AnyTensor:
        shape, inputs = _checks.tensor("Linear", x)._data.shape, self.weight._data.shape[1]
        if not shape or shape[-1] != inputs:
            _rules.layer_input("Linear", shape, "...", inputs)  # raises; the test above is quicker
        return fused.linear("Linear", x, self.weight, self.bias)

    def _children(self) -> dict[str, object]:
        own = super()._children()
        if self._adapter is None:
            return own
        return {name: x for name, x in own.items() if name != "_adapter"} | self._adapter._children()

    def _set_child(self, name: str, value: object) -> None:
        if self._adapter is not None and name in self._adapter._children():
            self._adapter._set_child(name, value)
        else:
            super()._set_child(name, value)

    def _settings(self) -> str:
        outputs, inputs = self.weight._data.shape
        return f"{inputs}, {outputs}" + (", bias=False" if self.bias is None else "")
