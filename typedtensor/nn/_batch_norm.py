"""Normalisation of each channel over the batch."""

from __future__ import annotations

import math
from typing import Generic, TypeVar

from typedtensor import _rules
from typedtensor._core.apply import apply
from typedtensor._core.primitives.elementwise import MAP
from typedtensor._core.tensor import alias, buffer_of
from typedtensor._core.variables import writable, write
from typedtensor._dtypes import computed_as, int64
from typedtensor._errors import ShapeError
from typedtensor._interrupts import uninterrupted
from typedtensor._kernels.expr import Formula, sqrt
from typedtensor._kernels.records import Pointwise
from typedtensor._ops import _checks, fused
from typedtensor._ops._checks import flag
from typedtensor._ops._pointwise import unary
from typedtensor._ops._typing import FloatDT, NewDev
from typedtensor._ops.creation import full
from typedtensor._ops.mutable import buffer
from typedtensor._rules.tapes import WEIGHT
from typedtensor._tensor import AnyTensor, Tensor
from typedtensor._types import Args, Bs, Dim, NoTape, Shape, Tp, Weight
from typedtensor.nn._arguments import optional, real, settings
from typedtensor.nn._module import Module
from typedtensor.nn._norms import filled_parameter
from typedtensor.nn._state import HasOptionalState

N = TypeVar("N", bound=int)
C = TypeVar("C", bound=int)
H = TypeVar("H", bound=int)
W = TypeVar("W", bound=int)

# One kernel moves both, so that an interrupt cannot come between them.
_MOVING_AVERAGES = Formula(
    lambda old_mean, old_variance, mean, variance, momentum, unbiased: (
        (1 - momentum) * old_mean + momentum * mean,
        (1 - momentum) * old_variance + momentum * unbiased * variance,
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


def _filled_buffer(shape: tuple[int, ...], value: float) -> AnyTensor:
    return buffer(full(shape, value))


class _BatchNorm(Module[FloatDT, NewDev], HasOptionalState, Generic[C, FloatDT, NewDev]):
    weight: Tensor[Shape[C], FloatDT, NewDev, Weight]
    bias: Tensor[Shape[C], FloatDT, NewDev, Weight]
    running_mean: Tensor[Shape[C], FloatDT, NewDev, NoTape]
    running_var: Tensor[Shape[C], FloatDT, NewDev, NoTape]
    num_batches_tracked: Tensor[Shape[()], int64, NewDev, NoTape]

    def __init__(self, num_features: Dim[C], eps: float = 1e-5, momentum: float = 0.1, affine: bool = True) -> None:
        name = type(self).__name__
        self.num_features = _rules.integer(name, "num_features", num_features, 0)
        self.eps = real(name, "eps", eps, 0)
        self.momentum = real(name, "momentum", momentum, 0, 1)
        affine = flag(name, "affine", affine)
        self.weight = optional(filled_parameter((self.num_features,), 1.0) if affine else None)
        self.bias = optional(filled_parameter((self.num_features,), 0.0) if affine else None)
        self.running_mean = _filled_buffer((self.num_features,), 0.0)
        self.running_var = _filled_buffer((self.num_features,), 1.0)
        self.num_batches_tracked = _filled_buffer((), 0)

    def _normalize(self, name: str, x: AnyTensor) -> AnyTensor:
        _checks.operands(name, x, self.running_mean)
        channels = (self.num_features, *[1] * (x.ndim - 2))
        weight, bias = (None if each is None else each.reshape(channels) for each in (self.weight, self.bias))
        if not self.trains_on(x):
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
        )


class BatchNorm1d(_BatchNorm[C, FloatDT, NewDev], Generic[C, Args, FloatDT, NewDev]):
    """Normalise each channel of (N, C) or (N, C, L), then scale and shift it.

    In training, which is when x is traced, it uses the batch's mean and variance and moves its running averages
    towards them by `momentum`. Otherwise it uses the averages.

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
