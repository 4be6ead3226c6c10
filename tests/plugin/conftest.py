import pytest

# These are programs for mypy to read. Most of them would raise.
collect_ignore = ["cases", "corpus", "held_out"]


@pytest.fixture(scope="session")
def mypy_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("mypy-cache")
