"""The package as users get it: a wheel or a git URL, installed and used outside the checkout."""

import re
import shutil
import sys
import zipfile
from pathlib import Path

import pytest

from tests.environments import PYTHONS, find_python, install, new_environment, run

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]

PROGRAM = """\
import sys
import warnings

import typedtensor as tt
from typedtensor import nn, optim

warnings.simplefilter("error")  # a fall back to NumPy would warn
assert "site-packages" in tt.__file__
model = nn.Sequential(nn.Linear(784, 32), nn.ReLU(), nn.Linear(32, 10))
optimizer = optim.Adam(model.parameters(), lr=1e-2)
mnist = tt.data.mnist()
for images, labels in tt.data.batches(mnist.train_images, mnist.train_labels, size=100, shuffle=True):
    optimizer.backward_step(nn.cross_entropy(model(images.flatten(1).trace()), labels))
assert nn.accuracy(model(mnist.test_images.flatten(1)), mnist.test_labels).item() > 0.8
assert not {"mypy", "cupy", "pyopencl"} & set(sys.modules)
"""
CONFIG = (
    "[mypy]\nplugins = typedtensor.mypy_plugin\nstrict = True\nallow_redefinition = True\nlocal_partial_types = True\n"
)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a repository of its own, so that changes count before they are committed."""
    folder = tmp_path_factory.mktemp("repository")
    shutil.copytree(ROOT / "typedtensor", folder / "typedtensor")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    run("git", "init", "-q", cwd=folder)
    run("git", "add", ".", cwd=folder)
    run("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-qm", "All", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", folder, repository)
    return next(folder.glob("*.whl"))


def test_the_readme_installs_from_git_with_the_pip_that_python_ships(repository, tmp_path):
    (line,) = re.findall(r'pip install "(.*git\+.*)"', (ROOT / "README.md").read_text(encoding="utf-8"))
    run(find_python("3.11"), "-m", "venv", tmp_path)
    requirement = line.replace("/path/to/typedtensor", repository.as_posix())
    run(tmp_path / "bin" / "python", "-m", "pip", "install", "-q", "--no-compile", "--no-deps", requirement)
    assert list(tmp_path.glob("lib/*/site-packages/typedtensor/__init__.py"))


def test_the_wheel_holds_every_file_of_the_package(wheel):
    files = [path for path in (ROOT / "typedtensor").rglob("*") if path.is_file() and "__pycache__" not in path.parts]
    assert {".c", ".h", ".gz", ".typed"} <= {path.suffix for path in files}
    with zipfile.ZipFile(wheel) as archive:
        assert {path.relative_to(ROOT).as_posix() for path in files} <= set(archive.namelist())


@pytest.mark.parametrize("version", PYTHONS)
def test_an_installed_package_trains_and_checks(version, wheel, repository, tmp_path):
    python = new_environment(tmp_path / "venv", version)
    (tmp_path / "mypy.ini").write_text(CONFIG)
    (tmp_path / "right.py").write_text(PROGRAM)
    (tmp_path / "wrong.py").write_text(PROGRAM.replace("Linear(32, 10)", "Linear(23, 10)"))
    for requirement in ([f"{wheel}[check]"], ["--force-reinstall", "--no-deps", f"git+{repository.as_uri()}"]):
        install(python, *requirement)
        run(python, "right.py", cwd=tmp_path)
        output = run(python, "-m", "mypy", "--no-error-summary", "right.py", "wrong.py", cwd=tmp_path, expect=1)
        (message,) = output.splitlines()
        assert message.startswith("wrong.py:9: error: ")
        assert all(part in message for part in ("23", "32", "[shape]"))
