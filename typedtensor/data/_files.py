"""Opens a file that may be gzipped."""

from __future__ import annotations

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from typedtensor._errors import FormatError


@contextmanager
def unzipped(path: Path) -> Iterator[io.BufferedIOBase]:
    """The file's content. gzip is known by its first bytes, since browsers unpack files and leave the suffix on.

    A stream that is cut short raises EOFError, which the caller can word better, knowing what it expected.
    """
    with path.open("rb") as file:
        if not file.peek(2).startswith(b"\x1f\x8b"):
            yield file
            return
        try:
            with gzip.GzipFile(fileobj=file) as content:
                yield content
        except (gzip.BadGzipFile, zlib.error) as error:
            raise FormatError(f"{path}: the gzip data is damaged ({error})") from error
