"""Tells a host process, such as an editor, what the plugin found for each tensor expression.

Run mypy with the variable `TYPEDTENSOR_REPORT` set to a folder, and then call `read(folder, path)` for each file. A
file that mypy takes from its cache keeps its last report, so keep the folder as long as the cache, or inside it.
"""

import hashlib
import json
import os
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

VARIABLE = "TYPEDTENSOR_REPORT"


class Span(NamedTuple):
    """As in Python's `ast`: lines count from 1, columns are UTF-8 bytes from 0, and the end is exclusive."""

    line: int
    column: int
    end_line: int
    end_column: int


class Expression(NamedTuple):
    span: Span
    shape: tuple[str, ...] | None  # in the user's names, with "?" and "..." for the unknown; None if it is no tensor
    dtype: str | None  # a dtype's name, or "float" or "int" where only the kind is known
    is_checked: bool | None  # for an op or a layer, whether every shape that went in was known; None for a variable

    def __str__(self) -> str:
        shape = "" if self.shape is None else f"({', '.join(self.shape)}{',' * (len(self.shape) == 1)})"
        return f"{shape} {self.dtype or ''}".strip()


def keep(found: dict[Span, Expression], new: Expression) -> None:
    """An expression is met many times. It is shown as it was best known, and as it was first met among equals."""

    def vagueness(each: Expression) -> tuple[bool, bool, int, bool]:
        shape = each.shape or ()
        return each.shape is None, "..." in shape, shape.count("?"), each.dtype is None

    old = found.get(new.span, new)
    verdicts = [each.is_checked for each in (old, new) if each.is_checked is not None]
    found[new.span] = min(old, new, key=vagueness)._replace(is_checked=any(verdicts) if verdicts else None)


def folder_asked_for() -> str | None:
    return os.environ.get(VARIABLE) or None


def _file_for(folder: str | os.PathLike[str], path: str | os.PathLike[str]) -> Path:
    return Path(folder) / f"{hashlib.sha256(os.fsencode(Path(path).resolve())).hexdigest()[:32]}.json"


def write(folder: str, path: str, expressions: Iterable[Expression]) -> None:
    Path(folder).mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=folder, delete=False) as file:  # a reader never sees half of it
        json.dump(sorted(expressions, key=lambda each: each.span), file)
    os.replace(file.name, _file_for(folder, path))


def read(folder: str | os.PathLike[str], path: str | os.PathLike[str]) -> list[Expression]:
    """The tensor expressions of one source file, in order. There are none if the plugin met no tensor there."""
    file = _file_for(folder, path)
    rows = json.loads(file.read_text()) if file.exists() else []
    return [Expression(Span(*span), None if shape is None else tuple(shape), *rest) for span, shape, *rest in rows]
