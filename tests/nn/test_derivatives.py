"""Higher orders, jvp and vmap, for every layer and loss."""

import pytest

import typedtensor as tt
from tests import derivatives
from tests.nn.cases import CASES
from tests.nn.test_cases import over
from typedtensor._devices import Reference

pytestmark = pytest.mark.slow


def with_parameters_as_inputs(case):
    """So that every check covers the derivatives by them too."""
    function, layer = case.make(tt.float64, Reference())
    inputs = case.make_inputs(tt.float64, Reference())
    if layer is None:
        return function, inputs
    names = [name for name, _ in layer.named_parameters()]

    def call(*tensors):
        other = layer.with_parameters(dict(zip(names, tensors[len(inputs) :], strict=True)))
        return case.bind(other)(*tensors[: len(inputs)])

    return call, [*inputs, *[x.detach() for x in layer.parameters()]]


@over(CASES)
def test_second_and_third_order(case):
    derivatives.check_higher_orders(*derivatives.on_floats(*with_parameters_as_inputs(case)))


@over(CASES)
def test_jvp(case):
    derivatives.check_forward_mode(*derivatives.on_floats(*with_parameters_as_inputs(case)))


@over(CASES)
def test_vmap(case):
    function, inputs = with_parameters_as_inputs(case)
    if "BatchNorm" in case.name and case.training:
        with pytest.raises(tt.TapeError, match=r"in training cannot be done under tt\.vmap"):
            tt.vmap(function)(*[tt.stack([x, x]).trace() for x in inputs])
    else:
        derivatives.check_vmap(function, inputs, each_alone=len(inputs) < 8)
