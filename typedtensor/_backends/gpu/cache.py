"""Keeps NVRTC's output on disk. An entry is one file, which starts with a checksum and appears by a rename."""

import hashlib
import warnings
from collections.abc import Callable
from pathlib import Path

from typedtensor._backends.cache_folder import default_folder, prepare_folder, read_entry, write_entry

_CHECKSUM_SIZE = hashlib.sha256().digest_size
_warned: set[Path] = set()


def cached(key: str, build: Callable[[], bytes]) -> bytes:
    """What `build` gives, which must depend on nothing but `key`."""
    folder = default_folder()
    entry = folder / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.cuda"
    try:
        prepare_folder(folder)
        content = read_entry(entry)
        code = content[_CHECKSUM_SIZE:]
        if content[:_CHECKSUM_SIZE] == hashlib.sha256(code).digest():
            return code
    except OSError:
        pass  # not built yet, or a folder that the write below reports

    code = build()
    try:
        write_entry(entry, hashlib.sha256(code).digest() + code)
    except FileNotFoundError:
        pass  # the cache is being deleted
    except OSError as error:
        if folder not in _warned:
            _warned.add(folder)
            warnings.warn(
                f"typedtensor cannot keep its CUDA kernels in {folder} ({error}), so every run compiles them again. "
                "Set TYPEDTENSOR_CACHE to a folder of your own.",
                RuntimeWarning,
                stacklevel=2,
            )
    return code
