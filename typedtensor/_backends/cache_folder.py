"""The folder in which back ends keep the kernels that they have built."""

import os
import re
from contextlib import suppress
from itertools import count
from pathlib import Path

MOST_BYTES = 128 << 20  # some thousands of kernels
_WRITES_PER_TRIM = 256  # and the first of a process
_ENTRY = re.compile(r"[0-9a-f]{32}(-[0-9a-f]{32}\.so|\.sum|\.cuda|\.compiler|\.draft)")
_writes = count()


def default_folder() -> Path:
    if chosen := os.environ.get("TYPEDTENSOR_CACHE"):
        return Path(chosen).expanduser().absolute()
    base = os.environ.get("XDG_CACHE_HOME", "")
    return Path(base if os.path.isabs(base) else os.path.expanduser("~/.cache"), "typedtensor").absolute()


def prepare_folder(folder: Path) -> None:
    """Make the folder. What lies there is run, so it is an OSError if someone else could put it there."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = folder.stat()
    if os.name == "posix" and (status.st_uid not in (os.geteuid(), 0) or status.st_mode & 0o002):
        raise PermissionError("other users can write there")


def read_entry(file: Path) -> bytes:
    content = file.read_bytes()
    with suppress(OSError):  # a folder that is only readable serves too
        os.utime(file)
    return content


def write_entry(file: Path, content: bytes) -> None:
    """It appears whole or not at all."""
    prepare_folder(file.parent)
    if next(_writes) % _WRITES_PER_TRIM == 0:
        trim(file.parent, MOST_BYTES)
    draft = file.with_name(f"{os.urandom(16).hex()}.draft")
    try:
        with open(draft, "xb", opener=lambda path, flags: os.open(path, flags, 0o755)) as stream:
            stream.write(content)
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def trim(folder: Path, most_bytes: int) -> None:
    """Delete the entries that were used least recently, and no file of anyone else's."""
    entries = []
    for name in filter(_ENTRY.fullmatch, os.listdir(folder)):
        with suppress(FileNotFoundError):  # another process has been quicker
            status = (folder / name).stat()
            entries.append((status.st_mtime_ns, max(status.st_size, 4096), name))
    total = 0
    for _, size, name in sorted(entries, reverse=True):
        total += size
        if total > most_bytes:
            (folder / name).unlink(missing_ok=True)
