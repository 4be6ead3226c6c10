"""What the tests run on each rank: `python -m tests.distributed.programs NAME FOLDER`."""

import itertools
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import typedtensor as tt
from tests.data.sets import Noisy, Stream, indices, values
from typedtensor import distributed, nn, optim
from typedtensor.distributed import _buckets, _mpi


def train(world, folder, compiled=False, device=None):
    """Each rank starts from another model. Of the 15 rows, batches of 7 split unevenly and the last has one."""
    tt.manual_seed(0)
    features, labels = tt.randn((15, 4)), tt.arange(15) % 3
    tt.manual_seed(world.rank)
    model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
    if device:
        model, features, labels = model.to(device), features.to(device), labels.to(device)
    optimizer = optim.SGD(model.parameters(), lr=0.1 * (1 + world.rank), momentum=0.9)
    world.broadcast(model, optimizer)

    def step(x, y):
        loss = nn.cross_entropy(model(x.trace()), y)
        optimizer.step(world.average(optimizer.backward(loss), model.parameters(), weight=len(y)))
        return loss.detach()

    run = tt.compile(step) if compiled else step
    losses = []
    for _ in range(3):
        for x, y in tt.data.batches(features, labels, size=7, shuffle=True):
            x, y = world.shard(x), world.shard(y)
            losses.append(world.mean(run(x, y).item(), weight=len(y)))
    tt.save(folder / f"rank{world.rank}", {"model": model, "losses": tt.tensor(losses)})
    world.save(folder / "shared", model, optimizer)
    tt.load(folder / "shared", model, optimizer)


def train_compiled(world, folder):
    train(world, folder, compiled=True)


def loading(world, folder):
    """Each rank writes what it was given, for the test to put together."""
    tt.manual_seed(world.rank)
    seen = {}
    for kind, length, drop_last in itertools.product((Noisy, Stream), (12, 13, 15), (False, True)):
        loader = tt.data.Loader(kind(length), 3, shuffle=True, drop_last=drop_last, num_workers=world.rank, world=world)
        seen[f"{kind.__name__} {length} {drop_last}"] = indices(loader)

    first, second, unbroken = (tt.data.Loader(Noisy(15), 2, shuffle=True, seed=n, world=world) for n in (0, 1, 0))
    begun = values(itertools.islice(first, 2))
    world.save(folder / "place", {"data": first})
    tt.load(folder / "place", {"data": second})
    seen["draws"] = values(unbroken)
    assert begun + values(second) == seen["draws"]
    with pytest.raises(ValueError, match="2 ranks cannot each have one of 1"):
        list(tt.data.Loader([1], 1, world=world))
    (folder / f"rank{world.rank}").write_text(json.dumps(seen))


def train_on_cards(world, folder, shared=False):
    """On the CUDA shim. NCCL refuses two ranks on one card."""
    from tests.backends.gpu.shim import CudaShim, stand_in

    train(world, folder, compiled=not shared, device=CudaShim(0 if shared else world.rank))
    assert (stand_in.nccl.sums == 0) == shared


def details(world, folder):
    shared, one_sided, unused = (nn.parameter(tt.ones((2,), dtype=dtype)) for dtype in (tt.float16, *[tt.float64] * 2))
    parameters = [shared, one_sided, unused]
    loss = shared.sum().astype(tt.float64) * (1 + world.rank)
    grads = world.average((loss + one_sided.sum() if world.rank else loss).backward(), parameters)
    assert (grads[shared].tolist(), grads[one_sided].tolist(), unused in grads) == ([1.5] * 2, [0.5] * 2, False)

    optimizer = optim.SGD(parameters, lr=0.5, loss_scale=optim.DynamicScale(8.0))
    overflows_on_one_rank = optimizer.backward(shared.sum() * (60000 if world.rank else 1))
    optimizer.step(world.average(overflows_on_one_rank, parameters))
    assert (shared.tolist(), optimizer.loss_scale) == ([1, 1], 4)

    assert world.shard(tt.arange(5)).tolist() == [[0, 1, 2], [3, 4]][world.rank]
    with pytest.raises(ValueError, match="weight of 0"):
        world.mean(1.0, weight=0)
    with pytest.raises(OSError, match="absent"):
        world.save(folder / "absent" / "run", parameters)
    with pytest.raises(RuntimeError, match="out of step"):
        world.broadcast(nn.Linear(2, 2 + world.rank))
    subprocess.run([sys.executable, "-c", "import typedtensor.distributed"], check=True, timeout=60)
    assert world.mean(world.rank) == 0.5
    (folder / f"passed{world.rank}").touch()


def failing(how):
    def program(world, folder):
        if world.rank == 1:
            how()
        world.mean(1.0)
        (folder / "passed").touch()

    return program


PROGRAMS = {
    "loading": loading,
    "train": train,
    "train_compiled": train_compiled,
    "train_on_cards": train_on_cards,
    "train_on_one_card": lambda world, folder: train_on_cards(world, folder, shared=True),
    "details": details,
    "raises": failing(lambda: 1 / 0),
    "exits": failing(lambda: sys.exit(3)),
    "leaves_early": failing(sys.exit),
    "is_killed": failing(lambda: os.kill(os.getpid(), signal.SIGKILL)),
}

if __name__ == "__main__":
    _buckets.BUCKET_BYTES = 200  # so that even these models need several
    _mpi._MESSAGE_BYTES = 56
    if sys.argv[1] == "raises_before_init" and os.environ.get("PMI_RANK", os.environ.get("PMIX_RANK")) == "1":
        raise ZeroDivisionError
    PROGRAMS.get(sys.argv[1], failing(None))(distributed.init(), Path(sys.argv[2]))
