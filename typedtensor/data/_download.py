"""Fetches MNIST. A file gets its name only once it is whole and has the right checksum."""

from __future__ import annotations

import hashlib
import http.client
import os
import urllib.request
import uuid
from pathlib import Path

from tqdm import tqdm

from typedtensor._errors import FormatError
from typedtensor.data._files import unzipped

MIRRORS = ("https://storage.googleapis.com/cvdf-datasets/mnist/", "https://ossci-datasets.s3.amazonaws.com/mnist/")

# Of the unpacked bytes, which are the same however a mirror has compressed them.
SHA256 = {
    "train-images-idx3-ubyte": "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
    "train-labels-idx1-ubyte": "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
    "t10k-images-idx3-ubyte": "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
    "t10k-labels-idx1-ubyte": "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
}
_MOST_BYTES = 48_000_000  # the largest file, unpacked, is a little smaller
_PATIENCE = 30  # seconds of silence from a mirror


def complete(folder: Path, present: dict[str, Path], missing: list[str]) -> dict[str, Path]:
    """Fetch the missing files into `folder`, and say where each is."""
    for name, path in present.items():
        # Fashion-MNIST has the same names and sizes, so its images would load with MNIST's labels.
        if not _is_original(path, name):
            raise FormatError(
                f"{path}: this is damaged or is not MNIST's file, so the rest of MNIST was not put beside it."
                " Delete it, or download into another folder"
            )
    folder.mkdir(parents=True, exist_ok=True)
    return {name: _fetch(name, folder) for name in missing}


def _fetch(name: str, folder: Path) -> Path:
    target = folder / f"{name}.gz"
    chosen = os.environ.get("TYPEDTENSOR_MNIST_MIRROR")
    failures = []
    for mirror in [chosen] if chosen else MIRRORS:
        url = f"{mirror.rstrip('/')}/{target.name}"
        # A name of its own, since several processes may be fetching the same file.
        partial = folder / f".{uuid.uuid4().hex}.part"
        partial.touch()  # a folder that cannot be written is no fault of the mirror's
        try:
            _copy(url, partial, target.name)
            if _is_original(partial, name):
                return partial.replace(target)
            failures.append(f"{url}: the checksum is wrong")
        except (OSError, ValueError, http.client.HTTPException) as error:
            failures.append(f"{url}: {error}")
        finally:
            partial.unlink(missing_ok=True)
    raise OSError(
        f"mnist: could not download {target.name}. Put it in {folder} yourself, or name a mirror in"
        " TYPEDTENSOR_MNIST_MIRROR.\n  " + "\n  ".join(failures)
    )


def _copy(url: str, path: Path, title: str) -> None:
    with urllib.request.urlopen(url, timeout=_PATIENCE) as response, path.open("wb") as file:
        expected = int(response.headers.get("Content-Length", 0))
        with tqdm(desc=title, total=expected or None, unit="B", unit_scale=True) as bar:
            while chunk := response.read(1 << 16):
                bar.update(file.write(chunk))
                if file.tell() > _MOST_BYTES:
                    raise OSError(f"it is over {_MOST_BYTES:,} bytes, and no file of MNIST is")
        if file.tell() < expected:
            raise OSError(f"the connection closed after {file.tell():,} of {expected:,} bytes")
        file.flush()
        os.fsync(file.fileno())


def _is_original(path: Path, name: str) -> bool:
    try:
        with unzipped(path) as file:
            return hashlib.sha256(file.read(_MOST_BYTES)).hexdigest() == SHA256[name]
    except (EOFError, FormatError):
        return False
