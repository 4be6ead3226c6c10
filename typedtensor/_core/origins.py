"""Remembers where a parameter met an untraced input, for the error that comes if the result later meets a tape."""

from __future__ import annotations

import ast
import linecache
import sys
from collections.abc import Sequence
from itertools import islice
from types import CodeType, FrameType
from typing import NamedTuple

from typedtensor import _rules
from typedtensor._core.primitive import Value
from typedtensor._core.tensor import TensorBase
from typedtensor._dtypes import DType
from typedtensor._kernels.buffer import Dims
from typedtensor._rules.tapes import INFERRED, PLAIN


class Origin(NamedTuple):
    op: str
    shape: Dims  # of the untraced input
    dtype: type[DType]
    code: CodeType  # the user's, with the instruction that made the call
    instruction: int

    def __str__(self) -> str:
        span = next(islice(self.code.co_positions(), self.instruction // 2, None))
        given = f"{self.dtype} {_rules.show(self.shape)}"
        place = f"{self.code.co_filename}:{span[0]}"
        match _parsed(self.code.co_filename, *span):
            case ast.Call(func=layer, args=args, keywords=keywords) if args or keywords:
                names = " or ".join(f"`{ast.unparse(each)}`" for each in (*args, *keywords))
                return f"At {place}, `{ast.unparse(layer)}` was given {names} untraced, which reached {self.op}."
            case ast.expr() as expression:
                return f"At {place}, a parameter met an untraced {given} in `{ast.unparse(expression)}`."
        return f"At {place}, {self.op} was given an untraced {given}."


def _parsed(file: str, line: int | None, last: int | None, start: int | None, end: int | None) -> ast.expr | None:
    """The expression at a place in a source file, if that can be read. Columns count bytes."""
    lines = [text.encode() for text in linecache.getlines(file)[(line or 1) - 1 : last]]
    if not lines or start is None:
        return None
    lines[-1] = lines[-1][:end]
    try:
        return ast.parse(b"(" + b"".join(lines)[start:] + b")", mode="eval").body
    except (SyntaxError, ValueError):
        return None


def users_frame() -> FrameType:
    """The innermost frame outside this library."""
    frame = sys._getframe(1)
    while frame.f_back is not None and str(frame.f_globals.get("__name__")).startswith("typedtensor."):
        frame = frame.f_back
    return frame


def origin_of(op: str, args: Sequence[Value]) -> Origin | None:
    """That of an op's result, which is `INFERRED`."""
    untraced = None
    for x in args:
        if isinstance(x, TensorBase):
            if x._state == INFERRED:
                return x._origin
            if untraced is None and x._state == PLAIN:
                untraced = x._data
    if untraced is None:
        return None
    frame = users_frame()
    return Origin(op, untraced.shape, untraced.dtype, frame.f_code, frame.f_lasti)
