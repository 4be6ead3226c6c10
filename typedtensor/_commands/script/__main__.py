"""The process in which a script runs dry. Arguments: a scratch folder, a time limit, the script and its arguments."""

import json
import os
import sys
import threading
import traceback
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import NoReturn

from typedtensor._commands.findings import Finding
from typedtensor._commands.script import REPORT, blame, rewriting
from typedtensor._commands.script.guard import Guard
from typedtensor._commands.script.loops import Skipper
from typedtensor._dry_run.listener import DryRun


class _Process:
    def __init__(self, folder: str, script: str) -> None:
        self._folder, self._script, self._id = folder, script, os.getpid()
        self._run = DryRun(folder)
        self._skipper, self._guard = Skipper(self._run), Guard(self._run, folder)
        self._ending = threading.Lock()

    def run(self, timeout: float) -> NoReturn:
        timer = threading.Timer(timeout, self._run_out, [timeout])
        timer.daemon = True
        timer.start()
        main = sys.modules["__main__"] = ModuleType("__main__")
        main.__file__ = self._script
        sys.path.insert(0, os.path.dirname(os.path.realpath(self._script)))
        threading.excepthook = lambda failure: self._fail(failure.exc_value or SystemExit())
        rewriting.install(self._skipper)
        self._run.take_over()
        self._guard.install()
        try:
            exec(rewriting.compiled(Path(self._script).read_bytes(), self._script), vars(main))
        except BaseException as error:
            self._fail(error)
        self._end([])

    def _fail(self, error: BaseException) -> None:
        if findings := blame.explain(error, self._script, self._skipper.may_mislead()):
            self._end(findings)

    def _run_out(self, timeout: float) -> None:
        frame = sys._current_frames()[threading.main_thread().ident or 0]
        line, *_ = blame.lines_of(reversed(list(traceback.walk_stack(frame))), self._script)
        self._end([Finding(*line, "warning", f"the dry run stopped here after {timeout:g} s. See --timeout.")])

    def _end(self, failure: list[Finding]) -> NoReturn:
        """At once, since the script's threads may never end, and its exit handlers may save."""
        if os.getpid() == self._id:
            self._ending.acquire()
            run = self._run
            findings = [Finding(*line, "error", doubt, "shape-ambiguous") for line, doubt in run.doubts.copy().items()]
            findings += failure + self._skipper.notes()
            findings += [
                Finding(*line, "note", "the values that are read here are stand-ins") for line in [*run.stand_ins]
            ]
            self._guard.tidy()
            Path(self._folder, REPORT).write_text(json.dumps([findings, run.primitives, not failure]))
        for stream in (sys.stdout, sys.stderr):
            with suppress(Exception):  # the script may have closed or replaced it
                stream.flush()
        os._exit(0)


if __name__ == "__main__":
    _, folder, timeout, *sys.argv = sys.argv
    _Process(folder, os.path.abspath(sys.argv[0])).run(float(timeout))
