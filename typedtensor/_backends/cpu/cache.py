"""Keeps built libraries on disk, so that each is compiled once for a user, a compiler and a processor.

An entry is two files. KEY.sum holds the checksum of a library, and KEY-CHECKSUM.so is that library. Each appears by
a rename, the library first, so processes that build the same entry at once need no lock.
"""

from __future__ import annotations

import ctypes
import hashlib
import warnings
from collections.abc import Sequence
from pathlib import Path

from typedtensor._backends.cache_folder import prepare_folder
from typedtensor._backends.cpu.toolchain import BuildError, Toolchain


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


class KernelCache:
    def __init__(self, toolchain: Toolchain, folder: Path) -> None:
        self.toolchain = toolchain
        self.folder = folder
        self._has_warned = False

    def load(self, source: str, flags: Sequence[str], mode: int = ctypes.RTLD_LOCAL) -> ctypes.CDLL:
        """The library that `source` compiles to."""
        key = _checksum(repr((self.toolchain.identity, tuple(flags), source)).encode())
        try:
            prepare_folder(self.folder)
            return ctypes.CDLL(str(self._find(key) or self._add(key, source, flags)), mode)
        except OSError as error:
            library = self._load_uncached(source, flags, mode)
            if not self._has_warned:
                self._has_warned = True
                warnings.warn(
                    f"typedtensor cannot keep its kernels in {self.folder} ({error}), so it starts slower: every run "
                    "compiles them again. Set TYPEDTENSOR_CACHE to a folder of your own.",
                    RuntimeWarning,
                    stacklevel=2,
                )
            return library

    def _find(self, key: str) -> Path | None:
        """The entry's library, if it is whole. Loading one that is cut short would crash the process."""
        try:
            checksum = (self.folder / f"{key}.sum").read_text()
            library = self.folder / f"{key}-{checksum}.so"
            return library if _checksum(library.read_bytes()) == checksum else None
        except (OSError, ValueError):
            return None

    def _add(self, key: str, source: str, flags: Sequence[str]) -> Path:
        import tempfile  # slow to import, and only a build needs it

        with tempfile.TemporaryDirectory(prefix="building-", dir=self.folder) as place:
            built, note = Path(place, "kernel.so"), Path(place, "sum")
            try:
                self.toolchain.compile(source, flags, built)
            except BuildError as error:
                if "No space left" in str(error) or "quota exceeded" in str(error):
                    raise OSError("the disk is full") from error
                raise
            checksum = _checksum(built.read_bytes())
            note.write_text(checksum)
            library = built.replace(self.folder / f"{key}-{checksum}.so")
            note.replace(self.folder / f"{key}.sum")
        return library

    def _load_uncached(self, source: str, flags: Sequence[str], mode: int) -> ctypes.CDLL:
        import tempfile

        try:
            with tempfile.TemporaryDirectory(prefix="typedtensor-") as place:
                self.toolchain.compile(source, flags, Path(place, "kernel.so"))
                return ctypes.CDLL(str(Path(place, "kernel.so")), mode)
        except OSError as error:
            raise BuildError(
                f"a kernel could not be loaded from {self.folder} or a temporary folder: {error}"
            ) from error
