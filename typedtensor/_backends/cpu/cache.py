"""Keeps built libraries on disk, so that each is compiled once for a user, a compiler and a processor.

An entry is two files. KEY.sum holds the checksum of a library, and KEY-CHECKSUM.so is that library. Each appears by
a rename, the library first, so processes that build the same entry at once need no lock. The compiler works in a
temporary folder, so the cache can be deleted at any moment.
"""

from __future__ import annotations

import ctypes
import hashlib
import os
import shutil
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from typedtensor._backends.cache_folder import prepare_folder, read_entry, write_entry
from typedtensor._backends.cpu import background
from typedtensor._backends.cpu.toolchain import BuildError, Compiler, MissingCompiler, Toolchain, request


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def _note_of_compiler(folder: Path) -> Path:
    return folder / f"{_checksum(request().encode())}.compiler"


def last_compiler(folder: Path, error: BuildError) -> MissingCompiler:
    """The compiler that filled this folder for the same CC and processor. If there was none it raises `error`."""
    try:
        prepare_folder(folder)
        return MissingCompiler(read_entry(_note_of_compiler(folder)).decode(), str(error))
    except (OSError, ValueError):
        raise error from None


class KernelCache:
    def __init__(self, toolchain: Compiler, folder: Path) -> None:
        self.toolchain = toolchain
        self.folder = folder
        self._has_warned = False

    def note_compiler(self) -> None:
        """Let a later process that finds no compiler use this one's entries."""
        note, identity = _note_of_compiler(self.folder), self.toolchain.identity.encode()
        with suppress(OSError):  # `load` says so if the folder cannot be written
            if not note.exists() or read_entry(note) != identity:
                write_entry(note, identity)

    def _key(self, source: str, flags: Sequence[str]) -> str:
        return _checksum(repr((self.toolchain.identity, tuple(flags), source)).encode())

    def start(self, source: str, flags: Sequence[str]) -> bool:
        """Begin to fill in an entry that is missing, and say whether `load` would now have to wait for that."""
        key = self._key(source, flags)

        def fill() -> None:
            with self._built(source, flags) as library:
                self._write(key, library.read_bytes())

        with suppress(OSError):  # `load` says so if the folder cannot be written
            prepare_folder(self.folder)
            can_fill = isinstance(self.toolchain, Toolchain) and os.access(self.folder, os.W_OK)
            if can_fill and not (self.folder / f"{key}.sum").exists():
                background.start((self.folder, key), fill)
                return True
        return False

    def load(self, source: str, flags: Sequence[str], mode: int = ctypes.RTLD_LOCAL) -> ctypes.CDLL:
        """The library that `source` compiles to."""
        key = self._key(source, flags)
        background.wait((self.folder, key))
        with suppress(OSError, ValueError):  # it is not there, or the folder has a fault that the write will report
            prepare_folder(self.folder)
            checksum = read_entry(self.folder / f"{key}.sum").decode()
            library = self.folder / f"{key}-{checksum}.so"
            if _checksum(read_entry(library)) == checksum:  # one that is cut short would crash the process
                return ctypes.CDLL(str(library), mode)
        try:
            with self._built(source, flags) as built:
                return self._keep(key, built.read_bytes(), mode) or ctypes.CDLL(str(built), mode)
        except OSError as error:
            raise BuildError(f"a kernel could not be built or loaded in a temporary folder: {error}") from error

    @contextmanager
    def _built(self, source: str, flags: Sequence[str]) -> Iterator[Path]:
        # Not a `TemporaryDirectory`, which a child that is forked meanwhile would remove when it exits.
        place, builder = tempfile.mkdtemp(prefix="typedtensor-"), os.getpid()
        try:
            self.toolchain.compile(source, flags, library := Path(place, "kernel.so"))
            yield library
        finally:
            if os.getpid() == builder:
                shutil.rmtree(place, ignore_errors=True)

    def _write(self, key: str, content: bytes) -> Path:
        checksum = _checksum(content)
        write_entry(library := self.folder / f"{key}-{checksum}.so", content)
        write_entry(self.folder / f"{key}.sum", checksum.encode())
        return library

    def _keep(self, key: str, content: bytes, mode: int) -> ctypes.CDLL | None:
        try:
            library = self._write(key, content)
            try:
                return ctypes.CDLL(str(library), mode)
            except OSError:
                library.stat()  # `CDLL` does not say whether the file was there
                raise
        except FileNotFoundError:  # the cache is being deleted
            return None
        except OSError as error:
            if not self._has_warned:
                self._has_warned = True
                warnings.warn(
                    f"typedtensor cannot keep its kernels in {self.folder} ({error}), so it starts slower: every run "
                    "compiles them again. Set TYPEDTENSOR_CACHE to a folder of your own.",
                    RuntimeWarning,
                    stacklevel=2,
                )
            return None
