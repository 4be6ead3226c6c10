"""Layers that pad the last axes."""

from __future__ import annotations

from typing import Any, ClassVar, Generic

from typedtensor import _rules
from typedtensor._ops import _checks
from typedtensor._ops.rearrange import PadMode, pad_spatial
from typedtensor._rules import windows
from typedtensor._tensor import Tensor
from typedtensor._types import DT, Args, Dev, Tp
from typedtensor.nn._arguments import settings
from typedtensor.nn._module import Module


class _Pad(Module, Generic[Args]):
    _axes: ClassVar[int]
    _mode: ClassVar[PadMode]

    def __init__(self, padding: int | tuple[int, ...]) -> None:
        self.padding = _rules.per_axis(type(self).__name__, "padding", padding, 2 * self._axes, 0)

    def __call__(self, x: Tensor[Any, DT, Dev, Tp]) -> Tensor[Any, DT, Dev, Tp]:
        name = type(self).__name__
        sides = windows.pad_sides(name, self._axes, _checks.tensor(name, x).shape, self.padding)
        return pad_spatial(x, sides, self._mode)

    def _settings(self) -> str:
        return settings(self.padding)


class ZeroPad1d(_Pad[Args]):
    """Pad the last axis with zeros. `padding` is an int, or (left, right).

    >>> nn.ZeroPad1d((2, 1))(tt.tensor([[[1, 2, 3]]])).tolist()
    [[[0, 0, 1, 2, 3, 0]]]
    """

    _axes, _mode = 1, "constant"


class ZeroPad2d(_Pad[Args]):
    """Pad the last two axes with zeros. `padding` is an int, or (left, right, top, bottom).

    >>> nn.ZeroPad2d((2, 1, 0, 0))(tt.tensor([[[1, 2, 3]]])).tolist()
    [[[0, 0, 1, 2, 3, 0]]]
    """

    _axes, _mode = 2, "constant"


class ReflectionPad1d(_Pad[Args]):
    """Pad the last axis by mirroring. `padding` is an int, or (left, right).

    >>> nn.ReflectionPad1d((2, 1))(tt.tensor([[[1, 2, 3]]])).tolist()
    [[[3, 2, 1, 2, 3, 2]]]
    """

    _axes, _mode = 1, "reflect"


class ReflectionPad2d(_Pad[Args]):
    """Pad the last two axes by mirroring. `padding` is an int, or (left, right, top, bottom).

    >>> nn.ReflectionPad2d((2, 1, 0, 0))(tt.tensor([[[1, 2, 3]]])).tolist()
    [[[3, 2, 1, 2, 3, 2]]]
    """

    _axes, _mode = 2, "reflect"


class ReplicationPad1d(_Pad[Args]):
    """Pad the last axis by repeating the edge. `padding` is an int, or (left, right).

    >>> nn.ReplicationPad1d((2, 1))(tt.tensor([[[1, 2, 3]]])).tolist()
    [[[1, 1, 1, 2, 3, 3]]]
    """

    _axes, _mode = 1, "edge"


class ReplicationPad2d(_Pad[Args]):
    """Pad the last two axes by repeating the edge. `padding` is an int, or (left, right, top, bottom).

    >>> nn.ReplicationPad2d((2, 1, 0, 0))(tt.tensor([[[1, 2, 3]]])).tolist()
    [[[1, 1, 1, 2, 3, 3]]]
    """

    _axes, _mode = 2, "edge"


class CircularPad1d(_Pad[Args]):
    """Pad the last axis from the other end. `padding` is an int, or (left, right).

    >>> nn.CircularPad1d((2, 1))(tt.tensor([[[1, 2, 3]]])).tolist()
    [[[2, 3, 1, 2, 3, 1]]]
    """

    _axes, _mode = 1, "wrap"


class CircularPad2d(_Pad[Args]):
    """Pad the last two axes from the other end. `padding` is an int, or (left, right, top, bottom).

    >>> nn.CircularPad2d((2, 1, 0, 0))(tt.tensor([[[1, 2, 3]]])).tolist()
    [[[2, 3, 1, 2, 3, 1]]]
    """

    _axes, _mode = 2, "wrap"
