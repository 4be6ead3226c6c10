import re

import pytest


def numbers_in(text):
    return [float(each) for each in re.findall(r"-?\d+\.\d+(?:e-\d+)?", text)]


@pytest.mark.slow
def test_the_generator_learns_the_gaussian(run):
    assert numbers_in(run("gradient_penalty.py"))[:4] == pytest.approx([3, -1, 2, 0.5], abs=0.15)


def test_the_network_solves_the_equation(run):
    assert numbers_in(run("pinn.py").splitlines()[-1])[-1] < 1e-2


@pytest.mark.slow
def test_clipped_per_sample_gradients_learn_digits(run):
    assert numbers_in(run("per_sample.py").splitlines()[-1])[-1] > 80
