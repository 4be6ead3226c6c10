import json
import re
import subprocess
import sys
import tomllib

import pytest

from tests.docs.pages import CONFIG, ENVIRONMENT, PAGES, ROOT, blocks, program
from tools import public_api

WITH_CODE = [page for page in PAGES if blocks(page)]


@pytest.mark.parametrize("page", WITH_CODE, ids=lambda page: page.name)
def test_the_code_runs(page, tmp_path):
    (tmp_path / "page.py").write_text(program(page, mistakes=False), encoding="utf-8")
    done = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, env=ENVIRONMENT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_mypy_says_what_the_pages_say_and_nothing_else(tmp_path):
    (tmp_path / "mypy.ini").write_text(CONFIG)
    names, expected = [], []
    for page in WITH_CODE:
        names.append(f"page_{page.stem.replace('-', '_')}.py")
        (tmp_path / names[-1]).write_text(program(page, mistakes=True), encoding="utf-8")
        expected += [f"{names[-1]}:{message}" for block in blocks(page) for message in block.messages]
    command = [sys.executable, "-m", "mypy", "--no-error-summary", *names]
    done = subprocess.run(command, cwd=tmp_path, env=ENVIRONMENT, capture_output=True, text=True)
    assert expected
    said = [line for line in done.stdout.splitlines() if line in expected or "(for the error on line" not in line]
    assert (sorted(said), done.stderr) == (sorted(expected), "")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?ms)^```.*?^```$|`[^`\n]*`", "", page.read_text(encoding="utf-8"))
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_the_public_api_is_as_recorded():
    recorded = (ROOT / "docs/public-api.txt").read_text(encoding="utf-8")
    assert public_api.record().splitlines() == recorded.splitlines(), "run `make api`"


@pytest.mark.parametrize(
    ("current", "breaks"),
    [
        ("tt.f(a, b=(1, 2), c=0, *, e=0, d=None)\ntt.g", False),
        ("tt.g", True),
        ("tt.f(a, b=(1, 3), *, d=None)", True),
        ("tt.f(a, c=0, b=(1, 2), *, d=None)", True),
        ("tt.f(a, b=(1, 2))", True),
        ("tt.f(a, b=(1, 2), *, d=None, e)", True),
    ],
)
def test_the_record_can_only_grow(current, breaks):
    assert bool(public_api.broken_promises("tt.f(a, b=(1, 2), *, d=None)", current)) == breaks


def test_the_table_of_layers_is_the_contract_on_imports():
    contract = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["tool"]["importlinter"]
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    rows = re.findall(r"(?m)^\| (`.*?) \|", page.split("\n## ")[1])
    layers = contract["contracts"][0]["layers"]
    assert [re.findall(r"\w+", row) for row in rows] == [re.findall(r"\w+", layer) for layer in layers]


@pytest.mark.slow
def test_the_site_builds_and_its_search_has_every_public_name(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    done = subprocess.run(command, cwd=ROOT, env=ENVIRONMENT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    index = json.loads((tmp_path / "search/search_index.json").read_text(encoding="utf-8"))["docs"]
    found = {entry["location"].partition("#")[2]: entry["text"] for entry in index}
    assert "on the last axis" in found["typedtensor.nn.Linear"]
    assert "&gt;&gt;&gt;" in found["typedtensor.Tensor.softmax"]
    called = [line.partition("(")[0] for line in public_api.record().splitlines() if "(" in line]
    for name in (name.replace("tt", "typedtensor", 1) for name in called):
        assert name in found or f"<code>{name.rpartition('.')[2]}</code>" in str(index), name
