"""Modules that are made of other modules."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, TypeVarTuple

from typedtensor._tensor import AnyTensor
from typedtensor.nn._module import Module

Layers = TypeVarTuple("Layers")


class Sequential(Module, Generic[*Layers]):
    """Layers, or any functions of one tensor, called in turn. mypy checks each against the one before.

    >>> nn.Sequential(nn.Linear(4, 8), nn.Linear(8, 2))
    Sequential()  # 58 parameters
      0: Linear(4, 8)  # 40 parameters
      1: Linear(8, 2)  # 18 parameters
    """

    def __init__(self, *layers: *Layers) -> None:
        self.layers = layers
        for place, layer in enumerate(self._steps()):
            if not callable(layer) or isinstance(layer, type):
                raise TypeError(f"Sequential: argument {place} must be a layer or a function, not {layer!r}")

    def _steps(self) -> tuple[Callable[[AnyTensor], AnyTensor], ...]:
        layers: Any = self.layers  # Any: a TypeVarTuple cannot be bound to callables
        return tuple(layers)

    def __call__(self, x: AnyTensor) -> AnyTensor:
        for layer in self._steps():
            x = layer(x)
        return x

    def _children(self) -> dict[str, object]:
        """The layers go by their numbers alone, as in PyTorch: `0.weight`."""
        others = {name: value for name, value in vars(self).items() if name != "layers"}
        return {str(place): layer for place, layer in enumerate(self._steps())} | others
