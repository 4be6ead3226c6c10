"""With no command, it lists the devices, the C compiler and the kernel cache, and says why a device is missing."""

import argparse
import platform
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import count

import numpy as np

from typedtensor import _commands
from typedtensor._backends.cache_folder import default_folder, prepare_folder
from typedtensor._backends.cpu.toolchain import find_toolchain
from typedtensor._backends.gpu import GpuBackend
from typedtensor._backends.threads import get_num_threads
from typedtensor._devices import Cuda, OpenCL
from typedtensor._errors import DeviceError


def _accelerators(kind: type[Cuda] | type[OpenCL]) -> Iterator[tuple[str, str]]:
    for ordinal in count():
        try:
            backend = kind(ordinal)._backend
        except DeviceError as error:
            if ordinal == 0:
                yield kind.__name__.lower(), f"not available: {error}"
            return
        assert isinstance(backend, GpuBackend)
        yield backend.runtime.name, backend.runtime.description


def _compiler() -> str:
    try:
        return find_toolchain().command[0]
    except DeviceError as error:
        return f"none, so the CPU runs on NumPy: {error}"


def _cache() -> str:
    folder = default_folder()
    try:
        prepare_folder(folder)
        files = list(folder.iterdir())
    except OSError as error:
        return f"{folder} cannot be used: {error}"
    size = 0
    for file in files:
        with suppress(OSError):  # another process may be building there
            size += file.stat().st_size
    return f"{folder}, {size / 2**20:.1f} MiB"


def _facts() -> Iterator[tuple[str, str]]:
    yield "python", f"{platform.python_version()}, NumPy {np.__version__}"
    yield "cpu", f"{platform.machine()}, threads: {get_num_threads()}"
    yield from _accelerators(Cuda)
    yield from _accelerators(OpenCL)
    yield "compiler", _compiler()
    yield "cache", _cache()


def main() -> None:
    parser = argparse.ArgumentParser(prog="typedtensor", description=__doc__)
    _commands.add_to(parser)
    options = parser.parse_args()
    if options.command is not None:
        sys.exit(_commands.run(options))
    for name, fact in _facts():
        print(f"{name:<10}{fact}")


if __name__ == "__main__":
    main()
