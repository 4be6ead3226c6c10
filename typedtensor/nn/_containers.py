"""Modules that are made of other modules."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Generic, TypeVar, TypeVarTuple

from typedtensor import _rules
from typedtensor._core.context import change, watch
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

    One dict in place of the layers gives them names, which are attributes and indices too.

    >>> nn.Sequential(nn.Linear(4, 8), nn.Linear(8, 2))
    Sequential()  # 58 parameters
      0: Linear(4, 8)  # 40 parameters
      1: Linear(8, 2)  # 18 parameters
    """

    _names: tuple[str, ...] = ()  # none, or one for each layer

    def __init__(self, *layers: *Layers) -> None:
        given: Any = layers  # Any: a TypeVarTuple cannot be narrowed
        names: tuple[str, ...] = ()
        if len(given) == 1 and isinstance(given[0], Mapping):
            names, given = tuple(given[0]), tuple(given[0].values())
        self.layers: tuple[*Layers] = given
        for name in names:
            if not isinstance(name, str) or not name or "." in name or name in dir(self):
                raise ValueError(f"Sequential: {name!r} cannot be a name, which is a new attribute's and has no dot")
        if names:
            self._names = names
        for key, layer in zip(self._keys(), given, strict=True):
            _check_layer(f"Sequential: argument {key}", layer)

    def _keys(self) -> list[str]:
        return [*self._names, *map(str, range(len(self._names), len(self.layers)))]

    def _steps(self) -> tuple[Callable[[AnyTensor], AnyTensor], ...]:
        watch(self, "layers")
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

    def __getitem__(self, index: int | str | slice) -> Any:
        """One layer, or a `Sequential` that shares a slice of them.

        >>> model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2))
        >>> model[1], len(model[:-1])
        (ReLU(), 2)
        """
        if not isinstance(index, slice):
            return self._steps()[self._place(index)]
        if self._names:
            return Sequential(dict(zip(self._keys()[index], self._steps()[index], strict=True)))
        return Sequential(*self._steps()[index])

    def __setitem__(self, index: int | str, layer: Callable[..., object]) -> None:
        """Replace a layer. Make the optimizer afterwards.

        >>> model = nn.Sequential({"body": nn.Linear(4, 8), "head": nn.Linear(8, 2)})
        >>> model[-1] = nn.Linear(model.head.in_features, 5)
        >>> model["head"]
        Linear(8, 5)  # 45 parameters
        """
        place, steps = self._place(index), list(self._steps())
        _check_layer("Sequential: the new item", layer)
        changed: list[object] = [*steps[:place], layer, *steps[place + 1 :]]
        change(self, "layers", tuple(changed))

    def _place(self, index: int | str) -> int:
        if isinstance(index, str):
            if index not in self._keys():
                raise KeyError(f"Sequential: no layer is called {index!r}. There are: {', '.join(self._keys())}")
            return self._keys().index(index)
        if not -len(self) <= _rules.integer("Sequential", "an index", index) < len(self):
            raise IndexError(f"Sequential: index {index} is out of range for {len(self)} layers")
        return int(index) % len(self)

    if not TYPE_CHECKING:  # hidden, or a checker would take any attribute of any Sequential

        def __getattr__(self, name):
            return self[name] if name in self._names else object.__getattribute__(self, name)

        def __setattr__(self, name, value):
            if name in self._names:
                self[name] = value
            else:
                super().__setattr__(name, value)

    def _children(self) -> dict[str, object]:
        """The layers go by their numbers or names alone, as in PyTorch: `0.weight`."""
        others = {name: value for name, value in super()._children().items() if name not in ("layers", "_names")}
        return dict(zip(self._keys(), self._steps(), strict=False)) | others

    def _set_child(self, name: str, value: object) -> None:
        if name in self._keys() and callable(value):
            self[name] = value
        else:
            super()._set_child(name, value)


if TYPE_CHECKING:

    class NamedSequential(Sequential[*Layers]):
        """The type that the mypy plugin gives to `Sequential({...})`, whose layers are attributes."""

        def __getattr__(self, name: str) -> Any: ...
        def __setattr__(self, name: str, value: object) -> None: ...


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
