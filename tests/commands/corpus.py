"""Counts what the dry run of `check --run` finds in the corpus, with no mypy: python -m tests.commands.corpus"""

import tempfile
from collections import Counter
from pathlib import Path

from tests.plugin import planted
from typedtensor._commands.script import run_dry


def outcome_of(program, folder):
    Path(folder, "model.py").write_text("".join(program.sources[:-1]))
    (script := Path(folder, "train.py")).write_text(program.sources[-1])
    return run_dry(script, [], 120, False)


def main():
    counts, reported = Counter(), Counter()
    for program in planted.programs("plain"):
        with tempfile.TemporaryDirectory() as folder:
            findings = outcome_of(program, folder).findings
        errors = [each for each in findings if each.severity == "error"]
        kind = "right" if program.place is None else "raises" if planted.raises(program) else "silent"
        counts[kind] += 1
        reported[kind] += bool(errors)
        if bool(errors) == (kind == "right"):
            print(program.name, kind, *findings, sep="\n  ", flush=True)
    for kind, count in counts.items():
        print(f"{kind}: an error in {reported[kind]} of {count}")


if __name__ == "__main__":
    main()
