"""The folder in which back ends keep the kernels that they have built."""

import os
from pathlib import Path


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
