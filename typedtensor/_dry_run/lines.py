"""Finds the line of the program that a piece of the library is working for."""

import os
import site
import sys
import sysconfig
from functools import cache
from types import FrameType
from typing import NamedTuple

_OURS = os.path.dirname(os.path.dirname(__file__)) + os.sep
_FOLDERS = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
_LIBRARIES = (_OURS, "<frozen ", *(folder + os.sep for folder in _FOLDERS))


class Line(NamedTuple):
    path: str
    number: int

    def __str__(self) -> str:
        return f"{self.path}:{self.number}"


def is_ours(path: str) -> bool:
    return path.startswith(_OURS)


@cache
def is_the_programs(path: str) -> bool:
    """Whether a source file is the user's own, and no installed package's."""
    return not path.startswith(_LIBRARIES)


def running() -> tuple[Line, FrameType | None]:
    """The program's innermost line, and the frame of the op that it has called itself, if that is what is running."""
    frame: FrameType | None = sys._getframe()
    callee = sys._getframe()
    while frame is not None and not is_the_programs(frame.f_code.co_filename):
        if frame.f_code.co_argcount or frame.f_back is None:  # a wrapper has only `*args`
            callee = frame
        frame = frame.f_back
    if frame is None:
        return Line(callee.f_code.co_filename, callee.f_lineno), None
    is_op = callee.f_globals.get("__package__") == "typedtensor._ops"
    return Line(frame.f_code.co_filename, frame.f_lineno), callee if is_op else None
