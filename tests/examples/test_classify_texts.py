import csv
import os
import random
import re
import signal
import subprocess
import sys

import pytest

import typedtensor as tt
from tests.models import tiny
from tests.plugin.harness import ROOT
from typedtensor import models

MOODS = {"glad": ["good", "lovely", "great"], "sad": ["bad", "awful", "dull"]}
WORDS = ["the", "film", "was", "a", "very", ","]


def write_reviews(path, count):
    generator = random.Random(0)
    with path.open("w", newline="") as file:
        rows = [["id", "text", "label"]]
        for number, label in enumerate(generator.choices(list(MOODS), k=count)):
            words = [*generator.choices(WORDS, k=generator.randint(1, 6)), generator.choice(MOODS[label])]
            rows.append([number, " ".join(words), label])
        csv.writer(file).writerows(rows)
    return path


@pytest.fixture
def small_model(tmp_path):
    tt.manual_seed(0)
    folder = tiny.publish(tmp_path / "bert", models.Bert(models.BertConfig(**tiny.BERT)), tiny.BERT)
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    (folder / "vocab.txt").write_text("\n".join([*special, *WORDS, *MOODS["glad"], *MOODS["sad"]]))
    return folder


def stopped_and_resumed(folder, rows, *options):
    """The accuracy, once a run that was stopped within its first epoch has ended as an unbroken one does."""
    command = [sys.executable, ROOT / "examples/classify_texts.py", write_reviews(folder / "texts.csv", rows), *options]
    settings = {"env": os.environ | {"PYTHONPATH": str(ROOT), "TQDM_MININTERVAL": "0"}, "cwd": folder, "text": True}

    def finish(checkpoint):
        return subprocess.run(
            [*command, "--checkpoint", checkpoint], capture_output=True, check=True, **settings
        ).stdout

    unbroken = finish("unbroken")
    # The small pipe holds the job back, so that it cannot finish the epoch while this process waits for its turn.
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "pipesize": 4096}
    with subprocess.Popen([*command, "--checkpoint", "broken"], **pipes, **settings) as job:
        assert any("loss=" in line for line in job.stderr)  # the bar, after the first step
        job.terminate()
        steps = int(re.fullmatch(r"saved broken after step (\d+)\n", job.communicate()[0])[1])
    assert job.returncode == 128 + signal.SIGTERM and 0 < steps < rows * 0.9 / 16
    assert finish("broken") == f"resuming broken after step {steps}\n{unbroken}"
    with (folder / "broken").open("rb") as first, (folder / "unbroken").open("rb") as second:
        assert all(piece == second.read(1 << 20) for piece in iter(lambda: first.read(1 << 20), b""))
    return float(re.search(r"([\d.]+)%", unbroken)[1])


@pytest.mark.slow
def test_a_small_model_learns_and_sigterm_changes_nothing(tmp_path, small_model):
    assert stopped_and_resumed(tmp_path, 2500, "--model", small_model, "--lr", "5e-3") > 95


@pytest.mark.slow
def test_distilbert_learns_and_sigterm_changes_nothing(tmp_path):
    assert stopped_and_resumed(tmp_path, 150, "--epochs", "1", "--lr", "1e-4") > 90


def test_the_table_as_spreadsheets_save_it(examples, tmp_path):
    from classify_texts import read_rows

    path = tmp_path / "texts.csv"
    path.write_bytes('Label; Text\r\nsad ;"a; ""b""\r\nc"\r\n;\r\n  \r\nGlad;é, d\r\n'.encode("utf-8-sig"))
    assert read_rows(path) == [('a; "b"\nc', "sad"), ("é, d", "glad")]
    for text, words in [("text,label\na, b,sad", "line 2"), ("text,label\na,", "line 2"), ("a,sad", "first row")]:
        path.write_text(text)
        with pytest.raises(tt.FormatError, match=words):
            read_rows(path)
