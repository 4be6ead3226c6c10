import functools

import pytest

import typedtensor as tt
from tests.ops.table import ROWS
from tests.parity.harness import compare, torch


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("dtype", [tt.float32, tt.float64])
@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)
def test_op(row, dtype):
    compare(row.ours, functools.partial(row.theirs, torch), row.inputs(dtype, tt.Cpu()))
