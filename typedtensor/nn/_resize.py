"""Layers that resize or rearrange the spatial axes."""

from __future__ import annotations

from itertools import chain
from typing import Any, Generic, TypeVar

from typedtensor import _rules
from typedtensor._errors import ShapeError
from typedtensor._ops import _checks, resize
from typedtensor._ops._checks import choice
from typedtensor._rules.windows import upsample_axes, upsample_layer
from typedtensor._tensor import Tensor
from typedtensor._types import DT, Args, Dev, Tp
from typedtensor.nn._arguments import settings
from typedtensor.nn._module import Module

Number = TypeVar("Number", bound=float)


class Upsample(Module, Generic[Args]):
    """Resize sequences, images or volumes to a `size`, or by any `scale_factor`. `x.upsample2d` describes the modes.

    >>> nn.Upsample(scale_factor=2)(tt.tensor([[[[1.0, 2.0]]]])).tolist()
    [[[[1.0, 1.0, 2.0, 2.0], [1.0, 1.0, 2.0, 2.0]]]]
    """

    def __init__(
        self,
        size: int | tuple[int, ...] | None = None,
        scale_factor: float | tuple[float, ...] | None = None,
        mode: resize.Mode = "nearest",
        align_corners: bool = False,
    ) -> None:
        name = "Upsample"
        if (size is None) == (scale_factor is None):
            raise ShapeError(f"{name}: give either size or scale_factor")
        self.mode = choice(
            name, "mode", mode, "nearest", "nearest-exact", "area", *chain(*_rules.SMOOTH_MODES.values())
        )
        self._axes = upsample_axes(mode, scale_factor, size)
        axes = self._axes or 2  # an int is for any number of axes, and is kept as for an image
        self.size = None if size is None else _rules.per_axis(name, "size", size, axes, 1)
        self.scale_factor = None if scale_factor is None else _rules.scales(name, "scale_factor", scale_factor, axes)
        resize.check_mode(name, axes, mode, align_corners)
        self.align_corners = bool(align_corners)

    def __call__(self, x: Tensor[Any, DT, Dev, Tp]) -> Tensor[Any, DT, Dev, Tp]:
        _checks.operands("Upsample", x)
        scale, size = self._for_any_rank(self.scale_factor), self._for_any_rank(self.size)
        shape = upsample_layer(x.shape, scale, size, self.mode)
        return resize.resized("Upsample", x, shape, self.mode, scale, self.align_corners)

    def _for_any_rank(self, setting: Number | tuple[Number, ...] | None) -> Number | tuple[Number, ...] | None:
        return setting[0] if isinstance(setting, tuple) and not self._axes and len(set(setting)) == 1 else setting

    def _settings(self) -> str:
        return settings(
            size=(self.size, None),
            scale_factor=(self.scale_factor, None),
            mode=(self.mode, "nearest"),
            align_corners=(self.align_corners, False),
        )


class PixelShuffle(Module, Generic[Args]):
    """`x.pixel_shuffle(upscale_factor)`, which trades channels for pixels.

    >>> nn.PixelShuffle(2)(tt.zeros((1, 12, 5, 5))).shape
    (1, 3, 10, 10)
    """

    def __init__(self, upscale_factor: int) -> None:
        self.upscale_factor = _rules.integer("PixelShuffle", "upscale_factor", upscale_factor, 1)

    def __call__(self, x: Tensor[Any, DT, Dev, Tp]) -> Tensor[Any, DT, Dev, Tp]:
        return _checks.tensor("PixelShuffle", x).pixel_shuffle(self.upscale_factor)

    def _settings(self) -> str:
        return settings(self.upscale_factor)


class PixelUnshuffle(Module, Generic[Args]):
    """The inverse of `PixelShuffle`.

    >>> nn.PixelUnshuffle(2)(tt.zeros((1, 3, 10, 10))).shape
    (1, 12, 5, 5)
    """

    def __init__(self, downscale_factor: int) -> None:
        self.downscale_factor = _rules.integer("PixelUnshuffle", "downscale_factor", downscale_factor, 1)

    def __call__(self, x: Tensor[Any, DT, Dev, Tp]) -> Tensor[Any, DT, Dev, Tp]:
        return _checks.tensor("PixelUnshuffle", x).pixel_unshuffle(self.downscale_factor)

    def _settings(self) -> str:
        return settings(self.downscale_factor)
