"""Runs mypy on programs that say, in comments, what it must report.

`# E: [code] words` expects an error on its line whose message holds the words, and `# T: type` expects that revealed
type, written without module names or `Literal`. Anything else that mypy reports is a failure.
"""

import os
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parents[2]

_EXPECTED = re.compile(r"# ([ET]): (.*)$")
_REPORTED = re.compile(r"^(.+?):(\d+): (error|note): (.*?)(?:  \[([\w-]+)\])?$")


def run_mypy(paths, cache, *options):
    """What mypy reports, as {file name: [(line, kind, message, code)]}."""
    command = [sys.executable, "-m", "mypy", "--config-file", ROOT / "mypy.ini", "--cache-dir", cache]
    environment = {**os.environ, "TYPEDTENSOR_PLUGIN_DEBUG": "1", "PYTHONPATH": str(ROOT)}
    quiet = [
        "--explicit-package-bases",
        "--no-error-summary",
        "--no-pretty",
        "--follow-imports=silent",
        "--show-traceback",
    ]
    done = subprocess.run(
        [*command, *quiet, *options, *paths], cwd=ROOT, env=environment, capture_output=True, text=True, check=False
    )
    assert done.returncode in (0, 1) and not done.stderr, done.stdout + done.stderr
    reports = defaultdict(list)
    for line in done.stdout.splitlines():
        match = _REPORTED.match(line)
        assert match, line
        reports[Path(match[1]).name].append((int(match[2]), match[3], match[4], match[5]))
    return reports


def short(revealed):
    text = re.sub(r"\b(\w+\.)+(?=\w)|`-?\d+", "", revealed)
    return re.sub(r"Literal\[([^\]]+)\]\??", r"\1", text)


def mismatches(path, reports):
    """Where the reports differ from the comments in the program."""
    expected = {}
    for number, line in enumerate(Path(path).read_text().splitlines(), 1):
        if match := _EXPECTED.search(line):
            expected[number] = match[1], match[2]
    found, met = [], set()
    for number, kind, message, code in reports:
        if kind == "note" and not message.startswith("Revealed type is"):
            continue
        text = f"[{code}] {message}" if kind == "error" else short(message.split('"', 1)[1][:-1])
        mark, wanted = expected.get(number, ("", ""))
        label, _, words = wanted.partition(" ")
        fits = (mark == "E" and text.startswith(label) and words in text) or (mark == "T" and text == wanted)
        if not fits or number in met:
            found.append(f"{Path(path).name}:{number}: unexpected: {text}")
        met.add(number)
    return found + [f"{Path(path).name}:{n}: missing: {text}" for n, (_, text) in expected.items() if n not in met]
