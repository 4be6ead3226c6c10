"""Writes safetensors files a piece at a time. The library's own writer needs every tensor in host memory at once."""

from __future__ import annotations

import json
import os
import stat
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from math import prod
from pathlib import Path
from typing import BinaryIO

import numpy as np

from typedtensor._checkpoints import file_format
from typedtensor._checkpoints.files import CODE_OF, is_passed_over, safetensors_library
from typedtensor._core.context import context
from typedtensor._kernels.buffer import Buffer
from typedtensor._ops.interop import buffer_to_read
from typedtensor._tensor import AnyTensor

_PIECE_BYTES = 1 << 20


def write(path: Path, tensors: Mapping[str, AnyTensor]) -> None:
    library = safetensors_library()
    if context.dry_run is not None:
        path = context.dry_run.files.for_writing(path)
    try:
        with _replacing(path) as partial:
            with partial.open("wb") as file:
                _write_to(file, tensors)
            with library.safe_open(partial, framework="numpy", backend="pread"):
                pass  # the old file gives way only to one that opens
    except (OSError, library.SafetensorError) as error:
        if isinstance(error, OSError) and error.filename:
            raise OSError(error.errno, error.strerror, str(path)) from None  # the user knows no other name
        raise OSError(f"{path} could not be written, and is as it was: {error}") from error


def _write_to(file: BinaryIO, tensors: Mapping[str, AnyTensor]) -> None:
    # The format allows no gaps, so it takes this order to align every tensor.
    ordered = dict(sorted(tensors.items(), key=lambda item: (-item[1].dtype.itemsize, item[0])))
    # The header holds the checksums, so it is written last, into room that was left for the longest ones.
    room = len(_header(ordered, dict.fromkeys(ordered, 2**32 - 1)))
    room += -room % 8
    file.seek(8 + room)
    checksums = dict.fromkeys(ordered, 0)
    for name, x in ordered.items():
        if is_passed_over(x.shape, x.dtype):
            file.truncate(file.seek(x.size * x.dtype.itemsize, os.SEEK_CUR))  # a hole, which takes no room
            continue
        for piece in _pieces(buffer_to_read(x)):
            content = np.array(x._device._backend.memory.download(piece), order="C").reshape(-1).data
            checksums[name] = zlib.crc32(content, checksums[name])
            file.write(content)
    file.seek(0)
    file.write(room.to_bytes(8, "little") + _header(ordered, checksums).ljust(room))


def _header(tensors: Mapping[str, AnyTensor], checksums: Mapping[str, int]) -> bytes:
    entries: dict[str, object] = {"__metadata__": file_format.metadata(checksums)}
    end = 0
    for name, x in tensors.items():
        start, end = end, end + prod(x.shape) * x.dtype.itemsize
        entries[name] = {"dtype": CODE_OF[x.dtype], "shape": x.shape, "data_offsets": [start, end]}
    return json.dumps(entries, separators=(",", ":")).encode()


def _pieces(data: Buffer) -> Iterator[Buffer]:
    """Small views that hold the elements in row-major order."""
    parts = -(-data.size * data.dtype.itemsize // _PIECE_BYTES)
    if parts <= 1:
        yield data
        return
    axis, size = next((axis, size) for axis, size in enumerate(data.shape) if size > 1)
    step = max(1, size // parts)
    for start in range(0, size, step):
        yield from _pieces(data.narrow(axis, start, min(step, size - start)))


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    """A file to write, which takes the place of `path` once it is whole and on the disk."""
    target = path.resolve()  # a link goes on pointing to the checkpoint
    partial = target.with_name(f".{target.name[:40]}.{os.urandom(6).hex()}.part")
    partial.touch(exist_ok=False)
    try:
        mode = stat.S_IMODE((target if target.exists() else partial).stat().st_mode)
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        with suppress(OSError):  # some file systems have no modes
            partial.chmod(mode)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
    with suppress(OSError):  # and some cannot sync a folder
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
