"""Where in the user's code something happened."""

from __future__ import annotations

import linecache
import sys
import traceback
from collections.abc import Iterable
from types import FrameType
from typing import NamedTuple

from typedtensor._errors import ExportError

_NO_OPS = ("typedtensor._onnx", "typedtensor._rules.pytorch_names", "numpy", "contextlib")


class Place(NamedTuple):
    file: str
    line: int
    op: str  # what that line called of this library, if anything

    def __str__(self) -> str:
        code = linecache.getline(self.file, self.line).strip()
        return f'  File "{self.file}", line {self.line}' + (f"\n    {code}" if code else "")


def refusal(place: Place, reason: str) -> ExportError:
    return ExportError(f"export_onnx: {place.op or 'this line'} cannot be exported: {reason}.\n{place}")


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def is_ours(frame: FrameType) -> bool:
    """The ready-made models count as the user's code, since that is how they are written."""
    return module_of(frame).startswith("typedtensor.") and not module_of(frame).startswith("typedtensor.models")


def here() -> Place:
    return _first_of_users(traceback.walk_stack(sys._getframe()))


def place_of(error: BaseException) -> Place:
    inner = list(traceback.walk_tb(error.__traceback__))[::-1]
    return _first_of_users([*inner, *traceback.walk_stack(sys._getframe())])


def _first_of_users(frames: Iterable[tuple[FrameType, int]]) -> Place:
    op = ""
    for frame, line in frames:
        if not is_ours(frame) and not module_of(frame).startswith(("numpy", "contextlib")):
            return Place(frame.f_code.co_filename, line, op)
        if not module_of(frame).startswith(_NO_OPS):
            op = frame.f_code.co_qualname.removesuffix(".__call__").rpartition(".")[2].strip("_")
    return Place("<unknown>", 0, op)
