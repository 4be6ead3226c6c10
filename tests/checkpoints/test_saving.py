"""A save replaces the old file whole, or leaves it whole."""

import os
import signal
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import typedtensor as tt
from tests.checkpoints.models import Holder
from typedtensor import nn, optim

# A limit on the size of files stops the write half-way: by an error as a full disk would, or by a fatal signal.
CUT_OFF = """
import resource, signal, sys
import numpy as np
import typedtensor as tt

tensors = {"x": tt.from_numpy(np.ones(100_000))}
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000))
signal.signal(signal.SIGXFSZ, signal.SIG_DFL if sys.argv[2] == "kill" else signal.SIG_IGN)
tt.save(sys.argv[1], tensors)
"""


@pytest.fixture
def path(tmp_path):
    tt.save(tmp_path / "run.safetensors", {"x": tt.tensor(1)})
    return tmp_path / "run.safetensors"


def cut_off(path, how):
    command = [sys.executable, "-c", CUT_OFF, path, how]
    return subprocess.run(command, cwd=Path(tt.__file__).parents[1], capture_output=True, text=True, timeout=120)


def test_a_kill_leaves_the_old_file(path):
    assert cut_off(path, "kill").returncode == -signal.SIGXFSZ
    assert tt.read_tensors(path)["x"].item() == 1


def test_a_full_disk_leaves_the_old_file_and_no_other(path):
    assert f"OSError: {path} could not be written" in cut_off(path, "error").stderr
    assert tt.read_tensors(path)["x"].item() == 1
    assert list(path.parent.iterdir()) == [path]


def test_ctrl_c_leaves_the_old_file_and_no_other(path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        tt.save(path, {"x": tt.tensor(2)})
    assert tt.read_tensors(path)["x"].item() == 1
    assert list(path.parent.iterdir()) == [path]


def test_modes_and_links_are_kept(path):
    ordinary, link = path.with_name("ordinary"), path.with_name("latest")
    ordinary.touch()
    assert path.stat().st_mode == ordinary.stat().st_mode
    path.chmod(0o640)
    link.symlink_to(path.name)
    tt.save(str(link), {"x": tt.tensor(2)})
    assert (link.is_symlink(), path.stat().st_mode & 0o777, tt.read_tensors(path)["x"].item()) == (True, 0o640, 2)


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    saved, loaded = nn.Linear(1, 1), nn.Linear(1, 1)
    tt.save("~/run", saved)
    tt.load(Path("~/run"), loaded)
    assert (tmp_path / "run").exists()
    assert tt.read_tensors("~/run")["bias"].tolist() == loaded.bias.tolist() == saved.bias.tolist()


def test_large_tensors_are_written_without_a_whole_copy(device, path):
    whole = np.arange(2_100_000, dtype=np.int32).reshape(1, 3, 700_000)
    x = tt.tensor(whole, device=device)
    tensors = {"buffer": nn.buffer(x), "view": x.transpose(1, 2)}
    tt.save(path, tensors)  # which builds the kernels
    tracemalloc.start()
    try:
        tt.save(path, tensors)
        assert tracemalloc.get_traced_memory()[1] < whole.nbytes / 2
    finally:
        tracemalloc.stop()
    found = tt.read_tensors(path)
    np.testing.assert_array_equal(found["buffer"], whole)
    np.testing.assert_array_equal(found["view"], whole.swapaxes(1, 2))


def test_only_an_ordinary_file_is_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(OSError, match="not an ordinary file"):
        tt.save(tmp_path / "pipe", nn.Linear(1, 1))
    with pytest.raises(FileNotFoundError, match="absent/run"):
        tt.save(tmp_path / "absent" / "run", nn.Linear(1, 1))


@pytest.mark.parametrize(
    ("save", "error", "words"),
    [
        (lambda path, model: tt.save(model, path), TypeError, "path comes first"),
        (lambda path, model: tt.save(path, model.weight), TypeError, "needs a name"),
        (lambda path, model: tt.save(path, {"model": model, "epoch": 3}), TypeError, "got int at epoch"),
        (lambda path, model: tt.save(path, model, "adam"), TypeError, "expected an optimizer"),
        (lambda path, model: tt.save(path, model.to(tt.Cpu()), optim.SGD([model.bias])), ValueError, "not in the"),
        (lambda path, model: tt.save(path, {"a": model, "a.bias": tt.ones((1,))}), ValueError, "both named a.bias"),
        (lambda path, model: tt.save(path, Holder(__metadata__=model.bias)), ValueError, "reserved"),
        (lambda path, model: tt.save(path, {"typedtensor/random": model.bias}), ValueError, "reserved"),
    ],
)
def test_mistakes_are_named_and_write_nothing(path, save, error, words):
    with pytest.raises(error, match=words):
        save(path, nn.Linear(1, 1))
    assert tt.read_tensors(path)["x"].item() == 1
