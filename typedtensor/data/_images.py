"""Image files as tensors, through Pillow."""

from __future__ import annotations

import math
import os
import random
from collections.abc import Sequence
from fractions import Fraction
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeAlias

import numpy as np
from typing_extensions import TypeVar

from typedtensor import _random, _rules
from typedtensor._devices import Cpu
from typedtensor._dtypes import float32
from typedtensor._errors import FormatError
from typedtensor._ops._checks import choice, flag
from typedtensor._ops.interop import from_stored
from typedtensor._tensor import Tensor
from typedtensor._types import Dim, NoTape, Shape
from typedtensor.data._paths import given_path
from typedtensor.nn._arguments import real

if TYPE_CHECKING:
    from PIL.Image import Image

Height = TypeVar("Height", bound=int)
Width = TypeVar("Width", bound=int, default=Height)
Channels = TypeVar("Channels", bound=int, default=Literal[3])
_Box: TypeAlias = tuple[float, float, float, float]  # left, top, right, bottom

_RATIO = math.log(4 / 3)  # a random crop's sides are within this of each other
_LARGEST = 1 << 15  # pixels on a side


def pillow() -> Any:  # Any: a module that may not be there
    try:
        import PIL.Image
        import PIL.ImageOps
    except ImportError as error:
        raise ImportError("images need the Pillow package: pip install 'pillow>=10.1'") from error
    return PIL


def read(source: str | os.PathLike[str] | Image) -> Image:
    """The picture as a viewer shows it, in the mode RGB, or F from 0 to 255 for grey of more than 8 bits."""
    if isinstance(source, pillow().Image.Image):
        return _as_shown(pillow().ImageOps.exif_transpose(source))
    path = given_path("ImageTransform", source)
    with path.open("rb") as file:
        try:
            image: Image = pillow().Image.open(file)
            image.load()
            pillow().ImageOps.exif_transpose(image, in_place=True)
            return _as_shown(image)
        except pillow().UnidentifiedImageError:
            size = path.stat().st_size
            raise FormatError(f"{path}: this file of {size:,} bytes is no image that Pillow can read") from None
        except MemoryError:
            raise
        except Exception as error:  # each of Pillow's decoders has errors of its own
            raise FormatError(f"{path}: the image cannot be read: {error}") from error


def _as_shown(image: Image) -> Image:
    if image.mode == "F" or image.mode.startswith("I"):  # which `convert` would clip to 255
        values, white = np.asarray(image, np.float32), 1 if image.mode == "F" else 65535
        if not 0 <= values.min() <= values.max() <= white:
            raise FormatError(f"its values run from {values.min()} to {values.max()}, and not from 0 to {white}")
        grey: Image = pillow().Image.fromarray(values * np.float32(255 / white))
        return grey
    if image.has_transparency_data:  # what is stored under a clear pixel is arbitrary
        paper = pillow().Image.new("RGBA", image.size, "white")
        image = pillow().Image.alpha_composite(paper, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


class ImageTransform(Generic[Height, Width, Channels]):
    """Makes a float32 tensor (channels, size, size) of an image's file or of a Pillow image.

    It resizes, crops and flips, scales the values to run from 0 to 1, and gives (value - mean) / std.

    >>> from PIL import Image
    >>> tt.data.ImageTransform(2, mean=0.5, std=0.5)(Image.new("RGB", (40, 30), "red"))[:, 0, 0].tolist()
    [1.0, -1.0, -1.0]

    | `crop` | Takes |
    | --- | --- |
    | `"center"` | the middle, once the shorter side is `resize` long, or by default just long enough |
    | `"random"` | likewise, from anywhere |
    | `"random_resized"` | a random share of the area, within `scale`, whose sides are within 4:3 of the result's |
    | `None` | all of it, stretched |
    """

    def __init__(
        self,
        size: Dim[Height],
        *,
        width: Dim[Width] | None = None,
        channels: Dim[Channels] = 3,
        resize: int | None = None,
        crop: Literal["center", "random", "random_resized"] | None = "center",
        scale: tuple[float, float] = (0.08, 1.0),
        flip: bool = False,
        mean: float | Sequence[float] = 0.0,
        std: float | Sequence[float] = 1.0,
        interpolation: Literal["nearest", "bilinear", "bicubic", "lanczos"] = "bilinear",
    ) -> None:
        name = "ImageTransform"
        self._height = _rules.integer(name, "size", size, 1)
        self._width = self._height if width is None else _rules.integer(name, "width", width, 1)
        if max(self._height, self._width) > _LARGEST:
            raise ValueError(f"{name}: a side is at most {_LARGEST} pixels")
        self._channels = _rules.integer(name, "channels", channels)
        if self._channels not in (1, 3):
            raise ValueError(f"{name}: channels is 1 for grey or 3 for RGB, not {channels}")
        self._crop = None if crop is None else choice(name, "crop", crop, "center", "random", "random_resized")
        if resize is not None and self._crop not in ("center", "random"):
            raise ValueError(f"{name}: resize has no meaning with crop={crop!r}")
        least = min(self._height, self._width)
        self._resize = least if resize is None else _rules.integer(name, "resize", resize, least)
        if not isinstance(scale, tuple | list) or len(scale) != 2:
            raise TypeError(f"{name}: scale is the least and the most of the area, as in (0.5, 1.0)")
        self._scale = real(name, "scale", scale[0], 0, 1), real(name, "scale", scale[1], scale[0], 1)
        self._flip = flag(name, "flip", flip)
        self._filter = choice(name, "interpolation", interpolation, "nearest", "bilinear", "bicubic", "lanczos")
        means, deviations = self._per_channel("mean", mean), self._per_channel("std", std)
        if (deviations <= 0).any():
            raise ValueError(f"{name}: std must be above 0, not {std}")
        self._factor = (1 / (255 * deviations)).astype(np.float32)
        self._shift = (means / deviations).astype(np.float32)

    def _per_channel(self, name: str, given: float | Sequence[float]) -> np.ndarray[Any, Any]:
        values = list(given) if isinstance(given, Sequence) else [given] * self._channels
        if len(values) != self._channels:
            raise ValueError(f"ImageTransform: {name} is one number, or one for each of {self._channels} channels")
        return np.array([real("ImageTransform", name, each) for each in values]).reshape(-1, 1, 1)

    def __call__(
        self, image: str | os.PathLike[str] | Image
    ) -> Tensor[Shape[Channels, Height, Width], float32, Cpu, NoTape]:
        picture = read(image)
        if self._channels == 1 and picture.mode == "RGB":
            picture = picture.convert("L")
        is_random = self._flip or self._crop in ("random", "random_resized")
        generator = random.Random(_random.keys(1)[0] if is_random else 0)
        # Only the part that is kept is resized.
        resample = pillow().Image.Resampling[self._filter.upper()]
        picture = picture.resize((self._width, self._height), resample, self._box(*picture.size, generator))
        pixels = np.asarray(picture).reshape(self._height, self._width, -1)
        if picture.mode == "F":
            pixels = pixels.clip(0, 255)  # a sharp filter overshoots
        if self._flip and generator.random() < 0.5:
            pixels = pixels[:, ::-1]
        values = np.empty((self._channels, self._height, self._width), np.float32)
        values[...] = pixels.transpose(2, 0, 1)
        values *= self._factor
        values -= self._shift
        return from_stored(values, float32, Cpu())

    def _box(self, width: int, height: int, generator: random.Random) -> _Box:
        if self._crop is None:
            return 0, 0, width, height
        if self._crop == "random_resized":
            for _ in range(10):  # a box that does not fit is drawn again, and only the last one shrunk
                area = generator.uniform(*self._scale) * width * height
                ratio = math.exp(generator.uniform(-_RATIO, _RATIO)) * self._width / self._height
                across, down = math.sqrt(area * ratio), math.sqrt(area / ratio)
                if (excess := max(1, across / width, down / height)) == 1:
                    break
            across, down = (min(side, max(1, part / excess)) for side, part in ((width, across), (height, down)))
            left, top = generator.uniform(0, width - across), generator.uniform(0, height - down)
            return left, top, min(left + across, width), min(top + down, height)
        # In whole pixels of the resized image, as in the pipelines that published models were trained with.
        shorter = Fraction(self._resize, min(width, height))
        zoom = max(shorter, Fraction(self._width, width), Fraction(self._height, height))
        across, down = int(width * zoom), int(height * zoom)
        spare = across - self._width, down - self._height
        left, top = (generator.randint(0, each) if self._crop == "random" else round(each / 2) for each in spare)
        right, bottom = left + self._width, top + self._height
        return left * width / across, top * height / down, right * width / across, bottom * height / down
