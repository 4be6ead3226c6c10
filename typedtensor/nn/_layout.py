"""Layers that change no value."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Generic

from typedtensor import _rules
from typedtensor._errors import ShapeError
from typedtensor._ops import _checks
from typedtensor._tensor import Tensor
from typedtensor._types import DT, Args, Bs, Dev, Shape, Tp
from typedtensor.nn._arguments import settings
from typedtensor.nn._module import Module


class Identity(Module):
    """x itself, to stand where a model has no layer.

    >>> nn.Identity()(tt.tensor([1, 2])).tolist()
    [1, 2]
    """

    def __call__(self, x: Tensor[Shape[*Bs], DT, Dev, Tp]) -> Tensor[Shape[*Bs], DT, Dev, Tp]:
        return _checks.tensor("Identity", x)


class Flatten(Module, Generic[Args]):
    """Merge the axes from `start` to `end`, both included. By default that is all but the batch.

    >>> nn.Flatten()(tt.zeros((64, 28, 28))).shape
    (64, 784)
    """

    def __init__(self, start: int = 1, end: int = -1) -> None:
        self.start = _rules.integer("Flatten", "start", start)
        self.end = _rules.integer("Flatten", "end", end)

    def __call__(self, x: Tensor[Any, DT, Dev, Tp]) -> Tensor[Any, DT, Dev, Tp]:
        return _checks.tensor("Flatten", x).flatten(self.start, self.end)

    def _settings(self) -> str:
        return settings(start=(self.start, 1), end=(self.end, -1))


class Unflatten(Module, Generic[Args]):
    """Split one axis into several, of which one size may be -1.

    >>> nn.Unflatten(1, (1, 28, 28))(tt.zeros((64, 784))).shape
    (64, 1, 28, 28)
    """

    def __init__(self, axis: int, sizes: Sequence[int]) -> None:
        self.axis = _rules.integer("Unflatten", "axis", axis)
        self.sizes = _rules.integers("Unflatten", "a size", sizes, -1)
        if not self.sizes or self.sizes.count(-1) > 1:
            raise ShapeError(f"Unflatten: needs at least one size, and at most one of -1, not {sizes}")

    def __call__(self, x: Tensor[Any, DT, Dev, Tp]) -> Tensor[Any, DT, Dev, Tp]:
        return _checks.tensor("Unflatten", x).unflatten(self.axis, self.sizes)

    def _settings(self) -> str:
        return f"{self.axis}, {self.sizes}"
