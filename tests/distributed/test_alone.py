"""What needs no second rank."""

import sys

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
