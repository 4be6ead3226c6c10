"""MNIST, and any other set that is laid out like it."""

from __future__ import annotations

import os
import re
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
_FILE_NAME = re.compile(r"(?:(?P<set>.+)-)?(?P<split>train|t10k|test)-(?P<rest>images-idx3-ubyte|labels-idx1-ubyte)")
_OTHER_SET = re.compile(r"[a-z]mnist|fashion|k49", re.IGNORECASE)

_Files = dict[str, Path]  # by their names in MNIST


@dataclass(frozen=True, eq=False, repr=False)
class Mnist:
    """Images with pixels in [0, 1], and their classes. The two sizes have names, so mypy keeps the splits apart."""

    train_images: Tensor[Shape[TrainSize, Literal[28], Literal[28]], float32, Cpu, NoTape]
    train_labels: Tensor[Shape[TrainSize], int64, Cpu, NoTape]
    test_images: Tensor[Shape[TestSize, Literal[28], Literal[28]], float32, Cpu, NoTape]
    test_labels: Tensor[Shape[TestSize], int64, Cpu, NoTape]

    def __repr__(self) -> str:
        return f"Mnist({len(self.train_labels):,} training and {len(self.test_labels):,} test images)"


def mnist(folder: str | os.PathLike[str] | None = None, download: bool = False, *, name: str | None = None) -> Mnist:
    """The four IDX files in `folder`, plain or gzipped. With no argument, the sample that ships in the package.

    `download` first fetches the files that are missing, into `folder` or else into the user's cache.
    `name` chooses among several sets in one folder, such as "emnist-digits" or "KMNIST".

    >>> sample = tt.data.mnist()
    >>> sample
    Mnist(10,000 training and 2,000 test images)
    >>> sample.train_images.shape, sample.train_labels[:3].tolist()
    ((10000, 28, 28), [5, 0, 4])
    """
    download = _checks.flag("mnist", "download", download)
    if not isinstance(name, str | None):
        raise TypeError(f"mnist: name must be a string or None, not {name!r}")
    if name is not None and download:
        raise ValueError(f"mnist: only MNIST itself can be downloaded, so leave out name={name!r} or download=True")
    if folder is None:
        folder = default_folder() / "mnist" if download else SAMPLE
    root = given_path("mnist", folder)
    if root.exists() and not root.is_dir():
        raise NotADirectoryError(f"mnist: {root} is a file. Pass the folder that holds the four IDX files")

    home, found = _search(root)
    if name is not None or not (found or download):
        home, found = _choose(root, name) or (home, found)
    missing = [each for each in NAMES if each not in found]
    if missing and download:
        from typedtensor.data._download import complete

        found |= complete(home, found, missing)
    elif missing:
        problem = f"{home} lacks {', '.join(missing)}" if root.exists() else f"there is no folder {root}"
        others = [path for path in (root, home.parent, *_listing(home)) if _OTHER_SET.search(path.name)]
        advice = f" as IDX files of bytes: {others[0].name} is not MNIST" if others else ", or pass download=True"
        raise FileNotFoundError(f"mnist: {problem}. Unpack the files there{advice}")

    train_images, train_labels, test_images, test_labels = (found[each] for each in NAMES)
    return Mnist(*_split(train_images, train_labels), *_split(test_images, test_labels))


def _search(root: Path) -> tuple[Path, _Files]:
    """The folder that holds most of the four files, and those files. Two folders may be two sets, so none are mixed."""
    places = [(root / subfolder, _sets_in(root / subfolder).get("", {})) for subfolder in _SUBFOLDERS]
    return max(places, key=lambda place: len(place[1]))


def _choose(root: Path, wanted: str | None) -> tuple[Path, _Files] | None:
    """The whole set of this name, or else the only one. A set is called as its files begin, or else as its folder."""
    sets: dict[str, tuple[Path, _Files]] = {}
    for parent in [root, *(path for path in _listing(root) if "mnist" in path.name.lower())]:
        for home in (parent, parent / "raw", parent / "gzip"):
            for prefix, files in _sets_in(home).items():
                name = prefix or _plain(parent.absolute().name)
                if name not in sets or len(files) > len(sets[name][1]):
                    sets[name] = home, files
    if wanted is None and not sets:
        return None
    if wanted is None and len(sets) > 1:
        raise FormatError(f"{root}: there are several sets. Choose one with name=: {', '.join(sets)}")
    chosen = next(iter(sets)) if wanted is None else _plain(wanted)
    if chosen not in sets:
        raise FileNotFoundError(f"mnist: {root} has no set called {wanted!r}. It has: {', '.join(sets) or 'none'}")
    home, files = sets[chosen]
    if missing := [each for each in NAMES if each not in files]:
        raise FileNotFoundError(f"mnist: {home} lacks the files of {chosen} that stand for {', '.join(missing)}")
    return home, files


def _sets_in(folder: Path, look_inside: bool = True) -> dict[str, _Files]:
    """The files by what their names begin with, which for MNIST is nothing."""
    sets: dict[str, _Files] = {}
    for path in _listing(folder):
        if not (match := _FILE_NAME.fullmatch(_plain(path.name))) or path.name.startswith("."):
            continue
        prefix, name = match["set"] or "", f"{'train' if match['split'] == 'train' else 't10k'}-{match['rest']}"
        if not path.is_dir():
            sets.setdefault(prefix, {}).setdefault(name, path)
        elif look_inside and (inner := _sets_in(path, False).get(prefix, {}).get(name)):  # as 7-Zip unpacks a .gz
            sets.setdefault(prefix, {}).setdefault(name, inner)
    return sets


def _listing(folder: Path) -> list[Path]:
    return sorted(folder.iterdir()) if folder.is_dir() else []  # which puts a plain file before its gzipped copy


def _plain(name: str) -> str:
    return name.lower().removesuffix(".gz").replace(".", "-").replace("_", "-")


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
