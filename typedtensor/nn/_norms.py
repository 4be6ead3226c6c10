"""Normalisation within each example: (x - mean) / sqrt(variance + eps) * weight + bias, with the biased variance."""

from __future__ import annotations

import math
from typing import Any, Generic

from typing_extensions import TypeVar

from typedtensor import _rules
from typedtensor._dtypes import float64
from typedtensor._errors import ShapeError
from typedtensor._ops import _checks, fused
from typedtensor._ops._checks import flag
from typedtensor._ops._typing import FloatDT, NewDev
from typedtensor._ops.creation import full
from typedtensor._ops.mutable import parameter
from typedtensor._rules.functional import channels_first
from typedtensor._tensor import AnyTensor, Tensor
from typedtensor._types import Args, Bs, Dim, Shape, Tp, Weight
from typedtensor.nn._arguments import optional, real, settings
from typedtensor.nn._module import Module

N = TypeVar("N", bound=int)
C = TypeVar("C", bound=int)
D = TypeVar("D", bound=int)
H = TypeVar("H", bound=int)
W = TypeVar("W", bound=int)
Features = TypeVar("Features", bound=int, default=Any)  # Any where a tuple of sizes is given


def filled_parameter(shape: tuple[int, ...], value: float) -> AnyTensor:
    return parameter(full(shape, value))


def _trailing_sizes(name: str, normalized_shape: int | tuple[int, ...]) -> tuple[int, ...]:
    sizes = _rules.integers(name, "normalized_shape", normalized_shape, 1)
    if not sizes:
        raise ShapeError(f"{name}: normalized_shape needs at least one size")
    return sizes


def _described(sizes: tuple[int, ...], **optional: tuple[object, object]) -> str:
    """As `settings`, which would shorten the two axes (4, 4) to the one axis 4."""
    return ", ".join(filter(None, [str(sizes if len(sizes) > 1 else sizes[0]), settings(**optional)]))


def _trailing_axes(name: str, x: AnyTensor, sizes: tuple[int, ...]) -> tuple[int, ...]:
    shape = _checks.tensor(name, x)._data.shape
    if shape[-len(sizes) :] != sizes:
        _rules.layer_input(name, shape, "...", *sizes)  # raises; the test above is quicker
    return tuple(range(len(shape) - len(sizes), len(shape)))


class LayerNorm(Module[FloatDT, NewDev], Generic[Features, Args, FloatDT, NewDev]):
    """Give the last axis, or the last few, mean 0 and variance 1, then scale and shift each element.

    >>> nn.LayerNorm(2, eps=0)(tt.tensor([[1.0, 3.0], [10.0, 0.0]])).tolist()
    [[-1.0, 1.0], [1.0, -1.0]]
    """

    weight: Tensor[Any, FloatDT, NewDev, Weight]
    bias: Tensor[Any, FloatDT, NewDev, Weight]

    def __init__(
        self,
        normalized_shape: Dim[Features] | tuple[int, ...],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
    ) -> None:
        self.normalized_shape = _trailing_sizes("LayerNorm", normalized_shape)
        self.eps = real("LayerNorm", "eps", eps, 0)
        scaled = flag("LayerNorm", "elementwise_affine", elementwise_affine)
        shifted = flag("LayerNorm", "bias", bias) and scaled
        self.weight = optional(filled_parameter(self.normalized_shape, 1.0) if scaled else None)
        self.bias = optional(filled_parameter(self.normalized_shape, 0.0) if shifted else None)

    def __call__(
        self, x: Tensor[Shape[*Bs, Features], FloatDT, NewDev, Tp]
    ) -> Tensor[Shape[*Bs, Features], FloatDT, NewDev, Tp]:
        axes = _trailing_axes("LayerNorm", x, self.normalized_shape)
        return fused.norm("LayerNorm", x, self.weight, self.bias, axes, self.eps, center=True)[0]

    def _settings(self) -> str:
        scaled, shifted = self.weight is not None, self.bias is not None
        return _described(
            self.normalized_shape, eps=(self.eps, 1e-5), elementwise_affine=(scaled, True), bias=(shifted, scaled)
        )


class RMSNorm(Module[FloatDT, NewDev], Generic[Features, Args, FloatDT, NewDev]):
    """x / sqrt(mean(x ** 2) + eps) * weight, on the last axis or the last few.

    With no `eps` it is the machine epsilon of the dtype that the layer computes in, as in PyTorch.

    >>> nn.RMSNorm(4, eps=0)(tt.tensor([0.0, 0.0, 0.0, 6.0])).tolist()
    [0.0, 0.0, 0.0, 2.0]
    """

    weight: Tensor[Any, FloatDT, NewDev, Weight]

    def __init__(
        self,
        normalized_shape: Dim[Features] | tuple[int, ...],
        eps: float | None = None,
        elementwise_affine: bool = True,
    ) -> None:
        self.normalized_shape = _trailing_sizes("RMSNorm", normalized_shape)
        self.eps = None if eps is None else real("RMSNorm", "eps", eps, 0)
        scaled = flag("RMSNorm", "elementwise_affine", elementwise_affine)
        self.weight = optional(filled_parameter(self.normalized_shape, 1.0) if scaled else None)

    def __call__(
        self, x: Tensor[Shape[*Bs, Features], FloatDT, NewDev, Tp]
    ) -> Tensor[Shape[*Bs, Features], FloatDT, NewDev, Tp]:
        axes = _trailing_axes("RMSNorm", x, self.normalized_shape)
        machine_epsilon = 2.0**-52 if x._data.dtype is float64 else 2.0**-23
        eps = machine_epsilon if self.eps is None else self.eps
        return fused.norm("RMSNorm", x, self.weight, None, axes, eps, center=False)[0]

    def _settings(self) -> str:
        return _described(
            self.normalized_shape, eps=(self.eps, None), elementwise_affine=(self.weight is not None, True)
        )


class GroupNorm(Module[FloatDT, NewDev], Generic[C, Args, FloatDT, NewDev]):
    """Normalise each group of channels of (N, C, ...) within each example, then scale and shift each channel.

    >>> nn.GroupNorm(2, 4, eps=0)(tt.tensor([[1.0, 3.0, 10.0, 0.0]])).tolist()
    [[-1.0, 1.0, 1.0, -1.0]]
    """

    weight: Tensor[Shape[C], FloatDT, NewDev, Weight]
    bias: Tensor[Shape[C], FloatDT, NewDev, Weight]

    def __init__(self, num_groups: int, num_channels: Dim[C], eps: float = 1e-5, affine: bool = True) -> None:
        _rules.even_split("GroupNorm", "num_channels", num_channels, "num_groups", num_groups)
        self.num_groups, self.num_channels = int(num_groups), int(num_channels)
        self.eps = real("GroupNorm", "eps", eps, 0)
        affine = flag("GroupNorm", "affine", affine)
        self.weight = optional(filled_parameter((self.num_channels,), 1.0) if affine else None)
        self.bias = optional(filled_parameter((self.num_channels,), 0.0) if affine else None)

    def __call__(
        self, x: Tensor[Shape[N, C, *Bs], FloatDT, NewDev, Tp]
    ) -> Tensor[Shape[N, C, *Bs], FloatDT, NewDev, Tp]:
        shape = _rules.layer_input("GroupNorm", _checks.tensor("GroupNorm", x).shape, "N", self.num_channels, "...")
        groups = (self.num_groups, self.num_channels // self.num_groups)
        weight, bias = (None if each is None else each.reshape(*groups, 1) for each in (self.weight, self.bias))
        grouped = x.reshape(shape[0], *groups, math.prod(shape[2:]))
        return fused.norm("GroupNorm", grouped, weight, bias, (2, 3), self.eps, center=True)[0].reshape(shape)

    def _settings(self) -> str:
        return settings(
            self.num_groups, self.num_channels, eps=(self.eps, 1e-5), affine=(self.weight is not None, True)
        )


class _InstanceNorm(Module[FloatDT, NewDev], Generic[C, FloatDT, NewDev]):
    weight: Tensor[Shape[C], FloatDT, NewDev, Weight]
    bias: Tensor[Shape[C], FloatDT, NewDev, Weight]

    def __init__(self, num_features: Dim[C], eps: float = 1e-5, *, affine: bool = False) -> None:
        name = type(self).__name__
        self.num_features = _rules.integer(name, "num_features", num_features, 0)
        self.eps = real(name, "eps", eps, 0)
        affine = flag(name, "affine", affine)
        self.weight = optional(filled_parameter((self.num_features,), 1.0) if affine else None)
        self.bias = optional(filled_parameter((self.num_features,), 0.0) if affine else None)

    def _normalize(self, name: str, axes: int, x: AnyTensor) -> AnyTensor:
        shape = channels_first(name, axes, _checks.tensor(name, x).shape, self.num_features)
        if math.prod(shape[2:]) == 1:
            raise ShapeError(f"{name}: each channel of {_rules.show(shape)} has one value, which would become 0")
        weight, bias = (None if each is None else each.unsqueeze(1) for each in (self.weight, self.bias))
        return fused.norm(name, x.flatten(2), weight, bias, (2,), self.eps, center=True)[0].reshape(shape)

    def _settings(self) -> str:
        return settings(self.num_features, eps=(self.eps, 1e-5), affine=(self.weight is not None, False))


class InstanceNorm1d(_InstanceNorm[C, FloatDT, NewDev]):
    """Normalise each channel of each sequence (N, C, L) by itself. It keeps no running statistics.

    >>> nn.InstanceNorm1d(1, eps=0)(tt.tensor([[[1.0, 5.0]]])).tolist()
    [[[-1.0, 1.0]]]
    """

    def __call__(self, x: Tensor[Shape[N, C, W], FloatDT, NewDev, Tp]) -> Tensor[Shape[N, C, W], FloatDT, NewDev, Tp]:
        return self._normalize("InstanceNorm1d", 1, x)


class InstanceNorm2d(_InstanceNorm[C, FloatDT, NewDev]):
    """Normalise each channel of each image (N, C, H, W) by itself. It keeps no running statistics.

    >>> nn.InstanceNorm2d(1, eps=0)(tt.tensor([[[[1.0, 5.0]]]])).tolist()
    [[[[-1.0, 1.0]]]]
    """

    def __call__(
        self, x: Tensor[Shape[N, C, H, W], FloatDT, NewDev, Tp]
    ) -> Tensor[Shape[N, C, H, W], FloatDT, NewDev, Tp]:
        return self._normalize("InstanceNorm2d", 2, x)


class InstanceNorm3d(_InstanceNorm[C, FloatDT, NewDev]):
    """Normalise each channel of each volume (N, C, D, H, W) by itself. It keeps no running statistics.

    >>> nn.InstanceNorm3d(1, eps=0)(tt.tensor([[[[[1.0, 5.0]]]]])).tolist()
    [[[[[-1.0, 1.0]]]]]
    """

    def __call__(
        self, x: Tensor[Shape[N, C, D, H, W], FloatDT, NewDev, Tp]
    ) -> Tensor[Shape[N, C, D, H, W], FloatDT, NewDev, Tp]:
        return self._normalize("InstanceNorm3d", 3, x)
