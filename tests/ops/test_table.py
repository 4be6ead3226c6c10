import pytest

import typedtensor as tt
from tests.compare import TOLERANCE, as_tuple, assert_close, strided, with_gradients
from tests.ops.table import ROWS
from typedtensor._devices import Reference

every_row = pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)


def assert_agrees_with_reference(row, inputs, dtype):
    """The reference gets the same values, and computes in float32 what the device computes in a half."""
    wide = tt.float32 if dtype.itemsize == 2 else dtype
    twins = [x.to(Reference()).astype(wide if x.dtype is dtype else x.dtype).detach() for x in inputs]
    outputs, grads = with_gradients(row.ours, inputs)
    expected, expected_grads = with_gradients(row.ours, twins)
    for actual, wanted in zip((*outputs, *grads), (*expected, *expected_grads), strict=True):
        assert (actual is None) == (wanted is None)
        if actual is not None:
            assert actual.device is inputs[0].device
            assert actual.dtype is (dtype if wanted.dtype is wide else wanted.dtype)
            assert_close(actual, wanted, TOLERANCE.get(actual.dtype))


@every_row
def test_values_and_gradients_on_every_device(row, device):
    assert_agrees_with_reference(row, row.inputs(tt.float32, device), tt.float32)


@every_row
def test_the_layout_in_memory_makes_no_difference(row, device):
    packed = row.inputs(tt.float32, Reference())
    outputs, grads = with_gradients(row.ours, list(map(strided, row.inputs(tt.float32, device))))
    expected, expected_grads = with_gradients(row.ours, packed)
    for actual, wanted in zip((*outputs, *grads), (*expected, *expected_grads), strict=True):
        if wanted is not None:
            assert_close(actual, wanted)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [tt.float16, tt.bfloat16, tt.float64])
@every_row
def test_the_other_float_dtypes(row, dtype, device):
    assert_agrees_with_reference(row, row.inputs(dtype, device), dtype)


def has_gradient(row):
    inputs = row.inputs(tt.float64, Reference())
    return row.differentiable and any(y.dtype.kind == "float" for y in as_tuple(row.ours(*inputs)))


@pytest.mark.parametrize("row", [row for row in ROWS if has_gradient(row)], ids=lambda row: row.name)
def test_gradients_match_central_differences(row):
    tt.testing.check_gradients(row.ours, *row.inputs(tt.float64, Reference()))


@every_row
def test_an_untraced_pass_records_nothing(row):
    for y in as_tuple(row.ours(*row.inputs(tt.float32, Reference()))):
        assert y.tape is tt.NoTape
        assert y._ghost is None


def test_every_op_has_a_row():
    # These are random, or are about tapes, devices and the host. Each has tests of its own.
    elsewhere = {
        "dropout",
        "categorical",
        "multinomial",
        "bernoulli",
        "trace",
        "detach",
        "on_tape_of",
        "backward",
        "assign",
        "to",
        "astype",
    }
    elsewhere |= {"item", "tolist", "numpy", "expect_shape", "shape", "dtype", "device", "tape", "ndim", "size"}
    covered = {row.name.split("-")[0] for row in ROWS}
    public = {name for name in vars(tt.Tensor) if not name.startswith("_") and hasattr(tt.ones((1, 1)), name)}
    elsewhere |= {"freeze", "unfreeze", "is_frozen"}
    assert public - covered == elsewhere
