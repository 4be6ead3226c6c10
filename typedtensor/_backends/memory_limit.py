"""How much memory this process may use, which in a container or a Slurm job is less than the machine has."""

import os
from contextlib import suppress
from pathlib import Path, PurePosixPath


def memory_limit(groups: Path = Path("/proc/self/cgroup"), mounts: Path = Path("/sys/fs/cgroup")) -> int:
    """In bytes: the machine's memory, or the lowest limit on this process's control group and those above it."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE")]
    for file in _limit_files(groups, mounts):
        with suppress(OSError, ValueError):  # there is no such file, or it says "max"
            limits.append(int(file.read_text()))
    return min(limits)


def _limit_files(groups: Path, mounts: Path) -> list[Path]:
    files = []
    with suppress(OSError):
        for line in os.fsdecode(groups.read_bytes()).splitlines():
            _, controllers, name = line.split(":", 2)
            group = PurePosixPath(name.lstrip("/"))
            # A container may see its own group at the top of the mount, whatever the name says.
            for level in (group, *group.parents):
                if not controllers:  # version 2
                    files += [mounts / level / "memory.max", mounts / level / "memory.high"]
                elif "memory" in controllers.split(","):
                    files.append(mounts / "memory" / level / "memory.limit_in_bytes")
    return files
