"""The fast paths, eager and compiled, against the NumPy back end."""

import numpy as np
import pytest

import typedtensor as tt
from tests.compare import assert_close
from tests.devices import open_device
from tests.stress.programs import Program
from typedtensor._devices import Reference


def check(seed, dtype, device, compiled):
    program = Program(seed, dtype)
    wanted, inputs = program(*program.inputs(Reference())), program.inputs(device)
    before = [np.array(x) for x in inputs]
    for function in (program, tt.compile(program))[: 1 + compiled]:
        for found, right in zip(function(*inputs), wanted, strict=True):
            assert_close(found, right, 1e-9 if dtype is tt.float64 else 1e-3, f"seed {seed}: {program}")
    for x, values in zip(inputs, before, strict=True):
        np.testing.assert_array_equal(x, values)


@pytest.mark.parametrize("seed", [*range(6), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(6, 40))])
def test_random_programs_on_the_cpu(seed):
    check(seed, tt.float64 if seed % 7 == 3 else tt.float32, tt.Cpu(), compiled=True)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(5000, 5004))
def test_random_programs_on_opencl(seed):
    check(seed, tt.float32, open_device("opencl"), compiled=False)
