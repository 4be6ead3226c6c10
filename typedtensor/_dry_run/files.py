"""Keeps what a dry run writes away from the user's files. The run itself reads it back as if it had been written."""

import errno
import os
import tempfile
from pathlib import Path


class Files:
    def __init__(self, folder: str | None = None) -> None:
        self._folder = folder
        self._temporary: tempfile.TemporaryDirectory[str] | None = None
        self._copies: dict[str, Path] = {}  # one that does not exist stands for a file that has been deleted

    def __contains__(self, path: str | os.PathLike[str]) -> bool:
        return os.path.abspath(path) in self._copies

    def names_in(self, folder: str | os.PathLike[str]) -> list[str]:
        """Those of the files that the run has written there."""
        key = os.path.abspath(folder)
        return [copy.name for path, copy in self._copies.items() if os.path.dirname(path) == key and copy.exists()]

    def for_reading(self, path: str | os.PathLike[str]) -> Path:
        return self._copies.get(os.path.abspath(path)) or Path(path)

    def for_writing(self, path: str | os.PathLike[str]) -> Path:
        """Where the file's new content goes."""
        key = os.path.abspath(path)
        if key not in self._copies:
            if not os.path.isdir(os.path.dirname(key)):
                raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), os.fspath(path))
            if self._folder is None:
                self._temporary = tempfile.TemporaryDirectory()
                self._folder = self._temporary.name
            self._copies[key] = Path(tempfile.mkdtemp(dir=self._folder), os.path.basename(key))
        return self._copies[key]

    def close(self) -> None:
        if self._temporary is not None:
            self._temporary.cleanup()
