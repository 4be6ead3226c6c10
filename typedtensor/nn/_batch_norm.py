"""Normalisation of each channel over the batch."""

from __future__ import annotations

import math
import weakref
from collections.abc import Iterable
from typing import Any, Generic, TypeVar

from typedtensor import _rules
from typedtensor._core.apply import apply
from typedtensor._core.primitives.elementwise import MAP
from typedtensor._core.tensor import alias, buffer_of
from typedtensor._core.variables import is_mutable, new_variable, writable, write
from typedtensor._dtypes import computed_as, int64
from typedtensor._errors import DTypeError, ShapeError
from typedtensor._interrupts import uninterrupted
from typedtensor._kernels.expr import Expr, Formula, isfinite, sqrt, where
from typedtensor._kernels.records import Pointwise
from typedtensor._ops import _checks, fused
from typedtensor._ops._checks import flag
from typedtensor._ops._pointwise import unary
from typedtensor._ops._typing import FloatDT, NewDev
from typedtensor._ops.creation import full
from typedtensor._rules.tapes import WEIGHT
from typedtensor._tensor import AnyTensor, Tensor
from typedtensor._types import Args, Bs, Dim, NoTape, Shape, Tp, Weight
from typedtensor.nn._arguments import optional, real, settings
from typedtensor.nn._module import Module
from typedtensor.nn._norms import filled_parameter
from typedtensor.nn._state import HasOptionalState

N = TypeVar("N", bound=int)
C = TypeVar("C", bound=int)
D = TypeVar("D", bound=int)
H = TypeVar("H", bound=int)
W = TypeVar("W", bound=int)


def _moved(old: Expr, new: Expr, momentum: Expr, is_sound: Expr) -> Expr:
    return where(is_sound, (1 - momentum) * old + momentum * new, old)


# One kernel moves both, so that an interrupt cannot come between them. An overflow would stay in them for good.
_MOVING_AVERAGES = Formula(
    lambda old_mean, old_variance, mean, variance, momentum, unbiased: (
        _moved(old_mean, mean, momentum, isfinite(mean) & isfinite(variance)),
        _moved(old_variance, unbiased * variance, momentum, isfinite(mean) & isfinite(variance)),
    )
)
_INCREMENT = Formula(lambda count: count + 1)
_INVERSE_DEVIATION = Pointwise(lambda variance, eps: 1 / sqrt(variance + eps))
_WITH_FIXED_STATISTICS = Pointwise(
    lambda x, weight, bias, mean, scale: (x - mean) * scale * weight + bias,
    lambda x, weight, bias, mean, scale, y: scale * weight,
    lambda x, weight, bias, mean, scale, y: (x - mean) * scale,
    lambda x, weight, bias, mean, scale, y: 1,
)


_all_layers: weakref.WeakValueDictionary[int, _BatchNorm[Any, Any, Any]] = weakref.WeakValueDictionary()


def statistics_beside(parameters: Iterable[AnyTensor]) -> list[AnyTensor]:
    """The running statistics of the batch norms that these parameters belong to."""
    own = set(map(id, parameters))
    layers = [layer for layer in list(_all_layers.values()) if id(layer.weight) in own or id(layer.bias) in own]
    found = {id(x): x for layer in layers for x in (layer.running_mean, layer.running_var, layer.num_batches_tracked)}
    return [x for x in found.values() if x is not None and is_mutable(x)]


def _statistic(shape: tuple[int, ...], value: float) -> AnyTensor:
    """A half could not hold a large variance, nor move by a small share of it."""
    return new_variable("buffer", full(shape, value), trainable=False, keeps="precision")


class _BatchNorm(Module[FloatDT, NewDev], HasOptionalState, Generic[C, FloatDT, NewDev]):
    weight: Tensor[Shape[C], FloatDT, NewDev, Weight]
    bias: Tensor[Shape[C], FloatDT, NewDev, Weight]
    running_mean: Tensor[Shape[C], Any, NewDev, NoTape]  # Any: float32 in a model of halves
    running_var: Tensor[Shape[C], Any, NewDev, NoTape]
    num_batches_tracked: Tensor[Shape[()], int64, NewDev, NoTape]

    def __init__(
        self,
        num_features: Dim[C],
        eps: float = 1e-5,
        momentum: float = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
    ) -> None:
        name = type(self).__name__
        self.num_features = _rules.integer(name, "num_features", num_features, 0)
        self.eps = real(name, "eps", eps, 0)
        self.momentum = real(name, "momentum", momentum, 0, 1)
        affine = flag(name, "affine", affine)
        self.weight = optional(filled_parameter((self.num_features,), 1.0) if affine else None)
        self.bias = optional(filled_parameter((self.num_features,), 0.0) if affine else None)
        tracks = flag(name, "track_running_stats", track_running_stats)
        self.running_mean = optional(_statistic((self.num_features,), 0.0) if tracks else None)
        self.running_var = optional(_statistic((self.num_features,), 1.0) if tracks else None)
        self.num_batches_tracked = optional(_statistic((), 0) if tracks else None)
        _all_layers[id(self)] = self

    def __setstate__(self, state: dict[str, Any]) -> None:  # Any: the attributes of a copy
        super().__setstate__(state)
        _all_layers[id(self)] = self

    def _check(self, name: str, x: AnyTensor) -> None:
        dtype = _checks.operands(name, x, self.weight)
        if self.running_mean is not None:
            _checks.same_device(name, x, self.running_mean)
            if self.running_mean.dtype not in (dtype, computed_as(dtype)):
                raise DTypeError(_rules.dtype_mismatch(name, dtype, self.running_mean.dtype))

    def _normalize(self, name: str, x: AnyTensor) -> AnyTensor:
        self._check(name, x)
        channels = (self.num_features, *[1] * (x.ndim - 2))
        weight, bias = (None if each is None else each.reshape(channels) for each in (self.weight, self.bias))
        tracks = self.running_mean is not None
        if tracks and not self.trains_on(x):
            # A copy, so that a training step before this pass's backward() cannot change it.
            mean, variance = (alias(each, WEIGHT, None) for each in (self.running_mean.detach(), self.running_var))
            scale = apply(name, MAP, (_INVERSE_DEVIATION, computed_as(x.dtype)), variance.reshape(channels), self.eps)
            affine = (1.0 if weight is None else weight, 0.0 if bias is None else bias)
            return unary(name, _WITH_FIXED_STATISTICS, x, *affine, mean.reshape(channels), scale)

        axes = (0, *range(2, x.ndim))
        count = math.prod(x.shape[axis] for axis in axes)
        if count < 2:
            raise ShapeError(
                f"{name}: training needs more than one value for each channel, and {_rules.show(x.shape)} has "
                f"{count}. Use a larger batch, drop a short last one, or pin the mode with .eval()."
            )
        y, mean, variance = fused.norm(name, x, weight, bias, axes, self.eps, center=True)
        if tracks:
            with uninterrupted():
                self._track(name, mean, variance, count)
        return y

    def _track(self, name: str, mean: AnyTensor, variance: AnyTensor, count: int) -> None:
        seen = [buffer_of(f"{name} in training", each.reshape(self.num_features)._data) for each in (mean, variance)]
        averages = writable(self.running_mean), writable(self.running_var)
        batches = writable(self.num_batches_tracked)
        unbiased = count / (count - 1)  # as in PyTorch, the running variance is the sample's
        write(mean._device, _MOVING_AVERAGES, (*averages, *seen, self.momentum, unbiased), averages)
        write(mean._device, _INCREMENT, (batches,), (batches,))

    def _optional_state(self) -> list[AnyTensor]:
        return [self.num_batches_tracked]  # which older PyTorch and other libraries do not save

    def _settings(self) -> str:
        return settings(
            self.num_features,
            eps=(self.eps, 1e-5),
            momentum=(self.momentum, 0.1),
            affine=(self.weight is not None, True),
            track_running_stats=(self.running_mean is not None, True),
        )


class BatchNorm1d(_BatchNorm[C, FloatDT, NewDev], Generic[C, Args, FloatDT, NewDev]):
    """Normalise each channel of (N, C) or (N, C, L), then scale and shift it.

    In training, which is when x is traced, it uses the batch's mean and variance and moves its running averages
    towards them by `momentum`. Otherwise it uses the averages. Without `track_running_stats` it has none, and always
    uses the batch's.

    >>> layer = nn.BatchNorm1d(1, eps=0, momentum=0.5)
    >>> layer(tt.tensor([[1.0], [3.0]]).trace()).tolist()
    [[-1.0], [1.0]]
    >>> layer.running_mean.tolist(), layer.running_var.tolist()
    ([1.0], [1.5])
    """

    def __call__(
        self, x: Tensor[Shape[N, C, *Bs], FloatDT, NewDev, Tp]
    ) -> Tensor[Shape[N, C, *Bs], FloatDT, NewDev, Tp]:
        _rules.batch_norm_1d(_checks.tensor("BatchNorm1d", x).shape, self.num_features)
        return self._normalize("BatchNorm1d", x)


class BatchNorm2d(_BatchNorm[C, FloatDT, NewDev], Generic[C, FloatDT, NewDev]):
    """`BatchNorm1d` for images (N, C, H, W), with statistics over the batch and all pixels.

    >>> nn.BatchNorm2d(1, eps=0)(tt.tensor([[[[1.0, 3.0]]]]).trace()).tolist()
    [[[[-1.0, 1.0]]]]
    """

    def __call__(
        self, x: Tensor[Shape[N, C, H, W], FloatDT, NewDev, Tp]
    ) -> Tensor[Shape[N, C, H, W], FloatDT, NewDev, Tp]:
        _rules.layer_input("BatchNorm2d", _checks.tensor("BatchNorm2d", x).shape, "N", self.num_features, "H", "W")
        return self._normalize("BatchNorm2d", x)


class BatchNorm3d(_BatchNorm[C, FloatDT, NewDev], Generic[C, FloatDT, NewDev]):
    """`BatchNorm1d` for volumes (N, C, D, H, W).

    >>> nn.BatchNorm3d(1, eps=0)(tt.tensor([[[[[1.0, 3.0]]]]]).trace()).tolist()
    [[[[[-1.0, 1.0]]]]]
    """

    def __call__(
        self, x: Tensor[Shape[N, C, D, H, W], FloatDT, NewDev, Tp]
    ) -> Tensor[Shape[N, C, D, H, W], FloatDT, NewDev, Tp]:
        _rules.layer_input("BatchNorm3d", _checks.tensor("BatchNorm3d", x).shape, "N", self.num_features, *"DHW")
        return self._normalize("BatchNorm3d", x)
