"""Reads the code blocks of the manual.

The `python` blocks of a page make one program. A `python` block with a `mypy` block after it is a deliberate mistake:
it is checked and not run, and the `mypy` block holds the messages, with lines counted within the mistake. It may
leave out mypy's notes. A `py` block is a fragment, and is left alone.
"""

import os
import re
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT), "MYPYPATH": str(ROOT)}
CONFIG = """\
[mypy]
plugins = typedtensor.mypy_plugin
allow_redefinition = True
local_partial_types = True
follow_imports = silent
"""


@dataclass(frozen=True)
class Block:
    code: str
    line: int  # of the opening fence
    messages: tuple[str, ...]  # as "line: error: words", with the line counted on the page


def blocks(page):
    text = page.read_text(encoding="utf-8")
    fences = list(re.finditer(r"(?ms)^```(\w*)\n(.*?)^```$", text))
    found = []
    for fence, following in pairwise([*fences, None]):
        if fence[1] == "python":
            line = text.count("\n", 0, fence.start()) + 1
            output = following[2] if following and following[1] == "mypy" else ""
            messages = [f"{int(n) + line}: {words}" for n, words in re.findall(r"(?m)^\S+?:(\d+): (.*)$", output)]
            messages = [re.sub(r"(?<=on line )\d+", lambda n, at=line: str(int(n[0]) + at), each) for each in messages]
            found.append(Block(fence[2], line, tuple(messages)))
    return found


def program(page, mistakes):
    """The page's code, on the lines that it has on the page."""
    lines = []
    for block in blocks(page):
        if mistakes or not block.messages:
            lines += [""] * (block.line - len(lines)) + block.code.splitlines()
    return "\n".join(lines) + "\n"
