"""Finds a C compiler and runs it."""

from __future__ import annotations

import importlib.util
import os
import platform
import shlex
import shutil
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from typedtensor._errors import DeviceError, MissingKernel

# -ffast-math must stay off. The two -fno flags only drop errno and the exception flags, which lets loops vectorise.
_FLAGS = ("-std=gnu11", "-O2", "-ftree-vectorize", "-fno-math-errno", "-fno-trapping-math", "-fno-strict-aliasing")
_LIBRARY_FLAGS = ("-shared", "-fPIC", "-fvisibility=hidden", "-fno-stack-protector", "-pipe", "-w")
_CPU_FIELDS = ("vendor_id", "cpu family", "model", "model name", "flags", "Features", "CPU implementer", "CPU part")


class BuildError(DeviceError):
    """Native code could not be built or loaded."""


class Toolchain:
    """A compiler's command, and all that decides what it makes of a source."""

    def __init__(self, command: Sequence[str]) -> None:
        program = shutil.which(command[0])
        if program is None:
            raise BuildError(f"the C compiler {command[0]!r} was not found")
        self.command = [program, *_subcommand(command), *_FLAGS, *_LIBRARY_FLAGS, *_target_flags(command)]
        self.command += command[1 + len(_subcommand(command)) :]  # last, so that the user's flags win
        # The file stands for the version, since asking the compiler would start a process in every program.
        file = os.stat(program)
        self.identity = repr((self.command, os.path.realpath(program), file.st_size, file.st_mtime_ns, _processor()))

    def compile(self, source: str, flags: Sequence[str], library: Path) -> None:
        file = library.with_suffix(".c")
        file.write_text(source)
        command = [*self.command, str(file), "-o", str(library), *flags]
        # A sanitizer that is preloaded into this process is not meant for the compiler.
        environment = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
        log = library.with_suffix(".log")
        try:
            status = _run(command, environment, log)
        except OSError as error:
            raise BuildError(f"the C compiler {command[0]} could not be run: {error}") from error
        if status or not library.exists():
            said = log.read_text(errors="replace").strip()[-2000:]
            raise BuildError(f"the C compiler {command[0]} failed with status {status}: {said or 'no output'}")


class MissingCompiler(NamedTuple):
    """A compiler that is gone, but whose kernels are still in the cache."""

    identity: str
    reason: str

    def compile(self, source: str, flags: Sequence[str], library: Path) -> None:
        raise MissingKernel(f"a kernel is not in the cache and {self.reason}")


Compiler = Toolchain | MissingCompiler

_running: dict[int, int] = {}  # each compiler's process, with the one that started it


def _run(command: list[str], environment: dict[str, str], log: Path) -> int:
    """Not by `subprocess`, which reads pipes until they close: a child that another thread forks keeps them open."""
    streams = [
        (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
        (os.POSIX_SPAWN_OPEN, 1, str(log), os.O_WRONLY | os.O_CREAT, 0o600),
        (os.POSIX_SPAWN_DUP2, 1, 2),
    ]
    # In a group of its own, or Ctrl-C would kill it and so break off a step that is holding Ctrl-C back.
    process = os.posix_spawn(command[0], command, environment, file_actions=streams, setpgroup=0)
    try:
        _running[process] = os.getpid()
        return os.waitstatus_to_exitcode(os.waitpid(process, 0)[1])
    except ChildProcessError:  # the program ignores SIGCHLD, so only the library can tell
        return 0
    except BaseException:
        with suppress(OSError):
            os.killpg(process, signal.SIGKILL)
            os.waitpid(process, 0)
        raise
    finally:
        _running.pop(process, None)


def stop_compilers() -> None:
    for process, parent in _running.copy().items():
        if parent == os.getpid():
            with suppress(OSError):
                os.killpg(process, signal.SIGKILL)


def request() -> str:
    """All that is known of the compiler when it cannot be found."""
    return repr((os.environ.get("CC", ""), _FLAGS, _LIBRARY_FLAGS, _processor()))


def find_toolchains() -> list[Toolchain]:
    """The compiler that CC names. Without that, the system's and then the one in the ziglang package."""
    try:
        if command := shlex.split(os.environ.get("CC", "")):
            return [Toolchain(command)]
    except ValueError as error:
        raise BuildError(f"CC is not a command: {error}") from error
    commands = [[name] for name in ("cc", "gcc", "clang") if shutil.which(name)][:1]
    package = importlib.util.find_spec("ziglang")
    if package and package.origin:
        commands.append([str(Path(package.origin).with_name("zig")), "cc"])
    if not commands:
        raise BuildError("no C compiler was found")
    return [Toolchain(command) for command in commands]


def find_toolchain() -> Toolchain:
    return find_toolchains()[0]


def _subcommand(command: Sequence[str]) -> list[str]:
    """The words that must stay in front, as in `zig cc` or `ccache gcc`."""
    last = max(place for place, word in enumerate(command) if place == 0 or word.endswith(("cc", "clang")))
    return list(command[1 : last + 1])


def _target_flags(command: Sequence[str]) -> list[str]:
    flags = ["-undefined", "dynamic_lookup"] if sys.platform == "darwin" else []
    if any(word.startswith(("-march=", "-mcpu=")) for word in command):
        return flags
    if platform.machine() == "x86_64":
        return [*flags, "-march=native", "-mprefer-vector-width=512"]
    return [*flags, "-mcpu=native"]


@cache
def _processor() -> list[str]:
    """What -march=native depends on, so that machines which share a home folder do not share kernels."""
    found = [sys.platform, platform.machine()]
    try:
        with open("/proc/cpuinfo") as lines:
            for line in lines:
                if not line.strip():
                    break
                if line.partition(":")[0].strip() in _CPU_FIELDS:
                    found.append(line)
    except OSError:
        found.append(platform.node())
    return found
