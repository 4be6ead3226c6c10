"""Higher orders, jvp and vmap, for every row of the table."""

import pytest

import typedtensor as tt
from tests import derivatives
from tests.compare import assert_close
from tests.ops.table import ROWS
from tests.ops.test_table import has_gradient
from typedtensor._devices import Reference

SMOOTH = [row for row in ROWS if has_gradient(row)]
pytestmark = pytest.mark.slow
every_smooth_row = pytest.mark.parametrize("row", SMOOTH, ids=lambda row: row.name)


def on_floats(row, dtype=tt.float64, device=None):
    return derivatives.on_floats(row.ours, row.inputs(dtype, device or Reference()))


@every_smooth_row
def test_second_and_third_order(row):
    derivatives.check_higher_orders(*on_floats(row))


@every_smooth_row
def test_jvp(row):
    derivatives.check_forward_mode(*on_floats(row))


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)
def test_vmap(row):
    inputs = row.inputs(tt.float64, Reference())
    if row.reads_values:
        with pytest.raises(tt.TapeError, match=r"cannot be done under tt\.vmap"):
            tt.vmap(row.ours)(*[tt.stack([x, x]) for x in inputs])
    else:
        derivatives.check_vmap(row.ours, inputs)


def assert_agrees_with_reference(row, device, dtype=tt.float32, wrap=lambda function: function):
    function, inputs = on_floats(row, dtype, device)
    reference, wide = on_floats(row, dtype)
    expected = derivatives.everything_at_once(reference)(*wide)
    for actual, wanted in zip(wrap(derivatives.everything_at_once(function))(*inputs), expected, strict=True):
        assert (actual.dtype, actual.device) == (dtype, device)
        assert_close(actual, wanted, 1e-4)


@pytest.mark.parametrize("row", [row for row in SMOOTH if not row.reads_values], ids=lambda row: row.name)
def test_compiled(row):
    assert_agrees_with_reference(row, Reference(), wrap=tt.compile)


@every_smooth_row
def test_on_every_device(row, device):
    assert_agrees_with_reference(row, device)
