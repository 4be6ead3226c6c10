"""The tensors of one file, or of the several that an index or a folder stands for."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path, PurePosixPath

from typedtensor._checkpoints import file_format
from typedtensor._checkpoints.files import FilePath, Reader, checked_path, expanded, is_passed_over, opened
from typedtensor._core.context import context
from typedtensor._core.deferred import Deferral
from typedtensor._core.primitive import Spec
from typedtensor._core.tensor import buffer_of, new_tensor
from typedtensor._devices import Cpu
from typedtensor._errors import FormatError
from typedtensor._kernels.buffer import Buffer
from typedtensor._ops.interop import from_stored
from typedtensor._tensor import AnyTensor

_NUMBERED = re.compile(r"(.*)-(\d+)-of-(\d+)\.safetensors")
_LARGEST_INDEX = 100 << 20  # as the format allows a header


class Shards:
    def __init__(self, path: Path, readers: list[Reader]) -> None:
        self.path = path
        self._checksums = {reader: file_format.Checksums(reader) for reader in readers}
        self._homes: dict[str, Reader] = {}
        for reader in readers:
            for name in reader.names:
                if (other := self._homes.setdefault(name, reader)) is not reader:
                    raise FormatError(f"{path}: {name} is both in {other.path.name} and in {reader.path.name}")
        self.names = sorted(self._homes)
        self.model_names = [name for name in self.names if not name.startswith(file_format.RESERVED)]

    def spec(self, name: str) -> Spec:
        return self._homes[name].spec(name)

    def read(self, name: str) -> AnyTensor:
        reader = self._homes[name]
        if context.dry_run is not None and is_passed_over(*reader.spec(name)):
            return new_tensor(context.dry_run.unread(reader.spec(name)), Cpu())
        array, dtype = reader.read(name)
        self._checksums[reader].note(name, array)
        return from_stored(array, dtype, Cpu())

    def deferred(self, name: str, deferral: Deferral) -> AnyTensor:
        """The tensor, which is read if and when its values are needed."""
        return new_tensor(deferral.source(self.spec(name), partial(self._buffer, name)), Cpu())

    def _buffer(self, name: str) -> Buffer:
        return buffer_of("load", self.read(name)._data)

    def verify(self) -> None:
        """Check what has been read against the files' checksums."""
        for checksums in self._checksums.values():
            checksums.verify()


@contextmanager
def opened_shards(path: FilePath) -> Iterator[Shards]:
    found = expanded(path)
    files = _in_folder(found) if found.is_dir() else [checked_path(found)]
    promised = _read_index(files[0]) if files[0].suffix.lower() == ".json" else {}
    with ExitStack() as stack:
        readers = {file: stack.enter_context(opened(file)) for file in sorted(set(promised.values())) or files}
        for name, file in promised.items():
            if name not in readers[file]:
                raise FormatError(f"{files[0]}: it puts {name} in {file.name}, which does not hold it")
        for reader in readers.values():
            file_format.check_version(reader)
        yield Shards(files[0] if len(files) == 1 else found, list(readers.values()))


def _in_folder(folder: Path) -> list[Path]:
    """The folder's one model: a file, an index, or numbered shards that have no index."""
    pretended = () if context.dry_run is None else context.dry_run.files.names_in(folder)
    names = sorted(name for name in {*os.listdir(folder), *pretended} if not name.startswith("."))
    for usual in ("model.safetensors", "model.safetensors.index.json"):  # in the order in which transformers looks
        if usual in names:
            return [folder / usual]
    indexes = [name for name in names if name.endswith(".safetensors.index.json")]
    files = [name for name in names if name.endswith(".safetensors")]
    if not indexes and not files:
        raise IsADirectoryError(f"{folder} is a folder with no safetensors file in it")
    models = [[name] for name in indexes]
    for name in files:
        numbered = _NUMBERED.fullmatch(name)
        if not numbered:
            models.append([name])
        elif not indexes:
            stem, width, count = numbered[1], len(numbered[2]), numbered[3]
            if int(count) != sum(
                bool(re.fullmatch(rf"{re.escape(stem)}-\d+-of-{count}\.safetensors", x)) for x in files
            ):
                raise FileNotFoundError(f"{folder} has {name}, but not all {int(count)} of the shards")
            first = 0 if f"{stem}-{0:0{width}}-of-{count}.safetensors" in files else 1
            shards = [f"{stem}-{first + n:0{width}}-of-{count}.safetensors" for n in range(int(count))]
            models += [] if shards in models else [shards]
    if len(models) > 1:
        raise IsADirectoryError(f"{folder} is a folder of several models. Name one: {', '.join(x[0] for x in models)}")
    return [folder / name for name in models[0]]


def _read_index(path: Path) -> dict[str, Path]:
    """The file of each tensor."""
    if path.stat().st_size > _LARGEST_INDEX:
        raise FormatError(f"{path}: an index of shards has at most {_LARGEST_INDEX:,} bytes")
    try:
        index = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise FormatError(f"{path}: the index of shards is not JSON: {error}") from None
    files = index.get("weight_map") if isinstance(index, dict) else None
    if not isinstance(files, dict) or not files or not all(isinstance(file, str) for file in files.values()):
        raise FormatError(f'{path}: this is no index of shards, which has a "weight_map" from names to files')
    for file in sorted(set(files.values())):
        if PurePosixPath(file).is_absolute() or ".." in PurePosixPath(file).parts:
            raise FormatError(f"{path}: the shard {file} lies outside the index's folder")
        if not (path.parent / file).is_file():
            raise FileNotFoundError(f"{path}: the shard {file} is missing")
    return {name: path.parent / file for name, file in files.items()}
