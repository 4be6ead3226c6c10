"""What needs no second rank."""

import sys

import numpy as np
import pytest

import typedtensor as tt
from typedtensor import distributed, nn
from typedtensor.distributed import _buckets, _mpi


def test_one_process_needs_no_mpi_and_several_say_that_they_do(monkeypatch):
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    connect = _mpi.connect.__wrapped__
    assert connect() is None
    monkeypatch.setenv("PMI_SIZE", "2")
    with pytest.raises(ImportError, match="pip install mpi4py"):
        connect()


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ("RANK=0 WORLD_SIZE=2", "torchrun .* 2 processes.*mpiexec"),
        ("RANK=1 WORLD_SIZE=2 PMI_SIZE=1", "torchrun .* 2 processes"),
        ("SLURM_PROCID=0 SLURM_NTASKS=8 SLURM_STEP_NUM_TASKS=4", "srun .* 4 processes.*--mpi=pmi2"),
        ("SLURM_PROCID=0 SLURM_NTASKS=2 SLURM_STEP_ID=0", "srun .* 2 processes"),
        ("SLURM_PROCID=1 SLURM_NTASKS=2", "srun .* 2 processes"),
    ],
)
def test_processes_that_mpi_cannot_connect_do_not_each_train_alone(monkeypatch, variables, words):
    for variable in variables.split():
        monkeypatch.setenv(*variable.split("="))
    with pytest.raises(RuntimeError, match=words):
        _mpi.connect.__wrapped__()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "variables",
    ["RANK=0 WORLD_SIZE=1", "SLURM_NTASKS=8 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=1", "SLURM_NTASKS=8 PMI_SIZE=1"],
)
def test_one_process_of_any_launcher_is_a_world_of_one(monkeypatch, variables):
    for variable in variables.split():
        monkeypatch.setenv(*variable.split("="))
    assert _mpi.connect.__wrapped__() is None


def test_a_batch_script_that_leaves_tasks_idle_is_warned(monkeypatch):
    monkeypatch.setenv("SLURM_NTASKS", "4")
    with pytest.warns(UserWarning, match="4 tasks, but this process trains alone"):
        assert _mpi.connect.__wrapped__() is None


def test_no_message_overflows_a_count_of_32_bits():
    array = np.empty((2, 2**30 + 1), np.uint8)  # which is never touched, and so takes no memory
    messages = list(_mpi._messages(array))
    assert [message.nbytes for message in messages] == [2**30, 2**30, 2]
    assert all(np.may_share_memory(message, array) for message in messages)


def test_buckets_end_at_the_limit_and_where_the_dtype_changes(monkeypatch):
    monkeypatch.setattr(_buckets, "BUCKET_BYTES", 40)
    layout = [(4, tt.float32), (6, tt.float16), (1, tt.float32), (100, tt.float32), (1, tt.float32), (1, tt.float64)]
    ghosts = [nn.parameter(tt.zeros((size,), dtype=dtype))._ghost for size, dtype in layout]
    buckets = _buckets.in_buckets(list(enumerate(ghosts)))
    assert [[place for place, _ in bucket] for bucket in buckets] == [[0, 1], [2], [3], [4], [5]]


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda world: world.shard(tt.tensor(1.0)), tt.ShapeError),
        (lambda world: world.shard([1, 2]), TypeError),
        (lambda world: world.average(tt.tensor(1.0), []), TypeError),
        (lambda world: world.average(tt.Gradients(), [], weight=-1), ValueError),
        (lambda world: world.mean("1"), TypeError),
        (lambda world: world.broadcast(nn.Linear(1, 1).state_dict()), tt.TapeError),
    ],
)
def test_mistakes_show_without_a_second_rank(call, error):
    with pytest.raises(error):
        call(distributed.init())
