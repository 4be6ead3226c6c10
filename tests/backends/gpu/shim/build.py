"""Builds CUDA source as a shared library, and keeps it on disk."""

import ctypes
import hashlib
import os
import subprocess
import tempfile
from functools import cache
from pathlib import Path

HERE = Path(__file__).parent
# With AddressSanitizer preloaded into Python, kernels are built for it.
SANITIZE = "libasan" in os.environ.get("LD_PRELOAD", "")
_FLAGS = ["-std=c++17", "-w", "-shared", "-fPIC", "-pipe", "-ffp-contract=off"]
_SANITIZERS = ["-g1", "-fsanitize=address,alignment,bounds,signed-integer-overflow,integer-divide-by-zero"]


class BuildError(Exception):
    pass


def folder():
    path = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "typedtensor-tests" / "shim"
    path.mkdir(parents=True, exist_ok=True)
    return path


def _build(source, flags):
    command = ["g++", *_FLAGS, *flags, "-xc++", "-"]
    library = folder() / f"{hashlib.sha256(repr((command, source)).encode()).hexdigest()[:32]}.so"
    if not library.exists():
        environment = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
        with tempfile.TemporaryDirectory(dir=folder()) as scratch:
            draft = Path(scratch) / "draft.so"
            done = subprocess.run(
                [*command, "-o", draft], input=source, text=True, capture_output=True, env=environment
            )
            if done.returncode:
                raise BuildError(done.stderr)
            draft.replace(library)
    return library


@cache
def scheduler():
    # PyDLL keeps the GIL, and so one grid runs at a time. The kernels find their built-in functions in here.
    library = ctypes.PyDLL(_build((HERE / "scheduler.cpp").read_text(), ["-O2"]), ctypes.RTLD_GLOBAL)
    library.launch.restype = ctypes.c_char_p
    library.launch.argtypes = [ctypes.c_void_p, ctypes.c_int, ctypes.c_int, ctypes.c_void_p, ctypes.c_bool]
    return library


def library(file):
    return _build((HERE / file).read_text(), [])


def kernel(source, defines):
    source = (HERE / "cuda.h").read_text() + source + (HERE / "entry.h").read_text()
    # Linking to no library halves the time of a build, and Python has loaded the C and maths libraries already.
    flags = [*_SANITIZERS, "-fno-sanitize-recover=all"] if SANITIZE else ["-nostdlib"]
    return _build(source, ["-O0", "-fno-exceptions", *flags, *defines])
