"""Two real ranks on this machine."""

import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import typedtensor as tt
from tests.backends.gpu.needs import need
from tests.compare import assert_close
from tests.distributed.programs import train
from typedtensor import distributed

ROOT = Path(__file__).parents[2]
TIMEOUT = 180  # seconds, which leaves room to build the kernels on a busy machine


def launch(program, folder):
    return on_two_ranks("-m", "tests.distributed.programs", program, folder)


def on_two_ranks(*arguments):
    mpiexec = shutil.which("mpiexec", path=os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]))
    if not (mpiexec and importlib.util.find_spec("mpi4py")):
        required = "mpi" in os.environ.get("TYPEDTENSOR_REQUIRE", "").split(",")
        (pytest.fail if required else pytest.skip)("several ranks need MPI: pip install mpi4py mpich")
    command = [mpiexec, "-n", "2", sys.executable, *arguments]
    with subprocess.Popen(
        command, cwd=ROOT, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as job:
        try:
            output, _ = job.communicate(timeout=TIMEOUT)
        except subprocess.TimeoutExpired:
            job.terminate()  # which mpiexec passes on to the ranks, as it could not a kill
            pytest.fail(f"the job hung:\n{job.communicate(timeout=30)[0]}")
    return job.returncode, output


SLOW = [
    pytest.param(name, marks=pytest.mark.slow) for name in ("train_compiled", "train_on_cards", "train_on_one_card")
]


@pytest.mark.parametrize("program", ["train", *SLOW])
def test_two_ranks_match_one_process(tmp_path, program):
    if "card" in program:
        need("cuda-shim")
    train(distributed.init(), tmp_path)
    alone = tt.read_tensors(tmp_path / "rank0")
    status, output = launch(program, tmp_path)
    assert status == 0, output
    first, second = tt.read_tensors(tmp_path / "rank0"), tt.read_tensors(tmp_path / "rank1")
    for name, expected in alone.items():
        assert first[name].tolist() == second[name].tolist(), name
        assert_close(first[name], expected, 2e-6, name)


def test_missing_gradients_overflows_and_shared_errors(tmp_path):
    status, output = launch("details", tmp_path)
    assert status == 0, output
    assert sorted(file.name for file in tmp_path.iterdir()) == ["passed0", "passed1"]


@pytest.mark.parametrize(
    ("program", "words"),
    [
        ("raises", "ZeroDivisionError"),
        ("raises_before_init", "ZeroDivisionError"),
        ("exits", "rank 1 is at the end of the program"),
        ("leaves_early", "rank 1 is at the end of the program"),
        ("is_killed", ""),
    ],
)
def test_a_rank_that_fails_ends_the_job(tmp_path, program, words):
    status, output = launch(program, tmp_path)
    assert status != 0
    assert words in output
    assert not (tmp_path / "passed").exists()


@pytest.mark.slow
def test_the_mnist_example_learns_the_same_on_two_ranks():
    arguments = ["examples/mnist.py", "--epochs", "1", "--seed", "0"]
    status, output = on_two_ranks(*arguments)
    assert status == 0, output
    alone = subprocess.run([sys.executable, *arguments], cwd=ROOT, capture_output=True, text=True, timeout=TIMEOUT)
    (loss,), (expected,) = (re.findall(r"epoch 1: loss ([\d.]+)", text) for text in (output, alone.stdout))
    assert float(loss) == pytest.approx(float(expected), rel=1e-2)


def test_a_loader_gives_each_sample_to_one_rank_and_every_rank_as_many_batches(tmp_path):
    status, output = launch("loading", tmp_path)
    assert status == 0, output
    first, second = (json.loads((tmp_path / f"rank{rank}").read_text()) for rank in range(2))
    assert first.pop("draws")[0][1:] != second.pop("draws")[0][1:]
    sizes = {"12": [[3, 3], [3, 3]], "13": [[3, 4], [3, 3]], "15": [[3, 3, 2], [3, 3, 1]]}
    for case in first:
        _, length, drop_last = case.split()
        assert [list(map(len, seen[case])) for seen in (first, second)] == sizes[
            "12" if drop_last == "True" else length
        ]
        given = [index for batch in first[case] + second[case] for index in batch]
        assert len(set(given)) == len(given) and given != sorted(given)
