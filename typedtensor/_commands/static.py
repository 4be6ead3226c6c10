"""Runs mypy with the plugin, and reads what it found. Nothing here runs the code that is checked."""

import hashlib
import json
import os
import pkgutil
import re
import site
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from typedtensor._backends.cache_folder import default_folder, prepare_folder
from typedtensor._commands.findings import CommandError, Finding
from typedtensor._rules.pytorch_names import FORWARD, IMMUTABLE, SIZE
from typedtensor.mypy_plugin import report

_MESSAGE = re.compile(r"(.+?):(\d+)(?::(\d+)(?::(\d+):(\d+))?)?: (error|note): (.*?)(?:  \[([a-z-]+)\])?")
_MISTAKES = {"shape", "shape-ambiguous", "shape-unknown", "dtype", "device", "tape"}
_FATAL = {None, "syntax", "name-defined", "used-before-def", "call-arg"}
_HABIT = re.compile("|".join(map(re.escape, ["has no attribute '", FORWARD, IMMUTABLE, SIZE])))  # in the plugin's words
_IMPORT = re.compile(rb"^\s*(?:from|import)\s+([\w.]+)", re.MULTILINE)
_FOLLOWED = {"typedtensor", "einops", "numpy", "tqdm", "typing_extensions"}
_NOT_SOURCES = {"__pycache__", "node_modules", "site-packages"}


class Checked(NamedTuple):
    findings: list[Finding]
    expressions: dict[Path, list[report.Expression]]  # for each file that was asked for


class Mypy:
    def __init__(self, stands_by: bool = False) -> None:
        """One that `stands_by` always has a process ready for the next check."""
        if find_spec("mypy") is None:
            raise CommandError("it needs mypy: pip install 'typedtensor[check]'")
        self._ready = _start() if stands_by else None

    def check(self, paths: Iterable[Path]) -> Checked:
        """mypy takes one module of each name, so each folder of scripts is checked by itself."""
        checked, root_of = Checked([], {}), cache(_root_of)
        files = {file for path in paths for file in _sources(Path(os.path.abspath(path)))}
        for root, group in groupby(sorted((root_of(x.parent), x) for x in files), key=lambda each: each[0]):
            try:
                found = _run(self._ready or _start(), root, [file for _, file in group])
            finally:
                self._ready = self._ready and _start()
            earlier = set(checked.findings)
            checked.findings.extend(each for each in found.findings if each not in earlier)
            checked.expressions.update(found.expressions)
        return checked


def _start() -> subprocess.Popen[str]:
    return subprocess.Popen(
        # With no -P, a file in the working folder could pass for one of mypy's modules, and be run.
        [sys.executable, "-P", "-m", "typedtensor.mypy_plugin.standby"],
        env=os.environ | {"PYTHONIOENCODING": "utf-8"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    )


def _sources(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        if path.suffix == ".ipynb":
            raise CommandError(f"{path} is a notebook. Export it as a script, or call tt.dry_run in it.")
        yield path
        return
    for folder, folders, files in os.walk(path):
        is_environment = "pyvenv.cfg" in files or "conda-meta" in folders
        folders[:] = [name for name in folders if not (is_environment or name[0] == "." or name in _NOT_SOURCES)]
        yield from (Path(folder, name) for name in files if name.endswith(".py") and name[0] != ".")


def _root_of(folder: Path) -> Path:
    """Where the imports of a folder's files start. A package may lack `__init__.py`, and then its imports show it."""
    imported = {name.decode() for file in folder.glob("*.py") if file.is_file() for name in _imports(file)}
    named = {part for name in imported for part in name.split(".") if not (folder / f"{part}.py").exists()}
    is_package = any(name.startswith(".") for name in imported)
    while folder.name.isidentifier() and (is_package or folder.name in named or (folder / "__init__.py").exists()):
        folder, is_package = folder.parent, False
    return folder


def _imports(file: Path) -> list[bytes]:
    return _IMPORT.findall(file.read_bytes()) if os.access(file, os.R_OK) else []


def _digest(text: str | Path) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]


def _settings(root: Path) -> str:
    """Other installed packages are not read. They know no shapes, and PyTorch alone would take half a minute."""
    installed = {each.name for each in pkgutil.iter_modules([*site.getsitepackages(), site.getusersitepackages()])}
    own = {entry.stem for folder in (root, Path()) for entry in folder.iterdir()}
    skipped = ",".join(f"{name}.*" for name in sorted(installed - own - _FOLLOWED) if name.isidentifier())
    common = Path(__file__).with_name("mypy.ini").read_text()
    return f"{common}\n[mypy-{skipped}]\nfollow_imports = skip\nfollow_imports_for_stubs = True\n"


def _run(mypy: subprocess.Popen[str], root: Path, files: Sequence[Path]) -> Checked:
    try:
        prepare_folder(default_folder())
    except OSError as error:
        raise CommandError(f"the cache {default_folder()} cannot be used: {error}. Set TYPEDTENSOR_CACHE.") from None
    # One cache for all projects, since nearly all of a cold start goes to the libraries that they share.
    folder = default_folder() / f"mypy-{_digest(sys.prefix)}"
    reports = folder / "reports" / _digest(root)
    search_path = os.pathsep.join(filter(None, [str(root), os.environ.get("MYPYPATH")]))
    with tempfile.TemporaryDirectory() as scratch:
        (settings := Path(scratch, "mypy.ini")).write_text(_settings(root), "utf-8")
        arguments = list(map(str, ["--config-file", settings, "--cache-dir", folder, *files]))
        output, _ = mypy.communicate(json.dumps([arguments, {report.VARIABLE: str(reports), "MYPYPATH": search_path}]))
    findings = [_finding(match) for match in map(_MESSAGE.fullmatch, output.splitlines()) if match]
    if mypy.returncode and (not findings or "INTERNAL ERROR" in output):
        raise CommandError(f"mypy failed:\n{output}".strip())
    is_stopped = mypy.returncode == 2  # as by a syntax error, so that the reports are an earlier run's
    return Checked(findings, {file: [] if is_stopped else report.read(reports, file) for file in files})


def _finding(match: re.Match[str]) -> Finding:
    path, line, column, end_line, end_column, severity, message, code = match.groups()
    columns = (int(column) - 1, int(end_line), int(end_column)) if end_line else None
    finding = Finding(os.path.abspath(path), int(line), "note", message, code, columns)
    if severity == "note":
        return finding
    # What mypy has against other code, such as an int that is later given a float, stops no program.
    is_about_us = ("Tensor" in message or message.startswith("Module ")) and not re.search(r"None|object", message)
    raises = code in _MISTAKES | _FATAL or is_about_us or _HABIT.search(message)
    return finding._replace(severity="error" if raises else "warning")
