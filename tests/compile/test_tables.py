"""Every op, layer and loss gives the same values and gradients when it is compiled.

Except those whose shape depends on values, such as x[mask]. The NumPy back end keeps this quick: it builds no kernels.
"""

import pytest

import typedtensor as tt
from tests.compare import strided, with_gradients
from tests.compile.compare import assert_same
from tests.nn.cases import CASES
from tests.ops.table import ROWS
from typedtensor._devices import Reference

pytestmark = pytest.mark.filterwarnings("error:tt.compile")


@pytest.mark.parametrize("row", [row for row in ROWS if not row.reads_values], ids=lambda row: row.name)
def test_ops(row):
    inputs = [strided(x) for x in row.inputs(tt.float32, Reference())]
    compiled = tt.compile(row.ours)
    for _ in range(2):
        assert_same(with_gradients(compiled, inputs), with_gradients(row.ours, inputs))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.id)
def test_layers_and_losses(case):
    def results(compile):
        tt.manual_seed(0)
        function, layer = case.make(tt.float32, Reference())
        function, inputs = compile(function), case.make_inputs(tt.float32, Reference())
        calls = [with_gradients(function, inputs, layer.parameters() if layer else ()) for _ in range(2)]
        return calls, layer and layer.state_dict()

    assert_same(results(tt.compile), results(lambda function: function))
