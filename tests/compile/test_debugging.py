"""The debug mode finds what no guard can."""

import os
import time

import numpy as np
import pytest

import typedtensor as tt
from tests.compile.compare import assert_same, normal
from tests.compile.test_training import Trainer
from typedtensor import nn


@pytest.fixture(autouse=True)
def debug_mode(monkeypatch):
    monkeypatch.setenv("TYPEDTENSOR_DEBUG_COMPILE", "1")


USES = {
    "operand": lambda x, array: x * tt.tensor(array).to(x.device),
    "number": lambda x, array: x * float(array[0]),
    "branch": lambda x, array: x.exp() if array[0] == 1 else x.sin(),
    "loop": lambda x, array: [x + 1 for _ in range(int(array[0]))],
    "axis": lambda x, array: x.reshape(2, 1, 1).sum(int(array[0])),
    "order": lambda x, array: [x + 1, x - 1][:: 1 if array[0] == 1 else -1],
    "constant result": lambda x, array: tt.tensor(array),
    "python result": lambda x, array: float(array[0]),
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_a_file_that_has_changed_is_found(use, tmp_path):
    array, x, file = np.ones(2, np.float32), normal(2), str(tmp_path / "values")
    array.tofile(file)
    f = tt.compile(lambda x: use(x, np.fromfile(file, np.float32)))
    for _ in range(3):
        assert_same(f(x), use(x, array))
    (array * 2).tofile(file)
    with pytest.raises(tt.CompileError, match="would be wrong"):
        f(x)


@pytest.mark.parametrize("source", [time.perf_counter, lambda: int.from_bytes(os.urandom(6))])
def test_the_error_names_the_line_and_changes_nothing(source):
    w = nn.buffer(tt.zeros((), dtype=tt.float64))

    @tt.compile
    def f():
        w.assign(w + source())

    f()
    before = w.item()
    with pytest.raises(tt.CompileError, match=rf"test_debugging.py:{f.__wrapped__.__code__.co_firstlineno + 2} is not"):
        f()
    assert w.item() == before


def test_training_passes_with_the_results_of_eager_mode(device):
    states = []
    for compile in (tt.compile, lambda function: function):
        tt.manual_seed(0)
        states.append(
            Trainer(compile, device, nn.Dropout(0.3), nn.BatchNorm1d(8), optimizer=tt.optim.SGD).train(3).state()
        )
    assert_same(*states)
