"""Checks programs that exist only as text."""

import sys

from tests.plugin.harness import ROOT, run_mypy

WHOLE_ZOO = [path for path in sorted(ROOT.glob("tests/zoo/*.py")) if path.stem not in ("__init__", "conftest")]
ZOO = [path for path in WHOLE_ZOO if path.stem != "autoencoder" or sys.version_info >= (3, 12)]

STRICT_SHAPES = '\n# mypy: enable-error-code="shape-unknown"\n'


def reports_for(sources, folder, cache, *options):
    """For each source, what mypy reports: [(line, kind, message, code)]. One run of mypy serves them all."""
    paths = [folder / f"program_{index}.py" for index in range(len(sources))]
    for path, source in zip(paths, sources, strict=True):
        path.write_text(source)
    reports = run_mypy(paths, cache, *options)
    return [reports[path.name] for path in paths]


def errors_for(sources, folder, cache, *options):
    """For each source, its errors: [(line, code, message)]."""
    return [
        [(line, code, message) for line, kind, message, code in reports if kind == "error"]
        for reports in reports_for(sources, folder, cache, *options)
    ]
