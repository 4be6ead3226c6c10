"""The examples and the documented programs of the release, from git's history, against today's package."""

import os
import re
import subprocess
import sys

import pytest

import typedtensor as tt
from tests.data.idx import TEST_IMAGES, TEST_LABELS, TRAIN_IMAGES, TRAIN_LABELS, encode
from tests.docs.pages import CONFIG, ENVIRONMENT, ROOT, blocks, program
from tools import public_api

pytestmark = pytest.mark.slow

RELEASE = "d10824b"
VERSE = "Sphinx of black quartz, judge my vow.\n"


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """A folder with all that the release had for users, and not its package."""
    parts = ["README.md", "docs", "examples", "mypy.ini"]
    archive = subprocess.run(["git", "archive", RELEASE, *parts], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"this clone lacks the release's commit {RELEASE}: run `git fetch --unshallow`")
    folder = tmp_path_factory.mktemp("release")
    subprocess.run(["tar", "x"], input=archive.stdout, cwd=folder, check=True)
    return folder


@pytest.fixture(scope="module")
def pages(release):
    return [page for page in [release / "README.md", *sorted(release.glob("docs/*.md"))] if blocks(page)]


def python(*arguments, cwd, status=0):
    done = subprocess.run(
        [sys.executable, *map(str, arguments)], cwd=cwd, env=ENVIRONMENT, capture_output=True, text=True
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def test_every_public_name_and_argument_is_still_there(release):
    recorded = (release / "docs/public-api.txt").read_text(encoding="utf-8")
    assert public_api.broken_promises(recorded, public_api.record()) == []


def test_the_examples_pass_strict_mypy(release):
    assert "Success" in python("-m", "mypy", "--follow-imports=silent", "examples", cwd=release)


def test_mypy_finds_the_mistakes_of_the_pages_and_no_others(pages, tmp_path):
    (tmp_path / "mypy.ini").write_text(CONFIG)
    mistakes = {}
    for page in pages:
        name = f"page_{page.stem.replace('-', '_')}.py"
        (tmp_path / name).write_text(program(page, mistakes=True), encoding="utf-8")
        for block in blocks(page):
            if any(": error: " in message for message in block.messages):
                mistakes[name, block.line] = range(block.line + 1, block.line + 1 + block.code.count("\n"))
    found = set()
    output = python("-m", "mypy", ".", cwd=tmp_path, status=1)
    for name, line in re.findall(r"(?m)^(\S+?):(\d+): error", output):  # the words may change
        within = [block for block, lines in mistakes.items() if block[0] == name and int(line) in lines]
        found.add(within[0] if within else (name, int(line)))
    assert found == set(mistakes), output


def test_the_pages_run(pages, tmp_path):
    assert len(pages) > 10
    for page in pages:
        (folder := tmp_path / page.stem).mkdir()
        (folder / "page.py").write_text(program(page, mistakes=False), encoding="utf-8")
        python("page.py", cwd=folder)


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """A folder with a part of MNIST as IDX files and as a table, and a text."""
    folder, sample = tmp_path_factory.mktemp("inputs"), tt.data.mnist()
    images, labels = (sample.train_images[:1024] * 255).round().numpy(), sample.train_labels[:1024].numpy()
    for name, x in {TRAIN_IMAGES: images, TRAIN_LABELS: labels, TEST_IMAGES: images, TEST_LABELS: labels}.items():
        (folder / name).write_bytes(encode(x.astype("uint8")))
    rows = [[label, *image.ravel()] for label, image in zip(labels, images, strict=True)]
    (folder / "table.csv").write_text("".join(",".join(str(int(n)) for n in row) + "\n" for row in rows))
    (folder / "verse.txt").write_text(VERSE * 30)
    return folder


LEARNS = r"accuracy (8\d|9\d|100)\.\d+%\n"
RUNS = {
    "01_tensors.py": r"totals: \[13.0, 46.0\]\ncapped: \[4.0, 4.0, 4.0\]",
    "02_shapes.py": r"\(2, 5\) \(10,\)\n\(6, 6\)",
    "03_tapes.py": r"(?s)NoTape.*\[2.0, 4.0, 6.0\].*x . w = 10.000.*there is none",
    "04_modules.py": r"(?s)97 parameters.*mean squared error: 0.00\d+",
    "05_devices.py": r"(?s)dtype=float16.*tape=Traced.*shape=\(3, 4\), dtype=float32, device=Cpu",
    "06_accumulation.py": r"whole batch: (\d.\de-0[789]|0.0e)",
    "07_custom_op.py": r"(?s)0.5 +, -0.75 .*both gradients match",
    "08_implicit.py": r"\(8, 3, 2\)\n.* \[2.0, 1.0, 0.5\]\n.* \[0.0, 0.3, -0.3\]",
    "mnist.py --data . --model linear --epochs 40": LEARNS,
    "mnist.py --data . --model cnn --epochs 4 --plot run.png": LEARNS,
    "mnist.py --data . --dtype float16 --save run.safetensors": LEARNS,
    "mnist_csv.py table.csv --epochs 60": LEARNS,
    "char_gpt.py verse.txt --steps 50 --length 40": re.escape((VERSE * 2)[:60]),
    "dqn.py": r"catches (9\d|100)%",
    "gpt2.py Paris --tokens 4 --temperature 0": r"^Paris\W+\w",
    "resnet.py PHOTO": "class 652  military uniform",
}


@pytest.mark.parametrize("command", RUNS)
def test_an_example_runs(release, inputs, command):
    from matplotlib.cbook import get_sample_data

    script, *arguments = command.split()
    photo = os.fspath(get_sample_data("grace_hopper.jpg", asfileobj=False))
    output = python(release / "examples" / script, *(photo if a == "PHOTO" else a for a in arguments), cwd=inputs)
    assert re.search(RUNS[command], output), output
