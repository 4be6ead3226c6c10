"""Plants each mistake that is marked in corpus/, and counts what mypy finds: python -m tests.plugin.planted

`# ! old -> new` marks a mistake on its line. The models are written with short signatures, and their plain style is
the same text with each of those turned into a bare `Tensor`. A model is a script, or a folder that holds
model.py and train.py.
"""

import contextlib
import io
import re
import sys
import tempfile
import types
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import einops

import typedtensor as tt
from tests.plugin.programs import reports_for
from typedtensor._devices import Reference

CORPUS = sorted(each for each in Path(__file__).with_name("corpus").glob("[a-z]*") if each.suffix != ".toml")
CODES = {"shape", "dtype", "device", "tape", "shape-ambiguous"}

_UNTYPED = "# mypy: allow-untyped-defs, allow-untyped-calls, allow-incomplete-defs, warn-return-any=False\n"
_MARK = re.compile(r"  # ! (.*) ->(?: (.*))?$")


class Program(NamedTuple):
    name: str
    sources: list[str]  # the script last
    place: tuple[int, int] | None = None  # of the mistake: which source, and its line


def in_style(source, style):
    if style == "short":
        return source
    source = re.sub(r'\b(Float|Int|Bool)\[Tensor, "[^"]*"\]', "Tensor", source)
    return re.sub(r"(?<=import )((Float|Int|Bool), )+", "", source)


def _mistakes(marked):
    """Each marked line's number, with the source in which it is wrong."""
    lines = [_MARK.sub("", line) for line in marked]
    for index, line in enumerate(marked):
        if mark := _MARK.search(line):
            before, found, after = lines[index].rpartition(mark[1])
            assert found, line
            yield index + 1, "\n".join([*lines[:index], before + (mark[2] or "") + after, *lines[index + 1 :], ""])


def programs(style, paths=CORPUS):
    """Each model, and then each of its mistakes."""
    for path in paths:
        files = [path / "model.py", path / "train.py"] if path.is_dir() else [path]
        marked = [in_style(file.read_text(), style).splitlines() for file in files]
        right = ["".join(_MARK.sub("", line) + "\n" for line in lines) for lines in marked]
        yield Program(path.stem, right)
        for index, file in enumerate(files):
            name = file.relative_to(path.parent).with_suffix("").as_posix()
            for line, wrong in _mistakes(marked[index]):
                yield Program(f"{name}:{line}", [*right[:index], wrong, *right[index + 1 :]], (index, line))


def raises(program):
    """Whether it raises when it runs with two devices to mix up."""
    model = types.ModuleType("model")
    with (
        mock.patch.object(tt, "cuda_if_available", Reference),
        mock.patch.object(sys, "argv", [program.name]),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        sys.modules["model"] = model
        try:
            exec("".join(program.sources[:-1]), vars(model))
            exec(program.sources[-1], {"__name__": "__main__"})
        except (ValueError, tt.DTypeError, tt.DeviceError, tt.TapeError, IndexError, einops.EinopsError):
            return True
        finally:
            del sys.modules["model"]
    return False


class Score(NamedTuple):
    false_alarms: list
    missed: list
    elsewhere: list  # reported, with neither the error nor a note at the faulty line
    repeated: list  # reported more than once
    mistakes: int


def _places(reports, file):
    """The lines of one source that the reports point at. What lies in the model, the script's reports name in words."""
    named = [re.match(r"\w+\.py, line (\d+):", message) for each in reports[file + 1 :] for _, _, message, _ in each]
    return [line for line, *_ in reports[file]] + [int(each[1]) for each in named if each]


def score(cases, folder, cache):
    found = Score([], [], [], [], sum(each.place is not None for each in cases))
    sources = [source + _UNTYPED for case in cases for source in case.sources]
    sources = [each.replace("from model import", f"from program_{i - 1} import") for i, each in enumerate(sources)]
    by_source = iter(reports_for(sources, folder, cache))
    for case in cases:
        reports = [next(by_source) for _ in case.sources]
        errors = [each for file in reports for each in file if each[1] == "error"]
        if case.place is None:
            found.false_alarms.extend((case.name, each) for each in errors)
        elif not any(code in CODES for *_, code in errors):
            found.missed.append((case.name, errors))
        else:
            found.elsewhere.extend([] if case.place[1] in _places(reports, case.place[0]) else [case.name])
            found.repeated.extend([(case.name, errors)] if len(errors) > 1 else [])
    return found


def main(paths):
    with tempfile.TemporaryDirectory() as folder:
        for style in ("plain", "short"):
            found = score(list(programs(style, paths)), Path(folder), Path(folder) / "cache")
            caught = found.mistakes - len(found.missed)
            print(f"{style}: {caught} of {found.mistakes} caught, {caught - len(found.elsewhere)} at the line")
            for kind, cases in zip(found._fields, found[:-1], strict=False):
                print(*(f"  {kind}: {case}\n" for case in cases), sep="", end="")


if __name__ == "__main__":
    main([Path(each) for each in sys.argv[1:]] or CORPUS)
