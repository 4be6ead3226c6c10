"""Every kernel against the reference back end."""

import pytest

from tests.backends.gpu import cases, targets


@pytest.mark.parametrize("case", cases.CASES)
def test_agrees_with_the_reference(case):
    pytest.importorskip("pyopencl")
    cases.check(targets.backend_of("opencl"), case)
