"""What a check has to say about a line."""

import os
from typing import Literal, NamedTuple


class CommandError(Exception):
    """The code could not be checked."""


class Finding(NamedTuple):
    path: str  # absolute
    line: int
    severity: Literal["error", "warning", "note"]
    message: str
    code: str | None = None
    columns: tuple[int, int, int] | None = None  # where it starts, and the line and column of its end, as in `ast`

    def __str__(self) -> str:
        is_near = self.path.startswith(os.path.join(os.getcwd(), ""))
        text = f"{os.path.relpath(self.path) if is_near else self.path}:{self.line}: {self.severity}: {self.message}"
        return f"{text}  [{self.code}]" if self.code and self.severity != "note" else text


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
