"""Reads safetensors files. The library parses and checks their headers."""

from __future__ import annotations

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from typedtensor import _dtypes, _rules
from typedtensor._backends.host import STORED_AS
from typedtensor._core.context import context
from typedtensor._core.primitive import Spec
from typedtensor._dtypes import DType
from typedtensor._errors import FormatError, ShapeError
from typedtensor._kernels.traits import HostArray

FilePath = str | os.PathLike[str]
Stored = tuple[HostArray, type[DType]]

# How each of the format's codes lies in the file, and the dtype that holds all of its values.
_CODES: dict[str, tuple[str, type[DType]]] = {
    "F16": ("<f2", _dtypes.float16),
    "BF16": ("<u2", _dtypes.bfloat16),
    "F32": ("<f4", _dtypes.float32),
    "F64": ("<f8", _dtypes.float64),
    "I8": ("i1", _dtypes.int32),
    "I16": ("<i2", _dtypes.int32),
    "I32": ("<i4", _dtypes.int32),
    "I64": ("<i8", _dtypes.int64),
    "U8": ("u1", _dtypes.uint8),
    "U16": ("<u2", _dtypes.int32),
    "U32": ("<u4", _dtypes.int64),
    "BOOL": ("?", _dtypes.bool_),
}
CODE_OF = {dtype: code for code, (layout, dtype) in _CODES.items() if layout == STORED_AS[dtype]}

# What people often have in place of a safetensors file, by its first bytes.
_LOOKALIKES = {
    (b"PK\x03\x04",): "a zip archive, such as torch.save or np.savez writes. Convert it with safetensors' save_file",
    (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"): "a pickle, which is never loaded since it can run code",
    (b"\x1f\x8b",): "gzipped. Unpack it first",
    (b"version https://git-lfs",): "a Git LFS pointer. Fetch the real file with `git lfs pull`",
    (b"<!DOCTYPE", b"<!doctype", b"<html"): "a web page. Download the file itself",
}


def safetensors_library() -> Any:  # Any: its stubs leave most signatures untyped
    try:
        import safetensors
    except ImportError as error:
        raise ImportError("checkpoints need the safetensors package: pip install 'safetensors>=0.8'") from error
    if not hasattr(safetensors, "TensorSpec"):
        raise ImportError(f"checkpoints need safetensors 0.8 or later, and this is {safetensors.__version__}")
    return safetensors


def expanded(path: FilePath) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"the file's path comes first, as a str or a Path, and this is a {type(path).__name__}")
    return Path(os.path.expanduser(path))


def checked_path(path: FilePath) -> Path:
    found = expanded(path)
    if found.is_dir():
        raise IsADirectoryError(f"{found} is a folder. Name a file in it, such as model.safetensors.")
    if found.exists() and not found.is_file():
        raise OSError(f"{found} is not an ordinary file")
    return found


def is_passed_over(shape: tuple[int, ...], dtype: type[DType]) -> bool:
    """A dry run neither reads nor writes weights, only counts and rates."""
    return context.dry_run is not None and dtype.kind == "float" and bool(shape)


class _Entry(NamedTuple):
    code: str
    shape: tuple[int, ...]
    offset: int  # in bytes, from the end of the header


class Reader:
    """An open file. Each tensor is read straight into its own array, since the library has no bfloat16 for NumPy."""

    def __init__(self, path: Path, file: io.BufferedReader, header: Any) -> None:  # Any: the library's safe_open
        self.path = path
        self.metadata: dict[str, str] = header.metadata() or {}
        self._file = file
        self._start = 8 + int.from_bytes(file.read(8), "little")
        self._entries: dict[str, _Entry] = {}
        offset = 0  # the format allows no gaps between tensors
        for name in header.offset_keys():
            described = header.get_slice(name)
            entry = self._entries[name] = _Entry(described.get_dtype(), tuple(described.get_shape()), offset)
            if entry.code not in _CODES:
                raise FormatError(f"{path}: {name} has the dtype {entry.code}, which typedtensor lacks")
            try:
                _rules.fits(name, entry.shape)
            except ShapeError as error:
                raise FormatError(f"{path}: {error}") from None
            offset += prod(entry.shape) * np.dtype(_CODES[entry.code][0]).itemsize
        self.names = sorted(self._entries)

    def __contains__(self, name: str) -> bool:
        return name in self._entries

    def spec(self, name: str) -> Spec:
        return Spec(self._entries[name].shape, _CODES[self._entries[name].code][1])

    def read(self, name: str) -> Stored:
        code, shape, offset = self._entries[name]
        layout, dtype = _CODES[code]
        array = _aligned_bytes(prod(shape) * np.dtype(layout).itemsize).view(layout)
        self._file.seek(self._start + offset)
        if self._file.readinto(array.data) != array.nbytes:
            raise FormatError(f"{self.path}: the file was cut short while {name} was being read")
        return array.astype(STORED_AS[dtype], copy=False).reshape(shape), dtype


def _aligned_bytes(count: int) -> HostArray:
    """Memory that starts on a cache line, as the CPU's own does, since a parameter may keep it."""
    room = np.empty(count + 63, np.uint8)
    start = -room.ctypes.data % 64
    return room[start : start + count]


@contextmanager
def opened(path: FilePath) -> Iterator[Reader]:
    library, path = safetensors_library(), checked_path(path)
    if context.dry_run is not None:
        path = context.dry_run.files.for_reading(path)
    while True:
        with path.open("rb") as file:
            try:
                with library.safe_open(path, framework="numpy", backend="pread") as header:
                    reader = Reader(path, file, header)
            except library.SafetensorError as error:
                raise FormatError(f"{path}: {_diagnose(file, error)}") from None
            # A save may have replaced the file between the two openings, and then the header is another file's.
            if os.path.samestat(os.fstat(file.fileno()), path.stat()):
                yield reader
                return


def _diagnose(file: io.BufferedReader, error: Exception) -> str:
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    start = file.read(32)
    if start[8:9] != b"{":
        for beginnings, what in _LOOKALIKES.items():
            if start.startswith(beginnings):
                return f"this is no safetensors file: it is {what}."
    return f"this file of {size:,} bytes is cut short, damaged or not in the safetensors format ({error})"
