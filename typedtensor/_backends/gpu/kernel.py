"""A kernel's declaration, from which both its signature and the packing of its arguments are made."""

from __future__ import annotations

import struct
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from math import prod
from pathlib import Path
from typing import NamedTuple

from typedtensor._backends.c_family import C_TYPE, SCALAR_HEADER
from typedtensor._backends.gpu.runtime import Hardware
from typedtensor._dtypes import DType, float32, float64, int64
from typedtensor._kernels.buffer import Buffer, Dims

# Axes from the fastest to the slowest, each with its size and its stride for every coordinate of a `Place`.
Walk = list[tuple[int, Dims]]

_SHARED_RANK = 4  # small launches pad their walks to this rank, so that they can share a kernel
_FORMAT: dict[type[DType], str] = {int64: "q", float32: "f", float64: "d"}


@cache
def source_file(name: str) -> str:
    return (Path(__file__).with_name("kernels") / name).read_text()


@cache
def _library() -> str:
    return source_file("numbers.h") + SCALAR_HEADER.read_text() + source_file("common.h")


def blocks_for(count: int, each: int) -> int:
    return -(-count // each)


def walk_over(shape: Dims, strides: Iterable[Dims], axes: Iterable[int] | None = None) -> Walk:
    """A walk over `axes`, given from the slowest to the fastest, with as few axes as the strides allow."""
    by_axis = list(zip(*strides, strict=True))
    walk: Walk = []
    for axis in reversed(list(range(len(shape)) if axes is None else axes)):
        size, steps = shape[axis], by_axis[axis]
        if size == 1:
            continue
        if walk and steps == tuple(walk[-1][0] * step for step in walk[-1][1]):
            walk[-1] = (walk[-1][0] * size, walk[-1][1])
        else:
            walk.append((size, steps))
    return walk


def length_of(walk: Walk) -> int:
    return prod(size for size, _ in walk)


def counting(rank: int, axis: int, step: int = 1) -> Dims:
    """The strides of a coordinate that counts along one axis."""
    return tuple(step if other == axis else 0 for other in range(rank))


def _extent(x: Buffer) -> int:
    return max(x.size, sum((size - 1) * abs(stride) for size, stride in zip(x.shape, x.strides, strict=True)))


class Source(NamedTuple):
    """All that decides a kernel's code."""

    name: str
    threads: int
    declarations: str
    files: tuple[str, ...]
    buffers: tuple[str, ...]
    reads: int  # how many of them, from the first, it does not write
    numbers: tuple[str, ...]
    dtypes: tuple[type[DType], ...]  # of the numbers

    def passed(self, offsets: int) -> str:
        """For `struct`: offsets and the numbers. Native alignment pads as C does, and 0q rounds the size up so too."""
        return f"{offsets}q{''.join(_FORMAT[dtype] for dtype in self.dtypes)}0q"

    def alone(self) -> str:
        parameters = [f"{self._pointer(place)} {name}" for place, name in enumerate(self.buffers)]
        return self._text(["typedef Arguments Passed;"], {"PARAMETERS": ", ".join([*parameters, "const Passed a"])})

    def bundled(self, members: int, aliases: Dims) -> str:
        """For up to `members` launches, in each of which buffer i is the same as buffer `aliases[i]`."""
        given = [name for place, name in enumerate(self.buffers) if aliases[place] == place]
        fields = [f"i64 {name}_offset;" for name in given]
        fields += [f"{C_TYPE[dtype]} {name};" for name, dtype in zip(self.numbers, self.dtypes, strict=True)]
        parameters = [f"GLOBAL TYPE_{name}* {name}_of_{member}" for member in range(members) for name in given]
        firsts = {name: self.buffers[first] for name, first in zip(self.buffers, aliases, strict=True)}
        take = [f"{self._pointer(place)} {name} = 0;" for place, name in enumerate(self.buffers)]
        take.append("switch (member) {")  # and no each[member], for which a thread might copy all of `bundle`
        for member in range(members):
            own = f"bundle.each[{member}]"
            take.append(f"  case {member}:")
            take += [f"    {name} = {first}_of_{member};" for name, first in firsts.items()]
            take += [f"    a.{name}_offset = {own}.{first}_offset;" for name, first in firsts.items()]
            take += [*[f"    a.{name} = {own}.{name};" for name in self.numbers], "    break;"]
        take.append("}")
        macros: dict[str, object] = {
            "MEMBERS": members,
            "PARAMETERS": ", ".join([*parameters, "GLOBAL const Member* bundle_table", "const Passed bundle"]),
            "TAKE_MEMBER": take,
        }
        passed = f"typedef struct {{ struct {{ {' '.join(fields)} }} each[{members}]; }} Passed;"
        return self._text([passed], macros, "bundle.h")

    def _pointer(self, place: int) -> str:
        return f"GLOBAL {'const ' * (place < self.reads)}TYPE_{self.buffers[place]}*"

    def _text(self, lines: list[str], macros: dict[str, object], *files: str) -> str:
        sources = map(source_file, (*files, *self.files))
        return "\n".join([self.declarations, *lines, *_definitions(macros), _library(), *sources])


@dataclass
class Kernel:
    """One launch, less the buffers' memory and offsets and the numbers, which may change from call to call."""

    hardware: Hardware
    files: tuple[str, ...]  # in kernels/; the last one has the kernel and gives it its name
    reads: Mapping[str, Buffer]
    writes: Mapping[str, Buffer]  # a launch is given the buffers of `reads` and then of `writes`, in order
    work: int  # the elements that it visits
    blocks: int
    threads: int
    coordinates: Sequence[str] = ()  # the fields of a `Place`
    walks: dict[str, Walk] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)  # as a.name
    settled: dict[str, int] = field(default_factory=dict)  # as NAME, and a constant if the launch is large
    numbers: dict[str, type[DType]] = field(default_factory=dict)  # as a.name, given at each launch
    defines: dict[str, object] = field(default_factory=dict)  # False leaves a name undefined
    rechecks: bool = False  # whether any bad index that it meets has been met before

    @property
    def name(self) -> str:
        return "tt_" + self.files[-1].partition(".")[0]

    @property
    def large(self) -> bool:
        return self.work >= self.hardware.large

    def render(self) -> tuple[Source, bytes]:
        """The source, and the bytes of the first part of `Arguments`, which is the same at each launch."""
        fixed = self._fixed_fields()
        values = [value for entry in fixed.values() for value in (entry if isinstance(entry, list) else [entry])]
        buffers = {**self.reads, **self.writes}
        reach = max(self.work, self.blocks * self.threads, *map(abs, values), *map(_extent, buffers.values()))
        wide = reach >= self.hardware.wide
        head = struct.pack(f"{len(values)}{'q' if wide else 'i'}", *values)

        lines = [f"typedef {'i64' if wide else 'i32'} idx;", f"typedef {'u64' if wide else 'u32'} uidx;"]
        lines.append("typedef struct {")
        lines += [f"  idx {name}{f'[{len(v)}]' if isinstance(v, list) else ''};" for name, v in fixed.items()]
        lines += [f"  i64 {name}_offset;" for name in buffers]
        lines += [f"  {C_TYPE[dtype]} {name};" for name, dtype in self.numbers.items()]
        lines.append("} Arguments;")
        if self.coordinates:
            lines.append(f"typedef struct {{ idx {', '.join(self.coordinates)}; }} Place;")
        # Interned, since the launches of one kernel are many, and each keeps its source and is compared by it.
        text = sys.intern("\n".join(lines + _definitions(self._macros())))
        numbers = tuple(self.numbers), tuple(self.numbers.values())
        return Source(self.name, self.threads, text, self.files, tuple(buffers), len(self.reads), *numbers), head

    def _max_rank(self, walk: Walk) -> int:
        return max(len(walk), 1 if self.large else _SHARED_RANK)

    def _fixed_fields(self) -> dict[str, int | list[int]]:
        fields: dict[str, int | list[int]] = dict(self.sizes)
        if not self.large:
            fields |= {name.lower(): value for name, value in self.settled.items()}
        for name, walk in self.walks.items():
            padded = walk + [(1, (0,) * len(self.coordinates))] * (self._max_rank(walk) - len(walk))
            fields[f"{name}_rank"] = max(len(walk), 1)
            fields[f"{name}_size"] = [size for size, _ in padded]
            for place, coordinate in enumerate(self.coordinates):
                fields[f"{name}_{coordinate}"] = [steps[place] for _, steps in padded]
        return fields

    def _macros(self) -> dict[str, object]:
        buffers = {**self.reads, **self.writes}
        macros: dict[str, object] = {
            "NAME": self.name,
            "BLOCK": self.threads,
            "SERIAL": self.hardware.serial,
            "LARGE": self.large,
            "EACH_BUFFER(F)": " ".join(f"F({name})" for name in buffers),
            "EACH_INPUT(F)": " ".join(f"F({name})" for name in self.reads),
            "EACH_OUTPUT(F)": " ".join(f"F({name})" for name in self.writes),
            "MOVE(p, walk, axis, steps)": [f"p.{name} += steps * a.walk##_{name}[axis];" for name in self.coordinates],
        }
        for name, x in buffers.items():
            stored = C_TYPE[x.dtype]
            macros |= {f"HAS_{name}": True, f"TYPE_{name}": stored}
            macros |= {f"LOAD_{name}": f"load_{stored}", f"STORE_{name}": f"store_{stored}"}
        macros |= {f"MAX_RANK_{name}": self._max_rank(walk) for name, walk in self.walks.items()}
        macros |= {name: f"({value})" if self.large else f"a.{name.lower()}" for name, value in self.settled.items()}
        return {**macros, **self.defines}


def _definitions(macros: Mapping[str, object]) -> list[str]:
    return [f"#define {name} {_macro(value)}" for name, value in macros.items() if value is not False]


def _macro(value: object) -> str:
    if isinstance(value, list):
        return "".join(f"\\\n  {line} " for line in value)
    if isinstance(value, type) and issubclass(value, DType):
        return C_TYPE[value]
    return "1" if value is True else str(value)


def per_element(
    hardware: Hardware,
    file: str,
    reads: Mapping[str, Buffer],
    writes: Mapping[str, Buffer],
    coordinates: Sequence[str],
    walk: Walk,
    sizes: Mapping[str, int],
) -> Kernel:
    """A kernel that begins with START_ELEMENT: one thread for each element of `walk`."""
    count = length_of(walk)
    blocks = blocks_for(count, hardware.block)
    sizes = {"elements": count, **sizes}
    return Kernel(hardware, (file,), reads, writes, count, blocks, hardware.block, coordinates, {"each": walk}, sizes)
