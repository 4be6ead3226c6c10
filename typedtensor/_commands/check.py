"""`typedtensor check`."""

import argparse
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from typedtensor._commands import static
from typedtensor._commands.findings import CommandError, Finding, counted
from typedtensor._commands.script import run_dry


def main(options: argparse.Namespace) -> int:
    paths, script = list(options.paths), None
    if options.run is not None:
        if not options.run:
            raise CommandError("--run needs a script")
        if not (script := Path(options.run[0]).expanduser()).is_file():
            raise CommandError(f"there is no script {script}. Other options go before --run.")
        paths.append(script)
    with ThreadPoolExecutor(1) as beside:
        checking = beside.submit(static.Mypy().check, paths or [Path()])
        outcome = run_dry(script, options.run[1:], options.timeout, options.show_output) if script else None
        findings, expressions = checking.result()
    if not expressions:
        raise CommandError(f"there is no Python file in {', '.join(map(str, paths)) or 'this folder'}")
    _show(findings)
    verdicts = [each.is_checked for found in expressions.values() for each in found]
    ops, unknown = verdicts.count(True), verdicts.count(False)
    files = counted(len(expressions), "file")
    summary = [f"mypy checked {counted(ops, 'tensor op')} in {files}, and could not check {unknown:,}."]
    is_complete = ops > 0
    if outcome is not None:
        findings += _show(_new(outcome.findings, findings))
        end = "to the script's end" if outcome.is_finished else "before it stopped"
        summary.append(f"The dry run checked {counted(outcome.primitives, 'step')} {end}.")
        is_complete = outcome.is_finished and ops + outcome.primitives > 0
    elif unknown:
        summary.append("For those, add --run SCRIPT.")
    errors = sum(each.severity == "error" for each in findings)
    verdict = f"Found {counted(errors, 'error')}" if errors else "Success" if is_complete else "No error found"
    print(f"{verdict}: {' '.join(summary)}")
    return 1 if errors else 0


def _new(found: Sequence[Finding], known: Sequence[Finding]) -> list[Finding]:
    """Without the errors that mypy has given already, and their notes."""
    lines = {each[:2] for each in known if each.severity == "error"}
    repeated = {each.code for each in found if each.severity == "error" and each[:2] in lines}
    return [x for x in found if not (x.code in repeated and (x.severity == "note" or x[:2] in lines))]


def _show(findings: list[Finding]) -> list[Finding]:
    for each in findings:
        print(each, flush=True)
    return findings
