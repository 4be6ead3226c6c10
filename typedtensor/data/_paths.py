"""The paths that the readers are given."""

import os
from pathlib import Path


def given_path(op: str, path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"{op}: expected a path, got {type(path).__name__}")
    return Path(path).expanduser()
