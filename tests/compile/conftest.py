from pathlib import Path

import pytest

# An OpenCL kernel takes a third of a second to build, so on that device only these tests are quick ones.
QUICK_ON_OPENCL = ("test_steps_have", "test_views_are_read", "test_a_bad_label", "test_loading", "test_pinning")


@pytest.hookimpl(tryfirst=True)  # before -m chooses
def pytest_collection_modifyitems(items):
    for item in items:
        is_ours = item.path.parent == Path(__file__).parent
        if is_ours and "[opencl" in item.name and not item.name.startswith(QUICK_ON_OPENCL):
            item.add_marker(pytest.mark.slow)
