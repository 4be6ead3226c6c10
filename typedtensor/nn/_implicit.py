"""The learned constants of darknet and YOLOR."""

from __future__ import annotations

from typing import Any, Generic, Literal

from typing_extensions import TypeVar

from typedtensor import _rules
from typedtensor._ops import _checks
from typedtensor._ops._typing import FloatDT, NewDev
from typedtensor._ops.mutable import parameter
from typedtensor._ops.random import rand
from typedtensor._tensor import AnyTensor, Tensor
from typedtensor._types import Bs, Dim, Shape, Tp, Weight
from typedtensor.nn._arguments import real, settings
from typedtensor.nn._module import Module

N = TypeVar("N", bound=int)
H = TypeVar("H", bound=int)
W = TypeVar("W", bound=int)
Filters = TypeVar("Filters", bound=int)
Atoms = TypeVar("Atoms", bound=int, default=Literal[1])


def _weights(name: str, filters: int, atoms: int, mean: float, std: float) -> AnyTensor:
    shape = _rules.integer(name, "filters", filters, 0), _rules.integer(name, "atoms", atoms, 0)
    mean, std = real(name, "mean", mean), real(name, "std", std, 0)
    return parameter(rand(shape) * (2 * std) + (mean - std))


class Implicit(Module[FloatDT, NewDev], Generic[Filters, Atoms, FloatDT, NewDev]):
    """A learned constant: its (filters, atoms) weights, once for each example, whatever the input's values.

    They start at mean + Uniform(-std, std). The result follows the input's tape, and backward sums over the batch.

    >>> layer = nn.Implicit(2, atoms=3)
    >>> y = layer(tt.zeros((5, 28, 28)).trace())
    >>> y.shape, y.sum().backward()[layer.weight].tolist()
    ((5, 2, 3), [[5.0, 5.0, 5.0], [5.0, 5.0, 5.0]])
    """

    weight: Tensor[Shape[Filters, Atoms], FloatDT, NewDev, Weight]

    def __init__(self, filters: Dim[Filters], atoms: Dim[Atoms] = 1, mean: float = 0.0, std: float = 0.2) -> None:
        self.weight = _weights("Implicit", filters, atoms, mean, std)

    def __call__(
        self, x: Tensor[Shape[N, *Bs], Any, NewDev, Tp]
    ) -> Tensor[Shape[N, Filters, Atoms], FloatDT, NewDev, Tp]:
        _checks.same_device("Implicit", _checks.tensor("Implicit", x), self.weight)
        batch = _rules.layer_input("Implicit", x.shape, "N", "...")[0]
        return self.weight.on_tape_of(x).broadcast_to((batch, *self.weight.shape))

    def _settings(self) -> str:
        filters, atoms = self.weight.shape
        return settings(filters, atoms=(atoms, 1))


class _PerChannel(Module[FloatDT, NewDev], Generic[Filters, FloatDT, NewDev]):
    weight: Tensor[Shape[Filters, Literal[1]], FloatDT, NewDev, Weight]

    def _for_images(self, name: str, x: AnyTensor) -> AnyTensor:
        _checks.operands(name, x, self.weight)
        _rules.layer_input(name, x.shape, "N", self.weight.shape[0], "H", "W")
        return self.weight.unsqueeze(2)

    def _settings(self) -> str:
        return settings(self.weight.shape[0])


class ImplicitAdd(_PerChannel[Filters, FloatDT, NewDev]):
    """Shift each channel of images (N, filters, H, W) by an `Implicit` constant, which starts near 0.

    >>> nn.ImplicitAdd(1, mean=0.5, std=0)(tt.ones((1, 1, 1, 2))).tolist()
    [[[[1.5, 1.5]]]]
    """

    def __init__(self, filters: Dim[Filters], mean: float = 0.0, std: float = 0.2) -> None:
        self.weight = _weights("ImplicitAdd", filters, 1, mean, std)

    def __call__(
        self, x: Tensor[Shape[N, Filters, H, W], FloatDT, NewDev, Tp]
    ) -> Tensor[Shape[N, Filters, H, W], FloatDT, NewDev, Tp]:
        return self._for_images("ImplicitAdd", x) + x


class ImplicitMul(_PerChannel[Filters, FloatDT, NewDev]):
    """Scale each channel of images (N, filters, H, W) by an `Implicit` constant, which starts near 1.

    >>> nn.ImplicitMul(1, mean=3.0, std=0)(tt.tensor([[[[1.0, 2.0]]]])).tolist()
    [[[[3.0, 6.0]]]]
    """

    def __init__(self, filters: Dim[Filters], mean: float = 1.0, std: float = 0.2) -> None:
        self.weight = _weights("ImplicitMul", filters, 1, mean, std)

    def __call__(
        self, x: Tensor[Shape[N, Filters, H, W], FloatDT, NewDev, Tp]
    ) -> Tensor[Shape[N, Filters, H, W], FloatDT, NewDev, Tp]:
        return self._for_images("ImplicitMul", x) * x
