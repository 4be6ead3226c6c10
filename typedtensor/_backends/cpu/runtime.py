"""Loads the runtime library, and builds kernels from the sources in c/.

A kernel is a C function of one block of 64-bit words, which returns a status. Python knows it by its address, and waits
for a build only when it needs that number. So all the kernels of one replay or recording are built side by side.
"""

from __future__ import annotations

import ctypes
import re
import sys
import sysconfig
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import cast

from typedtensor._backends.cache_folder import default_folder
from typedtensor._backends.cpu.cache import KernelCache, last_compiler
from typedtensor._backends.cpu.toolchain import BuildError, Compiler, MissingCompiler, find_toolchains
from typedtensor._backends.memory_limit import memory_limit
from typedtensor._backends.threads import usable_cores
from typedtensor._dtypes import DTYPES, DType, float32
from typedtensor._errors import MissingKernel
from typedtensor._kernels.buffer import Buffer, Dims, packed_strides
from typedtensor._kernels.traits import index_error

Kernel = int

_SOURCES = Path(__file__).with_name("c")
_INCLUDE = re.compile(r'^#include "(.+)"$', re.MULTILINE)
# A kernel finds the C library and the runtime in the process. Not linking them halves the time of a small build.
_UNLINKED = ("-nostdlib",) if sys.platform == "linux" else ()


@cache
def read_source(name: str) -> str:
    return (_SOURCES / name).read_text()


def _with_includes(source: str, seen: set[str]) -> str:
    """The source with each of our headers put in once, so that the text alone decides what it compiles to."""

    def include(line: re.Match[str]) -> str:
        if line[1] in seen:
            return ""
        seen.add(line[1])
        return _with_includes(read_source(line[1]), seen)

    return _INCLUDE.sub(include, source)


def _address(library: ctypes.CDLL, name: str) -> Kernel:
    return ctypes.cast(library[name], ctypes.c_void_p).value or 0


class _Pending:
    """The address of a kernel that is being built."""

    def __init__(self, find: Callable[[], Kernel]) -> None:
        self._find = cache(find)

    def __index__(self) -> Kernel:
        return self._find()


def _flags(fuse: bool) -> tuple[str, ...]:
    return (f"-ffp-contract={'fast' if fuse else 'off'}", *_UNLINKED)


def _source(file: str, **macros: str) -> str:
    return "".join(f"#define {macro} {value}\n" for macro, value in macros.items()) + f'#include "{file}"\n'


def _load_runtime_library() -> tuple[KernelCache, ctypes.CDLL]:
    """With the first compiler that works. A system may have one that lacks the C library's headers."""
    source, errors = _with_includes(read_source("runtime.c"), set()), []
    try:
        toolchains: list[Compiler] = [*find_toolchains()]
    except BuildError as error:
        toolchains = [last_compiler(default_folder(), error)]
    for toolchain in toolchains:
        kernels = KernelCache(toolchain, default_folder())
        try:
            if kernels.start(source, flags := ("-pthread", "-lm")) and usable_cores() > 1:
                # The cache is empty. Nearly every program multiplies matrices, and that takes the longest to build.
                kernels.start(_with_includes(_source("product.c", T="f32"), set()), _flags(fuse=True))
            library = kernels.load(source, flags, ctypes.RTLD_GLOBAL)
            kernels.note_compiler()
            return kernels, library
        except BuildError as error:
            errors.append(error)
        except MissingKernel as error:
            errors.append(BuildError(error))
    raise errors[0]


class Runtime:
    """The thread pool, the buffer pool, and the builtins that reach them. c/python.h defines those."""

    def __init__(self) -> None:
        if sys.implementation.name != "cpython" or sys.platform == "win32" or sys.maxsize < 2**32:
            raise BuildError("native kernels need a 64-bit CPython on Linux, macOS or another Unix")
        if sysconfig.get_config_var("Py_GIL_DISABLED"):
            raise BuildError("native kernels need a Python with the global interpreter lock")
        self._cache, self.library = _load_runtime_library()
        self.has_compiler = not isinstance(self._cache.toolchain, MissingCompiler)
        self._libraries: dict[tuple[str, bool], ctypes.CDLL] = {}

        connect = ctypes.PYFUNCTYPE(*[ctypes.py_object] * 5)(_address(self.library, "tt_connect"))
        builtins = connect(Buffer(None, float32, (2,), (1,)), DTYPES, packed_strides, index_error)
        # Runs a kernel on its arguments, with tuples spliced in, and raises the error that its status stands for. A
        # buffer becomes the address of its first element, None a null pointer, a float a double and an int an int64.
        self.launch: Callable[..., None] = builtins["launch"]
        self.empty: Callable[[Dims, type[DType]], Buffer] = builtins["empty"]
        self.borrow: Callable[[object, int, int], object] = builtins["borrow"]  # (owner, address, bytes) as memory
        self.map = _address(self.library, "tt_map")
        self.replay = _address(self.library, "tt_replay")
        maker = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object)(_address(self.library, "tt_make_launch_cache"))
        self.make_launch_cache: Callable[[object], Callable[..., object]] = maker
        # PYFUNCTYPE keeps the interpreter's lock, which guards the pool.
        self.empty_pool: Callable[[], None] = ctypes.PYFUNCTYPE(None)(_address(self.library, "tt_empty_pool"))
        self.library.tt_limit_pool(ctypes.c_int64(min(memory_limit() // 8, 1 << 30)))

    def set_threads(self, count: int) -> None:
        self.library.tt_set_threads(ctypes.c_int64(count))

    def build(self, source: str, name: str, *, fuse: bool = False) -> Kernel:
        """The function `name` in a C source, which may include the files in c/.

        With `fuse`, the compiler may round a product and a sum only once.
        """
        if (source, fuse) in self._libraries:
            return _address(self._libraries[source, fuse], name)
        whole = _with_includes(source, set())

        def find() -> Kernel:
            if (source, fuse) not in self._libraries:
                self._libraries[source, fuse] = self._cache.load(whole, _flags(fuse))
            return _address(self._libraries[source, fuse], name)

        # The cast: kernels are only passed on, to code that takes anything with `__index__` for a number.
        return cast(Kernel, _Pending(find)) if self._cache.start(whole, _flags(fuse)) else find()


@cache
def runtime() -> Runtime:
    """The one runtime of this process. Raises BuildError if there can be none."""
    return Runtime()


@cache
def kernel(file: str, name: str, *, fuse: bool = False, **macros: str) -> Kernel:
    """The function `name` in a file of c/, built with these macros defined."""
    return runtime().build(_source(file, **macros), name, fuse=fuse)
