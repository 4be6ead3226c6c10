"""Modules that are made of other modules."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar, TypeVarTuple

from typedtensor import _rules
from typedtensor._ops import _checks
from typedtensor._tensor import AnyTensor, Tensor
from typedtensor._types import DT, Bs, Dev, Shape, Tp
from typedtensor.nn._module import Module

Layer = TypeVar("Layer")
Layers = TypeVarTuple("Layers")


def _check_layer(where: str, layer: object) -> None:
    if callable(layer) and not isinstance(layer, type):
        return
    hint = ""
    if isinstance(layer, type):
        hint = f" Did you mean {layer.__name__}()?"
    elif isinstance(layer, list | tuple):
        hint = " Did you mean Sequential(*layers)?"
    found = f"the class {layer.__name__}" if isinstance(layer, type) else type(layer).__name__
    raise TypeError(f"{where} must be a layer or a function, not {found}.{hint}")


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
            _check_layer(f"Sequential: argument {place}", layer)

    def _steps(self) -> tuple[Callable[[AnyTensor], AnyTensor], ...]:
        layers: Any = self.layers  # Any: a TypeVarTuple cannot be bound to callables
        return tuple(layers)

    def __call__(self, x: AnyTensor) -> AnyTensor:
        for layer in self._steps():
            x = layer(x)
        return x

    def __len__(self) -> int:
        return len(self.layers)

    # Any, here and below: each layer has its own type, which `model.layers[0]` has for every checker.
    def __iter__(self) -> Iterator[Any]:
        return iter(self.layers)

    def __getitem__(self, index: int | slice) -> Any:
        """One layer, or a `Sequential` that shares a slice of them.

        >>> model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2))
        >>> model[1], len(model[:-1])
        (ReLU(), 2)
        """
        if isinstance(index, slice):
            return Sequential(*self._steps()[index])
        if not -len(self) <= _rules.integer("Sequential", "an index", index) < len(self):
            raise IndexError(f"Sequential: index {index} is out of range for {len(self)} layers")
        return self._steps()[index]

    def _children(self) -> dict[str, object]:
        """The layers go by their numbers alone, as in PyTorch: `0.weight`."""
        others = {name: value for name, value in super()._children().items() if name != "layers"}
        return {str(place): layer for place, layer in enumerate(self._steps())} | others


class Residual(Module, Generic[Layer]):
    """x + layer(x), for a layer or a function that keeps its input's shape.

    >>> nn.Residual(nn.ReLU())(tt.tensor([-1.0, 2.0])).tolist()
    [-1.0, 4.0]
    """

    def __init__(self, layer: Layer) -> None:
        _check_layer("Residual: the argument", layer)
        self.layer = layer

    def __call__(self, x: Tensor[Shape[*Bs], DT, Dev, Tp]) -> Tensor[Shape[*Bs], DT, Dev, Tp]:
        layer: Any = self.layer  # Any: a bound on Layer would refuse generic layers
        y = _checks.tensor("Residual", layer(_checks.tensor("Residual", x)))
        _rules.residual(x.shape, y.shape)
        return x + y
