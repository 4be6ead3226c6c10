"""A dry run gives what a real one does, for every op, layer and loss."""

import pytest

import typedtensor as tt
from tests.compare import with_gradients
from tests.nn.cases import CASES
from tests.ops.table import ROWS
from typedtensor._devices import Reference
from typedtensor._dry_run.listener import DryRun


def types_of(function, inputs):
    """The outputs' and the gradients'."""
    outputs, grads = with_gradients(function, inputs)
    return [x if x is None else (x.shape, x.dtype, x.device, x.tape) for x in (*outputs, *grads)]


@pytest.mark.parametrize("dtype", [tt.float32, tt.bfloat16])
@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)
def test_an_op_gives_the_shape_and_the_dtype_that_it_does_for_real(row, dtype):
    real = types_of(row.ours, row.inputs(dtype, Reference()))
    with DryRun().listening():
        assert types_of(row.ours, row.inputs(dtype, Reference())) == real


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)
def test_stand_ins_change_at_most_the_sizes_that_depend_on_values(row):
    def made_by_a_model(x):
        return (x.unsqueeze(-1) @ tt.ones((1, 1), device=x.device)).squeeze(-1) if x.dtype is tt.float32 else x

    real = types_of(row.ours, row.inputs(tt.float32, Reference()))
    run = DryRun()
    with run.listening():
        dry = types_of(row.ours, [made_by_a_model(x) for x in row.inputs(tt.float32, Reference())])
    if run.stand_ins:
        assert row.reads_values
        assert [x and (len(x[0]), *x[1:]) for x in dry] == [x and (len(x[0]), *x[1:]) for x in real]
    else:
        assert dry == real


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.id)
def test_a_layer_or_a_loss_does_too(case):
    def types():
        return types_of(case.make(tt.float32, Reference())[0], case.make_inputs(tt.float32, Reference()))

    real = types()
    with DryRun().listening():
        assert types() == real
