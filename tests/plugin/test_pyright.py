"""pyright, which editors run, knows nothing of the plugin."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.plugin.harness import ROOT

pytestmark = pytest.mark.slow


def errors(folder, *paths):
    """Each as (file name, line, message)."""
    pytest.importorskip("pyright")
    (folder / "pyrightconfig.json").write_text(json.dumps({"extraPaths": [str(ROOT), str(ROOT / "examples")]}))
    command = [sys.executable, "-m", "pyright", "--outputjson", "--pythonpath", sys.executable, "-p", folder, *paths]
    report = json.loads(subprocess.run(command, capture_output=True, text=True).stdout)
    assert report["summary"]["filesAnalyzed"] == len(paths)
    found = [each for each in report["generalDiagnostics"] if each["severity"] == "error"]
    return [(Path(each["file"]).name, each["range"]["start"]["line"] + 1, each["message"]) for each in found]


def test_it_accepts_the_examples(tmp_path):
    assert errors(tmp_path, *ROOT.glob("examples/*.py")) == []


def test_it_catches_mistakes_on_annotated_values(tmp_path):
    source = Path(__file__).with_name("without_plugin.txt").read_text()
    (tmp_path / "mistakes.py").write_text(source)
    wrong = {number for number, line in enumerate(source.splitlines(), 1) if line.endswith("# wrong")}
    assert {line for _, line, _ in errors(tmp_path, tmp_path / "mistakes.py")} == wrong
