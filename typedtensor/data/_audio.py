"""Reads sound files. libsndfile decodes them, and soxr changes their rate."""

from __future__ import annotations

import io
import os
import re
import warnings
from typing import Any

import numpy as np

from typedtensor import _rules
from typedtensor._devices import Cpu
from typedtensor._dtypes import float32
from typedtensor._errors import FormatError
from typedtensor._ops.interop import tensor
from typedtensor._tensor import Tensor
from typedtensor._types import NoTape, Shape
from typedtensor.data._paths import given_path

_BLOCK = 1 << 18  # frames at a time, so that an hour of stereo needs the memory of its result alone


def read_audio(path: str | os.PathLike[str], rate: int) -> Tensor[Shape[Any], float32, Cpu, NoTape]:
    """A WAV, FLAC, Ogg, MP3 or AIFF file as `rate` samples a second, from -1 to 1, with its channels averaged."""
    try:
        import soundfile
        import soxr
    except ImportError as error:
        raise ImportError("read_audio needs soundfile and soxr: pip install 'typedtensor[audio]'") from error

    path, rate = given_path("read_audio", path), _rules.integer("read_audio", "rate", rate, 1)
    with path.open("rb", buffering=0) as file:
        try:
            with soundfile.SoundFile(_finished(file), closefd=False) as sound:
                _warn_if_cut(path, sound.extra_info)
                converter, parts = soxr.ResampleStream(sound.samplerate, rate, 1), []
                while len(block := sound.read(_BLOCK, "float32", always_2d=True)):
                    parts.append(converter.resample_chunk(block.mean(1)))
        except soundfile.LibsndfileError as error:
            raise FormatError(f"{path}: it is not WAV, FLAC, Ogg, MP3 or AIFF sound: {error.error_string}") from None
    if not parts:
        raise FormatError(f"{path}: it holds no sound")
    samples = np.concatenate([*parts, converter.resample_chunk(np.zeros(0, np.float32), last=True)])
    if not np.isfinite(samples).all():
        raise FormatError(f"{path}: some of its samples are NaN or infinite")
    return tensor(samples, dtype=float32)


def _finished(file: io.FileIO) -> int | io.BytesIO:
    """A recorder that is killed leaves a WAV file whose header counts nothing after itself. The rest is sound."""
    header = re.match(rb"(?s)RIFF(....)WAVE.*?data\0\0\0\0", file.read(4096))
    file.seek(0)
    if not header or int.from_bytes(header[1], "little") > header.end():
        return file.fileno()
    file.seek(header.end())
    return io.BytesIO(header[0][:-4] + b"\xff" * 4 + file.readall())


def _warn_if_cut(path: os.PathLike[str], log: str) -> None:
    """A program that writes to a pipe cannot know the length, and puts about 2 or 4 GiB in the header."""
    sizes = re.search(r"(?m)^ *(?:data|SSND) : (\d+) \(should be (\d+)\)", log)
    if sizes and int(sizes[2]) < int(sizes[1]) < 0x7F000000:
        warnings.warn(f"{path} is cut short: it has {sizes[2]} of its {sizes[1]} bytes of sound", stacklevel=3)
