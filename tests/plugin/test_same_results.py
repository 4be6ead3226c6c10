"""What mypy reports does not depend on how it is run, or on its version or Python's."""

import os
import subprocess
import sys

import pytest

from tests.environments import install, new_environment
from tests.plugin.harness import ROOT, short
from tests.plugin.programs import STRICT_SHAPES, ZOO
from tests.plugin.test_mistakes import MISTAKES

pytestmark = pytest.mark.slow

SETTINGS = """\
[mypy]
plugins = typedtensor.mypy_plugin
strict = True
local_partial_types = True
show_error_end = True
error_summary = False
{redefinition} = True
"""

# What it gets wrong is known only from other modules, which a later run reads from the cache.
CLIENT = """\
import typedtensor as tt
from gpt import GPT, Config, next_token_loss
from unet import UNet
from vit import ViT

GPT(Config(50, 512, 7))
model = GPT(Config(50, 64, 8)).to(tt.cuda_if_available())
next_token_loss(model, tt.zeros((2, 5), dtype=tt.int64))
reveal_type(UNet(3, 2)(tt.zeros((1, 3, 16, 24)).trace()))
ViT(7, 12, 2)(tt.zeros((1, 3, 8, 21)))
"""


def write_project(folder, redefinition="allow_redefinition"):
    folder.mkdir()
    (folder / "mypy.ini").write_text(SETTINGS.format(redefinition=redefinition))
    (folder / "client.py").write_text(CLIENT)
    for path in ZOO:
        if path.stem != "autoencoder":
            (folder / path.name).write_text(path.read_text() + STRICT_SHAPES)
    for index, mistake in enumerate(MISTAKES):
        (folder / f"mistake_{index}.py").write_text(mistake.wrong)
    return folder


def reported(folder, *command, python=sys.executable):
    environment = {**os.environ, "PYTHONPATH": str(ROOT), "TYPEDTENSOR_PLUGIN_DEBUG": "1"}
    done = subprocess.run([python, "-m", *command], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode in (0, 1) and not done.stderr, done.stdout + done.stderr
    # Versions of mypy differ in how much of a revealed type's module they print.
    lines = [line.partition("Revealed type is") for line in done.stdout.splitlines() if ".py:" in line]
    return sorted(before + short(revealed) for before, _, revealed in lines)


def edit(folder, *names):
    for name in names:
        with (folder / name).open("a") as file:
            file.write("\nEDITED = True\n")


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return write_project(tmp_path_factory.mktemp("same") / "project")


@pytest.fixture(scope="module")
def cold(project):
    lines = reported(project, "mypy", ".")
    assert len([line for line in lines if line.startswith("client.py")]) == 4
    assert len(lines) > len(MISTAKES)
    return lines


def test_from_the_cache(project, cold):
    assert reported(project, "mypy", ".") == cold
    edit(project, "client.py", *(path.name for path in project.glob("mistake_*.py")))
    assert reported(project, "mypy", ".") == cold


def test_in_parallel(cold, tmp_path):
    assert reported(write_project(tmp_path / "project"), "mypy", "-n", "2", ".") == cold


def test_under_the_daemon(cold, tmp_path):
    folder = write_project(tmp_path / "project")
    reported(folder, "mypy.dmypy", "start", "--timeout", "300")
    try:
        assert reported(folder, "mypy.dmypy", "check", ".") == cold
        edit(folder, "client.py", "mistake_13.py")
        assert reported(folder, "mypy.dmypy", "check", ".") == cold

        original = (folder / "unet.py").read_text()
        (folder / "unet.py").write_text(original.replace("Down(base * 2)", "Down(base * 3 + 1)"))
        assert any(line.startswith("unet.py") for line in reported(folder, "mypy.dmypy", "check", "."))
        (folder / "unet.py").write_text(original)
        assert reported(folder, "mypy.dmypy", "check", ".") == cold

        # What a function took for granted about its sizes must go when its body does.
        (patches,) = [path for path in folder.glob("mistake_*.py") if "def patches" in path.read_text()]
        patches.write_text(patches.read_text().replace("x.reshape(b, h // size, size, w // size, size)", "x.exp()"))
        others = [line for line in cold if not line.startswith(patches.name)]
        assert reported(folder, "mypy.dmypy", "check", ".") == others != cold
    finally:
        reported(folder, "mypy.dmypy", "stop")


@pytest.mark.parametrize(
    ("version", "mypy", "redefinition"),
    [("3.12", "mypy==1.20.*", "allow_redefinition_new"), ("3.13", "mypy", "allow_redefinition")],
)
def test_on_other_versions(version, mypy, redefinition, cold, tmp_path):
    python = new_environment(tmp_path / "environment", version)
    install(python, mypy, "numpy", "tqdm", "types-tqdm", "charset-normalizer")
    folder = write_project(tmp_path / "project", redefinition)
    (folder / "autoencoder.py").write_text((ROOT / "tests/zoo/autoencoder.py").read_text() + STRICT_SHAPES)
    assert reported(folder, "mypy", ".", python=python) == cold
    program = "import autoencoder; losses = autoencoder.train(4); assert losses[-1] < losses[0]"
    subprocess.run([python, "-c", program], cwd=folder, env={**os.environ, "PYTHONPATH": str(ROOT)}, check=True)
