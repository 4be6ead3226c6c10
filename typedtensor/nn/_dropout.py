"""Layers that drop values in training."""

from __future__ import annotations

from typing import TypeVar

from typedtensor._ops import _checks
from typedtensor._ops.dropout import drop_channels, probability
from typedtensor._rules.functional import channels_first
from typedtensor._tensor import AnyTensor, Tensor
from typedtensor._types import DT, Bs, Dev, Shape, Tp
from typedtensor.nn._module import Module

N = TypeVar("N", bound=int)
C = TypeVar("C", bound=int)
D = TypeVar("D", bound=int)
H = TypeVar("H", bound=int)
W = TypeVar("W", bound=int)


class Dropout(Module):
    """`x.dropout(p)` in training, which is when x is traced, and else x itself.

    >>> layer, x = nn.Dropout(1.0), tt.ones((2,))
    >>> layer(x).tolist(), layer(x.trace()).tolist()
    ([1.0, 1.0], [0.0, 0.0])
    """

    def __init__(self, p: float = 0.5) -> None:
        self.p = probability("Dropout", p)

    def __call__(self, x: Tensor[Shape[*Bs], DT, Dev, Tp]) -> Tensor[Shape[*Bs], DT, Dev, Tp]:
        return x.dropout(self.p) if self.trains_on(_checks.tensor("Dropout", x)) else x

    def _settings(self) -> str:
        return str(self.p)


class _ChannelDropout(Module):
    def __init__(self, p: float = 0.5) -> None:
        self.p = probability(type(self).__name__, p)

    def _drop(self, name: str, axes: int, x: AnyTensor) -> AnyTensor:
        _checks.operands(name, x)
        channels_first(name, axes, x.shape)
        return drop_channels(name, x, self.p) if self.trains_on(x) else x

    def _settings(self) -> str:
        return str(self.p)


class Dropout1d(_ChannelDropout):
    """`Dropout` of whole channels of sequences (N, C, L).

    >>> y = nn.Dropout1d()(tt.ones((1, 50, 2)).trace())
    >>> sorted(set(y.flatten(2).mean(2)[0].tolist()))
    [0.0, 2.0]
    """

    def __call__(self, x: Tensor[Shape[N, C, W], DT, Dev, Tp]) -> Tensor[Shape[N, C, W], DT, Dev, Tp]:
        return self._drop("Dropout1d", 1, x)


class Dropout2d(_ChannelDropout):
    """`Dropout` of whole channels of images (N, C, H, W).

    >>> y = nn.Dropout2d()(tt.ones((1, 50, 2, 2)).trace())
    >>> sorted(set(y.flatten(2).mean(2)[0].tolist()))
    [0.0, 2.0]
    """

    def __call__(self, x: Tensor[Shape[N, C, H, W], DT, Dev, Tp]) -> Tensor[Shape[N, C, H, W], DT, Dev, Tp]:
        return self._drop("Dropout2d", 2, x)


class Dropout3d(_ChannelDropout):
    """`Dropout` of whole channels of volumes (N, C, D, H, W).

    >>> y = nn.Dropout3d()(tt.ones((1, 50, 2, 2, 2)).trace())
    >>> sorted(set(y.flatten(2).mean(2)[0].tolist()))
    [0.0, 2.0]
    """

    def __call__(self, x: Tensor[Shape[N, C, D, H, W], DT, Dev, Tp]) -> Tensor[Shape[N, C, D, H, W], DT, Dev, Tp]:
        return self._drop("Dropout3d", 3, x)
