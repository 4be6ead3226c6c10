"""The models in tests/zoo pass mypy with strict shapes and no help, and they learn."""

import ast
import importlib
import re

import pytest

from tests.plugin.programs import STRICT_SHAPES, ZOO, errors_for


def test_mypy_accepts_them_with_strict_shapes(tmp_path, mypy_cache):
    errors = errors_for([path.read_text() + STRICT_SHAPES for path in ZOO], tmp_path, mypy_cache)
    assert {path.name: found for path, found in zip(ZOO, errors, strict=True) if found} == {}


@pytest.mark.parametrize("path", ZOO, ids=lambda path: path.stem)
def test_they_give_the_checker_no_help(path):
    source = path.read_text()
    assert not re.search(r"\b(Any|cast|expect_shape)\b|type: *ignore|mypy:", source)
    functions = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.FunctionDef)]
    assert not [node.lineno for each in functions for node in ast.walk(each) if isinstance(node, ast.AnnAssign)]


@pytest.mark.parametrize("path", ZOO, ids=lambda path: path.stem)
def test_they_learn(path):
    losses = importlib.import_module(f"tests.zoo.{path.stem}").train(4)
    assert losses[-1] < losses[0]
