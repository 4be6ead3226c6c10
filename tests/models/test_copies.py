"""A model's file, copied out of the package."""

import ast
import re
import runpy

import pytest

import typedtensor as tt
from tests.models import tiny
from tests.plugin.harness import ROOT, run_mypy
from typedtensor import models

FILES = sorted((ROOT / "typedtensor" / "models").glob("[a-z]*.py"))
# For each file: some text, and a mistake to put in its place.
MISTAKES = {
    "bert.py": (
        'self.mix(attended.rearrange("b h t d -> b t (h d)"))',
        'self.mix(attended.rearrange("b h t d -> t b (h d)"))',
    ),
    "gpt2.py": ("self.features(tokens, mask, cache)[:, -1]", "self.features(tokens, mask, cache)[-1]"),
    "llama.py": ("self.activation(self.gate_proj(x)) * self.up_proj(x)", "self.gate_proj(x) * x.transpose(0, 1)"),
    "resnet.py": ("self.conv2 = nn.Conv2d(outputs, outputs", "self.conv2 = nn.Conv2d(outputs + 1, outputs"),
    "vit.py": ("self.mix = nn.Linear(width, width)", "self.mix = nn.Linear(width, 2 * width)"),
    "whisper.py": ("nn.Linear(inner, config.d_model)", "nn.Linear(inner + 1, config.d_model)"),
}


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.name)
def test_it_uses_only_public_names_and_never_steps_around_the_checker(file):
    source, public = file.read_text(), {"typedtensor": tt.__all__, "typedtensor.models": models.__all__}
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom) and (node.level or node.module.startswith("typedtensor")):
            assert {name.name for name in node.names} <= set(public[node.module])
    assert not re.search(r"\bcast\(|type: ignore|\bAny\b", source)


def test_a_copy_loads_and_generates(tmp_path):
    saved, copy = tiny.gpt2(), tmp_path / "mine.py"
    copy.write_text((ROOT / "typedtensor/models/gpt2.py").read_text())
    mine = runpy.run_path(str(copy))["GPT2"].from_pretrained(tiny.publish(tmp_path, saved, tiny.GPT2))
    assert not isinstance(mine, models.GPT2)
    assert models.generate(mine, [[1, 2]], 5) == models.generate(saved, [[1, 2]], 5)


@pytest.mark.slow
def test_mypy_passes_a_copy_and_finds_a_mistake_in_it(tmp_path):
    for file in FILES:
        source, (right, wrong) = file.read_text(), MISTAKES[file.name]
        assert source.count(right) == 1
        (tmp_path / f"right_{file.name}").write_text(source)
        (tmp_path / f"wrong_{file.name}").write_text(source.replace(right, wrong))
    reports = run_mypy(sorted(tmp_path.glob("*.py")), tmp_path / "cache")
    found = {name: {code for _, kind, _, code in lines if kind == "error"} for name, lines in reports.items()}
    assert found == {f"wrong_{name}": {"shape"} for name in MISTAKES}
