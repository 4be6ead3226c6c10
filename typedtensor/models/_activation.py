"""The activations that config.json files name."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

from typedtensor import Float, Tensor, nn

ActivationName = Literal["gelu", "gelu_new", "gelu_pytorch_tanh", "relu", "silu", "swish"]
_FUNCTIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "gelu": lambda x: x.gelu(),
    "gelu_new": lambda x: x.gelu("tanh"),
    "gelu_pytorch_tanh": lambda x: x.gelu("tanh"),
    "relu": lambda x: x.relu(),
    "silu": lambda x: x.silu(),
    "swish": lambda x: x.silu(),
}


class Activation(nn.Module):
    """The function that a config.json means by this name.

    >>> models.Activation("relu")(tt.tensor([-1.0, 2.0])).tolist()
    [0.0, 2.0]
    """

    def __init__(self, name: ActivationName) -> None:
        if name not in _FUNCTIONS:
            raise ValueError(f"Activation: {name!r} is not one of {', '.join(_FUNCTIONS)}")
        self.name = name

    def __call__(self, x: Float[Tensor, "*dims"]) -> Float[Tensor, "*dims"]:
        return _FUNCTIONS[self.name](x)

    def _settings(self) -> str:
        return repr(self.name)
