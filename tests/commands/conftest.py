import os
import subprocess
import sys
from textwrap import dedent

import pytest


@pytest.fixture(scope="session")
def environment(tmp_path_factory):
    """With one cache for all tests, since mypy's cold start is most of their time."""
    return os.environ | {"TYPEDTENSOR_CACHE": str(tmp_path_factory.mktemp("cache"))}


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(name, source):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(dedent(source).lstrip("\n"), encoding="utf-8")
        return path

    return write


@pytest.fixture
def typedtensor(environment, write):
    def run(*arguments):
        command = [sys.executable, "-m", "typedtensor", *map(str, arguments)]
        done = subprocess.run(command, env=environment, capture_output=True, encoding="utf-8")
        return done.returncode, (done.stdout + done.stderr).splitlines()

    return run
