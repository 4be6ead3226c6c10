"""A data set of images, with a folder for each class."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Generic, TypeVar

from typedtensor._errors import FormatError
from typedtensor.data._images import ImageTransform, pillow, read
from typedtensor.data._paths import given_path

if TYPE_CHECKING:
    from PIL.Image import Image

Sample = TypeVar("Sample", covariant=True)

# HEIC needs a plugin for Pillow. Without one such a photo is named as unreadable, which beats leaving it out.
_FORMATS = "jpg jpeg jpe jfif png bmp gif tif tiff webp avif jp2 ppm pgm pbm pnm tga heic heif"
_SUFFIXES = tuple(f".{each}" for each in _FORMATS.split())
_STRAY_FOLDERS = ("__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found")
_SPLITS = {"train", "training", "val", "valid", "validation", "test", "testing"}


class ImageFolder(Generic[Sample]):
    """The pairs (transform(image), label) of the files in `folder/CLASS/`, each read when it is asked for.

    The classes are numbered in the order of their names. Give a second folder the first one's `classes`. A transform of
    your own is given an upright Pillow image in RGB.

    >>> import pathlib, tempfile, PIL.Image
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     for name in ("red", "blue"):
    ...         pathlib.Path(folder, name).mkdir()
    ...         PIL.Image.new("RGB", (40, 30), name).save(f"{folder}/{name}/1.png")
    ...     images = tt.data.ImageFolder(folder, tt.data.ImageTransform(16))
    ...     image, label = images[0]
    >>> image.shape, images.classes[label]
    ((3, 16, 16), 'blue')
    """

    classes: tuple[str, ...]
    paths: tuple[str, ...]
    labels: tuple[int, ...]

    def __init__(
        self,
        folder: str | os.PathLike[str],
        transform: Callable[[Image], Sample],
        *,
        classes: Sequence[str] | None = None,
    ) -> None:
        root = given_path("ImageFolder", folder).absolute()
        if not callable(transform):
            raise TypeError("ImageFolder: the transform is a function of an image, such as tt.data.ImageTransform(224)")
        self._transform = transform
        pillow().Image.preinit()  # once, and not in each worker
        found = {each.name: list(_images_in(each.path, ())) for each in _entries(root) if each.is_dir()}
        self.classes = _classes(root, found, classes)
        self.paths = tuple(path for name in self.classes for path in found.get(name, ()))
        self.labels = tuple(label for label, name in enumerate(self.classes) for _ in found.get(name, ()))

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[Sample, int]:
        path = self.paths[index]
        if type(self._transform) is ImageTransform:  # which keeps all of 16 bits
            return self._transform(path), self.labels[index]  # type: ignore[return-value]  # Sample is its result
        return self._transform(read(path).convert("RGB")), self.labels[index]


def _entries(folder: str | Path) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        kept = [each for each in entries if not each.name.startswith(".") and each.name not in _STRAY_FOLDERS]
    return sorted(kept, key=lambda each: each.name)


def _images_in(folder: str, above: tuple[str, ...]) -> Iterator[str]:
    if (real := os.path.realpath(folder)) not in above:  # a link may lead back up
        for each in _entries(folder):
            if each.is_dir():
                yield from _images_in(each.path, (*above, real))
            elif each.name.lower().endswith(_SUFFIXES):
                yield each.path


def _classes(root: Path, found: dict[str, list[str]], given: Sequence[str] | None) -> tuple[str, ...]:
    if not any(found.values()):
        raise FormatError(f"{root}: it has no folders of images. Each class has its own, as in {root / 'cat/1.jpg'}.")
    if given is not None:
        is_names = isinstance(given, list | tuple) and all(isinstance(name, str) for name in given)
        if not is_names or len(set(given)) < len(given):
            raise TypeError(f"ImageFolder: classes is a list of different names, not {given!r}")
        if unknown := [name for name, paths in found.items() if paths and name not in given]:
            raise FormatError(f"{root}: it has the folders {', '.join(unknown)}, which are not among the classes")
        return tuple(given)
    if empty := [name for name, paths in found.items() if not paths]:
        # To leave it out would number the classes unlike those of another folder, in which it has some.
        raise FormatError(f"{root}: there are no images in {', '.join(empty)}. Remove the folder, or give classes=.")
    if {name.lower() for name in found} <= _SPLITS:
        advice = f"Did you mean {root / next(iter(found))}? If not, give classes=."
        warnings.warn(f"{root}: its classes would be {', '.join(found)}. {advice}", stacklevel=3)
    return tuple(found)
