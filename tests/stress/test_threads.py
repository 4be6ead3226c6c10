import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import typedtensor as tt
from tests.devices import open_device
from tests.stress.isolated import run_alone
from tests.stress.training import Run, trained
from typedtensor import nn


def train_side_by_side(name):
    """The threads come first, so that they also race to open the device and to build each kernel."""
    sys.setswitchinterval(1e-5)
    tt.set_num_threads(3)

    def train(seed):
        return trained(seed, compiled=seed % 2 == 1, device=tt.device(name), steps=20)

    with ThreadPoolExecutor(6) as pool:
        together = list(pool.map(train, range(6)))
    assert together == list(map(train, range(6)))


@pytest.mark.parametrize("name", ["cpu", pytest.param("opencl", marks=pytest.mark.slow)])
def test_eager_and_compiled_runs_on_several_threads_equal_those_on_one(name):
    open_device(name)
    run_alone(train_side_by_side, name)


@pytest.fixture
def _quick_switches():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(before)


@pytest.mark.usefixtures("_quick_switches")
def test_threads_that_share_a_model_each_get_their_own_gradients():
    run = Run(norm=False)
    weight = run.model[0].weight

    def gradient(start):
        rows = slice(start, start + 64)
        penalty = weight.T.square().mean()  # a view, which the parameter must keep track of
        loss = nn.cross_entropy(run.model(run.x[rows].trace()), run.labels[rows])
        return (loss + penalty).backward()[weight].numpy().tobytes()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(gradient, range(24))) == list(map(gradient, range(24)))
