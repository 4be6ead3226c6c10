from pathlib import Path

import pytest

# Collected for doctests, a skip would leave it half imported for the tests that follow.
collect_ignore = ["harness.py"]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Everything here needs PyTorch, a large download, so it all belongs to `make test-slow`."""
    for item in items:
        if Path(__file__).parent in item.path.parents:
            item.add_marker(pytest.mark.slow)
