"""Each mistake in mistakes.txt is real, mypy reports it at its line, and the corrected program is accepted."""

import re
from pathlib import Path
from typing import NamedTuple

import pytest

import typedtensor as tt
from tests.plugin.programs import errors_for
from typedtensor._devices import Reference

_MARK = re.compile(r"^(.*)  # \[([\w-]+)\] (.*) -> (.*)$", re.MULTILINE)
_RAISED = {"shape": (tt.ShapeError, IndexError), "dtype": tt.DTypeError, "device": tt.DeviceError, "tape": tt.TapeError}


class Mistake(NamedTuple):
    name: str
    line: int
    code: str
    wrong: str
    right: str


def read_mistakes():
    header, *sections = Path(__file__).with_name("mistakes.txt").read_text().split("# %% ")
    for section in sections:
        name, _, body = section.partition("\n")
        source = header + body
        mark = _MARK.search(source)
        line, code, old, new = mark.groups()
        before, found, after = line.rpartition(old)
        assert found, name
        right = source.replace(mark[0], before + new + after)
        yield Mistake(name, source.count("\n", 0, mark.start()) + 1, code, source, right)


MISTAKES = list(read_mistakes())


def test_each_is_reported_at_its_line_and_its_correction_is_accepted(tmp_path, mypy_cache):
    errors = errors_for([source for each in MISTAKES for source in (each.wrong, each.right)], tmp_path, mypy_cache)
    faults = []
    for mistake, wrong, right in zip(MISTAKES, errors[::2], errors[1::2], strict=True):
        places = [(line, code) for line, code, _ in wrong]
        # A later line may go wrong as a result, but no earlier one.
        if (mistake.line, mistake.code) not in places or min(places)[0] < mistake.line:
            faults.append(f"{mistake.name}: wanted [{mistake.code}] on line {mistake.line}, got {wrong}")
        if right:
            faults.append(f"{mistake.name}, corrected: {right}")
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize("mistake", MISTAKES, ids=lambda mistake: mistake.name)
def test_the_run_time_agrees(mistake, monkeypatch):
    monkeypatch.setattr(tt, "cuda_if_available", Reference)  # so that there are two devices to mix up
    exec(mistake.right, {"__name__": __name__})
    if mistake.code == "shape-ambiguous":
        exec(mistake.wrong, {"__name__": __name__})
    else:
        with pytest.raises(_RAISED[mistake.code]):
            exec(mistake.wrong, {"__name__": __name__})
