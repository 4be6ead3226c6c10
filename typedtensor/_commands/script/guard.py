"""Keeps a script from changing the user's files: what it would write there is made of stand-ins.

It sees its own changes, which lie in a scratch folder. Only downloads are really written: what goes to our cache or the
hub's, and before any model has run, new binary files and other caches. This is care and no sandbox: native code and
other programs go around it.
"""

import builtins
import io
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import partial, update_wrapper
from pathlib import Path
from typing import Any

from typedtensor._backends.cache_folder import default_folder
from typedtensor._dry_run.listener import DryRun

# Any, throughout: these stand in for functions of `os` that take paths of several kinds, or descriptors.
_Function = Callable[..., Any]
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC


def _name(path: object) -> str | None:
    return os.path.abspath(os.fsdecode(path)) if isinstance(path, str | bytes | os.PathLike) else None


class Guard:
    def __init__(self, run: DryRun, folder: str) -> None:
        self._run, self._files = run, run.files
        self._caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        hub = os.environ.get("HF_HOME") or Path(self._caches, "huggingface")
        free = folder, "/dev", "/proc", default_folder(), os.environ.get("HF_HUB_CACHE") or Path(hub, "hub")
        self._free = tuple(os.path.join(os.path.abspath(each), "") for each in free)
        self._made: set[str] = set()  # the files that it has really made
        self._folders: list[str] = []  # likewise
        self._removed: set[str] = set()  # the folders that it takes to be gone
        self._rmdir = os.rmdir

    def install(self) -> None:
        def replace(module: object, names: str, guarded: _Function) -> None:
            for name in names.split():
                real = getattr(module, name)
                setattr(module, name, update_wrapper(partial(guarded, real), real))

        replace(builtins, "open", self._open)
        replace(io, "open", self._open)
        replace(os, "open", self._open_descriptor)
        replace(os, "stat lstat chmod utime", self._read)
        replace(os, "remove unlink", self._remove)
        replace(os, "rename replace", self._rename)
        replace(os, "mkdir", self._make_folder)
        replace(os, "rmdir", self._remove_folder)

    def tidy(self) -> None:
        """Remove the folders that it made for what was then not written."""
        for folder in reversed(self._folders):
            with suppress(OSError):
                self._rmdir(folder)

    def _is_free(self, name: str) -> bool:
        """Whether it may really be changed. Once a model has run, even a cache might be given stand-ins."""
        if name in self._files:
            return False
        is_download = name in self._made or name.startswith(os.path.join(self._caches, ""))
        return name.startswith(self._free) or "__pycache__" in name or (is_download and not self._has_computed())

    def _has_computed(self) -> bool:
        return bool(self._run.products or self._run.backward_passes or self._run.stand_ins)

    def _is_download(self, name: str) -> bool:
        return not self._has_computed() and name not in self._files and not os.path.lexists(name)

    def _target(self, name: str, is_binary: bool, keeps_content: bool) -> str | Path:
        if is_binary and self._is_download(name):
            self._made.add(name)
        if self._is_free(name) or os.path.isdir(name):
            return name
        if keeps_content and name not in self._files and os.path.isfile(name):
            with open(name, "rb") as old, self._files.for_writing(name).open("wb") as new:
                shutil.copyfileobj(old, new)
        return self._files.for_writing(name)

    def _open(self, real: _Function, file: Any, mode: str = "r", *args: object, **keywords: object) -> object:
        if (name := _name(file)) and set(mode) & set("wax+") and not self._is_free(name):
            file = self._target(name, "b" in mode, "w" not in mode)
        elif name and name in self._files:
            file = self._files.for_reading(name)
        return real(file, mode, *args, **keywords)

    def _open_descriptor(self, real: _Function, path: Any, flags: int, *args: object, **keywords: object) -> object:
        if flags & _WRITING and keywords.get("dir_fd") is None and (name := _name(path)):
            return real(self._target(name, True, not flags & os.O_TRUNC), flags, *args, **keywords)
        return self._read(real, path, flags, *args, **keywords)

    def _read(self, real: _Function, path: Any, *args: object, **keywords: object) -> object:
        if keywords.get("dir_fd") is None and (name := _name(path)) and name in self._files:
            path = self._files.for_reading(name)
        return real(path, *args, **keywords)

    def _remove(self, real: _Function, path: Any, *, dir_fd: int | None = None) -> None:
        if dir_fd is None and (name := _name(path)):  # with a descriptor, as from `rmtree`, nothing is done
            if self._is_free(name) or name in self._files:
                self._read(real, name)
            else:
                os.lstat(name)  # which raises if it is not there
                self._files.for_writing(name)

    def _rename(self, real: _Function, src: Any, dst: Any, **descriptors: int | None) -> None:
        old, new = os.path.abspath(os.fsdecode(src)), os.path.abspath(os.fsdecode(dst))
        is_own = self._is_free(old) or old in self._folders
        if is_own and (self._is_free(new) or self._is_download(new)):
            self._made.add(new)
            real(src, dst, **descriptors)
        elif not os.path.isdir(old):
            os.lstat(old)
            if old in self._files:  # a checkpoint's holes must not be filled by a copy
                real(self._files.for_reading(old), self._files.for_writing(new))
            else:
                shutil.copyfile(old, self._files.for_writing(new))
                os.remove(old)

    def _make_folder(self, real: _Function, path: Any, *args: object, **keywords: object) -> None:
        name = os.path.abspath(os.fsdecode(path))
        if name in self._removed:
            self._removed.remove(name)
        else:
            real(path, *args, **keywords)
            self._folders.append(name)

    def _remove_folder(self, real: _Function, path: Any, *, dir_fd: int | None = None) -> None:
        if dir_fd is None:
            self._removed.add(os.path.abspath(os.fsdecode(path)))
