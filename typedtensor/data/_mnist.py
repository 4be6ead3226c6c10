"""MNIST, and any other set that is laid out like it."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NewType

import numpy as np

from typedtensor._backends.cache_folder import default_folder
from typedtensor._devices import Cpu
from typedtensor._dtypes import float32, int64
from typedtensor._errors import FormatError
from typedtensor._ops import _checks
from typedtensor._ops.interop import from_numpy
from typedtensor._tensor import AnyTensor, Tensor
from typedtensor._types import NoTape, Shape
from typedtensor.data._paths import given_path

TrainSize = NewType("TrainSize", int)
TestSize = NewType("TestSize", int)

NAMES = ("train-images-idx3-ubyte", "train-labels-idx1-ubyte", "t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte")
SAMPLE = Path(__file__).with_name("mnist_sample")

# Where torchvision, and the archives that people pass around, put the files.
_SUBFOLDERS = (".", "raw", "MNIST/raw", "FashionMNIST/raw", "MNIST")


@dataclass(frozen=True, eq=False, repr=False)
class Mnist:
    """Images with pixels in [0, 1], and their classes. The two sizes have names, so mypy keeps the splits apart."""

    train_images: Tensor[Shape[TrainSize, Literal[28], Literal[28]], float32, Cpu, NoTape]
    train_labels: Tensor[Shape[TrainSize], int64, Cpu, NoTape]
    test_images: Tensor[Shape[TestSize, Literal[28], Literal[28]], float32, Cpu, NoTape]
    test_labels: Tensor[Shape[TestSize], int64, Cpu, NoTape]

    def __repr__(self) -> str:
        return f"Mnist({len(self.train_labels):,} training and {len(self.test_labels):,} test images)"


def mnist(folder: str | os.PathLike[str] | None = None, download: bool = False) -> Mnist:
    """The four IDX files in `folder`, plain or gzipped. With no argument, the sample that ships in the package.

    `download` first fetches the files that are missing, into `folder` or else into the user's cache.

    >>> sample = tt.data.mnist()
    >>> sample
    Mnist(10,000 training and 2,000 test images)
    >>> sample.train_images.shape, sample.train_labels[:3].tolist()
    ((10000, 28, 28), [5, 0, 4])
    """
    download = _checks.flag("mnist", "download", download)
    if folder is None:
        folder = default_folder() / "mnist" if download else SAMPLE
    root = given_path("mnist", folder)
    if root.exists() and not root.is_dir():
        raise NotADirectoryError(f"mnist: {root} is a file. Pass the folder that holds the four IDX files")

    home, found = _search(root)
    missing = [name for name in NAMES if name not in found]
    if missing and download:
        from typedtensor.data._download import complete

        found |= complete(home, found, missing)
    elif missing:
        problem = f"{home} lacks {', '.join(missing)}" if root.exists() else f"there is no folder {root}"
        raise FileNotFoundError(f"mnist: {problem}. Unpack the files there, or pass download=True")

    train_images, train_labels, test_images, test_labels = (found[name] for name in NAMES)
    return Mnist(*_split(train_images, train_labels), *_split(test_images, test_labels))


def _search(root: Path) -> tuple[Path, dict[str, Path]]:
    """The folder that holds most of the four files, and those files. Two folders may be two sets, so none are mixed."""
    places = [(root / subfolder, _files_in(root / subfolder)) for subfolder in _SUBFOLDERS]
    return max(places, key=lambda place: len(place[1]))


def _files_in(folder: Path, look_inside: bool = True) -> dict[str, Path]:
    found: dict[str, Path] = {}
    # Sorting puts a plain file before its gzipped twin.
    for path in sorted(folder.iterdir()) if folder.is_dir() else []:
        name = path.name.lower().removesuffix(".gz").replace(".", "-").replace("_", "-")
        if name not in NAMES or name in found:
            continue
        if not path.is_dir():
            found[name] = path
        elif look_inside and (inner := _files_in(path, look_inside=False).get(name)):  # as 7-Zip unpacks a .gz
            found[name] = inner
    return found


def _split(images_file: Path, labels_file: Path) -> tuple[AnyTensor, AnyTensor]:
    from typedtensor.data._idx import read_idx

    images, labels = read_idx(images_file, item=(28, 28)), read_idx(labels_file, item=())
    if len(images) != len(labels):
        raise FormatError(
            f"{labels_file}: expected {len(images):,} labels, one for each image in {images_file.name},"
            f" found {len(labels):,}"
        )
    if not len(images):
        raise FormatError(f"{images_file}: expected at least 1 image, found 0")
    return from_numpy(np.divide(images, 255, dtype=np.float32)), from_numpy(labels.astype(np.int64))
