"""Plants each mistake that is marked in corpus/, and counts what mypy finds: python -m tests.plugin.planted

`# ! old -> new` marks a mistake on its line. The models are written with short signatures, and their plain style is
the same text with each of those turned into a bare `Tensor`.
"""

import contextlib
import io
import re
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import typedtensor as tt
from tests.plugin.programs import reports_for
from typedtensor._devices import Reference

CORPUS = sorted(Path(__file__).with_name("corpus").glob("*.py"))
CODES = {"shape", "dtype", "device", "tape", "shape-ambiguous"}

_UNTYPED = "# mypy: allow-untyped-defs, allow-untyped-calls\n"
_MARK = re.compile(r"  # ! (.*?) ->(?: (.*))?$")


class Program(NamedTuple):
    name: str
    source: str
    line: int | None = None  # of the mistake


def in_style(source, style):
    if style == "short":
        return source
    source = re.sub(r'\b(Float|Int|Bool)\[Tensor, "[^"]*"\]', "Tensor", source)
    return re.sub(r"(?<=import )((Float|Int|Bool), )+", "", source)


def programs(style, paths=CORPUS):
    """Each model, and then each of its mistakes."""
    for path in paths:
        marked = in_style(path.read_text(), style).splitlines()
        lines = [_MARK.sub("", line) for line in marked]
        yield Program(path.stem, "\n".join(lines) + "\n")
        for index, line in enumerate(marked):
            if mark := _MARK.search(line):
                before, found, after = lines[index].rpartition(mark[1])
                assert found, line
                wrong = [*lines[:index], before + (mark[2] or "") + after, *lines[index + 1 :]]
                yield Program(f"{path.stem}:{index + 1}", "\n".join(wrong) + "\n", index + 1)


def raises(program):
    """Whether it raises when it runs with two devices to mix up."""
    with mock.patch.object(tt, "cuda_if_available", Reference), contextlib.redirect_stdout(io.StringIO()):
        try:
            with mock.patch.object(sys, "argv", [program.name]):
                exec(program.source, {"__name__": "__main__"})
        except (ValueError, tt.DTypeError, tt.DeviceError, tt.TapeError, IndexError):
            return True
    return False


class Score(NamedTuple):
    false_alarms: list
    missed: list
    elsewhere: list  # reported, with neither the error nor a note at the faulty line
    repeated: list  # reported more than once
    mistakes: int


def score(style, folder, cache, paths=CORPUS):
    cases = list(programs(style, paths))
    found = Score([], [], [], [], sum(each.line is not None for each in cases))
    sources = [each.source + _UNTYPED for each in cases]
    for case, reports in zip(cases, reports_for(sources, folder, cache), strict=True):
        errors = [each for each in reports if each[1] == "error"]
        if case.line is None:
            found.false_alarms.extend((case.name, each) for each in errors)
        elif not any(code in CODES for *_, code in errors):
            found.missed.append((case.name, errors))
        else:
            found.elsewhere.extend([] if case.line in [each[0] for each in reports] else [case.name])
            found.repeated.extend([(case.name, errors)] if len(errors) > 1 else [])
    return found


def main(paths):
    with tempfile.TemporaryDirectory() as folder:
        for style in ("plain", "short"):
            found = score(style, Path(folder), Path(folder) / "cache", paths)
            caught = found.mistakes - len(found.missed)
            print(f"{style}: {caught} of {found.mistakes} caught, {caught - len(found.elsewhere)} at the line")
            for kind, cases in zip(found._fields, found[:-1], strict=False):
                print(*(f"  {kind}: {case}\n" for case in cases), sep="", end="")


if __name__ == "__main__":
    main([Path(each) for each in sys.argv[1:]] or CORPUS)
