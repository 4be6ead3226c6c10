"""Reads IDX files of unsigned bytes: two zeros, a type code, the rank, a big-endian size for each dim, the data."""

from __future__ import annotations

import io
import math
import struct
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from typedtensor._errors import FormatError
from typedtensor.data._files import unzipped

_UNSIGNED_BYTES = b"\x00\x00\x08"
_CHUNK = 1 << 20


def read_idx(path: Path, item: tuple[int, ...]) -> NDArray[np.uint8]:
    """The array in a file, which must be a list of items of the shape `item`."""
    rank = 1 + len(item)
    header_size = 4 + 4 * rank
    with unzipped(path) as file:
        header = _read(file, header_size)
        _check_kind(path, header, rank)
        if len(header) < header_size:
            raise FormatError(f"{path}: expected a header of {header_size} bytes, found {len(header)} bytes in all")
        shape: tuple[int, ...] = struct.unpack(f">{rank}I", header[4:])
        if shape[1:] != item:
            raise FormatError(f"{path}: expected items of shape {item}, found {shape[1:]}")
        data = _read(file, math.prod(shape))
        surplus, complete = _rest(file)

    expected, found = header_size + math.prod(shape), header_size + len(data) + surplus
    if found != expected:
        raise FormatError(f"{path}: expected {expected:,} bytes for shape {shape}, found {found:,}")
    if not complete:
        raise FormatError(f"{path}: the gzip data is cut short before its checksum")
    return np.frombuffer(data, np.uint8).reshape(shape)


def _check_kind(path: Path, header: bytearray, rank: int) -> None:
    expected = _UNSIGNED_BYTES + bytes([rank])
    found = bytes(header[:4])
    if expected.startswith(found):
        return
    if found.startswith(_UNSIGNED_BYTES):
        raise FormatError(f"{path}: expected {rank} dims, found {found[3]}. Are the images and labels swapped?")
    raise FormatError(f"{path}: not an IDX file of bytes. It starts with {bytes(header)!r}, and not {expected!r}")


def _read(file: io.BufferedIOBase, size: int) -> bytearray:
    """Up to `size` bytes. Memory grows with what the file really holds, whatever its header claims."""
    data = bytearray()
    try:
        while len(data) < size and (chunk := file.read1(min(size - len(data), _CHUNK))):
            data += chunk
    except EOFError:
        pass  # the caller finds the data short
    return data


def _rest(file: io.BufferedIOBase) -> tuple[int, bool]:
    """How many bytes are left, and whether the stream ends properly. Reaching the end checks gzip's checksum."""
    count = 0
    try:
        while chunk := file.read1(_CHUNK):
            count += len(chunk)
    except EOFError:
        return count, False
    return count, True
