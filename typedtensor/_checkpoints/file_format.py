"""What a checkpoint adds to safetensors: reserved names, a version and checksums. Version 1 must always load."""

import json
import zlib
from collections.abc import Mapping

from typedtensor._checkpoints.files import Reader
from typedtensor._errors import FormatError
from typedtensor._kernels.traits import HostArray

VERSION = "1"
RESERVED = "typedtensor/"  # begins every name that is not the model's
RANDOM = f"{RESERVED}random"
_VERSION_KEY = "typedtensor.version"
_CHECKSUMS_KEY = "typedtensor.crc32"


def optimizer_prefix(place: int) -> str:
    return f"{RESERVED}optimizer.{place}/"


def metadata(checksums: Mapping[str, int]) -> dict[str, str]:
    # "format" says that the layouts are PyTorch's. transformers and accelerate refuse a file without it.
    return {"format": "pt", _VERSION_KEY: VERSION, _CHECKSUMS_KEY: json.dumps(checksums, separators=(",", ":"))}


def check_version(file: Reader) -> None:
    version = file.metadata.get(_VERSION_KEY, VERSION)
    if version != VERSION:
        raise FormatError(
            f"{file.path}: the checkpoint's format is version {version!r}, and this typedtensor reads version"
            f" {VERSION}. Upgrade typedtensor."
        )


class Checksums:
    """Checks what is read from a file against the file's checksums, if it has any."""

    def __init__(self, file: Reader) -> None:
        self._file = file
        self._found: dict[str, int] = {}

    def note(self, name: str, array: HostArray) -> None:
        if _CHECKSUMS_KEY in self._file.metadata:
            self._found[name] = zlib.crc32(array.reshape(-1).data)

    def verify(self) -> None:
        file = self._file
        if _CHECKSUMS_KEY not in file.metadata:
            return
        try:
            expected = json.loads(file.metadata[_CHECKSUMS_KEY])
        except (ValueError, RecursionError):
            expected = None
        if not isinstance(expected, dict):
            raise FormatError(f"{file.path}: the file is damaged: its checksums cannot be read")
        damaged = sorted(expected.keys() ^ set(file.names))
        damaged += [name for name, found in self._found.items() if expected.get(name, found) != found]
        if damaged:
            raise FormatError(
                f"{file.path}: the file is damaged: the checksums do not match for {', '.join(damaged)}. If it was"
                f" edited on purpose, take {_CHECKSUMS_KEY} out of its metadata."
            )
