"""Runs a script dry, in a process of its own.

| module | its job |
| --- | --- |
| `__main__` | that process |
| `rewriting` | gives the program's loops and assertions a way to be passed over |
| `loops` | decides which turns of a loop need not run |
| `guard` | keeps the program from changing the user's files |
| `blame` | words an exception as an error at a line |
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from typedtensor._commands.findings import CommandError, Finding

REPORT = "report.json"
_GRACE = 15  # seconds, for a process that is stuck where it cannot see its own time limit
# No window may wait to be closed, and no dashboard is to get made-up losses.
_SETTINGS = {"MPLBACKEND": "Agg", "WANDB_MODE": "disabled"}


class Outcome(NamedTuple):
    findings: list[Finding]
    primitives: int
    is_finished: bool


def run_dry(script: Path, arguments: Sequence[str], timeout: float, show_output: bool) -> Outcome:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, tempfile.TemporaryFile() as errors:
        command = [sys.executable, "-P", "-m", __name__, folder, str(timeout), str(script), *arguments]
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=None if show_output else subprocess.DEVNULL,
            stderr=None if show_output else errors,
            env=os.environ | _SETTINGS | {"TMPDIR": folder},
            start_new_session=True,
        )
        try:
            with suppress(subprocess.TimeoutExpired):
                process.wait(timeout + _GRACE)
        finally:
            process.kill()
            if os.name == "posix":
                with suppress(OSError):
                    os.killpg(process.pid, signal.SIGKILL)  # the workers that the script has started
            process.wait()
        errors.seek(max(errors.seek(0, os.SEEK_END) - 2000, 0))
        last_words = errors.read().decode(errors="replace").strip().splitlines()[-1:]
        if not Path(folder, REPORT).exists():
            raise CommandError(" ".join([f"the run of {script} ended with status {process.returncode}.", *last_words]))
        rows, primitives, is_finished = json.loads(Path(folder, REPORT).read_text())
    findings = [Finding(*row) for row in rows]
    # It has said why on its own, as argparse does.
    exits = [each for each in findings if each.code == "exit" and each.severity != "note"]
    findings += [each._replace(severity="note", message=line) for each in exits for line in last_words]
    return Outcome(findings, primitives, is_finished)
